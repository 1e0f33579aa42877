//! Host ports.

use super::{Check, Evaluation, Explanation};
use crate::model::{Class, Example, Input, Rule};

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "scc/hostPort",
        class: Class::PodSecurity,
        what: "A port opened on the node",
        why: "It takes the port from every other pod on the node, and gets the traffic that is \
              sent there.",
        fix: "Remove `hostPort` and use a Service, or grant `hostnetwork-v2`. With \
              `hostNetwork`, every container port is a host port.",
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

fn apply(evaluation: &mut Evaluation) {
    if *evaluation.scc.allow_host_ports {
        return;
    }
    // With hostNetwork, the API server makes every container port a host port.
    let on_host_network = evaluation.pod.spec.host_network == Some(true);
    let fix = if on_host_network {
        "remove hostNetwork, which makes every port a host port, and use a Service"
    } else {
        "remove hostPort and use a Service"
    };
    for &(place, container) in &evaluation.pod.containers {
        for (index, port) in container.ports.iter().enumerate() {
            let (field, number) = match (port.host_port, port.container_port) {
                (Some(number @ 1..), _) => ("hostPort", number),
                (_, Some(number @ 1..)) if on_host_network => ("containerPort", number),
                _ => continue,
            };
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
