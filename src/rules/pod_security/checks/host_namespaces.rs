//! The node's namespaces, after
//! <https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccmatching/provider.go>.

use super::{Check, Evaluation, Explanation, Place, forbidden};
use crate::model::{Class, Rule};
use crate::rules::catalog;

pub const NETWORK: Check = Check {
    rule: &Rule {
        id: "scc/hostNetwork",
        class: Class::PodSecurity,
        what: "A pod on the node's network",
    },
    apply: |evaluation| {
        shares(
            evaluation,
            "hostNetwork",
            evaluation.pod.spec.host_network,
            *evaluation.scc.allow_host_network,
        )
    },
};

pub const PID: Check = Check {
    rule: &Rule {
        id: "scc/hostPID",
        class: Class::PodSecurity,
        what: "A pod that sees the node's processes",
    },
    apply: |evaluation| {
        shares(
            evaluation,
            "hostPID",
            evaluation.pod.spec.host_pid,
            *evaluation.scc.allow_host_pid,
        )
    },
};

pub const IPC: Check = Check {
    rule: &Rule {
        id: "scc/hostIPC",
        class: Class::PodSecurity,
        what: "A pod that shares the node's IPC",
    },
    apply: |evaluation| {
        shares(
            evaluation,
            "hostIPC",
            evaluation.pod.spec.host_ipc,
            *evaluation.scc.allow_host_ipc,
        )
    },
};

pub const USERS: Check = Check {
    rule: catalog::HOST_USERS,
    apply: users,
};

fn shares(evaluation: &mut Evaluation, field: &str, value: Option<bool>, is_allowed: bool) {
    if value == Some(true) && !is_allowed {
        evaluation.refuse(Place::Pod, || forbidden(field));
    }
}

/// Such an SCC's low UIDs are safe only inside a user namespace.
fn users(evaluation: &mut Evaluation) {
    let is_required = evaluation.scc.user_namespace_level.as_deref() == Some("RequirePodLevel");
    if is_required && evaluation.pod.spec.host_users != Some(false) {
        evaluation.refuse(Place::Pod, || {
            Explanation::new(
                "hostUsers",
                true,
                "shares the node's users",
                "requires hostUsers: false",
                "set hostUsers to false",
            )
        });
    }
}
