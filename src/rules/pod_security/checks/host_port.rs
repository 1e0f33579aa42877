//! Host ports.

use super::{Check, Evaluation, Explanation};
use crate::model::grant::Allowance;
use crate::model::{Class, Example, Input, Rule};
use crate::object::{Container, PodSpec};

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "scc/hostPort",
        class: Class::PodSecurity,
        what: "A port opened on the node",
        why: "It takes the port from every other pod on the node, and gets the traffic that is \
              sent there.",
        fix: "Remove `hostPort` and use a Service, or a Grant can allow `{hostPort: [8080]}`. \
              With `hostNetwork`, every container port is a host port.",
        example: Example {
            input: Input::Container,
            config: &[],
            diff: &[
                "- ports: [{containerPort: 8080, hostPort: 8080}]",
                "+ ports: [{containerPort: 8080}]",
            ],
        },
        upstream: Some(
            "https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccmatching/provider.go",
        ),
    },
    apply,
};

/// Each port that a container opens on the node: its index, the field that opens it, and its number.
pub fn host_ports(
    spec: &PodSpec,
    container: &Container,
) -> impl Iterator<Item = (usize, &'static str, i64)> {
    // With hostNetwork, the API server makes every container port a host port.
    let on_host_network = spec.host_network == Some(true);
    let ports = container.ports.iter().enumerate();
    ports.filter_map(
        move |(index, port)| match (port.host_port, port.container_port) {
            (Some(number @ 1..), _) => Some((index, "hostPort", number)),
            (_, Some(number @ 1..)) if on_host_network => Some((index, "containerPort", number)),
            _ => None,
        },
    )
}

fn apply(evaluation: &mut Evaluation) {
    if *evaluation.scc.allow_host_ports {
        return;
    }
    let pod = evaluation.pod;
    let fix = if pod.spec.host_network == Some(true) {
        "remove hostNetwork, which makes every port a host port, and use a Service"
    } else {
        "remove hostPort and use a Service"
    };
    for &(place, container) in &pod.containers {
        for (index, field, number) in host_ports(pod.spec, container) {
            if evaluation.is_granted(Allowance::HostPort(number)) {
                continue;
            }
            evaluation.refuse(place, || {
                Explanation::new(
                    format!("ports/{index}/{field}"),
                    number,
                    format!("opens host port {number}"),
                    "allows none",
                    fix,
                )
            });
        }
    }
}
