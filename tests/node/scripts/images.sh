#!/usr/bin/env bash
# Usage: images.sh TOOLS APPLICATIONS BINARY PREVIOUS_BINARY DIRECTORY
# Builds the images that a node has, as archives in DIRECTORY. A node can pull others only from
# a registry that a test starts inside it.
#
# To add one, name its packages in applications.sh, and add a block at the end of this file. Don't use the
# tag `latest`, which the kubelet always tries to pull.
set -euo pipefail

declare -r tools=$1 applications=$2 binary=$3 previous_binary=$4 images=$5
declare -ra buildah=(buildah --storage-driver vfs --root "$images/build/storage" --runroot "$images/build/run")
# The files of the image that is being built.
declare -r files=$images/build/files
mkdir -p "$files"
declare libraries
libraries=usr/lib/$(uname -m)-linux-gnu

# Adds the shared libraries that a program needs. A static one needs none.
add_libraries() {
  local library
  for library in $(LD_LIBRARY_PATH="$applications/$libraries" ldd "$1" 2>/dev/null | grep -o '/[^ ]*'); do
    install -D "$library" "$files${library#"$applications"}"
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

# Usage: finish_with_home NAME DIRECTORY UID [OPTION...]
# The same on top of the image `users`, with a directory that only this user may write.
finish_with_home() {
  local container
  container=$("${buildah[@]}" from --pull-never localhost/users:1)
  mkdir -p "$images/build/home/owned"
  "${buildah[@]}" copy --quiet --chown "$3:$3" "$container" "$images/build/home" "$2"
  finish "$1" "$("${buildah[@]}" commit --quiet --rm "$container")" "${@:4}"
}

# The servers have the users and owners that their usual images have.
install -d "$files/etc" "$files/run"
install -d --mode 1777 "$files/tmp"
printf '%s:x:%s:%s::/:/bin/sh\n' root 0 0 nginx 101 101 postgres 999 999 app 1000 1000 >"$files/etc/passwd"
printf '%s:x:%s:\n' root 0 nginx 101 postgres 999 app 1000 >"$files/etc/group"
finish users:1 localhost/busybox:1

finish_with_home named:1 /home/app 1000 --user app

add_program "$applications/usr/sbin/nginx"
install -D --mode 644 tests/node/etc/nginx.conf "$files/etc/nginx/nginx.conf"
install -d "$files/var/lib/nginx"
finish nginx:1 localhost/users:1 --cmd '["nginx", "-e", "stderr"]'

add_program "$applications/usr/bin/redis-server"
add_program "$applications/usr/bin/redis-cli"
finish_with_home redis:1 /data 999 --user 999 --workingdir /data --cmd '["redis-server"]'

declare postgres part
postgres=$(cd "$applications" && echo usr/lib/postgresql/*)
for part in bin/{initdb,postgres,psql} lib/{dict_snowball,plpgsql}.so; do
  install -D "$applications/$postgres/$part" "$files/$postgres/$part"
  add_libraries "$applications/$postgres/$part"
done
install -D "$applications/$libraries/libnss_wrapper.so" "$files/usr/lib/libnss_wrapper.so"
install -d "$files/usr/share/zoneinfo"
cp --recursive "$applications/usr/share/postgresql" "$files/usr/share/"
add_program "$applications/usr/sbin/gosu"
add_program tests/node/etc/start-postgres
finish postgres:1 localhost/users:1 --env "PATH=/$postgres/bin:/usr/bin:/bin" --env PGHOST=/tmp --env PGUSER=postgres \
  --stop-signal SIGINT --cmd '["start-postgres"]'

rm -rf "$images/build"
