//! The hashes by which manifests and blobs are named.

use std::fmt::{self, Write};

use anyhow::ensure;
use aws_lc_rs::digest::{Context, SHA256, SHA512};
use serde::Deserialize;

use crate::text::quote;

/// Checked on the way in, so that it is safe in a URL.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(String);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        let mut hash = Context::new(&SHA256);
        hash.update(bytes);
        Self::finish(hash)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Starts a hash of the same algorithm.
    pub fn start(&self) -> Context {
        let is_sha512 = self.0.starts_with("sha512:");
        Context::new(if is_sha512 { &SHA512 } else { &SHA256 })
    }

    fn finish(hash: Context) -> Self {
        let mut text = format!("sha{}:", 8 * hash.algorithm().output_len());
        for byte in hash.finish().as_ref() {
            let _ = write!(text, "{byte:02x}");
        }
        Self(text)
    }

    pub fn verify_hash(&self, hash: Context) -> anyhow::Result<()> {
        ensure!(
            Self::finish(hash) == *self,
            "what the registry sent doesn't match the digest {self}"
        );
        Ok(())
    }

    pub fn verify(&self, bytes: &[u8]) -> anyhow::Result<()> {
        let mut hash = self.start();
        hash.update(bytes);
        self.verify_hash(hash)
    }
}

impl TryFrom<String> for Digest {
    type Error = anyhow::Error;

    fn try_from(text: String) -> anyhow::Result<Self> {
        let is_valid = text.split_once(':').is_some_and(|(algorithm, hex)| {
            matches!((algorithm, hex.len()), ("sha256", 64) | ("sha512", 128))
                && hex.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
        });
        ensure!(is_valid, "{} is not a digest", quote(&text));
        Ok(Self(text))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
