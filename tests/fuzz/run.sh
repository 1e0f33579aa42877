#!/usr/bin/env bash
# Fuzzes the review path and the manifest reader and fixer, side by side, for some seconds each.
# A finding lands in tests/fuzz/artifacts. Once it is fixed, move it to tests/fuzz/inputs.
set -euo pipefail

declare -ri seconds="${1:-600}"
declare -a fuzzers=()
cd "$(dirname "$0")/../.."
command -v cargo-fuzz >/dev/null || cargo install --locked cargo-fuzz
cp Cargo.lock tests/fuzz/
cp tests/fuzz/package.toml tests/fuzz/Cargo.toml
# There is no unsafe code to sanitize, and without a sanitizer stable Rust will do.
declare -ra options=(--fuzz-dir tests/fuzz --sanitizer none --debug-assertions --release --codegen-units 4)
cargo fuzz build "${options[@]}"
for target in reviews manifests; do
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
