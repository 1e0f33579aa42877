//! Operators' kinds behind a real API server, with a stand-in for Tekton's TaskRun.

use crate::control_plane;
use crate::support::*;

fn task_run(name: &str, context: &Value) -> Value {
    let steps = json!([{"name": "build", "image": "i", "securityContext": context}]);
    merged(
        object("tekton.dev/v1", "TaskRun", "app", name),
        spec(json!({"serviceAccountName": "ci", "taskSpec": {"steps": steps}})),
    )
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn an_operators_kind_is_judged_audited_and_left_to_its_operator() {
    let plane = control_plane!();
    let api = &plane.api;
    api.define(&crd("tekton.dev", "TaskRun", "Namespaced", &["v1"]));
    api.create(&namespace("app")).ok();
    let old = task_run("old", &json!({"privileged": true}));
    api.create(&old).ok();
    let install = Install::running(&plane, json!({}), 1);

    // No other operator's CRD is installed.
    let audit = plane.shell("tenure audit -n app", "").exits(1);
    assert_contains(&audit.stdout, &["TaskRun old", "scc/privileged"]);
    let switch = api.patch(&namespace("app"), mode("enforce"));
    assert!(!switch.warnings.contains("could be read"), "{switch:?}");
    switch.warned(&["TaskRun old"]);

    let new = task_run("new", &json!({"privileged": true}));
    wait_until("enforce", || !api.dry().create(&new).is_ok());
    api.create(&new)
        .refused(403, &["scc/privileged", "spec.taskSpec.steps[0]"]);
    let fine = task_run("new", &json!({}));
    api.create(&fine).ok();
    api.patch(&fine, spec(new["spec"].clone()))
        .refused(403, &["scc/privileged"]);
    api.patch(&old, spec(json!({"timeout": "1h"})))
        .warned(&["as before"]);

    let calls = || install.replicas[0].count("tenure_requests_total");
    let before = calls();
    api.patch(
        &old,
        json!({"metadata": {"finalizers": ["example.com/keep"]}}),
    )
    .ok();
    api.patch_at(&old, "/status", json!({"status": {"podName": "p"}}))
        .ok();
    api.patch(&old, spec(json!({"status": "TaskRunCancelled"})))
        .ok();
    assert_eq!(calls(), before);

    // Someone who may list the built-in workloads, but not this kind.
    let mut viewer = cluster_role("viewer", "", &["*"], &["get", "list"]);
    let groups = "apps batch networking.k8s.io rbac.authorization.k8s.io tenure.dev ";
    viewer["rules"][0]["apiGroups"] = groups.split(' ').collect();
    api.create(&viewer).ok();
    api.create(&object("v1", "ServiceAccount", "app", "ann"))
        .ok();
    api.bind("viewer", "system:serviceaccount:app:ann", None);
    let kubeconfig = plane.write_kubeconfig(&plane.url(), &plane.token("app", "ann"), "app");
    let as_ann = format!("KUBECONFIG='{}' tenure audit -n app", kubeconfig.display());
    assert_contains(
        &plane.shell(&as_ann, "").exits(2).stdout,
        &[
            "can't tell what enforce would do",
            "couldn't list taskruns.tekton.dev in app: you may not",
        ],
    );
}
