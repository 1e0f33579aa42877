#!/usr/bin/env bash
# Usage: run.sh [SECONDS [TARGET...]]
# Fuzzes the review path, the manifest reader and fixer, and the parsers of images, side by side.
# A finding lands in tests/fuzz/artifacts. Once it is fixed, move it to tests/fuzz/inputs.
set -euo pipefail

declare -ri seconds="${1:-600}"
declare -a fuzzers=() targets=("${@:2}")
((${#targets[@]} > 0)) || targets=(reviews manifests layers image_documents accounts programs scripts)
cd "$(dirname "$0")/../.."
command -v cargo-fuzz >/dev/null || cargo install --locked cargo-fuzz
cp Cargo.lock tests/fuzz/
cp tests/fuzz/package.toml tests/fuzz/Cargo.toml
# There is no unsafe code to sanitize, and without a sanitizer stable Rust will do.
declare -ra options=(--fuzz-dir tests/fuzz --sanitizer none --debug-assertions --release --codegen-units 4)
cargo fuzz build "${options[@]}"
for target in "${targets[@]}"; do
  mkdir -p "tests/fuzz/corpus/$target"
  cargo fuzz run "${options[@]}" "$target" "tests/fuzz/corpus/$target" "tests/fuzz/inputs/$target" -- \
    -max_total_time="$seconds" -timeout=5 -max_len=8192 -verbosity=0 -print_final_stats=1 &
  fuzzers+=($!)
done
declare -i status=0
for fuzzer in "${fuzzers[@]}"; do
  wait "$fuzzer" || status=1
done
exit "$status"
