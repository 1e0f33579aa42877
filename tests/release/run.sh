#!/usr/bin/env bash
# Usage: run.sh BINARY
# Makes a release of BINARY with the workflow's scripts, publishes it on loopback, and uses it as users would.
# It needs root, Debian on amd64, buildah and Python. A line of text stands in for each other platform's programs.
set -euo pipefail
source "$(dirname "$0")/../../release/common.sh"
umask 022

declare binary scratch version
binary=$(realpath "$1")
scratch=$(mktemp -d)
version=$(own_version)
declare -r cache=${XDG_CACHE_HOME:-$HOME/.cache} dist=$scratch/www/owner/tenure/releases/download/v$version
declare -a servers=()
trap '((${#servers[@]} == 0)) || kill "${servers[@]}" || true; rm -rf "$scratch"' EXIT

CI=true "$root/tests/tools.sh" docker-registry helm kubectl
PATH=$cache/tenure-tools/bin:$cache/tenure-debian/usr/bin:${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$PATH

# Usage: exits STATUS TEXT COMMAND...
exits() {
  local -i status=0
  "${@:3}" >"$scratch/output" 2>&1 || status=$?
  if ((status != $1)) || ! grep -qF -- "$2" "$scratch/output"; then
    cat "$scratch/output" >&2
    fail "${*:3} exited with $status; expected $1 and the text $2"
  fi
}

# Usage: start NAME COMMAND...
# Starts a server, and sets `address` once it listens.
declare address
start() {
  local -r log=$scratch/$1.log
  "${@:2}" >"$log" 2>&1 &
  servers+=($!)
  until address=$(grep -soP 'listening on \K127\.0\.0\.1:\d+' "$log"); do
    kill -0 $! || fail "$(<"$log")"
    sleep 0.1
  done
}

cd "$scratch"
"$binary" certs --cert-dir certs --host 127.0.0.1 2>/dev/null
export CURL_CA_BUNDLE=$scratch/certs/ca.crt SSL_CERT_FILE=$scratch/certs/ca.crt no_proxy=127.0.0.1 NO_PROXY=127.0.0.1
mkdir www
start files python3 "$root/tests/release/serve.py" certs www
declare -r site=https://$address

declare platform
"$root/release/archive.sh" linux-amd64 "$binary" "$dist"
for platform in linux-arm64 darwin-amd64 darwin-arm64 windows-amd64; do
  echo "tenure for $platform" >stand-in
  "$root/release/archive.sh" "$platform" stand-in "$dist"
done

source "$root/tests/release/notices.sh"
source "$root/tests/release/tag.sh"
source "$root/tests/release/registry.sh"
source "$root/tests/release/action.sh"
