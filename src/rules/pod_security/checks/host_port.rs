//! Host ports, after
//! <https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccmatching/provider.go>.

use super::{Check, Evaluation, Explanation};
use crate::model::{Class, Rule};

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "scc/hostPort",
        class: Class::PodSecurity,
        what: "A port opened on the node",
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
