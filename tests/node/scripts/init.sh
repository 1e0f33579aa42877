#!/usr/bin/env bash
# PID 1 of a node, which power.sh starts in new namespaces. It sets up the node's mounts and network.
# When it ends, the kernel ends every process of the node, and the mounts and links go with them.
set -euo pipefail

declare -r state=$1 tools=$2 images=$3 kubernetes=$4
if (($$ != 1)); then
  echo "Only power.sh may run this: outside a node, it would mount over the machine's directories." >&2
  exit 1
fi

hostname node1

# With fixed paths under /run/node, the files in etc/ need no templating.
mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p /run/node/{source,tools,images,kubernetes}
mount --bind -o ro "${0%/*}/.." /run/node/source
mount --bind -o ro "$tools" /run/node/tools
mount --bind -o ro "$images" /run/node/images
mount --bind -o ro "$kubernetes" /run/node/kubernetes
# The node's disk, which outlasts a power cut.
mount --bind "$state/log" /var/log
mount --bind "$state/lib" /var/lib

# A new sysfs shows the node's own network devices, and new cgroup mounts are rooted at its own cgroups.
umount --recursive /sys/fs/cgroup
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
declare controllers
for controllers in $(cut -d: -f2 /proc/self/cgroup); do
  mkdir "/sys/fs/cgroup/${controllers#name=}"
  mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
done

# The kubelet writes these settings, which are the whole machine's. It gets copies instead.
declare setting
for setting in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops} kernel/keys/root_max{keys,bytes}; do
  cat "/proc/sys/$setting" >"/run/node/${setting##*/}"
  mount --bind "/run/node/${setting##*/}" "/proc/sys/$setting"
done
# Nor does it get the machine's kernel log.
mount --bind /dev/null /dev/kmsg
# A pod in a user namespace may mount /proc only if some procfs has nothing mounted over it.
mkdir /run/node/proc
mount -t proc proc /run/node/proc
# Volumes need shared mounts. These were made private first, so they are shared only within the node.
mount --make-rshared /

# No link leads out. A Service's address needs some route before kube-proxy's rules can rewrite it.
ip link set lo up
ip link add cni0 address 02:00:00:00:00:01 type bridge
ip address add 10.244.0.1/24 dev cni0
ip link set cni0 up
ip route add 10.96.0.0/16 dev cni0
echo 1 >/proc/sys/net/ipv4/ip_forward

# If the services can't be started, the node goes down, and the test says why.
trap 'exit 1' TERM
{ /run/node/source/scripts/services.sh </dev/null || kill -TERM $$; } &

# Until standard input closes. Meanwhile, bash reaps the node's orphans.
read -r || true
