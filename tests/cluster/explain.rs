//! `tenure explain`, held against what the API server really stores.

use crate::support::*;

const HOME: &str = "explained";

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn explain_says_what_the_next_pod_really_gets() {
    let plane = &shared_cluster().plane;
    let api = &plane.api;
    let explain = |words: &str| plane.shell(&format!("tenure explain -n {HOME} {words}"), "");
    api.create(&merged(namespace(HOME), mode("enforce"))).ok();
    let terms = json!({"namespace": HOME, "podSelector": {"matchLabels": {"app": "db"}}, "allow": {"runAsUser": [999]}});
    let own = api.create(&grant("explained-db", terms)).ok();
    api.bind("tenure:scc:hostnetwork-v2", &account(HOME), None);
    let fields = merged(fs_group(5), container(json!({"runAsUser": 999})));
    let set = workload("StatefulSet", HOME, "db", fields.clone());
    api.create(&set).ok();
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": api.get(&set)["metadata"]["uid"], "controller": true});
    let metadata = json!({"metadata": {"labels": {"app": "db"}, "ownerReferences": [owner]}});
    let stored = api
        .create(&merged(pod(HOME, "db-0", fields), metadata))
        .ok();

    let report = explain("pod/db-0 --format json").exits(0).json();
    let next = &report["next"][0];
    assert_eq!(report["madeFrom"], "StatefulSet db");
    assert_eq!(
        (&report["pods"][0]["grant"], &next["grant"]),
        (&json!("explained-db"), &json!("explained-db"))
    );
    assert_eq!(
        next["scc"],
        stored["metadata"]["annotations"]["openshift.io/scc"]
    );
    assert_eq!(
        next["removed"],
        json!([{"place": "the pod", "field": "fsGroup", "value": 5}])
    );
    assert_eq!(items(&next["set"]).len(), 6, "{next:#}");
    for set in items(&next["set"]) {
        let holder = if set["place"] == "the pod" {
            &stored["spec"]
        } else {
            &stored["spec"]["containers"][0]
        };
        assert_eq!(
            holder["securityContext"][text(&set["field"])],
            set["value"],
            "{set}"
        );
    }
    let tried: Vec<String> = items(&next["tried"])
        .iter()
        .map(|one| format!("{} {}", text(&one["scc"]), text(&one["result"])))
        .collect();
    assert_eq!(
        tried,
        [
            "restricted-v2+explained-db chosen",
            "restricted-v2 refuses",
            "restricted-v3 refuses",
            "hostnetwork-v2 refuses"
        ]
    );
    for name in ["sts/db", "StatefulSet/db", "statefulsets.apps/db"] {
        let words = [
            "Pod db-0 was admitted under restricted-v2+explained-db",
            "(Grant explained-db) admits it, and is chosen",
            "(ClusterRoleBinding ",
            "Removed from the pod: fsGroup: 5",
        ];
        assert_contains(&explain(name).exits(0).stdout, &words);
    }

    api.patch(&own, spec(json!({"expires": "2020-01-01T00:00:00Z"})))
        .ok();
    let words = [
        "which ended at 2020-01-01T00:00:00Z) is passed over",
        "It is refused:",
        "[scc/runAsUser]",
        "kubectl apply",
    ];
    let refused = explain("pod/db-0").exits(1).stdout;
    assert_contains(&refused, &words);
    api.patch(&namespace(HOME), mode("warn")).ok();
    assert_contains(
        &explain("sts/db").exits(1).stdout,
        &["changes no new pod", "Under enforce, from StatefulSet db"],
    );

    assert_contains(
        &explain("deploy/db").exits(2).stderr,
        &["there is no Deployment \"db\""],
    );
    assert_contains(
        &explain("service/db").exits(2).stderr,
        &["no kind that has pods"],
    );
    assert_contains(
        &explain("sccs").exits(0).stderr,
        &["used the installed config"],
    );

    a_tenant_who_may_not_list_grants_gets_no_sure_answer(plane);
}

fn a_tenant_who_may_not_list_grants_gets_no_sure_answer(plane: &ControlPlane) {
    let api = &plane.api;
    let reader = format!("{HOME}-reader");
    api.create(&cluster_role(
        &reader,
        "*",
        &["pods", "statefulsets", "namespaces"],
        &["get", "list"],
    ))
    .ok();
    api.create(&object("v1", "ServiceAccount", HOME, "tenant"))
        .ok();
    let kubeconfig = plane.write_kubeconfig(&plane.url(), &plane.token(HOME, "tenant"), HOME);
    api.bind(
        &reader,
        &format!("system:serviceaccount:{HOME}:tenant"),
        Some(HOME),
    );
    let config = write(&plane.scratch(), "explained.yaml", "");
    let line = format!(
        "KUBECONFIG={} tenure explain --config {} sts/db",
        kubeconfig.display(),
        config.display()
    );
    wait_until("the tenant's rights", || {
        plane
            .shell(&line, "")
            .exits(2)
            .stdout
            .contains("couldn't list grants.tenure.dev")
    });
}
