#!/usr/bin/env bash
# Runs a recipe of the justfile, and first puts `just` into the cache if this machine lacks it.
set -euo pipefail
cd "$(dirname "$0")"
source scripts/common.sh

PATH=$PATH:$cache/just/bin
if ! has just; then
  note "installing just into $cache/just"
  if ! { has micromamba && micromamba create -y -q -p "$cache/just" -c conda-forge just >&2; }; then
    has cargo || fail "cargo is missing: install Rust with rustup"
    cargo install --quiet --locked --debug --root "$cache/just" just
  fi
fi
exec just "$@"
