#!/usr/bin/env bash
# Usage: smoke.sh BINARY
# Tries what differs between systems: paths, files, and running Git, Helm and kubectl.
set -euo pipefail
source "$(dirname "$0")/common.sh"

declare tenure scratch
tenure=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
scratch=$(mktemp -d)
trap 'cd / && rm -rf "$scratch"' EXIT

# Usage: expect STATUS TEXT ARGUMENT...
expect() {
  local -i status=0
  "$tenure" "${@:3}" >"$scratch/out" 2>"$scratch/err" || status=$?
  if ((status != $1)) || ! grep -qF -- "$2" "$scratch/out" "$scratch/err"; then
    cat "$scratch/out" "$scratch/err" >&2
    fail "tenure ${*:3} exited with $status; expected $1 and the text $2"
  fi
}

cp -R "$root/tests/release/repository" "$scratch/a repository"
cd "$scratch/a repository"
git -c init.defaultBranch=main init --quiet --template=
git config core.autocrlf false
git add .

expect 0 "tenure $(own_version)" --version
expect 1 "file=plain/web/pod.yaml,line=9," check --format github .
expect 1 "file=charts/web/templates/pod.yaml,line=8," check --format github .
expect 1 "file=kustomize/base/pod.yaml,line=9," check --format github .
expect 1 '"plain/web/pod.yaml"' check --format sarif .
expect 1 '"file:///' check --format sarif "$PWD/plain"

# Only Git can tell that a file that it ignores is tracked.
echo /plain/ >.gitignore
expect 1 "3 denied" check .
rm .gitignore

expect 0 "0 denied" check . --write-baseline baseline.json
grep -qF '"root": "kustomize/overlays/prod"' baseline.json || fail "the baseline lacks the overlay's path"
expect 0 "0 denied" check "$PWD" --baseline baseline.json

expect 1 "+++ ./plain/web/pod.yaml" fix --diff plain
git apply "$scratch/out"
expect 0 "0 denied" check plain
git checkout --quiet -- plain
expect 0 "" fix plain
expect 0 "0 denied" check plain
expect 0 "wrote" fix charts/web --values-out ids.yaml
expect 0 "0 denied" check charts/web --values ids.yaml
expect 0 "../../ids" fix kustomize/overlays/prod --component-out kustomize/ids
echo "components: [../../ids]" >>kustomize/overlays/prod/kustomization.yaml
expect 0 "0 denied" check kustomize

# This runs the cryptography, which is C and assembly.
expect 0 "wrote" certs --cert-dir certs
echo "the binary passed its smoke test"
