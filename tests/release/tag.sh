# shellcheck shell=bash disable=SC2154
# Part of run.sh: a tag is refused unless every version and the changelog agree with it.

mkdir checkout
(cd "$root" && cp -R --parents release Cargo.toml charts/tenure/Chart.yaml helm-plugin "$scratch/checkout")
printf '# Changelog\n\n## Unreleased\n\nNew.\n\n## %s\n\nOld.\n' "$version" >checkout/CHANGELOG.md
exits 2 "the first section of CHANGELOG.md" checkout/release/notes.sh "v$version"

printf '# Changelog\n\n## %s\n\nNew.\n\n## 0.0.1\n\nOld.\n' "$version" >checkout/CHANGELOG.md
[[ $(checkout/release/notes.sh "v$version") == $'\nNew.' ]] || fail "the notes are not the release's own section"
exits 2 "the tag is v0.0.1" checkout/release/notes.sh v0.0.1

sed --in-place 's/^appVersion: .*/appVersion: 0.0.1/' checkout/charts/tenure/Chart.yaml
exits 2 "appVersion in charts/tenure/Chart.yaml" checkout/release/notes.sh "v$version"
echo "a tag must match the checkout"
