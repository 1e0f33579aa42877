#!/usr/bin/env bash
# Usage: tools.sh DIRECTORY
# Unpacks the container runtime and the network tools into DIRECTORY. They are not installed, as
# their packages would start services on the machine.
set -euo pipefail

declare -r tools=$1
# To use a program in an image, add its package here. Its files appear under DIRECTORY/root.
declare -ra packages=(busybox-static containernetworking-plugins iptables)
# Programs that the scripts run on the machine itself, and their packages.
declare -rA programs=([buildah]=buildah [curl]=curl [git]=git [ip]=iproute2 [openssl]=openssl)

declare program
declare -a missing=()
for program in "${!programs[@]}"; do
  command -v "$program" >/dev/null || missing+=("${programs[$program]}")
done
if ((${#missing[@]} > 0)); then
  echo "installing ${missing[*]}"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes "${missing[@]}"
fi

# A copy of this script marks the work as done, so a change to the script does it again.
cmp --silent "$0" "$tools/unpacked-by" && exit 0
rm -rf "$tools"
mkdir -p "$tools"/{bin,root,apt/lists/partial,apt/archives/partial}

# apt keeps its lists and downloads in our directory, and leaves the machine's alone.
declare -ra apt=(apt-get -qq -o "Dir::State::lists=$tools/apt/lists" -o "Dir::Cache=$tools/apt"
  -o Debug::NoLocking=1 -o APT::Sandbox::User=root)
"${apt[@]}" update
"${apt[@]}" install --yes --download-only --reinstall --no-install-recommends "${packages[@]}"

# `hostUsers: false` needs containerd 2. Debian 14 (forky) has it, and its build runs on Debian 12.
declare mirror
mirror=$("${apt[@]}" indextargets --no-release-info --format '$(REPO_URI)' | grep -v security | sed -n 1p)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror forky main" >"$tools/apt/forky.list"
declare -ra forky=("${apt[@]}" -o "Dir::Etc::sourcelist=$tools/apt/forky.list" -o Dir::Etc::sourceparts=-)
"${forky[@]}" update
(cd "$tools/apt/archives" && "${forky[@]}" download containerd)

declare archive
for archive in "$tools"/apt/archives/*.deb; do
  dpkg --extract "$archive" "$tools/root"
done
rm -rf "$tools/apt"

# It also needs runc 1.2, for ID-mapped mounts.
declare installer
installer=$(command -v micromamba || command -v mamba || command -v conda)
"$installer" create --yes --quiet --prefix "$tools/conda" --override-channels --channel conda-forge 'runc>=1.2'

# The links are relative, as the node sees this directory under another path.
ln --symbolic --relative "$tools"/root/usr/bin/{containerd,containerd-shim-runc-v2,ctr} "$tools/conda/bin/runc" \
  "$(find "$tools/root" -type f -path '*/bin/busybox')" "$tools/bin/"

# The legacy iptables works on kernels without nft_compat too. It has to be told where its libraries are.
cat >"$tools/bin/iptables" <<'END'
#!/bin/sh
usr=${0%/*}/../root/usr
libraries=$usr/lib/$(uname -m)-linux-gnu
LD_LIBRARY_PATH=$libraries XTABLES_LIBDIR=$libraries/xtables exec "$usr/sbin/xtables-legacy-multi" "${0##*/}" "$@"
END
chmod +x "$tools/bin/iptables"
for program in iptables-{save,restore} ip6tables{,-save,-restore}; do
  ln --symbolic iptables "$tools/bin/$program"
done

cp "$0" "$tools/unpacked-by"
