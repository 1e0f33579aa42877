#!/usr/bin/env bash
# Installs the named tools from conda-forge, unless they are in KUBEBUILDER_ASSETS or installed already.
set -euo pipefail

declare -r prefix="${XDG_CACHE_HOME:-$HOME/.cache}/tenure-tools"
declare -a packages=()

for tool in "$@"; do
  [[ -x "${KUBEBUILDER_ASSETS:-$prefix/bin}/$tool" || -x "$prefix/bin/$tool" ]] && continue
  case "$tool" in
    kube-apiserver | kube-controller-manager | kube-scheduler) packages+=("kubernetes-server=1.34") ;;
    kubelet | kube-proxy) packages+=("kubernetes-node=1.34") ;;
    kubectl) packages+=("kubernetes-client=1.34") ;;
    helm) packages+=("kubernetes-helm>=4") ;;
    *) packages+=("$tool") ;;
  esac
done
((${#packages[@]} > 0)) || exit 0

declare installer verb=create
[[ -d "$prefix/conda-meta" ]] && verb=install
if installer=$(command -v micromamba || command -v mamba || command -v conda) &&
  "$installer" "$verb" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}"; then
  # It decides which tests are ignored, and must look again.
  touch "$(dirname "$0")/../build.rs"
  exit 0
fi

cat >&2 <<END

*** COULD NOT INSTALL ${packages[*]}
*** The tests that need them are IGNORED. To run those, do one of these:
***   - install micromamba (https://mamba.readthedocs.io), and run this again
***   - point KUBEBUILDER_ASSETS at etcd, kube-apiserver and kubectl, and put Helm 4 and
***     kube-controller-manager there or on your PATH

END
[[ "${CI:-}" != true ]]
