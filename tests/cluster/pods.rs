//! Pod security, from `kubectl apply` to what is stored.

use crate::control_plane;
use crate::support::*;

fn first_id(namespace: &Value) -> i64 {
    text(&namespace["metadata"]["annotations"][UID_RANGE])
        .split('/')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn pods_are_stripped_defaulted_labelled_and_refused() {
    let plane = &shared_cluster().plane;
    let api = &plane.api;
    let shop = api
        .create(&merged(namespace("shop"), tenant("retail")))
        .ok();

    let stored = api
        .create(&pod("shop", "web", fs_group(1000)))
        .warned(&["fsGroup: 1000", "was removed"]);
    assert_eq!(
        stored["spec"]["securityContext"]["fsGroup"],
        first_id(&shop)
    );
    assert_eq!(stored["metadata"]["labels"]["tenure.dev/tenant"], "retail");
    assert_eq!(
        stored["metadata"]["annotations"]["openshift.io/scc"],
        "restricted-v2"
    );

    let debug = |context: Value| {
        spec(
            json!({"ephemeralContainers": [{"name": "debug", "image": "i", "securityContext": context}]}),
        )
    };
    api.patch_at(
        &stored,
        "/ephemeralcontainers",
        debug(json!({"privileged": true})),
    )
    .refused(403, &["scc/privileged"]);
    let debugged = api
        .patch_at(&stored, "/ephemeralcontainers", debug(Value::Null))
        .ok();
    assert_eq!(
        debugged["spec"]["ephemeralContainers"][0]["securityContext"]["runAsUser"],
        first_id(&shop)
    );
    api.create(&pod("shop", "windows", json!({"os": {"name": "windows"}})))
        .ok();
    for kind in [
        "StatefulSet",
        "DaemonSet",
        "ReplicaSet",
        "ReplicationController",
        "Job",
        "CronJob",
    ] {
        api.create(&workload(kind, "shop", "w", privileged()))
            .refused(403, &["scc/privileged"]);
        api.create(&workload(kind, "shop", "w", json!({}))).ok();
    }
    let cron_job = workload("CronJob", "shop", "w", privileged());
    api.patch(&cron_job, spec(cron_job["spec"].clone()))
        .refused(403, &["scc/privileged"]);

    let agent = deployment("shop", "agent", privileged()).to_string();
    let refusal = plane.shell("kubectl apply -f -", &agent).exits(1).stderr;
    assert_contains(
        &refusal,
        &[
            "Forbidden",
            "privileged: true",
            "An administrator can apply it",
        ],
    );
    plane.shell(refusal.lines().last().unwrap(), "").exits(0);
    plane.shell("kubectl apply -f -", &agent).exits(0);
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_replica_whose_watch_lags_still_judges_rightly() {
    let plane = control_plane!();
    let (mut tenure, api) = (Install::chart(&plane, json!({})), &plane.api);
    let wire = tenure.start_wired(&plane);
    tenure.wait_until_called();
    let count = rounds(40, 200);
    for round in 0..count {
        if round == count / 2 {
            wire.stall(proxy::Stall::Watches);
        }
        let name = format!("new-{round}");
        let home = api.create(&namespace(&name)).ok();
        assert_eq!(
            api.create(&pod(&name, "p", json!({}))).ok()["spec"]["securityContext"]["fsGroup"],
            first_id(&home)
        );
        api.create(&pod(&name, "q", privileged()))
            .refused(403, &["scc/privileged"]);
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
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn what_was_there_before_is_untouched_and_a_cluster_works_without_tenure() {
    let plane = control_plane!();
    let api = &plane.api;
    api.define(&claim_crd());
    let old = api.create(&namespace("old")).ok();
    let (mut tenure, held) = (
        Install::running(&plane, json!({}), 1),
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    );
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
    api.create(&pod("cert-manager", "while-down", privileged()))
        .ok();
    api.create(&object("v1", "ConfigMap", "new", "settings"))
        .ok();
    api.call(
        "POST",
        "/api/v1/namespaces/new/pods/p/binding",
        "json",
        &merged(
            object("v1", "Binding", "new", "p"),
            json!({"target": {"name": "node"}}),
        ),
    )
    .ok();
    for object in &objects {
        api.patch_at(
            object,
            "/status",
            json!({"status": {"conditions": [{"type": "Seen", "status": "True"}]}}),
        )
        .ok();
        api.patch(object, json!({"metadata": {"finalizers": null, "labels": {"a": "b"}, "annotations": {"a": "b"}}}))
            .ok();
    }
    api.patch(&objects[2], spec(json!({"replicas": 3}))).ok();
    api.delete(&objects[1]).ok();
    for closed in [
        pod("new", "q", json!({})),
        namespace("newer"),
        claim("old", "c", "c2"),
    ] {
        assert_contains(api.create(&closed).message(), &["failed calling webhook"]);
    }
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn controllers_make_exactly_what_was_asked_for() {
    let mut plane = control_plane!();
    let _tenure = Install::running(&plane, json!({}), 2);
    plane.start_controllers();
    let api = &plane.api;
    api.create(&merged(namespace("shop"), tenant("retail")))
        .ok();
    let (web, job) = (
        merged(
            deployment("shop", "web", fs_group(1000)),
            spec(json!({"replicas": 3})),
        ),
        workload("Job", "shop", "job", fs_group(1000)),
    );
    let pods = |app: &str| {
        api.list(&format!(
            "/api/v1/namespaces/shop/pods?labelSelector=app={app},tenure.dev/tenant=retail"
        ))
    };
    for _ in 0..2 {
        plane
            .shell("kubectl apply -f -", stream([&web, &job]))
            .exits(0);
        wait_until("the pods", || {
            api.get(&web)["status"]["replicas"] == 3 && api.get(&job)["status"]["active"] == 1
        });
    }
    plane
        .shell("kubectl delete job job -n shop --cascade=foreground", "")
        .exits(0);
    assert_eq!((pods("web").len(), pods("job").len()), (3, 0));
    assert_eq!(
        api.list("/apis/apps/v1/namespaces/shop/replicasets").len(),
        1
    );
    assert_eq!(api.get(&web)["metadata"]["generation"], 1);
    plane.shell("kubectl delete namespace shop", "").exits(0);
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn what_restricted_v2_admits_also_passes_pod_security_baseline() {
    let plane = control_plane!();
    let (_tenure, api) = (
        Install::running(&plane, json!({"strip": []}), 1),
        &plane.api,
    );
    let cases = json_lines(&repository("tests/conformance/scc.jsonl"));
    // In a user namespace, Tenure passes over restricted-v2.
    let is_admitted = |case: &&Value| {
        case["expected"]["scc"] == "restricted-v2" && case["pod"]["spec"]["hostUsers"] != false
    };
    let admitted: Vec<&Value> = cases.iter().filter(is_admitted).collect();
    assert!(admitted.len() > 300);
    let baseline = labels(json!({"pod-security.kubernetes.io/enforce": "baseline"}));
    // The short run takes every fifth.
    for case in admitted.iter().step_by(rounds(5, 1)) {
        let id = text(&case["id"]);
        api.create(
            &[
                baseline.clone(),
                annotations(case["namespaceAnnotations"].clone()),
            ]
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
        assert_eq!(
            stored["metadata"]["annotations"]["openshift.io/scc"],
            "restricted-v2"
        );
    }
    assert_contains(
        api.create(&pod(text(&admitted[0]["id"]), "p", privileged()))
            .message(),
        &["violates PodSecurity"],
    );
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_bare_pod_can_be_applied_again_and_copied_to_another_namespace() {
    let plane = control_plane!();
    let (_tenure, api) = (
        Install::running(
            &plane,
            json!({"strip": ["fsGroup", "runAsUser", "seLinuxOptions"]}),
            1,
        ),
        &plane.api,
    );
    api.create(&merged(
        namespace("shop"),
        labels(json!({"storage.openshift.io/fsgroup-change-policy": "OnRootMismatch"})),
    ))
    .ok();
    let share =
        json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "share"}}]});
    let on_pod = |context: Value| spec(merged(share.clone(), json!({"securityContext": context})));
    let manifests = [
        on_pod(json!({"fsGroup": 1000})),
        on_pod(
            json!({"fsGroup": 1000, "supplementalGroups": [7], "runAsUser": 1000, "seLinuxOptions": {"type": "spc_t"}}),
        ),
        spec(container(json!({"runAsUser": 1000, "seLinuxOptions": {}}))),
        spec(container(
            json!({"capabilities": {"drop": ["KILL"], "add": ["NET_BIND_SERVICE"]}}),
        )),
        annotations(json!({"openshift.io/scc": "privileged"})),
        merged(
            on_pod(
                json!({"fsGroup": 1000, "runAsUser": 1000, "seLinuxOptions": {"level": "s0:c1,c2"}}),
            ),
            spec(container(
                json!({"runAsUser": 1001, "seLinuxOptions": {"level": "s0:c3,c4"}}),
            )),
        ),
    ];
    for (side, flags) in [("client", ""), ("server", "--server-side")] {
        let named = |(index, changes): (usize, &Value)| {
            merged(
                pod("shop", &format!("{side}-{index}"), json!({})),
                changes.clone(),
            )
        };
        let mut pods: Vec<Value> = manifests.iter().enumerate().map(named).collect();
        let apply = |pods: &[Value], more: &str| {
            plane.shell(&format!("kubectl apply {flags} {more} -f -"), stream(pods))
        };
        let stored = |pods: &[Value]| -> Vec<Value> {
            let essence = |pod: Value| {
                json!([
                    pod["spec"],
                    pod["metadata"]["annotations"]["openshift.io/scc"]
                ])
            };
            pods.iter().map(|pod| essence(api.get(pod))).collect()
        };
        apply(&pods, "").exits(0);
        let first = stored(&pods);
        for more in ["--dry-run=server", "", ""] {
            apply(&pods, more).exits(0);
        }
        assert_eq!(stored(&pods), first);

        for pod in &mut pods {
            pod["spec"]["containers"][0]["image"] = json!("newer");
        }
        apply(&pods, "").exits(0);
        assert_eq!(api.get(&pods[1])["spec"]["containers"][0]["image"], "newer");
        pods[1]["spec"]["securityContext"]["supplementalGroups"] = json!([8]);
        assert_contains(
            &apply(&pods, "").exits(1).stderr,
            &["pod updates may not change fields"],
        );
    }

    let other = api
        .create(&merged(
            namespace("other"),
            annotations(json!({"tenure.dev/strip": "none"})),
        ))
        .ok();
    let metadata =
        json!({"namespace": "other", "resourceVersion": null, "uid": null, "managedFields": null});
    let copy = merged(
        api.get(&pod("shop", "server-3", json!({}))),
        json!({"metadata": metadata}),
    );
    for _ in 0..2 {
        plane.shell("kubectl apply -f -", copy.to_string()).exits(0);
    }
    let restored = api.get(&copy)["spec"].take();
    assert_eq!(
        restored["containers"][0]["securityContext"]["runAsUser"],
        first_id(&other)
    );
    assert_eq!(restored["securityContext"]["fsGroup"], first_id(&other));
    assert_eq!(
        restored["securityContext"]["seLinuxOptions"]["level"],
        other["metadata"]["annotations"][LEVEL]
    );
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_stored_pod_is_no_way_around_the_sccs() {
    let plane = control_plane!();
    let api = &plane.api;
    api.create(&namespace("shop")).ok();
    let violator = api
        .create(&pod(
            "shop",
            "violator",
            merged(
                privileged(),
                json!({"initContainers": [{"name": "init", "image": "i"}]}),
            ),
        ))
        .ok();
    let mut tenure = Install::running(&plane, json!({}), 1);
    api.patch(&namespace("shop"), mode("enforce")).ok();
    wait_until("the mode to count", || {
        api.dry().create(&pod("shop", "q", privileged())).code == 403
    });
    let honest = api.create(&pod("shop", "honest", json!({}))).ok();

    for container in ["app", "init"] {
        let refusal = plane
            .shell(
                &format!("kubectl set image -n shop pod/violator {container}=other"),
                "",
            )
            .exits(1)
            .stderr;
        assert_contains(&refusal, &["scc/privileged"]);
    }
    plane
        .shell("kubectl set image -n shop pod/honest app=other", "")
        .exits(0);
    let debug = spec(json!({"ephemeralContainers": [{"name": "debug", "image": "i"}]}));
    api.patch_at(&violator, "/ephemeralcontainers", debug)
        .refused(403, &["scc/privileged"]);
    for subresource in ["", "/status"] {
        let required = annotations(json!({"openshift.io/required-scc": "privileged"}));
        api.patch_at(&honest, subresource, required)
            .refused(403, &["scc/required-scc"]);
    }
    let forged = annotations(json!({"openshift.io/scc": "privileged"}));
    api.patch_at(&honest, "/status", forged.clone())
        .refused(403, &["scc/annotation"]);
    assert_eq!(
        api.patch(&honest, forged).ok()["metadata"]["annotations"]["openshift.io/scc"],
        "restricted-v2"
    );

    a_binding_adds_no_annotation_that_sccs_read(api);

    tenure.stop();
    bind_honest_pod(api, "pods/honest/binding", "example.com/note").ok();
    for pod in [&violator, &honest] {
        let metadata = json!({"finalizers": ["example.com/hold"], "labels": {"a": "b"}, "annotations": {"a": "b"}});
        api.patch(
            pod,
            json!({"metadata": metadata, "spec": {"activeDeadlineSeconds": 60}}),
        )
        .ok();
        api.patch_at(
            pod,
            "/status",
            merged(
                json!({"status": {"phase": "Running"}}),
                annotations(json!({"c": "d"})),
            ),
        )
        .ok();
        let mut whole = api.get(pod);
        whole["metadata"]["finalizers"] = json!([]);
        api.replace(&whole).ok();
    }
    let refusal = plane
        .shell("kubectl set image -n shop pod/violator app=other", "")
        .exits(1)
        .stderr;
    assert_contains(&refusal, &["failed calling webhook"]);
}

/// Binds the pod `honest` to a node, with an annotation that the API server copies to the pod.
fn bind_honest_pod(api: &Api, path: &str, key: &str) -> Reply {
    let fields = merged(
        json!({"target": {"name": "node"}}),
        annotations(json!({key: "unconfined"})),
    );
    api.call(
        "POST",
        &format!("/api/v1/namespaces/shop/{path}"),
        "json",
        &merged(object("v1", "Binding", "shop", "honest"), fields),
    )
}

fn a_binding_adds_no_annotation_that_sccs_read(api: &Api) {
    for path in ["pods/honest/binding", "bindings"] {
        for key in [
            "container.apparmor.security.beta.kubernetes.io/app",
            "openshift.io/required-scc",
        ] {
            bind_honest_pod(api, path, key).refused(403, &["scc/annotation"]);
        }
    }

    // Volcano's Bindings repeat all of the pod's annotations.
    let scheduled = api.create(&pod("shop", "scheduled", json!({}))).ok();
    let fields = merged(
        annotations(scheduled["metadata"]["annotations"].clone()),
        json!({"target": {"name": "node"}}),
    );
    api.create(&merged(
        object("v1", "Binding", "shop", "scheduled"),
        fields,
    ))
    .ok();
}
