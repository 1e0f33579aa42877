//! Pod security, from `kubectl apply` to what is stored.

use crate::control_plane;
use crate::support::*;

fn first_id(namespace: &Value) -> i64 {
    text(&namespace["metadata"]["annotations"][UID_RANGE]).split('/').next().unwrap().parse().unwrap()
}

#[test]
fn pods_are_stripped_defaulted_labelled_and_refused() {
    let plane = control_plane!();
    let (_tenure, api) = (Install::running(&plane, json!({}), 2), &plane.api);
    let shop = api.create(&merged(namespace("shop"), tenant("retail"))).ok();

    let stored = api.create(&pod("shop", "web", fs_group(1000))).warned(&["fsGroup: 1000", "was removed"]);
    assert_eq!(stored["spec"]["securityContext"]["fsGroup"], first_id(&shop));
    assert_eq!(stored["metadata"]["labels"]["tenure.dev/tenant"], "retail");
    assert_eq!(stored["metadata"]["annotations"]["openshift.io/scc"], "restricted-v2");

    let debug = |context: Value| {
        spec(json!({"ephemeralContainers": [{"name": "debug", "image": "i", "securityContext": context}]}))
    };
    api.patch_at(&stored, "/ephemeralcontainers", debug(json!({"privileged": true}))).refused(403, &["scc/privileged"]);
    let debugged = api.patch_at(&stored, "/ephemeralcontainers", debug(Value::Null)).ok();
    assert_eq!(debugged["spec"]["ephemeralContainers"][0]["securityContext"]["runAsUser"], first_id(&shop));
    api.create(&pod("shop", "windows", json!({"os": {"name": "windows"}}))).ok();
    for kind in ["StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob"] {
        api.create(&workload(kind, "shop", "w", privileged())).refused(403, &["scc/privileged"]);
        api.create(&workload(kind, "shop", "w", json!({}))).ok();
    }
    let cron_job = workload("CronJob", "shop", "w", privileged());
    api.patch(&cron_job, spec(cron_job["spec"].clone())).refused(403, &["scc/privileged"]);

    let agent = deployment("shop", "agent", privileged()).to_string();
    let refusal = plane.shell("kubectl apply -f -", &agent).exits(1).stderr;
    assert_contains(&refusal, &["Forbidden", "privileged: true", "An administrator can grant it"]);
    plane.shell(refusal.lines().last().unwrap(), "").exits(0);
    plane.shell("kubectl apply -f -", &agent).exits(0);
}

#[test]
fn a_replica_whose_watch_lags_still_judges_rightly() {
    let plane = control_plane!();
    let (mut tenure, api) = (Install::chart(&plane, json!({})), &plane.api);
    let wire = tenure.start_wired(&plane);
    tenure.wait_until_called();
    for round in 0..200 {
        if round == 100 {
            wire.stall(proxy::Stall::Watches);
        }
        let name = format!("new-{round}");
        let home = api.create(&namespace(&name)).ok();
        assert_eq!(api.create(&pod(&name, "p", json!({}))).ok()["spec"]["securityContext"]["fsGroup"], first_id(&home));
        api.create(&pod(&name, "q", privileged())).refused(403, &["scc/privileged"]);
    }
    api.patch(&namespace("default"), mode("enforce")).ok();
    wait_until("the API server to know of the mode", || {
        api.dry().create(&pod("default", "q", privileged())).code == 403
    });
    api.bind("tenure:scc:privileged", &account("new-0"), None);
    assert_eq!(
        api.create(&pod("new-0", "q", privileged())).ok()["metadata"]["annotations"]["openshift.io/scc"],
        "privileged"
    );
}

