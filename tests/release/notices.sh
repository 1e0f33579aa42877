# shellcheck shell=bash disable=SC2154
# Part of run.sh: each archive has the licences of what its platform's binary links. Leaves them in notices/.

mkdir notices
for platform in linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64; do
  tar -xzOf "$dist/$(archive_name "$version" "$platform")" LICENSE | cmp - "$root/LICENSE"
  tar -xzOf "$dist/$(archive_name "$version" "$platform")" LICENSE-THIRD-PARTY >"notices/$platform"
done

# A binary names the source folder of each crate that can panic. Each must stand above a licence's text.
declare linked missing
linked=$(grep -aoP 'registry/src/[^/]+/\K[\w-]+?-\d+\.\d+\.\d+[^/]*' "$binary" | sort --unique)
[[ $linked == *tokio-1.* ]] || fail "found no crate in the binary"
missing=$(grep -vxFf <(tr ' ' - <notices/linux-amd64) <<<"$linked" || true)
[[ -z $missing ]] || fail "the notices lack $missing"

# A crate's own, those of two C libraries inside crates, and the toolchain's.
declare text
for text in "Tokio Contributors" "Daan Leijen" "Meta Platforms" "The Rust Project" "GNU LESSER GENERAL PUBLIC LICENSE"; do
  grep -qF "$text" notices/linux-amd64 || fail "the notices lack $text"
done
grep -q '^windows-sys ' notices/windows-amd64 || fail "the notices for Windows lack its own crates"
! grep -qE '^(windows-sys|proptest) ' notices/linux-amd64 || fail "the notices name a crate that is not linked"
echo "the archives have the licences of what they link"
