#!/usr/bin/env bash
# Checks the three ways that Tenure leaves this checkout: as a crate, by Git, and as an image.
set -euo pipefail

declare root scratch container=""
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
declare -a buildah=(buildah --storage-driver vfs --root "$scratch/storage" --runroot "$scratch/run")
declare -i server=0
finish() {
  ((server == 0)) || kill "$server" || true
  [[ -z "$container" ]] || "${buildah[@]}" rm "$container" >/dev/null
  rm -rf "$scratch"
}
trap finish EXIT

# Sharing the build directory saves compiling the dependencies twice more.
export CARGO_TARGET_DIR="$root/target/package-check"
denies_a_root_pod() {
  local -i status=0
  (cd "$scratch" && "$1" check - <"$root/docs/examples/pod.yaml" >report) || status=$?
  ((status == 1)) && grep -q scc/runAsUser "$scratch/report"
}

cd "$root"
cargo package --quiet --allow-dirty --no-verify
tar -xzf "$CARGO_TARGET_DIR"/package/tenure-*.crate -C "$scratch"
cargo install --quiet --debug --locked --root "$scratch/crate" --path "$scratch"/tenure-*/
denies_a_root_pod "$scratch/crate/bin/tenure"
cargo install --quiet --debug --locked --root "$scratch/git" --git "file://$root"
denies_a_root_pod "$scratch/git/bin/tenure"
echo "installed from the crate and from Git"

unset CARGO_TARGET_DIR
make --silent image BUILDER="${buildah[*]}" IMAGE=localhost/tenure:check >/dev/null
container=$("${buildah[@]}" from localhost/tenure:check)
"$scratch/git/bin/tenure" certs --cert-dir "$scratch/certs" 2>/dev/null
chmod -R a+rX "$scratch"/certs
"${buildah[@]}" run --isolation chroot --volume "$scratch/certs:/certs:ro" "$container" -- \
  /tenure serve --standalone --cert-dir /certs --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0 2>"$scratch/log" &
server=$!
until grep -q '"ready"' "$scratch/log"; do
  kill -0 "$server" || { cat "$scratch/log"; exit 1; }
  sleep 0.1
done
curl --silent --fail --noproxy '*' --cacert "$scratch/certs/ca.crt" --data-binary @docs/examples/review.json \
  "https://$(grep -oP '"https":"\K[^"]+' "$scratch/log")/validate" | grep -q scc/runAsUser
echo "the image serves; its size is $("${buildah[@]}" images --format '{{.Size}}' localhost/tenure:check)"
