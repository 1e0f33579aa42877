//! Reads one file, within the limit on its size.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};

use crate::yaml::SourceFile;

/// The largest file or stream.
pub(super) const MAX_FILE_BYTES: u64 = 256 << 20;

/// Reads a file, or standard input for `-`.
pub fn read_file(path: &Path) -> anyhow::Result<SourceFile> {
    let name = super::paths::name(path);
    let read = || -> anyhow::Result<Vec<u8>> {
        let too_large = || format!("it is past the limit of {} MiB", MAX_FILE_BYTES >> 20);
        let mut bytes = Vec::new();
        if name == "-" {
            std::io::stdin()
                .take(MAX_FILE_BYTES + 1)
                .read_to_end(&mut bytes)?;
        } else {
            let file = std::fs::File::open(path)?;
            let size = file.metadata()?.len();
            ensure!(size <= MAX_FILE_BYTES, too_large());
            bytes.reserve_exact(usize::try_from(size)? + 1);
            file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        }
        ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, too_large());
        Ok(bytes)
    };
    Ok(SourceFile::decode_owned(
        &name,
        read().with_context(|| format!("can't read {name}"))?,
    ))
}
