#!/usr/bin/env bash
# Usage: power.sh STATE TOOLS IMAGES KUBERNETES_BINARIES
# Runs a node until standard input closes, which is a power cut. So a node can't outlive the test
# that started it, however that test ends. Running this again with the same STATE is a cold start.
set -euo pipefail

declare -r state=$1 scripts=${0%/*}

mkdir -p "$state"/{lib,log}
[[ -d "$state/lib/pki" ]] || "$scripts/credentials.sh" "$state/lib/pki"

# The node's cgroups are children of ours, one in each hierarchy, so our limits hold for it too.
declare -a cgroups=()
declare controllers path hierarchy
while IFS=: read -r _ controllers path; do
  hierarchy=/sys/fs/cgroup/${controllers#name=}
  [[ -z "$controllers" ]] || cgroups+=("$hierarchy${path%/}/tenure-${state##*/}")
done </proc/self/cgroup

remove_cgroups() {
  local cgroup
  for cgroup in "${cgroups[@]}"; do
    [[ ! -d "$cgroup" ]] || find "$cgroup" -depth -type d -exec rmdir {} +
  done
}
trap remove_cgroups EXIT

join_cgroups() {
  local cgroup setting
  for cgroup in "${cgroups[@]}"; do
    mkdir -p "$cgroup"
    # A new cpuset is empty, and takes no process until it is filled.
    for setting in cpuset.cpus cpuset.mems; do
      [[ ! -e "$cgroup/$setting" ]] || cat "$cgroup/../$setting" >"$cgroup/$setting"
    done
    echo "$BASHPID" >"$cgroup/cgroup.procs"
  done
}

(
  join_cgroups
  # The tests reach the node's network through this process.
  echo "$BASHPID" >"$state/pid"
  exec env --ignore-environment PATH=/usr/sbin:/usr/bin:/sbin:/bin \
    unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc --propagation private \
    "$scripts/init.sh" "$@"
)
