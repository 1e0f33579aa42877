#!/usr/bin/env bash
# Usage: applications.sh DIRECTORY
# Unpacks the servers that the tests run as workloads, with the libraries that the machine lacks,
# into DIRECTORY/root.
set -euo pipefail

declare -r applications=$1
declare -ra packages=(gosu libnss-wrapper nginx redis-server redis-tools)

# A copy of this script marks the work as done, so a change to the script does it again.
cmp --silent "$0" "$applications/unpacked-by" && exit 0
rm -rf "$applications"
mkdir -p "$applications"/{root,apt/lists/partial,apt/archives/partial}

declare -ra apt=(apt-get -qq -o "Dir::State::lists=$applications/apt/lists" -o "Dir::Cache=$applications/apt"
  -o Debug::NoLocking=1 -o APT::Sandbox::User=root)
"${apt[@]}" update
# PostgreSQL's packages have its version in their names.
declare version
version=$(apt-cache "${apt[@]:1}" depends postgresql | grep -oP 'Depends: postgresql-\K[0-9]+$')
"${apt[@]}" install --yes --download-only --reinstall --no-install-recommends "${packages[@]}" \
  "postgresql-$version" "postgresql-client-$version"

declare archive
for archive in "$applications"/apt/archives/*.deb; do
  dpkg --extract "$archive" "$applications/root"
done
rm -rf "$applications/apt"

cp "$0" "$applications/unpacked-by"
