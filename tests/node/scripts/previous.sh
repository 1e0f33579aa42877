#!/usr/bin/env bash
# Usage: previous.sh COMMIT DIRECTORY
# Puts an earlier release in DIRECTORY, as bin/tenure and charts/tenure, unless it is there already.
set -euo pipefail

declare -r commit=$1 release=$2

if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
  echo "The upgrade tests start from commit $commit, which this clone lacks. Try: git fetch --unshallow" >&2
  exit 1
fi
mkdir -p "$release"
git archive "$commit" charts/tenure | tar --extract --directory "$release"

# tests/package.sh builds the same dependencies in this directory. In target/ itself, the build would
# replace target/debug/tenure.
[[ -x "$release/bin/tenure" ]] || CARGO_TARGET_DIR="$PWD/target/package-check" \
  cargo install --quiet --debug --locked --root "$release" --git "file://$PWD" --rev "$(git rev-parse "$commit")"
