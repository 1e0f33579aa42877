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

# It shares the dependencies that haven't changed with the tests. Its binary goes to another directory,
# and so doesn't replace target/debug/tenure. Its own codegen-units keep Cargo from taking another
# commit's build for this one; tests/package.sh has 255.
[[ -x "$release/bin/tenure" ]] || CARGO_BUILD_BUILD_DIR="$PWD/target" CARGO_TARGET_DIR="$PWD/target/previous" \
  cargo install --quiet --debug --locked --config profile.dev.package.tenure.codegen-units=254 \
  --root "$release" --git "file://$PWD" --rev "$(git rev-parse "$commit")"
