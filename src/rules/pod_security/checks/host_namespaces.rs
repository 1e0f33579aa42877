//! The node's namespaces, after
//! <https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccmatching/provider.go>.

use super::{Breach, Check, Place, Trial, forbidden};
use crate::model::{Class, Rule};
use crate::rules::catalog;

pub const NETWORK: Check = Check {
    rule: &Rule { id: "scc/hostNetwork", class: Class::PodSecurity, what: "A pod on the node's network" },
    apply: |trial| shares(trial, "hostNetwork", trial.pod.spec.host_network, *trial.scc.allow_host_network),
};

pub const PID: Check = Check {
    rule: &Rule { id: "scc/hostPID", class: Class::PodSecurity, what: "A pod that sees the node's processes" },
    apply: |trial| shares(trial, "hostPID", trial.pod.spec.host_pid, *trial.scc.allow_host_pid),
};

pub const IPC: Check = Check {
    rule: &Rule { id: "scc/hostIPC", class: Class::PodSecurity, what: "A pod that shares the node's IPC" },
    apply: |trial| shares(trial, "hostIPC", trial.pod.spec.host_ipc, *trial.scc.allow_host_ipc),
};

pub const USERS: Check = Check { rule: catalog::HOST_USERS, apply: users };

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
            Breach::new(
                "hostUsers",
                true,
                "shares the node's users",
                "requires hostUsers: false",
                "set hostUsers to false",
            )
        });
    }
}
