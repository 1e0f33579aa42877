//! What `audit` and the switch to `enforce` say of pods that differ from their templates.

use crate::support::*;

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn what_an_injector_adds_to_a_pod_is_named_and_what_was_mended_since_is_not() {
    let plane = &shared_cluster().plane;
    let api = &plane.api;
    let injected = json!({"initContainers": [{"name": "istio-init", "image": "i", "securityContext": {"runAsUser": 0}}]});
    let host_path = json!({"volumes": [{"name": "socket", "hostPath": {"path": "/run/agent"}}]});
    // The namespace, the owner's kind and template, the pod, and whether the pod would not restart.
    let cases = [
        ("injected", "ReplicaSet", json!({}), injected.clone(), true),
        ("injected-volume", "ReplicaSet", json!({}), host_path, true),
        (
            "injected-stateful",
            "StatefulSet",
            json!({}),
            injected,
            true,
        ),
        (
            "old-revision",
            "ReplicaSet",
            privileged(),
            privileged(),
            false,
        ),
        (
            "not-yet-rolled",
            "StatefulSet",
            json!({}),
            privileged(),
            false,
        ),
    ];
    for (home, kind, template, running, _) in &cases {
        api.create(&merged(namespace(home), mode("warn"))).ok();
        let mut owner = workload(kind, home, "web-1", template.clone());
        if *kind == "ReplicaSet" {
            owner = owned_by(&api.create(&deployment(home, "web", json!({}))).ok(), owner);
        }
        if *home == "old-revision" {
            owner["spec"]["replicas"] = json!(0);
        }
        api.create(&owner).ok();
        api.create(&owned_by(&owner, pod(home, "web-1-a", running.clone())))
            .ok();
    }
    for (home, .., is_blocked) in cases {
        let report = plane
            .shell(&format!("tenure audit -n {home}"), "")
            .exits(i32::from(is_blocked))
            .stdout;
        let warnings = api.dry().patch(&namespace(home), mode("enforce")).warnings;
        assert_eq!(
            report.contains("enforce would block Pod web-1-a"),
            is_blocked,
            "{report}"
        );
        assert_eq!(
            warnings.contains("Pod web-1-a would not restart"),
            is_blocked,
            "{home}: {warnings}"
        );
        if is_blocked && !home.ends_with("volume") {
            assert_contains(
                &report,
                &[
                    "\"istio-init\" sets runAsUser: 0",
                    "web-1's template lacks that",
                ],
            );
            assert_contains(&warnings, &["in container istio-init"]);
        }
    }
}
