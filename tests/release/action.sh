# shellcheck shell=bash disable=SC2154,SC2016
# Part of run.sh: the Action's two steps, with the variables that a runner sets.

if grep -E '^ *run:.*(\$\{\{|[|>][-+]?$)' "$root/action.yml"; then
  fail "each run in action.yml must be one line with no expression, so that no input can become code"
fi

declare -a steps
mapfile -t steps < <(sed -n 's/^ *run: //p' "$root/action.yml")

declare input
grep -ohP '\bINPUT_\K[A-Z0-9_]+' "$root"/action/*.sh | while read -r input; do
  grep -qF "INPUT_$input: \${{ inputs.$(tr A-Z_ a-z- <<<"$input") }}" "$root/action.yml" ||
    fail "action.yml doesn't pass INPUT_$input"
done

# Usage: action [VARIABLE=VALUE...]
action() (
  export RUNNER_OS=Linux RUNNER_ARCH=X64 RUNNER_TEMP="$scratch/runner temp"
  export GITHUB_SERVER_URL=$site GITHUB_REPOSITORY=someone/shop ACTION_REPOSITORY=owner/tenure
  export GITHUB_ACTION_PATH=$root GITHUB_PATH=$scratch/path GITHUB_OUTPUT=$scratch/outputs INPUT_PATHS=.
  local assignment
  for assignment; do export "${assignment?}"; done
  rm -rf "$RUNNER_TEMP" "$GITHUB_PATH" "$GITHUB_OUTPUT"
  mkdir "$RUNNER_TEMP"
  cd "$scratch/workspace" || exit
  bash -c "${steps[0]}" || exit
  [[ $RUNNER_OS-$RUNNER_ARCH == Linux-X64 ]] || exit 0
  PATH=$(<"$GITHUB_PATH"):$PATH bash -c "${steps[1]}"
)

# Usage: installs_nothing TEXT [VARIABLE=VALUE...]
installs_nothing() {
  exits 2 "$1" action "${@:2}"
  [[ ! -e path && -z $(find "runner temp" -name tenure) ]] || fail "a binary was installed despite: $1"
}

cp -R "$root/tests/release/repository" workspace
exits 1 "::error file=charts/web/templates/pod.yaml,line=8," action
grep -qx exit-code=1 outputs
exits 0 "0 denied" action INPUT_PATHS=$'plain \r\n\n  charts\n' INPUT_ARGS=$'--uid-range\n999/1\n--namespace=shop'
grep -qx exit-code=0 outputs
exits 2 "<PATH>" action INPUT_PATHS=

exits 1 "3 denied" action INPUT_SARIF_FILE="new folder/tenure.sarif"
python3 -c 'import json, sys; assert len(json.load(sys.stdin)["runs"][0]["results"]) == 3' <"workspace/new folder/tenure.sarif"
echo '{{ fail "broken" }}' >workspace/charts/web/templates/broken.yaml
exits 2 "::error file=charts/web/Chart.yaml" action INPUT_SARIF_FILE="new folder/tenure.sarif"
[[ ! -e "workspace/new folder/tenure.sarif" ]] || fail "a partial report was kept"

# An input stays text, and a path stays a path.
cp -R workspace/plain 'workspace/$(touch ran) *; touch ran'
exits 1 "checked 1 object" action INPUT_PATHS='$(touch ran) *; touch ran' INPUT_ARGS='--exclude=`touch ran`'
[[ ! -e workspace/ran ]] || fail "an input ran as code"
exits 2 "can't read --help" action INPUT_PATHS=--help

for platform in Linux:ARM64:linux-arm64 macOS:X64:darwin-amd64 macOS:ARM64:darwin-arm64 Windows:X64:windows-amd64; do
  IFS=: read -r system architecture platform <<<"$platform"
  exits 0 "installed" action RUNNER_OS="$system" RUNNER_ARCH="$architecture"
  grep -qx "tenure for $platform" "$(<path)/$(binary_name "$platform")"
done
exits 0 "installed" action RUNNER_OS=Windows GITHUB_ACTION_PATH="${root//\//\\}"
installs_nothing "no binary for Linux on X86" RUNNER_ARCH=X86
installs_nothing "must be a release's number" INPUT_VERSION=../latest
installs_nothing "can't download $site/owner/tenure/releases/download/v0.0.1/" INPUT_VERSION=v0.0.1
installs_nothing "can't download $site/someone/shop/" ACTION_REPOSITORY=

# A mirror, whose archive is then swapped for another.
declare archive digest
archive=$(archive_name "$version" linux-amd64)
digest=$(sha256sum <"$dist/$archive" | head --bytes 64)
mkdir www/mirror
cp -R "$dist" www/mirror/
declare -r mirror=INPUT_DOWNLOAD_URL=$site/mirror/ mirrored=www/mirror/v$version
exits 1 "1 denied" action "$mirror" INPUT_SHA256="$digest" INPUT_PATHS=plain ACTION_REPOSITORY=
cp "$mirrored/$(archive_name "$version" linux-arm64)" "$mirrored/$archive"
installs_nothing "should have $digest" "$mirror"
"$root/release/checksums.sh" "$mirrored"
installs_nothing "should have $digest" "$mirror" INPUT_SHA256="$digest"
sed --in-place /linux-amd64/d "$mirrored/SHA256SUMS"
installs_nothing "doesn't list $archive" "$mirror"
echo "the Action installs only what it has verified, and checks"
