//! What must hold for any bytes in an image. The fuzzers and the tests of their findings both run these.

use std::io::{BufRead, BufReader};

use tenure::images::{Layer, Limits, Manifest, apply, parse_config};
use tenure::model::image::{Accounts, Entry, Format, Image, Script};

/// Low enough that a small input can't take long to decompress.
const LIMITS: Limits = Limits {
    layers: 2,
    entries: 1_000,
    bytes: 4 << 20,
    index_bytes: 1 << 20,
};

fn stack<const N: usize>(blobs: [impl BufRead; N]) -> Option<Image> {
    let layers: Result<Vec<Layer>, _> = blobs
        .map(|blob| Layer::read(blob, &LIMITS))
        .into_iter()
        .collect();
    Some(Image {
        root: apply(layers.ok()?, &LIMITS).ok()?,
        ..Image::builder().build()
    })
}

/// Nothing panics, it doesn't matter how the bytes arrive, and every path can be looked up.
pub fn layer(bytes: &[u8]) {
    // A fuzzer would seldom get past a header's checksum.
    let mut bytes = bytes.to_vec();
    for block in bytes.as_chunks_mut::<512>().0 {
        if block[257..].starts_with(b"ustar") {
            let mut header = tar::Header::from_byte_slice(block).clone();
            header.set_cksum();
            *block = *header.as_bytes();
        }
    }
    let whole = stack([bytes.as_slice()]);
    let in_pieces = stack([BufReader::with_capacity(7, bytes.as_slice())]);
    // A decompressor that has more input may also notice damage past the archive's end.
    if whole.is_some() && in_pieces.is_some() {
        assert_eq!(whole, in_pieces);
    }
    let halves = bytes.split_at(bytes.len() / 1024 * 512);
    for image in [whole, stack(halves.into())].iter().flatten() {
        assert_reachable(image, "", &image.root);
    }
}

fn assert_reachable(image: &Image, path: &str, folder: &Entry) {
    for (name, entry) in folder.children() {
        let path = format!("{path}/{name}");
        let found = image.get(&path);
        assert!(entry.link_target().is_some() || found.is_some_and(|it| std::ptr::eq(it, entry)));
        assert_reachable(image, &path, entry);
    }
}

/// Nothing panics, a digest is safe in a URL, and only paths are kept of the variables.
pub fn document(bytes: &[u8]) {
    let descriptors = match Manifest::parse(bytes) {
        Ok(Manifest::Index(all) | Manifest::Image { layers: all, .. }) => all,
        Err(_) => Vec::new(),
    };
    for descriptor in descriptors {
        let mut digest = descriptor.digest.as_str().bytes();
        assert!(digest.all(|byte| byte == b':' || byte.is_ascii_alphanumeric()));
    }
    for pair in parse_config(bytes).unwrap_or_default().env {
        let (name, value) = pair.split_once('=').unwrap();
        assert!(name.eq_ignore_ascii_case("PATH") || value.starts_with('/'));
    }
}

/// Nothing panics, and the password field changes nothing.
pub fn accounts(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let other_password = |line: &str| line.replacen(':', ":other", 1) + "\n";
    let changed: String = text.lines().map(other_password).collect();
    for name in ["passwd", "group"] {
        assert_eq!(Accounts::read(name, &text), Accounts::read(name, &changed));
    }
}

/// Nothing panics, and an executable file has the format that its first bytes name.
pub fn program(bytes: &[u8]) {
    let mut header = tar::Header::new_ustar();
    header.set_mode(0o755);
    header.set_size(bytes.len() as u64);
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_data(&mut header, "app", bytes).unwrap();
    let image = stack([archive.into_inner().unwrap().as_slice()]).unwrap();
    let format = image.get("/app").unwrap().format().unwrap();
    assert_eq!(
        matches!(format, Format::Elf { .. }),
        bytes.starts_with(b"\x7fELF")
    );
    assert!(matches!(format, Format::Script(_)) || !bytes.starts_with(b"#!"));
}

/// Nothing panics, little is kept, and each line that it names is there.
pub fn script(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let script = Script::read(&text);
    assert!(script.lines.len() <= 32);
    for call in script.lines {
        assert!(call.program.len() + call.operand.len() < 300);
        assert!((1..=text.lines().count()).contains(&call.number));
    }
}
