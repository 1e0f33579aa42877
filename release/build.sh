#!/usr/bin/env bash
# Usage: build.sh PLATFORM
# Builds the release's binary on a machine of that platform, and prints its path.
set -euo pipefail
source "$(dirname "$0")/common.sh"
cd "$root"

declare -r platform=$1
declare target
target=$(rust_target "$platform")

case $platform in
  linux-*) make static TARGET="$target" ;;
  darwin-*) MACOSX_DEPLOYMENT_TARGET=11.0 cargo build --locked --release --target "$target" ;;
  # It needs no Visual C++ runtime. Its main thread gets the 8 MiB of stack that it has on Unix, in place of 1.
  windows-*)
    RUSTFLAGS='-C target-feature=+crt-static -C link-arg=-STACK:8388608' cargo build --locked --release --target "$target"
    ;;
esac >&2
echo "target/$target/release/$(binary_name "$platform")"
