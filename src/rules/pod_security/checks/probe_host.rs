//! The host of probes and lifecycle hooks.

use super::{Check, Evaluation, Explanation};
use crate::model::{Class, Example, Input, Rule};
use crate::text::quote;

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "baseline/probeHost",
        class: Class::PodSecurity,
        what: "A probe or lifecycle hook that sends the kubelet to another host",
        why: "The kubelet sends the request from the node, so it reaches addresses that the pod \
              can't.",
        fix: "Remove `host`, and the pod's own address is used.",
        example: Example {
            input: Input::Container,
            config: &[],
            diff: &[
                "- livenessProbe: {httpGet: {host: db.example.com, port: 8080}}",
                "+ livenessProbe: {httpGet: {port: 8080}}",
            ],
        },
        upstream: Some(
            "https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/pod-security-admission/policy/check_hostProbesAndhostLifecycle.go",
        ),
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::tests::assert_example;

    #[test]
    fn hooks_count_too_and_an_empty_host_is_none() {
        let example = Example {
            input: Input::Container,
            config: &[],
            diff: &[
                "- lifecycle: {preStop: {tcpSocket: {port: 80, host: example.com}}}",
                r#"+ lifecycle: {preStop: {tcpSocket: {port: 80, host: ""}}}"#,
            ],
        };
        assert_example(CHECK.rule, &example);
    }
}
