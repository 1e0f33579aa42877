//! The files that a `.gitignore` matches, but that are part of the repository all the same.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Those under a folder that Git tracks. They get deployed like any other. `None` if Git
/// can't say, as when it isn't installed.
pub fn but_tracked(folder: &Path) -> Option<Vec<PathBuf>> {
    let listed = Command::new("git")
        // A repository's own config must not get to run a program.
        .args(["-c", "core.fsmonitor=false"])
        // In a CI container the checkout often has another owner, and Git would then list nothing.
        .args(["-c", "safe.directory=*", "ls-files", "-z"])
        .args([
            "--cached",
            "--ignored",
            "--exclude-per-directory=.gitignore",
        ])
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    let names = listed.stdout.split(|byte| *byte == 0);
    let paths = names
        .filter(|name| !name.is_empty())
        .map(|name| folder.join(super::paths::from_bytes(name)));
    Some(paths.collect())
}
