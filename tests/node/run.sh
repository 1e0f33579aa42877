#!/usr/bin/env bash
# Usage: [PROFILE=dev] run.sh [TEST...]
# Prepares the tools and the images, and runs the node tests. PROFILE=dev puts a dev build in the
# image, which is much quicker to make than the static release build.
set -euo pipefail
cd "$(dirname "$0")/../.."
umask 022

# The release that the upgrade tests start from.
declare -r previous_commit=53896dd
declare -r scripts=tests/node/scripts cache="${XDG_CACHE_HOME:-$HOME/.cache}/tenure-node"
declare -r tools=$cache/tools previous=$cache/$previous_commit

fail() {
  echo "$1" >&2
  exit 1
}
((EUID == 0)) || fail "The node tests need root, to run a kubelet."
unshare --net --mount --pid --cgroup --fork true || fail "The node tests need the right to create namespaces."
[[ -e /sys/fs/cgroup/memory/cgroup.procs ]] || fail "The node tests need cgroup v1, which this machine doesn't mount."
command -v apt-get >/dev/null || fail "The node tests need Debian, whose packages they unpack."

# A node takes all of these from one directory.
unset KUBEBUILDER_ASSETS
CI=true tests/tools.sh docker-registry etcd helm kubectl kube-{apiserver,controller-manager,proxy,scheduler} kubelet
"$scripts/tools.sh" "$tools"
"$scripts/applications.sh" "$cache/applications"
"$scripts/prometheus.sh" "$cache/prometheus"
"$scripts/previous.sh" "$previous_commit" "$previous"

declare binary
case "${PROFILE:-release}" in
  release)
    make --no-print-directory static
    binary=target/image/tenure
    ;;
  dev)
    cargo test --locked --test node --no-run
    binary=target/debug/tenure
    ;;
  *) fail "PROFILE must be release or dev." ;;
esac

# Each node holds a shared lock on this directory until it is down, so the removal waits for them.
declare scratch
scratch=$(mktemp --directory --tmpdir tenure-node.XXXXXX)
trap 'flock "$scratch" rm -rf "$scratch"' EXIT

ln --symbolic "$tools" "$scratch/tools"
ln --symbolic "$cache/prometheus/usr/bin" "$scratch/prometheus"
ln --symbolic "$previous" "$scratch/previous"
"$scripts/images.sh" "$tools" "$cache/applications/root" "$binary" "$previous/bin/tenure" "$scratch/images"

# Most of a test's work is its node's, so more threads would only starve each other.
RUST_TEST_THREADS=${RUST_TEST_THREADS:-2} TENURE_NODE_DIR=$scratch cargo test --locked --test node -- "$@"
