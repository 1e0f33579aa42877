//! One control plane with a default install, for all the tests that can live side by side.
//!
//! Such a test uses namespaces, users and keys that no other test here uses. It leaves the replicas
//! and the release alone, and asserts nothing of the cluster as a whole, such as a metric or an audit.

use std::process::{Child, Stdio};
use std::sync::LazyLock;

use super::{ControlPlane, Install, Process, json, process};

pub struct SharedCluster {
    pub plane: ControlPlane,
    /// Three replicas.
    pub tenure: Install,
    _cleaner: Child,
}

pub fn shared_cluster() -> &'static SharedCluster {
    static CLUSTER: LazyLock<SharedCluster> = LazyLock::new(|| {
        let plane = ControlPlane::start_uncounted();
        let tenure = Install::running(&plane, json!({}), 3);
        SharedCluster {
            _cleaner: clean_up_at_exit(&plane, &tenure),
            plane,
            tenure,
        }
    });
    &CLUSTER
}

/// A static is never dropped. So a shell waits for its input to close, which happens however this
/// process ends, and then ends the servers and removes their files.
fn clean_up_at_exit(plane: &ControlPlane, tenure: &Install) -> Child {
    let replicas = tenure.replicas.iter().map(|replica| &replica.process);
    let servers: Vec<&Process> = plane.processes().chain(replicas).collect();
    let ids: Vec<String> = servers
        .iter()
        .map(|server| server.id().to_string())
        .collect();
    // Ctrl-C reaches the shell too, and it must outlive that.
    let script = format!(
        r#"trap '' HUP INT TERM; read -r _; kill -KILL {}; rm -rf "$@""#,
        ids.join(" ")
    );
    process::command("sh")
        .args(["-c", &script, "sh"])
        .arg(plane.directory())
        .args(servers.iter().map(|server| server.log_path()))
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}
