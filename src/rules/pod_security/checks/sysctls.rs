//! Sysctls.

use super::{Check, Evaluation, Explanation, Place};
use crate::model::grant::Allowance;
use crate::model::{Class, Example, Input, Rule};
use crate::text::{list, matches_prefix_pattern, quote};

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "scc/sysctls",
        class: Class::PodSecurity,
        what: "A sysctl that is forbidden, or neither safe nor allowed",
        why: "Only the safe sysctls are known not to affect the node or its other pods.",
        fix: "Remove the sysctl, or a Grant can allow `{sysctls: [kernel.msgmax]}`. The kubelet \
              must allow it too.",
        example: Example {
            input: Input::Pod,
            config: &[],
            diff: &[
                r#"- spec: {securityContext: {sysctls: [{name: kernel.msgmax, value: "65536"}]}}"#,
            ],
        },
        upstream: Some(
            "https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sysctl/mustmatchpatterns.go",
        ),
    },
    apply,
};

pub const SAFE: [&str; 12] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_wmem",
];

fn apply(evaluation: &mut Evaluation) {
    let Some(context) = evaluation.pod.context(Place::Pod) else {
        return;
    };
    let allowed = &evaluation.scc.allowed_unsafe_sysctls;
    let forbidden = &evaluation.scc.forbidden_sysctls;
    for (index, sysctl) in context.sysctls.iter().enumerate() {
        let name = sysctl.name.as_str();
        let matches = |patterns: &[String]| {
            patterns
                .iter()
                .any(|pattern| matches_prefix_pattern(pattern, name))
        };
        if !matches(forbidden) && (SAFE.contains(&name) || matches(allowed)) {
            continue;
        }
        if evaluation.is_granted(Allowance::Sysctl(name.into())) {
            continue;
        }
        evaluation.refuse(Place::Pod, || {
            let allows = if matches(forbidden) {
                "forbids it".to_owned()
            } else if allowed.is_empty() {
                "allows only the safe ones".to_owned()
            } else {
                format!("allows only the safe ones and {}", list(allowed.iter()))
            };
            let field = format!("securityContext/sysctls/{index}/name");
            Explanation::new(
                field,
                name,
                format!("sets the sysctl {}", quote(name)),
                allows,
                "remove the sysctl",
            )
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::tests::assert_example;

    #[test]
    fn a_safe_sysctl_needs_no_grant() {
        let example = Example {
            input: Input::Pod,
            config: &[],
            diff: &[
                "- spec: {securityContext: {sysctls: [{name: net.ipv4.tcp_mem}]}}",
                "+ spec: {securityContext: {sysctls: [{name: net.ipv4.tcp_rmem}]}}",
            ],
        };
        assert_example(CHECK.rule, &example);
    }
}
