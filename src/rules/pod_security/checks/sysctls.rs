//! Sysctls, after
//! <https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sysctl/mustmatchpatterns.go>.

use super::{Check, Evaluation, Explanation, Place};
use crate::model::{Class, Rule};
use crate::text::{list, matches_prefix_pattern, quote};

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "scc/sysctls",
        class: Class::PodSecurity,
        what: "A sysctl that is forbidden, or neither safe nor allowed",
    },
    apply,
};

const SAFE: [&str; 12] = [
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
    let (allowed, forbidden) = (
        &evaluation.scc.allowed_unsafe_sysctls,
        &evaluation.scc.forbidden_sysctls,
    );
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
