//! Finds the tools that tests run. `build.rs` uses this too.

use std::path::PathBuf;

/// Whether the tests run against the oldest Kubernetes and Helm that the chart supports.
pub fn is_oldest() -> bool {
    std::env::var_os("TENURE_OLDEST").is_some_and(|value| !value.is_empty())
}

/// Looks in `KUBEBUILDER_ASSETS`, then where `tests/tools.sh` installs, and then on the path.
/// If [`is_oldest`], Kubernetes and Helm come only from their own prefix, so that no newer one stands in.
pub fn find_tool(name: &str) -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    if is_oldest() && (name.starts_with("kube") || name == "helm") {
        let oldest = cache?.join("tenure-tools-oldest/bin").join(name);
        return oldest.is_file().then_some(oldest);
    }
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
