# shellcheck shell=bash
# What the release's scripts and the Action share. macOS runs this with Bash 3.2.

declare root
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Exits with 2, which for Tenure means "could not check".
fail() {
  printf 'error: %s\n' "$1" >&2
  exit 2
}

# The version of this checkout, such as 1.2.3.
own_version() {
  sed -n 's/^version = "\(.*\)"$/\1/p' "$root/Cargo.toml"
}

# Usage: archive_name VERSION PLATFORM, where a platform is such as linux-amd64.
archive_name() {
  echo "tenure-$1-$2.tar.gz"
}

# Usage: binary_name PLATFORM
binary_name() {
  if [[ $1 == windows-* ]]; then echo tenure.exe; else echo tenure; fi
}

# Usage: rust_target PLATFORM
rust_target() {
  case $1 in
    linux-amd64) echo x86_64-unknown-linux-gnu ;;
    linux-arm64) echo aarch64-unknown-linux-gnu ;;
    darwin-amd64) echo x86_64-apple-darwin ;;
    darwin-arm64) echo aarch64-apple-darwin ;;
    windows-amd64) echo x86_64-pc-windows-msvc ;;
    *) fail "there is no platform $1" ;;
  esac
}

# Usage: download URL FILE
download() {
  curl --fail --silent --show-error --location --proto '=https' --globoff --retry 3 \
    --connect-timeout 20 --max-time 600 --output "$2" --url "$1" || fail "can't download $1"
}

# Usage: verify FILE SHA256
verify() {
  local actual
  # Given a name with a backslash, as on Windows, these would put another before the digest.
  if command -v sha256sum >/dev/null; then
    actual=$(sha256sum <"$1")
  else
    actual=$(shasum --algorithm 256 <"$1")
  fi
  actual=${actual%% *}
  [[ $actual == "$2" ]] || fail "${1##*/} has the SHA-256 $actual, and should have $2"
}
