#!/usr/bin/env bash
# Usage: archive.sh PLATFORM BINARY DIST
# Packs a binary and the licence into the folder DIST.
set -euo pipefail
source "$(dirname "$0")/common.sh"

declare -r platform=$1 binary=$2 dist=$3
declare name scratch
name=$(binary_name "$platform")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cp "$binary" "$scratch/$name"
cp "$root/LICENSE" "$scratch/"
chmod 755 "$scratch/$name"
mkdir -p "$dist"
# Without COPYFILE_DISABLE, macOS adds a file of attributes beside each.
(cd "$scratch" && COPYFILE_DISABLE=1 tar -czf - "$name" LICENSE) >"$dist/$(archive_name "$(own_version)" "$platform")"
