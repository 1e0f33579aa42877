#!/usr/bin/env bash
# Installs the named tools from conda-forge, unless they are in KUBEBUILDER_ASSETS or installed already.
# docker-registry comes from Debian.
# With TENURE_OLDEST set, it installs the oldest versions that the chart supports, in a prefix of their own.
set -euo pipefail

declare prefix="${XDG_CACHE_HOME:-$HOME/.cache}/tenure-tools" kubernetes=1.34 helm='>=4'
if [[ -n "${TENURE_OLDEST:-}" ]]; then
  prefix+=-oldest kubernetes=1.30 helm='=3'
  unset KUBEBUILDER_ASSETS
fi
declare -r debian="${XDG_CACHE_HOME:-$HOME/.cache}/tenure-debian"
declare -a packages=()

# build.rs decides which tests are ignored, and must look again after an install.
look_again() {
  touch "$(dirname "$0")/../build.rs"
}

# Unpacks the package, as installing it would start a service. apt keeps its lists in our directory.
unpack_registry() {
  local -ra apt=(apt-get -qq -o "Dir::State::lists=$debian/apt/lists" -o "Dir::Cache=$debian/apt"
    -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)")
  mkdir -p "$debian/apt/lists/partial" &&
    (cd "$debian/apt" && "${apt[@]}" update && "${apt[@]}" download docker-registry) &&
    dpkg --extract "$debian"/apt/docker-registry_*.deb "$debian" &&
    rm -rf "$debian/apt"
}

install_registry() {
  [[ -x "$debian/usr/bin/docker-registry" ]] || command -v docker-registry >/dev/null && return
  if command -v apt-get >/dev/null && unpack_registry; then
    look_again
  else
    echo "*** COULD NOT INSTALL docker-registry. The tests that need it are IGNORED until it is on your PATH." >&2
    [[ "${CI:-}" != true ]]
  fi
}

for tool in "$@"; do
  [[ -x "${KUBEBUILDER_ASSETS:-$prefix/bin}/$tool" || -x "$prefix/bin/$tool" ]] && continue
  case "$tool" in
    kube-apiserver | kube-controller-manager | kube-scheduler) packages+=("kubernetes-server=$kubernetes") ;;
    kubelet | kube-proxy) packages+=("kubernetes-node=$kubernetes") ;;
    kubectl) packages+=("kubernetes-client=$kubernetes") ;;
    docker-registry) install_registry ;;
    helm) packages+=("kubernetes-helm$helm") ;;
    *) packages+=("$tool") ;;
  esac
done
((${#packages[@]} > 0)) || exit 0

declare installer verb=create
[[ -d "$prefix/conda-meta" ]] && verb=install
if installer=$(command -v micromamba || command -v mamba || command -v conda) &&
  "$installer" "$verb" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}"; then
  look_again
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
