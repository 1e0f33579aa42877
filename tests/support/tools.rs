//! Finds the tools that tests run. `build.rs` uses this too.

use std::path::PathBuf;

/// Looks in `KUBEBUILDER_ASSETS`, then where `tests/tools.sh` installs, and then on the path.
pub fn find_tool(name: &str) -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let installed = cache
        .into_iter()
        .flat_map(|cache| ["tenure-tools/bin", "tenure-debian/usr/bin"].map(|bin| cache.join(bin)));
    let directories = variable("KUBEBUILDER_ASSETS").into_iter().chain(installed);
    directories
        .chain(std::env::split_paths(&path))
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
}
