#!/usr/bin/env bash
# Usage: archive.sh PLATFORM BINARY DIST
# Packs a binary with its licence, and those of what it links, into the folder DIST.
set -euo pipefail
source "$(dirname "$0")/common.sh"

declare -r platform=$1 binary=$2 dist=$3
declare name target scratch
name=$(binary_name "$platform")
target=$(rust_target "$platform")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cp "$binary" "$scratch/$name"
cp "$root/LICENSE" "$scratch/"
# On Windows, Python may go by its short name alone.
"$(command -v python3 || echo python)" "$root/release/notices.py" "$target" "$scratch"
chmod 755 "$scratch/$name"
chmod 644 "$scratch"/LICENSE*
mkdir -p "$dist"
# Without COPYFILE_DISABLE, macOS adds a file of attributes beside each.
(cd "$scratch" && COPYFILE_DISABLE=1 tar -czf - "$name" LICENSE*) >"$dist/$(archive_name "$(own_version)" "$platform")"
