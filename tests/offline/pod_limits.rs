//! Huge pods take little memory, and what can't be read in full is never admitted.

use crate::support::server::Standalone;
use crate::support::*;
use crate::webhook::Webhook;

/// As many containers as a pod may have, with names that grow sixfold when they are quoted.
fn huge_spec(context: &Value) -> Value {
    let name = |index| format!("{index}{}", "\u{7f}".repeat(250));
    let containers: Value = (0..10_000)
        .map(|index| json!({"name": name(index), "securityContext": context}))
        .collect();
    json!({"containers": containers})
}

#[test]
fn a_huge_pod_takes_little_memory_and_is_told_of_every_broken_rule() {
    let all_wrong = json!({
        "privileged": true, "runAsUser": 0, "allowPrivilegeEscalation": true, "capabilities": {"add": ["X"]},
        "seLinuxOptions": {"type": "t"}, "seccompProfile": {"type": "Unconfined"}, "procMount": "Unmasked",
    });
    let stripped = json!({"runAsUser": 1, "seLinuxOptions": {"type": "t"}});
    let rules = "baseline/procMount,scc/allowPrivilegeEscalation,scc/capabilities,scc/privileged,scc/runAsUser,scc/seccompProfile";
    for (path, context) in [
        ("/validate", &all_wrong),
        ("/validate", &Value::Null),
        ("/mutate", &Value::Null),
        ("/mutate", &stripped),
    ] {
        let tenure = Standalone::start("strip: [runAsUser, seLinuxOptions]", &[app_namespace()]);
        let body = review(
            &merged(pod("app", "p", huge_spec(context)), tenant("shop")),
            None,
        )
        .to_string();
        let idle = tenure.server.process.memory("VmRSS");
        let response = tenure.https.post(path, body.as_bytes()).unwrap().json()["response"].take();
        // The review, its views and the encoded answer.
        let taken = tenure.server.process.memory("VmHWM") - idle;
        assert!(taken < 76.0, "{path} took {taken} MiB");
        assert_eq!(response["allowed"], path == "/mutate");
        if *context == all_wrong {
            assert_contains(&response["auditAnnotations"].to_string(), &[rules]);
        }
    }
}

#[test]
fn a_new_violation_cannot_hide_behind_thousands_of_old_ones() {
    let adding = |last: &str| {
        let names: Vec<String> = (0..6_000).map(|index| format!("C{index}")).collect();
        let container = |name: &str, names: &[String]| json!({"name": name, "securityContext": {"capabilities": {"add": names}}});
        let containers = [
            container("a", &names),
            container("b", &names),
            container("c", &[last.to_owned()]),
        ];
        deployment("app", "d", json!({"containers": containers}))
    };
    let old = adding("NET_BIND_SERVICE");
    Webhook::plain()
        .update(&old, &adding("SYS_ADMIN"))
        .denied(&["scc/capabilities"]);
    Webhook::plain()
        .update(&old, &merged(old.clone(), spec(json!({"replicas": 0}))))
        .silently_admitted();
}

#[test]
fn a_volume_that_is_too_large_to_read_is_refused() {
    let config = "grants: [{scc: few, namespace: app}]
sccs: [{metadata: {name: few}, runAsUser: {type: RunAsAny}, seLinuxContext: {type: RunAsAny}, volumes: [secret]}]";
    let with_sources = |count: usize| {
        let volumes =
            json!({"volumes": [{"name": "v", "projected": {"sources": vec![json!({}); count]}}]});
        Webhook::new(config, &[]).create(&merged(
            pod("app", "p", volumes),
            annotations(json!({"openshift.io/required-scc": "few"})),
        ))
    };
    with_sources(1).admitted();
    with_sources(100_000).denied(&["scc/volumes"]);
}
