//! Keeps indexes on disk, by digest. Whatever goes wrong here only means reading an image again.

use std::fs::{DirBuilder, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::text::stable_digest;

const MAX_UNUSED: Duration = Duration::from_hours(30 * 24);
const PREFIX: &str = "index-";

/// Changes with the code that decides what an index holds, so that no build reads another's.
const FORMAT: u64 = fingerprint(&[
    include_bytes!("../model/image/accounts.rs"),
    include_bytes!("../model/image/entries.rs"),
    include_bytes!("../model/image/files.rs"),
    include_bytes!("../model/image/mod.rs"),
    include_bytes!("../model/image/script/blocks.rs"),
    include_bytes!("../model/image/script/calls.rs"),
    include_bytes!("../model/image/script/conditions.rs"),
    include_bytes!("../model/image/script/mod.rs"),
    include_bytes!("../model/image/script/reader.rs"),
    include_bytes!("../model/image/script/shell.rs"),
    include_bytes!("../model/image/script/state.rs"),
    include_bytes!("apply.rs"),
    include_bytes!("archive.rs"),
    include_bytes!("elf.rs"),
    include_bytes!("facts.rs"),
    include_bytes!("layer.rs"),
    include_bytes!("limits.rs"),
    include_bytes!("manifest.rs"),
]);

/// FNV-1a.
const fn fingerprint(mut files: &[&[u8]]) -> u64 {
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    while let [file, other_files @ ..] = files {
        let mut bytes = *file;
        while let [byte, rest @ ..] = bytes {
            hash = (hash ^ *byte as u64).wrapping_mul(0x100_0000_01b3);
            bytes = rest;
        }
        files = other_files;
    }
    hash
}

pub struct Cache<'a> {
    folder: Option<&'a Path>,
    pruning: Once,
}

impl<'a> Cache<'a> {
    pub fn new(folder: Option<&'a Path>) -> Self {
        Self {
            folder,
            pruning: Once::new(),
        }
    }

    pub fn load<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let mut file = File::open(path(self.folder?, key)).ok()?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let (stored, body) = bytes.split_first_chunk()?;
        if *stored != checksum(key, body) {
            return None;
        }
        let _ = file.set_modified(SystemTime::now());
        postcard::from_bytes(body).ok()
    }

    pub fn store(&self, key: &str, value: &impl Serialize) {
        if let Some(folder) = self.folder
            && write(folder, key, value).is_ok()
        {
            self.pruning.call_once(|| prune(folder));
        }
    }
}

fn path(folder: &Path, key: &str) -> PathBuf {
    let name = stable_digest(&format!("{FORMAT} {key}"));
    folder.join(format!("{PREFIX}{name}"))
}

fn checksum(key: &str, body: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(key.as_bytes());
    crc.update(body);
    crc.sum().to_le_bytes()
}

/// The file is its owner's alone, and appears whole or not at all.
fn write(folder: &Path, key: &str, value: &impl Serialize) -> anyhow::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    let mut file = tempfile::NamedTempFile::with_prefix_in(PREFIX, folder)?;
    let body = postcard::to_allocvec(value)?;
    file.write_all(&checksum(key, &body))?;
    file.write_all(&body)?;
    file.persist(path(folder, key))?;
    Ok(())
}

fn prune(folder: &Path) {
    for file in folder.read_dir().into_iter().flatten().flatten() {
        let used = file.metadata().and_then(|metadata| metadata.modified());
        let is_old = used.is_ok_and(|used| used.elapsed().is_ok_and(|age| age > MAX_UNUSED));
        if is_old && file.file_name().to_string_lossy().starts_with(PREFIX) {
            let _ = std::fs::remove_file(file.path());
        }
    }
}
