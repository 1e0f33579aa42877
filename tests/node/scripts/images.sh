#!/usr/bin/env bash
# Usage: images.sh TOOLS BINARY PREVIOUS_BINARY DIRECTORY
# Builds the images that a node has, as archives in DIRECTORY. A node can't pull any others.
#
# To add one, name its packages in tools.sh, and add a block at the end of this file. Don't use the
# tag `latest`, which the kubelet always tries to pull.
set -euo pipefail

declare -r tools=$1 binary=$2 previous_binary=$3 images=$4
declare -ra buildah=(buildah --storage-driver vfs --root "$images/build/storage" --runroot "$images/build/run")
# The files of the image that is being built.
declare -r files=$images/build/files
mkdir -p "$files"

# Adds the shared libraries that a program needs. A static one needs none.
add_libraries() {
  local library
  for library in $(LD_LIBRARY_PATH="$tools/root/usr/lib/$(uname -m)-linux-gnu" ldd "$1" 2>/dev/null | grep -o '/[^ ]*'); do
    install -D "$library" "$files${library#"$tools/root"}"
  done
}

add_program() {
  install -D "$1" "$files/usr/bin/${1##*/}"
  add_libraries "$1"
}

# Usage: finish NAME BASE [OPTION...]
# Makes an image of BASE and the files added so far. The options are those of `buildah config`.
finish() {
  local -r name=localhost/$1 base=$2
  local container
  container=$("${buildah[@]}" from --pull-never "$base")
  "${buildah[@]}" copy --quiet "$container" "$files" /
  "${buildah[@]}" config "${@:3}" "$container"
  "${buildah[@]}" commit --quiet --rm "$container" "$name" >/dev/null
  "${buildah[@]}" push --quiet "$name" "docker-archive:$images/${1/:/-}.tar:$name"
  rm -rf "$files"
  mkdir "$files"
}

# Builds Tenure's image from its real Containerfile. Only a dev build adds libraries to that.
tenure_image() {
  local -r tag=$1 program=$2
  local image
  image=$("${buildah[@]}" build --quiet --file Containerfile "$(dirname "$program")")
  add_libraries "$program"
  finish "tenure:$tag" "$image"
}

tenure_image current "$binary"
tenure_image previous "$previous_binary"

# A shell and the usual commands. It idles by default, so it is also each pod's sandbox.
declare applet
install -D "$tools/bin/busybox" "$files/bin/busybox"
for applet in $("$tools/bin/busybox" --list | grep -vx busybox); do
  ln --symbolic busybox "$files/bin/$applet"
done
finish busybox:1 scratch --env PATH=/usr/bin:/bin --cmd '["sleep", "infinity"]'

# For pods that call Tenure: curl speaks TLS, and bash can hold many sockets.
add_program "$(command -v curl)"
add_program "$(command -v bash)"
finish client:1 localhost/busybox:1

rm -rf "$images/build"