#[test]
fn what_was_there_before_is_untouched_and_a_cluster_works_without_tenure() {
    let plane = control_plane!();
    let api = &plane.api;
    api.define(&claim_crd());
    let old = api.create(&namespace("old")).ok();
    let (mut tenure, held) =
        (Install::running(&plane, json!({}), 1), json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    let violator = pod("old", "violator", merged(privileged(), fs_group(1000)));
    assert_eq!(
        api.create(&violator).warned(&["enforce mode would refuse"])["spec"]["securityContext"],
        json!({"fsGroup": 1000})
    );
    assert_eq!(api.get(&old), old);

    let objects = [
        merged(namespace("new"), tenant("t")),
        pod("new", "p", json!({})),
        deployment("new", "d", json!({})),
        claim("new", "c", "c1"),
        eck_operator_for("new", "new"),
    ];
    for object in &objects {
        api.create(&merged(object.clone(), held.clone())).ok();
    }
    tenure.stop();

    for home in ["old", "default", "kube-system", "tenure"] {
        api.create(&pod(home, "while-down", privileged())).ok();
    }
    api.create(&namespace("cert-manager")).ok();
    api.create(&pod("cert-manager", "while-down", privileged())).ok();
    api.create(&object("v1", "ConfigMap", "new", "settings")).ok();
    api.call(
        "POST",
        "/api/v1/namespaces/new/pods/p/binding",
        "json",
        &merged(object("v1", "Binding", "new", "p"), json!({"target": {"name": "node"}})),
    )
    .ok();
    for object in &objects {
        api.patch_at(object, "/status", json!({"status": {"conditions": [{"type": "Seen", "status": "True"}]}})).ok();
        api.patch(object, json!({"metadata": {"finalizers": null, "labels": {"a": "b"}, "annotations": {"a": "b"}}}))
            .ok();
    }
    api.patch(&objects[2], spec(json!({"replicas": 3}))).ok();
    api.delete(&objects[1]).ok();
    for closed in [pod("new", "q", json!({})), namespace("newer"), claim("old", "c", "c2")] {
        assert_contains(api.create(&closed).message(), &["failed calling webhook"]);
    }
}

#[test]
fn controllers_make_exactly_what_was_asked_for() {
    let mut plane = control_plane!("kube-controller-manager");
    let _tenure = Install::running(&plane, json!({}), 2);
    plane.start_controllers();
    let api = &plane.api;
    api.create(&merged(namespace("shop"), tenant("retail"))).ok();
    let (web, job) = (
        merged(deployment("shop", "web", fs_group(1000)), spec(json!({"replicas": 3}))),
        workload("Job", "shop", "job", fs_group(1000)),
    );
    let pods =
        |app: &str| api.list(&format!("/api/v1/namespaces/shop/pods?labelSelector=app={app},tenure.dev/tenant=retail"));
    for _ in 0..2 {
        plane.shell("kubectl apply -f -", stream([&web, &job])).exits(0);
        wait_until("the pods", || api.get(&web)["status"]["replicas"] == 3 && api.get(&job)["status"]["active"] == 1);
    }
    plane.shell("kubectl delete job job -n shop --cascade=foreground", "").exits(0);
    assert_eq!((pods("web").len(), pods("job").len()), (3, 0));
    assert_eq!(api.list("/apis/apps/v1/namespaces/shop/replicasets").len(), 1);
    assert_eq!(api.get(&web)["metadata"]["generation"], 1);
    plane.shell("kubectl delete namespace shop", "").exits(0);
}

#[test]
fn what_restricted_v2_admits_also_passes_pod_security_baseline() {
    let plane = control_plane!();
    let (_tenure, api) = (Install::running(&plane, json!({"strip": []}), 1), &plane.api);
    let cases = json_lines(&repository("tests/conformance/scc.jsonl"));
    let admitted: Vec<&Value> = cases.iter().filter(|case| case["expected"]["scc"] == "restricted-v2").collect();
    assert!(admitted.len() > 300);
    let baseline = labels(json!({"pod-security.kubernetes.io/enforce": "baseline"}));
    for case in &admitted {
        let id = text(&case["id"]);
        api.create(
            &[baseline.clone(), annotations(case["namespaceAnnotations"].clone())]
                .into_iter()
                .fold(namespace(id), merged),
        )
        .ok();
        let stored = api
            .dry()
            .create(&merged(
                case["pod"].clone(),
                json!({"metadata": {"namespace": id}, "spec": {"serviceAccountName": "default"}}),
            ))
            .ok();
        assert_eq!(stored["metadata"]["annotations"]["openshift.io/scc"], "restricted-v2");
    }
    assert_contains(api.create(&pod(text(&admitted[0]["id"]), "p", privileged())).message(), &["violates PodSecurity"]);
}
