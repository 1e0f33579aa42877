//! Paths that compare and print alike on Unix and on Windows.

use std::io;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

/// The real place of a file or folder. On Windows the standard library gives `\\?\C:\...`, which
/// equals no path that a user or a tool writes.
pub fn canonical(path: &Path) -> io::Result<PathBuf> {
    dunce::canonicalize(path)
}

/// The working directory, in the form that canonical paths start with. Windows may report it by
/// a short name, or through a link.
pub fn here() -> io::Result<PathBuf> {
    canonical(Path::new("."))
}

/// A path as reports, baselines, diffs and kustomizations have it: with `/` on every system.
pub fn name(path: &Path) -> String {
    path.to_string_lossy().replace(MAIN_SEPARATOR, "/")
}

/// The same, but a Unix name that is not UTF-8 keeps its bytes.
pub fn name_bytes(path: &Path) -> Vec<u8> {
    let portable = |byte: &u8| {
        if char::from(*byte) == MAIN_SEPARATOR {
            b'/'
        } else {
            *byte
        }
    };
    let bytes = path.as_os_str().as_encoded_bytes();
    bytes.iter().map(portable).collect()
}

/// A path that Git printed.
#[cfg(unix)]
pub fn from_bytes(bytes: &[u8]) -> PathBuf {
    use std::os::unix::ffi::OsStrExt;
    std::ffi::OsStr::from_bytes(bytes).into()
}

/// A path that Git printed, which on Windows is in UTF-8.
#[cfg(windows)]
pub fn from_bytes(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// Makes a symbolic link.
#[cfg(unix)]
pub fn link(original: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(original, link)
}

/// Makes a symbolic link, which Windows allows to administrators and in Developer Mode.
#[cfg(windows)]
pub fn link(original: &Path, link: &Path) -> io::Result<()> {
    if original.is_dir() {
        std::os::windows::fs::symlink_dir(original, link)
    } else {
        std::os::windows::fs::symlink_file(original, link)
    }
}
