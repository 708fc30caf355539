set positional-arguments

# List the recipes
default:
    @just --list --unsorted

# Find a race in a HIP kernel, replay its trace, and pass the mended kernel
demo:
    @scripts/setup demo
    cargo build --locked --profile demo
    @scripts/demo "${CARGO_TARGET_DIR:-target}/demo/consan"

# Run the lints and the tests; arguments go to `cargo test`
test *arguments: lint
    cargo test --locked --workspace --no-fail-fast "$@"

# Run the tests on every target, optimisation level and toolchain
matrix *arguments: setup
    @scripts/matrix "$@"

# Rewrite and check every kernel that CuPy, JAX and aiter ship, and compare the decoder with LLVM's on them
corpus:
    @scripts/setup corpus
    cargo build --locked --release --workspace --bins --examples
    @scripts/corpus "${CARGO_TARGET_DIR:-target}/release"

# Check what torch.compile, ATen and Triton give on three targets; options go to `consan run`
torch *options:
    @scripts/setup torch
    cargo build --locked
    @scripts/torch "${CARGO_TARGET_DIR:-target}/debug/consan" "$@"

# Measure speed and memory; `just bench --help` lists the tables and options
bench *arguments:
    @scripts/setup bench
    cargo build --locked --release --workspace --bins --examples
    @scripts/bench "${CARGO_TARGET_DIR:-target}/release" "$@"

# Remove each barrier and fence of some clean kernels, and score the findings and their hints
mutate *arguments:
    @scripts/setup demo
    cargo build --locked
    @scripts/mutate "${CARGO_TARGET_DIR:-target}/debug/consan" "$@"

# Compile the kernels of `consan doctor --self-test`, which are checked in
self-test-kernels:
    scripts/self-test-kernels

# Run rustfmt, clippy, shellcheck, ruff and mypy
lint: setup
    scripts/lint

# Install what the tests need
setup:
    @scripts/setup test

# Fuzz one of trace, bundle, decoder and rewriter
fuzz target seconds="600": setup
    scripts/fuzz "$1" "$2"

# Build a release archive and a wheel in dist/
dist:
    @scripts/setup dist
    scripts/dist
