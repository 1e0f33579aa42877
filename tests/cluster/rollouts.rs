//! Upgrades, in which replicas with two configs serve side by side, and restarts.

use crate::control_plane;
use crate::support::*;

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn changing_the_copied_labels_or_the_first_mode_fails_no_request_in_mid_rollout() {
    let plane = control_plane!();
    let (mut tenure, api) = (
        Install::running(&plane, json!({"tenancy": {"copyLabels": ["old"]}}), 1),
        &plane.api,
    );
    tenure.upgrade(
        &plane,
        &json!({"newNamespaces": "warn", "tenancy": {"copyLabels": ["new"]}}),
    );
    tenure.start(1);
    api.create(&merged(
        namespace("shop"),
        labels(json!({"old": "a", "new": "b", "tenure.dev/mode": "enforce"})),
    ))
    .ok();
    let admit = |mutator: usize, validator: usize, object: &Value| {
        let call = |replica: usize, path: &str, object: &Value| {
            let body = review(object, None).to_string();
            tenure
                .endpoint(replica)
                .post(path, body.as_bytes())
                .unwrap()
                .json()["response"]
                .take()
        };
        let mutated = patched(object, &call(mutator, "/mutate", object));
        (call(validator, "/validate", &mutated)["allowed"] == true).then_some(mutated)
    };
    for (mutator, validator, expected) in [(0, 1, "enforce"), (1, 0, "warn")] {
        let name = format!("from-{mutator}");
        let stamped = admit(mutator, validator, &namespace(&name)).unwrap();
        assert_eq!(stamped["metadata"]["labels"]["tenure.dev/mode"], expected);
        assert!(admit(mutator, validator, &pod("shop", "p", json!({}))).is_some());

        let name = format!("forged-{mutator}");
        assert!(admit(mutator, validator, &merged(namespace(&name), mode("off"))).is_none());
        let forged = [
            mode("off"),
            annotations(json!({"tenure.dev/stamped-mode": "off"})),
        ]
        .into_iter()
        .fold(namespace(&name), merged);
        let unmutated = tenure
            .endpoint(validator)
            .post("/validate", review(&forged, None).to_string().as_bytes());
        assert_eq!(unmutated.unwrap().json()["response"]["allowed"], false);
        assert_eq!(
            admit(mutator, validator, &forged).unwrap()["metadata"]["labels"]["tenure.dev/mode"],
            expected
        );
    }
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn the_scc_crd_on_kubernetes_changes_nothing_and_neither_does_a_later_sign_of_openshift() {
    let plane = control_plane!();
    let api = &plane.api;
    api.define(&crd(
        "security.openshift.io",
        "SecurityContextConstraints",
        "Cluster",
        &["v1"],
    ));
    assert_contains(
        &plane.shell("tenure audit", "").exits(0).stdout,
        &["platform kubernetes"],
    );
    let mut tenure = Install::running(&plane, json!({}), 1);
    api.create(&namespace("shop")).ok();
    api.create(&pod("shop", "p", privileged()))
        .refused(403, &["scc/privileged"]);

    // The server keeps to what the chart's webhooks were rendered for.
    api.define(&crd(
        "config.openshift.io",
        "ClusterVersion",
        "Cluster",
        &["v1"],
    ));
    assert_contains(
        &plane.shell("tenure audit; tenure status", "").stdout,
        &["platform kubernetes", "this cluster looks like OpenShift"],
    );
    assert_contains(
        &plane
            .shell("touch auto.yaml; tenure audit --config auto.yaml", "")
            .stdout,
        &["platform openshift"],
    );
    tenure.stop();
    tenure.start(1);
    tenure.wait_until_called();
    api.create(&pod("shop", "p", privileged()))
        .refused(403, &["scc/privileged"]);
    assert_contains(&tenure.replicas[0].process.log(), &["looks like OpenShift"]);
    let guessed = "helm template tenure charts/tenure -s templates/deployment.yaml";
    assert_contains(
        &plane.shell(guessed, "").exits(0).stdout,
        &["TENURE_PLATFORM_IS_GUESSED"],
    );
    assert!(
        !api.get(&deployment("tenure", "tenure", json!({})))
            .to_string()
            .contains("GUESSED")
    );
    let mut serve = tenure.serve(process::command(process::TENURE));
    serve
        .env("TENURE_PLATFORM_IS_GUESSED", "true")
        .args(["--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]);
    assert_contains(
        &run(&mut serve, "").exits(2).stderr,
        &["set config.platform"],
    );
    tenure.upgrade(&plane, &json!({}));
    assert_contains(&tenure.config(), &["platform: openshift"]);
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn entries_that_cant_be_read_hold_up_no_sweep() {
    let plane = control_plane!();
    let api = &plane.api;
    api.define(&claim_crd());
    let quick = json!({"ownership": {"requestLimit": "1s"}});
    let mut tenure = Install::running(&plane, quick.clone(), 1);
    api.create(&eck_operator_for("default", "default")).ok();
    tenure.stop();

    let entry = |name: &str| json!({"claim": {"rule": "hive-claimed-cluster", "key": name, "object": format!("ClusterClaim.hive.openshift.io/default/{name}")}});
    let mut shard = merged(
        tenure.ledger().remove(0),
        json!({"apiVersion": "v1", "kind": "ConfigMap"}),
    );
    let mut stored: Value = serde_json::from_str(text(&shard["data"]["ledger.json"])).unwrap();
    stored["entries"].as_array_mut().unwrap().extend([
        entry("broken"),
        json!({"claim": 7}),
        entry("dead"),
    ]);
    shard["data"]["ledger.json"] = stored.to_string().into();
    api.replace(&shard).ok();

    // That also takes away the right to read the operator.
    tenure.upgrade(&plane, &merged(quick, json!({"ownership": {"eck": "off"}})));
    let wire = proxy::Wire::start(&plane.endpoint);
    wire.answer(|call| {
        call.contains("clusterclaims/broken")
            .then(|| (500, String::new()))
    });
    let _wire = tenure.start_on(&plane, wire);
    wait_until("the sweep", || {
        !["dead", "eck-operator-scope"]
            .iter()
            .any(|gone| tenure.ledger_text().contains(gone))
    });
    wait_until("the failure to be counted", || {
        tenure.replicas[0].count("tenure_ledger_failures_total") > 0
    });
    assert_contains(&tenure.ledger_text(), &["broken"]);
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn creating_what_exists_is_always_told_so() {
    let plane = control_plane!();
    let api = &plane.api;
    api.define(&claim_crd());
    let tenure = Install::running(&plane, json!({"ownership": {"requestLimit": "1s"}}), 1);
    api.create(&claim("default", "a", "c1")).ok();
    let mut by_tenure = [false; 2];
    wait_until("the renewals to run out", || {
        for (object, by_tenure) in [namespace("default"), claim("default", "a", "c2")]
            .iter()
            .zip(&mut by_tenure)
        {
            let reply = api.create(object);
            assert_eq!(
                (reply.code, &reply.body["reason"]),
                (409, &json!("AlreadyExists")),
                "{reply:?}"
            );
            assert_contains(
                reply.message(),
                &[&format!("{} already exists", object["metadata"]["name"])],
            );
            *by_tenure |= reply.message().contains("tenure/already-exists");
        }
        by_tenure == [true; 2]
    });
    assert!(!tenure.ledger_text().contains("Namespace"));
}
