//! Tells the tests what this machine lacks, so that those that need it show as ignored.
//! The binary doesn't depend on any of this, and the published crate leaves this file out.
//!
//! Under `CI=true` nothing is ignored, so a test fails if something that it needs is missing.
//! `TENURE_WITHOUT_SHARED=1` ignores the tests that need `../shared` even then.

#[path = "tests/support/tools.rs"]
mod tools;

use std::env;
use std::path::{Path, PathBuf};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    for name in [
        "CI",
        "KUBEBUILDER_ASSETS",
        "TENURE_WITHOUT_SHARED",
        "XDG_CACHE_HOME",
    ] {
        println!("cargo::rerun-if-env-changed={name}");
    }
    let is_ci = env::var("CI").as_deref() == Ok("true");
    let lacks_tool = |name: &str| !is_ci && is_missing(tools::find_tool(name));
    let lacks_shared = !is_ci && is_missing(Path::new("../shared/upstream").canonicalize().ok());

    set_cfg("no_helm", lacks_tool("helm") || lacks_tool("kubectl"));
    set_cfg(
        "no_control_plane",
        [
            "etcd",
            "kube-apiserver",
            "kube-controller-manager",
            "kubectl",
            "helm",
        ]
        .into_iter()
        .any(lacks_tool),
    );
    set_cfg("no_registry", lacks_tool("docker-registry"));
    set_cfg(
        "no_shared",
        lacks_shared || env::var_os("TENURE_WITHOUT_SHARED").is_some(),
    );
}

/// Has Cargo notice if what was found goes away. It can't watch for a path to appear without
/// rebuilding every time, so `tests/tools.sh` touches this file after an install.
fn is_missing(found: Option<PathBuf>) -> bool {
    let Some(path) = found else {
        return true;
    };
    println!("cargo::rerun-if-changed={}", path.display());
    false
}

fn set_cfg(name: &str, is_set: bool) {
    println!("cargo::rustc-check-cfg=cfg({name})");
    if is_set {
        println!("cargo::rustc-cfg={name}");
    }
}
