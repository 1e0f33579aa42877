//! The node's namespaces, after
//! <https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccmatching/provider.go>.

use super::{Breach, Place, Rule, Trial, forbidden};
use crate::rules::catalog;

pub const NETWORK: Rule = Rule {
    id: "scc/hostNetwork",
    summary: "A pod on the node's network",
    apply: |trial| shares(trial, "hostNetwork", trial.pod.spec.host_network, *trial.scc.allow_host_network),
};

pub const PID: Rule = Rule {
    id: "scc/hostPID",
    summary: "A pod that sees the node's processes",
    apply: |trial| shares(trial, "hostPID", trial.pod.spec.host_pid, *trial.scc.allow_host_pid),
};

pub const IPC: Rule = Rule {
    id: "scc/hostIPC",
    summary: "A pod that shares the node's IPC",
    apply: |trial| shares(trial, "hostIPC", trial.pod.spec.host_ipc, *trial.scc.allow_host_ipc),
};

pub const USERS: Rule = Rule {
    id: catalog::HOST_USERS,
    summary: "A pod outside a user namespace where the SCC requires one, or in one that can't map the SCC's IDs",
    apply: users,
};

fn shares(trial: &mut Trial, field: &str, value: Option<bool>, is_allowed: bool) {
    if value == Some(true) && !is_allowed {
        trial.refuse(Place::Pod, || forbidden(field));
    }
}

/// Such an SCC's low UIDs are safe only inside a user namespace.
fn users(trial: &mut Trial) {
    let is_required = trial.scc.user_namespace_level.as_deref() == Some("RequirePodLevel");
    if is_required && trial.pod.spec.host_users != Some(false) {
        trial.refuse(Place::Pod, || {
            Breach::new("hostUsers", "shares the node's users", "requires hostUsers: false", "set hostUsers to false")
        });
    }
}
