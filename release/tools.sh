#!/usr/bin/env bash
# Usage: [HELM_URL=...] [KUBECTL_URL=...] tools.sh DIRECTORY
# Downloads the CI image's Helm and kubectl from their makers, into DIRECTORY/amd64 and DIRECTORY/arm64.
set -euo pipefail
source "$(dirname "$0")/common.sh"

declare -r helm_version=4.2.0 kubectl_version=1.34.3
declare -r helm_url=${HELM_URL:-https://get.helm.sh} kubectl_url=${KUBECTL_URL:-https://dl.k8s.io}

declare architecture folder url
for architecture in amd64 arm64; do
  folder=$1/$architecture
  mkdir -p "$folder"

  url=$helm_url/helm-v$helm_version-linux-$architecture.tar.gz
  download "$url" "$folder/helm.tar.gz"
  download "$url.sha256sum" "$folder/checksum"
  verify "$folder/helm.tar.gz" "$(cut -d ' ' -f 1 "$folder/checksum")"
  tar -xzOf "$folder/helm.tar.gz" "linux-$architecture/helm" >"$folder/helm"

  url=$kubectl_url/release/v$kubectl_version/bin/linux/$architecture/kubectl
  download "$url" "$folder/kubectl"
  download "$url.sha256" "$folder/checksum"
  verify "$folder/kubectl" "$(<"$folder/checksum")"

  chmod 755 "$folder/helm" "$folder/kubectl"
  rm "$folder/helm.tar.gz" "$folder/checksum"
done
