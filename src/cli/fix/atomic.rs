//! Writes a file so that a reader, or a crash, finds either all of the old or all of the new.

use std::fs::Metadata;
use std::io::Write;
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

/// A file that exists keeps its owner and permissions, and a new one gets the folders above it.
/// On Windows, both take their folder's access rights.
/// `path` must not be a symbolic link, which would itself be replaced.
pub fn write(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let old = path.metadata().ok();
    anyhow::ensure!(
        old.as_ref().is_none_or(Metadata::is_file),
        "it is not a regular file; use - to read from a pipe"
    );
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    // The umask narrows these. Nobody else may open the copy of what could be a private file.
    #[cfg(unix)]
    let mut temporary = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(if old.is_some() {
            0o600
        } else {
            0o666
        }))
        .tempfile_in(folder)?;
    #[cfg(windows)]
    let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
    temporary.write_all(bytes)?;
    let file = temporary.as_file();
    if let Some(old) = old {
        // Only root may give a file away, and only root would otherwise take it.
        #[cfg(unix)]
        let _ = std::os::unix::fs::fchown(file, Some(old.uid()), Some(old.gid()));
        file.set_permissions(old.permissions())?;
    }
    file.sync_data()?;
    temporary.persist(path)?;
    Ok(())
}
