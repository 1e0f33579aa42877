#!/usr/bin/env bash
# Usage: notes.sh TAG
# Prints the release's section of the changelog. Fails unless the checkout is ready for that tag.
set -euo pipefail
source "$(dirname "$0")/common.sh"

declare version place notes
version=$(own_version)
[[ $1 == "v$version" ]] || fail "the tag is $1, but Cargo.toml has the version $version"
for place in charts/tenure/Chart.yaml:version charts/tenure/Chart.yaml:appVersion helm-plugin/plugin.yaml:version; do
  grep -qxF "${place#*:}: $version" "$root/${place%:*}" || fail "${place#*:} in ${place%:*} is not $version"
done
[[ $(grep -m 1 '^## ' "$root/CHANGELOG.md") == "## $version" ]] ||
  fail "the first section of CHANGELOG.md is not \"## $version\""
notes=$(awk '/^## / { section++; next } section == 1' "$root/CHANGELOG.md")
[[ -n $notes ]] || fail "the section for $version in CHANGELOG.md is empty"
printf '%s\n' "$notes"
