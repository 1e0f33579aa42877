//! The node's namespaces.

use super::{Check, Evaluation, Explanation, Place, forbidden};
use crate::model::grant::Allowance;
use crate::model::{Class, Example, Input, Rule};

pub const NETWORK: Check = Check {
    rule: &Rule {
        id: "scc/hostNetwork",
        class: Class::PodSecurity,
        what: "A pod on the node's network",
        why: "It can reach what listens on the node's loopback, and NetworkPolicies usually \
              don't apply to it.",
        fix: "Remove `hostNetwork` and use a Service, or a Grant can allow `{hostNetwork: \
              true}`.",
        example: Example {
            input: Input::Pod,
            config: &[],
            diff: &["- spec: {hostNetwork: true}"],
        },
        upstream: Some(
            "https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccmatching/provider.go",
        ),
    },
    apply: |evaluation| {
        shares(
            evaluation,
            "hostNetwork",
            evaluation.pod.spec.host_network,
            *evaluation.scc.allow_host_network,
            Allowance::HostNetwork,
        )
    },
};

pub const PID: Check = Check {
    rule: &Rule {
        id: "scc/hostPID",
        class: Class::PodSecurity,
        what: "A pod that sees the node's processes",
        why: "It can read the command lines of every pod on the node, and signal processes that \
              have its UID.",
        fix: "Remove `hostPID`, or a Grant can allow `{hostPID: true}`. `shareProcessNamespace` \
              lets a pod's containers see each other.",
        example: Example {
            input: Input::Pod,
            config: &[],
            diff: &[
                "- spec: {hostPID: true}",
                "+ spec: {shareProcessNamespace: true}",
            ],
        },
        upstream: Some(
            "https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccmatching/provider.go",
        ),
    },
    apply: |evaluation| {
        shares(
            evaluation,
            "hostPID",
            evaluation.pod.spec.host_pid,
            *evaluation.scc.allow_host_pid,
            Allowance::HostPid,
        )
    },
};

pub const IPC: Check = Check {
    rule: &Rule {
        id: "scc/hostIPC",
        class: Class::PodSecurity,
        what: "A pod that shares the node's IPC",
        why: "It can reach the shared memory and message queues of the node's own processes.",
        fix: "Remove `hostIPC`, or a Grant can allow `{hostIPC: true}`. A pod's containers share \
              IPC with each other anyway.",
        example: Example {
            input: Input::Pod,
            config: &[],
            diff: &["- spec: {hostIPC: true}"],
        },
        upstream: Some(
            "https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccmatching/provider.go",
        ),
    },
    apply: |evaluation| {
        shares(
            evaluation,
            "hostIPC",
            evaluation.pod.spec.host_ipc,
            *evaluation.scc.allow_host_ipc,
            Allowance::HostIpc,
        )
    },
};

pub const USERS: Check = Check {
    rule: &Rule {
        id: "scc/hostUsers",
        class: Class::PodSecurity,
        what: "A pod outside a user namespace where the SCC requires one, or with IDs that its \
               user namespace can't map",
        why: "The low IDs of such an SCC are safe only when they are mapped to others on the \
              node. A user namespace maps IDs up to 65535, and a pod with higher ones never \
              starts.",
        fix: "Set `hostUsers: false`, and use an SCC with low IDs, such as `restricted-v3`.",
        example: Example {
            input: Input::Pod,
            config: &[],
            diff: &[
                "  metadata: {annotations: {openshift.io/required-scc: restricted-v3}}",
                "+ spec: {hostUsers: false}",
            ],
        },
        upstream: Some(
            "https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccmatching/provider.go",
        ),
    },
    apply: users,
};

fn shares(
    evaluation: &mut Evaluation,
    field: &str,
    value: Option<bool>,
    is_allowed: bool,
    allowance: Allowance,
) {
    if value == Some(true) && !is_allowed && !evaluation.is_granted(allowance) {
        evaluation.refuse(Place::Pod, || forbidden(field));
    }
}

/// Such an SCC's low UIDs are safe only inside a user namespace.
fn users(evaluation: &mut Evaluation) {
    let is_required = evaluation.scc.user_namespace_level.as_deref() == Some("RequirePodLevel");
    if is_required
        && evaluation.pod.spec.host_users != Some(false)
        && !evaluation.is_granted(Allowance::HostUsers)
    {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::tests::assert_example;

    #[test]
    fn false_may_be_written_out() {
        let example = Example {
            input: Input::Pod,
            config: &[],
            diff: &[
                "- spec: {hostNetwork: true, hostPID: false, hostIPC: false}",
                "+ spec: {hostNetwork: false, hostPID: false, hostIPC: false}",
            ],
        };
        assert_example(NETWORK.rule, &example);
    }
}
