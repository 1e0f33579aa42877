#!/usr/bin/env bash
# Usage: push.sh DIST IMAGE_REPOSITORY CHART_REPOSITORY
# Pushes what images.sh and chart.sh made. Log in with buildah and with Helm first.
set -euo pipefail
source "$(dirname "$0")/common.sh"

declare -r dist=$1 image=$2 charts=$3
declare version
version=$(own_version)

buildah manifest push --quiet --all localhost/tenure:server "docker://$image:$version"
buildah manifest push --quiet --all localhost/tenure:ci "docker://$image:$version-ci"
# The chart goes last, so that nobody can install it before its image exists.
helm push "$dist/tenure-$version.tgz" "oci://$charts"
