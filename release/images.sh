#!/usr/bin/env bash
# Usage: [CI_BASE=IMAGE] images.sh DIST TOOLS SOURCE_URL
# Builds both images for both architectures from the archives in DIST and what tools.sh put in TOOLS.
# They become buildah's lists localhost/tenure:server and localhost/tenure:ci. No step needs an emulator.
set -euo pipefail
source "$(dirname "$0")/common.sh"

declare -r dist=$1 tools=$2 source_url=$3
declare version scratch container=""
version=$(own_version)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"; [[ -z $container ]] || buildah rm "$container" >/dev/null' EXIT

# Usage: build NAME CONTAINERFILE [FLAG...]
build() {
  local -r list=localhost/tenure:$1
  local architecture
  buildah manifest rm "$list" &>/dev/null || true
  buildah manifest create "$list"
  for architecture in amd64 arm64; do
    buildah build --quiet --platform "linux/$architecture" --file "$root/$2" --tag "$list-$architecture" \
      --label "org.opencontainers.image.source=$source_url" \
      --label "org.opencontainers.image.version=$version" \
      --label org.opencontainers.image.licenses=Apache-2.0 \
      "${@:3}" "$scratch/$architecture"
    buildah manifest add "$list" "containers-storage:$list-$architecture"
  done
}

declare architecture
for architecture in amd64 arm64; do
  mkdir "$scratch/$architecture"
  tar --extract --no-same-owner --same-permissions --directory "$scratch/$architecture" \
    --file "$dist/$(archive_name "$version" "linux-$architecture")" tenure LICENSE LICENSE-THIRD-PARTY
  cp "$tools/$architecture"/{helm,kubectl} "$root/release/gitconfig" "$scratch/$architecture/"
done
build server Containerfile >/dev/null
build ci Containerfile.ci --pull-always ${CI_BASE:+--build-arg "BASE=$CI_BASE"} >/dev/null

container=$(buildah from --pull-never "localhost/tenure:ci-$(buildah info --format '{{.host.arch}}')")
# The test gets a copy of its files, as the image's user may not be allowed to read the checkout.
declare part
for part in Cargo.toml release tests/release/repository; do
  buildah copy --quiet --chown 65532:65532 "$container" "$root/$part" "/src/$part"
done
buildah run "$container" -- /src/release/smoke.sh /usr/local/bin/tenure
