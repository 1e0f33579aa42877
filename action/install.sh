#!/usr/bin/env bash
# The Action's first step: downloads a release's binary, verifies it, and puts it on the job's path.
# action.yml passes the inputs as variables.
set -euo pipefail
source "$(dirname "$0")/../release/common.sh"

declare version=${INPUT_VERSION:-$(own_version)}
version=${version#v}
declare -r version_pattern='^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$'
[[ $version =~ $version_pattern ]] || fail "the input version must be a release's number, such as 1.2.3"

declare platform
case $RUNNER_OS-$RUNNER_ARCH in
  Linux-X64) platform=linux-amd64 ;;
  Linux-ARM64) platform=linux-arm64 ;;
  macOS-X64) platform=darwin-amd64 ;;
  macOS-ARM64) platform=darwin-arm64 ;;
  Windows-X64) platform=windows-amd64 ;;
  *) fail "Tenure has no binary for $RUNNER_OS on $RUNNER_ARCH" ;;
esac

# With `uses: ./` the Action has no repository of its own, and is part of the workflow's.
declare -r releases=${INPUT_DOWNLOAD_URL:-$GITHUB_SERVER_URL/${ACTION_REPOSITORY:-$GITHUB_REPOSITORY}/releases/download}
declare -r release=${releases%/}/v$version
declare archive folder expected=${INPUT_SHA256:-}
archive=$(archive_name "$version" "$platform")
cd "$RUNNER_TEMP"
folder=$(mktemp -d tenure.XXXXXX)
cd "$folder"

if [[ -z $expected ]]; then
  download "$release/SHA256SUMS" SHA256SUMS
  expected=$(awk -v name="$archive" '$2 == name { print $1 }' SHA256SUMS)
  [[ -n $expected ]] || fail "the release's SHA256SUMS doesn't list $archive"
fi
download "$release/$archive" "$archive"
verify "$archive" "$expected"
tar -xzf "$archive" "$(binary_name "$platform")"

# On Windows this is the system's own form of the path, where $PWD would be Bash's.
echo "$RUNNER_TEMP/$folder" >>"$GITHUB_PATH"
echo "installed Tenure $version for $platform"
