#!/usr/bin/env bash
# Usage: prometheus.sh DIRECTORY
# Unpacks Debian's prometheus and promtool into DIRECTORY/usr/bin. They need none of the package's
# dependencies, and installing it would start a service on the machine.
set -euo pipefail

declare -r directory=$1
[[ -x $directory/usr/bin/promtool ]] && exit 0

declare scratch
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/lists/partial"
declare -ra apt=(apt-get -qq -o "Dir::State::lists=$scratch/lists" -o "Dir::Cache=$scratch"
  -o Debug::NoLocking=1 -o APT::Sandbox::User=root)
"${apt[@]}" update
(cd "$scratch" && "${apt[@]}" download prometheus)
dpkg --extract "$scratch"/prometheus_*.deb "$directory"
