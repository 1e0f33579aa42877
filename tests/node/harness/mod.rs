//! A node, and the means to run Tenure and other pods on it.

mod node;
mod pods;
mod relay;
mod release;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

pub use node::Node;
pub use pods::*;
pub use release::Release;

use crate::support::json;

/// A path in the directory that `run.sh` prepares, and removes afterwards.
pub fn prepared(path: &str) -> PathBuf {
    let directory =
        std::env::var_os("TENURE_NODE_DIR").expect("run these tests with `make test-node`");
    Path::new(&directory).join(path)
}

/// A node with Tenure installed, for one test at a time. A test that changes the install boots its own.
///
/// It goes down when the test process ends.
pub fn shared_node() -> MutexGuard<'static, Node> {
    static NODE: OnceLock<Mutex<Node>> = OnceLock::new();
    let node = NODE.get_or_init(|| {
        let node = Node::boot();
        let sidecars =
            json!([{"name": "istio-proxy", "uid": 1337}, {"name": "linkerd-proxy", "uid": 2102}]);
        node.install(Release::Current, &json!({"config": {"sidecars": sidecars}}));
        node.wait_until_tenure_is_called();
        Mutex::new(node)
    });
    // Each test has namespaces of its own, so one that failed doesn't spoil the node.
    node.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Polls until `poll` succeeds. The limit only ends a test that has failed, which then shows the last error.
#[track_caller]
pub fn eventually<T>(what: &str, mut poll: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        match poll() {
            Ok(value) => return value,
            Err(error) => assert!(
                started.elapsed() < Duration::from_mins(5),
                "gave up waiting for {what}: {error}"
            ),
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// For [`eventually`]: succeeds if the condition holds, and otherwise reports what was seen.
pub fn require(condition: bool, seen: impl std::fmt::Display) -> Result<(), String> {
    if condition {
        Ok(())
    } else {
        Err(seen.to_string())
    }
}
