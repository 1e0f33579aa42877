#!/usr/bin/env bash
# Usage: chart.sh DIST IMAGE_REPOSITORY
# Packs the chart into the folder DIST, with the release's image as its default.
set -euo pipefail
source "$(dirname "$0")/common.sh"

declare -r dist=$1 image=$2
declare version scratch rendered
version=$(own_version)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cp -R "$root/charts/tenure" "$scratch/"
sed --in-place -e '/^  # .make image. builds it/d' -e "s|^  repository: tenure\$|  repository: $image|" \
  "$scratch/tenure/values.yaml"
helm package "$scratch/tenure" --destination "$dist" >/dev/null
rendered=$(helm template tenure "$dist/tenure-$version.tgz" --namespace tenure --kube-version 1.34.0)
[[ $rendered == *"image: \"$image:$version\""* ]] || fail "the chart doesn't run $image:$version"
