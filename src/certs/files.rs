//! Certificates in a directory: `tls.crt` and `tls.key`, and `ca.crt` for those who call us.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use super::{Pair, Resolver};
use crate::k8s::now;

pub const NAMES: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];

/// A kubelet swaps a mounted Secret through symbolic links, which reading follows and inotify doesn't.
const POLL: Duration = Duration::from_millis(500);

pub fn read(directory: &Path) -> anyhow::Result<Pair> {
    let file = |name: &str| {
        std::fs::read(directory.join(name)).with_context(|| format!("can't read {name}"))
    };
    let pair = || Pair::from_pem(&file("tls.crt")?, &file("tls.key")?);
    pair().with_context(|| format!("in {}", directory.display()))
}

/// Serves each good pair that appears. A half-written or mismatched one keeps the last.
pub async fn follow(directory: PathBuf, resolver: Arc<Resolver>) {
    loop {
        if let Err(error) = read(&directory).and_then(|pair| resolver.serve(&pair)) {
            resolver.report(format!("{error:#}"));
        }
        tokio::time::sleep(POLL).await;
    }
}

pub fn any_exists(directory: &Path) -> bool {
    NAMES.iter().any(|name| directory.join(name).exists())
}

/// Writes a new CA's certificate and a leaf from it. The CA's key is thrown away.
pub fn create(directory: &Path, names: &[String], lifetime: Duration) -> anyhow::Result<()> {
    let ca = Pair::new_ca(now(), lifetime)?;
    let leaf = ca.issue(names, now(), lifetime)?;
    let write = || {
        std::fs::create_dir_all(directory)?;
        for (name, text) in NAMES.into_iter().zip([
            &ca.certificate.to_pem(),
            &leaf.certificate.to_pem(),
            leaf.key_pem(),
        ]) {
            // A temporary file is readable by its owner alone.
            let mut file = tempfile::NamedTempFile::new_in(directory)?;
            file.write_all(text.as_bytes())?;
            file.persist(directory.join(name))?;
        }
        anyhow::Ok(())
    };
    write().with_context(|| format!("can't write to {}", directory.display()))
}
