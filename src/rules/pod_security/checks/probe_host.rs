//! The host of probes and lifecycle hooks.

use super::{Check, Evaluation, Explanation};
use crate::model::grant::Allowance;
use crate::model::{Class, Example, Input, Rule};
use crate::object::Container;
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

/// Each host that a container's probes and hooks name, after its handler and its action.
pub fn probe_hosts<'a>(container: &'a Container) -> Vec<(&'static str, &'static str, &'a str)> {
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
    let mut hosts = Vec::new();
    for (name, handler) in handlers {
        let Some(handler) = handler else { continue };
        for (action, endpoint) in [
            ("httpGet", &handler.http_get),
            ("tcpSocket", &handler.tcp_socket),
        ] {
            if let Some(endpoint) = endpoint
                && !endpoint.host.is_empty()
            {
                hosts.push((name, action, endpoint.host.as_str()));
            }
        }
    }
    hosts
}

fn apply(evaluation: &mut Evaluation) {
    for &(place, container) in &evaluation.pod.containers {
        for (name, action, host) in probe_hosts(container) {
            if evaluation.is_granted(Allowance::ProbeHost(host.into())) {
                continue;
            }
            evaluation.refuse(place, || {
                let does = format!("sets host: {} in {name}", quote(host));
                Explanation::new(
                    format!("{name}/{action}/host"),
                    host,
                    does,
                    "allows only the pod's own address",
                    "remove host",
                )
            });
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
