name: races
on: [push, pull_request]

jobs:
  consan:
    runs-on: ubuntu-24.04
    container: rocm/dev-ubuntu-24.04:7.0
    permissions:
      contents: read
      security-events: write
    steps:
      - uses: actions/checkout@v4
      - name: Install consan and the build tools
        env:
          CONSAN_ARCHIVE_URL: ${{ vars.CONSAN_ARCHIVE_URL }}
        run: |
          apt-get update && apt-get install -y cmake curl libgtest-dev
          curl -fsSL "$CONSAN_ARCHIVE_URL" | tar -xz -C /usr/local --strip-components=1
          consan doctor
      - name: Build
        run: |
          cmake -B build -DCMAKE_CXX_COMPILER=hipcc -DCMAKE_CXX_FLAGS='-O2 -g --offload-arch=gfx942'
          cmake --build build
      - name: Check for races
        run: >
          consan run --sim gfx942 --source-root . --sarif races.sarif --html races.html -o races.trace
          -- ctest --test-dir build --output-on-failure
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() && hashFiles('races.sarif') != '' }}
        with:
          sarif_file: races.sarif
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: races
          path: races.*
