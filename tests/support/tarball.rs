//! Layers, written entry by entry.

use std::io::Write;

use tar::{EntryType, Header};

/// A tar archive. Names are written as they are given, so they may be ones that `tar` would refuse.
#[must_use]
#[derive(Clone, Default)]
pub struct Tarball {
    bytes: Vec<u8>,
    owner: (u32, u32),
}

/// A layer as a registry stores it.
#[derive(Clone)]
pub struct Blob {
    pub bytes: Vec<u8>,
    pub media_type: &'static str,
    /// The digest of the archive before it was compressed.
    pub diff_id: String,
}

pub fn digest(bytes: &[u8]) -> String {
    let hash = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes);
    let digits: Vec<String> = (hash.as_ref().iter())
        .map(|byte| format!("{byte:02x}"))
        .collect();
    format!("sha256:{}", digits.concat())
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

impl Tarball {
    pub fn new() -> Self {
        Self::default()
    }

    /// For the entries that follow. At first it is root.
    pub fn owner(mut self, uid: u32, gid: u32) -> Self {
        self.owner = (uid, gid);
        self
    }

    pub fn directory(self, path: &str, mode: u16) -> Self {
        self.entry(EntryType::Directory, path, mode, "", b"")
    }

    pub fn file(self, path: &str, mode: u16, content: impl AsRef<[u8]>) -> Self {
        self.entry(EntryType::Regular, path, mode, "", content.as_ref())
    }

    pub fn symlink(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Symlink, path, 0o777, target, b"")
    }

    pub fn hard_link(self, path: &str, mode: u16, target: &str) -> Self {
        self.entry(EntryType::Link, path, mode, target, b"")
    }

    /// A PAX header for the next entry.
    pub fn extended(self, records: &[(&str, &[u8])]) -> Self {
        let mut data = Vec::new();
        for (key, value) in records {
            // The length counts its own digits, a space, `=` and a newline.
            let rest = key.len() + value.len() + 3;
            let length = rest + (rest + rest.to_string().len()).to_string().len();
            data.extend([format!("{length} {key}=").as_bytes(), value, b"\n"].concat());
        }
        self.entry(EntryType::XHeader, "PaxHeaders", 0o644, "", &data)
    }

    /// File capabilities for the next entry, as `setcap` stores them. Bit N is capability N.
    pub fn capabilities(self, permitted: u32, effective: bool) -> Self {
        let words = [2 << 24 | u32::from(effective), permitted, 0, 0, 0];
        let value = words.map(u32::to_le_bytes).concat();
        self.extended(&[("SCHILY.xattr.security.capability", &value)])
    }

    /// Names that don't fit their field go in a PAX header, as Go writes them.
    pub fn entry(
        mut self,
        kind: EntryType,
        path: &str,
        mode: u16,
        link: &str,
        content: &[u8],
    ) -> Self {
        let mut header = Header::new_ustar();
        let fields = header.as_old_mut();
        let mut long = Vec::new();
        for (key, name, field) in [
            ("path", path, &mut fields.name),
            ("linkpath", link, &mut fields.linkname),
        ] {
            match field.get_mut(..name.len()) {
                Some(field) => field.copy_from_slice(name.as_bytes()),
                None => long.push((key, name.as_bytes())),
            }
        }
        if !long.is_empty() {
            self = self.extended(&long);
        }
        header.set_entry_type(kind);
        header.set_mode(mode.into());
        header.set_uid(self.owner.0.into());
        header.set_gid(self.owner.1.into());
        header.set_mtime(0);
        header.set_size(content.len() as u64);
        header.set_cksum();
        self.bytes.extend_from_slice(header.as_bytes());
        self.bytes.extend_from_slice(content);
        self.bytes
            .extend_from_slice(&[0; 512][..content.len().wrapping_neg() % 512]);
        self
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.bytes.extend_from_slice(&[0; 1024]);
        self.bytes
    }

    pub fn plain(self) -> Blob {
        self.blob("application/vnd.oci.image.layer.v1.tar", <[u8]>::to_vec)
    }

    pub fn gzip(self) -> Blob {
        self.blob("application/vnd.oci.image.layer.v1.tar+gzip", gzip)
    }

    pub fn zstd(self) -> Blob {
        self.blob("application/vnd.oci.image.layer.v1.tar+zstd", |archive| {
            zstd::encode_all(archive, 0).unwrap()
        })
    }

    fn blob(self, media_type: &'static str, compress: fn(&[u8]) -> Vec<u8>) -> Blob {
        let archive = self.finish();
        Blob {
            bytes: compress(&archive),
            media_type,
            diff_id: digest(&archive),
        }
    }
}
