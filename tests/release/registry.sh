# shellcheck shell=bash disable=SC2154
# Part of run.sh: the images and the chart go to a real registry, and come back.

cat >registry.yaml <<END
version: 0.1
storage: {filesystem: {rootdirectory: $scratch/registry}}
http: {addr: "127.0.0.1:0", tls: {certificate: certs/tls.crt, key: certs/tls.key}}
END
start registry docker-registry serve registry.yaml
declare -r registry=$address image=$address/owner/tenure

printf '[storage]\ndriver = "vfs"\ngraphroot = "%s"\nrunroot = "%s"\n' "$scratch/storage" "$scratch/run" >storage.conf
export CONTAINERS_STORAGE_CONF=$scratch/storage.conf BUILDAH_ISOLATION=chroot
export REGISTRY_AUTH_FILE=$scratch/auth.json HELM_REGISTRY_CONFIG=$scratch/auth.json HELM_CACHE_HOME=$scratch/helm
echo '{}' >auth.json

# Usage: publish_tools ARCHITECTURE HELM KUBECTL
# Lays them out as get.helm.sh and dl.k8s.io do.
publish_tools() {
  local helm kubectl
  helm=helm-v$(grep -oP 'helm_version=\K\S+' "$root/release/tools.sh")-linux-$1.tar.gz
  kubectl=www/release/v$(grep -oP 'kubectl_version=\K\S+' "$root/release/tools.sh")/bin/linux/$1/kubectl
  install -D "$2" "linux-$1/helm"
  tar --create "linux-$1" | gzip --fast >"www/$helm"
  (cd www && sha256sum "$helm" >"$helm.sha256sum")
  install -D "$3" "$kubectl"
  sha256sum <"$kubectl" | head --bytes 64 >"$kubectl.sha256"
}
echo "a tool for arm64" >stand-in
publish_tools amd64 "$(command -v helm)" "$(command -v kubectl)"
publish_tools arm64 stand-in stand-in
export HELM_URL=$site KUBECTL_URL=$site
"$root/release/tools.sh" tools
echo changed | tee --append www/helm-*-amd64.tar.gz >/dev/null
exits 2 "helm.tar.gz has the SHA-256" "$root/release/tools.sh" refused

# This machine's own programs stand in for the base image, which is on Docker Hub.
mkdir -p base/{amd64,arm64}/tmp
chmod 1777 base/amd64/tmp
declare program architecture container
for program in basename bash cat cp dirname env git grep mktemp rm sed; do
  install -D "$(PATH=/usr/bin:/bin command -v "$program")" "base/amd64/usr/bin/$program"
done
# A dev build of Tenure needs libraries too. For a static one, ldd fails.
{ ldd base/amd64/usr/bin/* "$binary" 2>/dev/null || true; } | grep -oP '\s\K/\S+' | sort --unique |
  xargs cp --dereference --parents --target-directory base/amd64
echo "a base for arm64" >base/arm64/base
buildah manifest create base >/dev/null
for architecture in amd64 arm64; do
  printf 'FROM scratch\nCOPY . /\nENV PATH=/usr/local/bin:/usr/bin\n' |
    buildah build --quiet --platform "linux/$architecture" --manifest base --file - "base/$architecture" >/dev/null
done
buildah manifest push --quiet --all --rm base "docker://$registry/base:latest" >/dev/null

CI_BASE=$registry/base:latest "$root/release/images.sh" "$dist" tools "$site/owner/tenure"
"$root/release/chart.sh" "$dist" "$image"
"$root/release/checksums.sh" "$dist"
exits 0 "Pushed: $registry/owner/charts/tenure:$version" "$root/release/push.sh" "$dist" "$image" "$registry/owner/charts"

# From here on, everything comes from the registry.
rm -rf storage run

# Usage: holds IMAGE ARCHITECTURE PATH CONTENT_FILE [PATH CONTENT_FILE]...
# Leaves the image's container in `container`.
holds() {
  local folder
  container=$(buildah from --quiet --pull-always --arch "$2" "$1")
  [[ $(buildah inspect --format '{{.OCIv1.Architecture}} {{.OCIv1.Config.User}}' "$container") == "$2 65532:65532" ]] ||
    fail "$1 has the wrong architecture or user for $2"
  folder=$(buildah mount "$container")
  shift 2
  while (($# > 0)); do
    cmp "$folder$1" "$2"
    shift 2
  done
}
echo "tenure for linux-arm64" >arm64
holds "$image:$version" arm64 /tenure arm64 /LICENSE-THIRD-PARTY notices/linux-arm64
holds "$image:$version" amd64 /tenure "$binary" /LICENSE "$root/LICENSE" /LICENSE-THIRD-PARTY notices/linux-amd64
holds "$image:$version-ci" arm64 /usr/local/bin/tenure arm64 /usr/local/bin/helm stand-in /base base/arm64/base
holds "$image:$version-ci" amd64 /usr/local/bin/tenure "$binary" \
  /usr/local/share/doc/tenure/LICENSE-THIRD-PARTY notices/linux-amd64

# As on GitLab, the clone belongs to root, and the job's script comes on standard input.
cp -R "$root/tests/release/repository" clone
git -C clone -c init.defaultBranch=main init --quiet
git -C clone add .
echo /plain/ >clone/.gitignore
chmod -R a+rwX clone
exits 1 "3 denied" buildah run --volume "$scratch/clone:/builds" --workingdir /builds "$container" -- bash \
  <<<'tenure check --format junit . > tenure.xml'
grep -qF 'file="charts/web/templates/pod.yaml"' clone/tenure.xml
grep -qF 'file="kustomize/base/pod.yaml"' clone/tenure.xml

exits 0 "image: \"$image:$version\"" \
  helm template tenure "oci://$registry/owner/charts/tenure" --version "$version" --namespace tenure
(cd "$dist" && exits 0 "tenure-$version.tgz: OK" sha256sum --check SHA256SUMS)
echo "the images and the chart came back from a registry"
