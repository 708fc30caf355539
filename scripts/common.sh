# shellcheck shell=bash
# What the scripts share. tests/harness looks for the same cache and picks the same compiler.

cache=${CONSAN_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/consan-dev}

note() { echo "setup: $*" >&2; }
fail() { note "$*"; exit 1; }
has() { command -v "$1" >/dev/null; }

# Prints the machine's own HIP compiler. Fails if there is none.
own_hipcc() {
  if [ -n "${HIPCC:-}" ]; then echo "$HIPCC"; else command -v hipcc || command -v /opt/rocm/bin/hipcc; fi
}

hipcc_path() { own_hipcc || echo "$cache/rocm7/hipcc"; }

# Holds a lock until the script ends, so that two checkouts do not fill one part of the cache at once.
lock() {
  mkdir -p "$cache"
  exec 9>"$cache/$1.lock"
  flock 9
}

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  else
    has sudo || fail "sudo is missing; as root, run: $*"
    sudo "$@"
  fi
}

# Installs those of these Debian packages that are missing.
install_packages() {
  if ! has apt-get; then
    note "this is not Debian, so install the like of these yourself: $*"
    return
  fi
  local package missing=()
  for package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  note "installing with apt-get: ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null
}
