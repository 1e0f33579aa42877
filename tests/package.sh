#!/usr/bin/env bash
# Checks the ways that Tenure leaves this checkout: as a crate, by Git, as an image, and as a release.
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

# Cargo finds the tests' compiled dependencies in the build directory. The binaries go to the target
# directory, and so don't replace target/debug/tenure.
export CARGO_BUILD_BUILD_DIR="$root/target" CARGO_TARGET_DIR="$scratch/target"
# Cargo tells builds of one package apart by their settings, not by their folders. Without a setting of
# its own, it would take the checkout's build for the copy's, or the other way round.
install_copy() {
  cargo install --quiet --debug --locked --config profile.dev.package.tenure.codegen-units=255 "$@"
}
denies_a_root_pod() {
  local -i status=0
  (cd "$scratch" && "$1" check - <"$root/docs/examples/pod.yaml" >report) || status=$?
  ((status == 1)) && grep -q scc/runAsUser "$scratch/report"
}

cd "$root"
cargo package --quiet --allow-dirty --no-verify
# With the crate's own old dates, Cargo could take an earlier run's build for current.
tar --touch -xzf "$CARGO_TARGET_DIR"/package/tenure-*.crate -C "$scratch"
install_copy --root "$scratch/crate" --path "$scratch"/tenure-*/
denies_a_root_pod "$scratch/crate/bin/tenure"
install_copy --root "$scratch/git" --git "file://$root"
denies_a_root_pod "$scratch/git/bin/tenure"
echo "installed from the crate and from Git"

unset CARGO_BUILD_BUILD_DIR CARGO_TARGET_DIR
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

tests/release/run.sh target/image/tenure
