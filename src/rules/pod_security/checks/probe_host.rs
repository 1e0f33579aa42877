use super::{Check, Evaluation, Explanation};
use crate::model::{Class, Rule};
use crate::text::quote;

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "baseline/probeHost",
        class: Class::PodSecurity,
        what: "A probe or lifecycle hook that sends the kubelet to another host",
    },
    apply,
};

fn apply(evaluation: &mut Evaluation) {
    for &(place, container) in &evaluation.pod.containers {
        let lifecycle = container.lifecycle.as_deref();
        let handlers = [
            ("livenessProbe", container.liveness_probe.as_ref()),
            ("readinessProbe", container.readiness_probe.as_ref()),
            ("startupProbe", container.startup_probe.as_ref()),
            (
                "lifecycle/postStart",
                lifecycle.and_then(|hooks| hooks.post_start.as_ref()),
            ),
            (
                "lifecycle/preStop",
                lifecycle.and_then(|hooks| hooks.pre_stop.as_ref()),
            ),
        ];
        for (name, handler) in handlers {
            let Some(handler) = handler else { continue };
            for (action, endpoint) in [
                ("httpGet", &handler.http_get),
                ("tcpSocket", &handler.tcp_socket),
            ] {
                let Some(endpoint) = endpoint
                    .as_ref()
                    .filter(|endpoint| !endpoint.host.is_empty())
                else {
                    continue;
                };
                evaluation.refuse(place, || {
                    let does = format!("sets host: {} in {name}", quote(&endpoint.host));
                    Explanation::new(
                        format!("{name}/{action}/host"),
                        endpoint.host.as_str(),
                        does,
                        "allows only the pod's own address",
                        "remove host",
                    )
                });
            }
        }
    }
}
