//! How much one image may hold. `docs/registries.md` states these.

use anyhow::ensure;

pub const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// For a manifest, a config or a token.
pub const MAX_DOCUMENT_BYTES: u64 = 4 * MIB;
/// Linux's own limit.
pub const MAX_PATH_BYTES: usize = 4096;
/// Folders within folders. This also bounds the recursion over an index.
pub const MAX_DEPTH: usize = 128;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub layers: usize,
    /// In all layers, with the folders that they only imply.
    pub entries: u64,
    /// Of all layers, both as they are stored and once they are decompressed.
    pub bytes: u64,
    /// Of the paths and facts that are kept.
    pub index_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            layers: 256,
            entries: 2_000_000,
            bytes: 64 * GIB,
            index_bytes: 256 * MIB,
        }
    }
}

/// What a layer, or several, count towards the limits.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Usage {
    pub entries: u64,
    pub bytes: u64,
    pub index_bytes: u64,
}

impl Usage {
    pub fn add(&mut self, more: Self, limits: &Limits) -> anyhow::Result<()> {
        self.entries = self.entries.saturating_add(more.entries);
        self.bytes = self.bytes.saturating_add(more.bytes);
        self.index_bytes = self.index_bytes.saturating_add(more.index_bytes);
        ensure!(
            self.entries <= limits.entries,
            "it has more than the limit of {} entries",
            limits.entries
        );
        ensure!(
            self.bytes <= limits.bytes,
            "it is larger than the limit of {}",
            size(limits.bytes)
        );
        ensure!(
            self.index_bytes <= limits.index_bytes,
            "the index of its files is larger than the limit of {}",
            size(limits.index_bytes)
        );
        Ok(())
    }
}

pub fn size(bytes: u64) -> String {
    if bytes >= GIB && bytes.is_multiple_of(GIB) {
        format!("{} GiB", bytes / GIB)
    } else {
        format!("{} MiB", bytes.div_ceil(MIB))
    }
}
