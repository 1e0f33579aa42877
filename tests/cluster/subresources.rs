//! The chart leaves some subresources out of its rules. None of them may be a way to change a label.

use std::collections::BTreeSet;

use crate::control_plane;
use crate::support::*;

/// One of each kind that gets labels, but for OpenShift's, which a Kubernetes API server doesn't serve.
fn labelled_objects() -> Vec<Value> {
    let workloads = "Deployment StatefulSet DaemonSet ReplicaSet ReplicationController Job CronJob";
    let with_spec = |version, kind, fields| merged(object(version, kind, "app", "a"), spec(fields));
    let storage =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let backend = json!({"defaultBackend": {"service": {"name": "a", "port": {"number": 80}}}});
    let others = [
        pod("app", "a", json!({})),
        with_spec("v1", "Service", json!({"ports": [{"port": 80}]})),
        with_spec("v1", "PersistentVolumeClaim", storage),
        with_spec("networking.k8s.io/v1", "Ingress", backend),
        claim("app", "a", "cluster"),
        cluster_pool("app", "a"),
    ];
    let workloads = workloads
        .split(' ')
        .map(|kind| workload(kind, "app", "a", json!({})));
    workloads.chain(others).collect()
}

/// The subresources through which the API server lets an object be patched, as RESOURCE/SUBRESOURCE.
fn subresources(api: &Api, object: &Value) -> Vec<String> {
    let collection = api::collection(object);
    let (version, resource) = collection.split_once("/namespaces/app/").unwrap();
    let served = api.read(version).ok();
    let writable = items(&served["resources"])
        .iter()
        .filter(|one| items(&one["verbs"]).contains(&json!("patch")));
    writable
        .map(|one| text(&one["name"]).to_owned())
        // A proxy passes the request on to the pod, and stores nothing.
        .filter(|name| name.starts_with(&format!("{resource}/")) && !name.ends_with("/proxy"))
        .collect()
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn no_subresource_changes_a_tenant_label_or_a_template() {
    let plane = control_plane!();
    let api = &plane.api;
    api.define(&claim_crd());
    api.define(&crd(
        "hive.openshift.io",
        "ClusterPool",
        "Namespaced",
        &["v1"],
    ));
    let _tenure = Install::running(&plane, json!({}), 1);
    api.create(&app_namespace()).ok();

    let mut unguarded_statuses = BTreeSet::new();
    for object in labelled_objects() {
        let stored = api.create(&object).ok();
        assert_eq!(stored["metadata"]["labels"]["tenure.dev/tenant"], "shop");
        for name in subresources(api, &object) {
            let subresource = &name[name.find('/').unwrap()..];
            let path = api::path(&object) + subresource;
            let served = api.read(&path).ok();
            let whole = merged(
                served,
                json!({"metadata": {"managedFields": null, "resourceVersion": null}}),
            );
            let forged = merged(whole, tenant("bank"));
            let replies = [
                api.patch_at(&object, subresource, tenant("bank")),
                api.call(
                    "PATCH",
                    &format!("{path}?fieldManager=test&force=true"),
                    "apply-patch+yaml",
                    &forged,
                ),
            ];
            for reply in replies {
                if !reply.is_ok() {
                    reply.refused(403, &["tenancy/label"]);
                } else if subresource == "/status" {
                    unguarded_statuses.insert(name.clone());
                }
            }
            if object["spec"]["template"].is_object() && subresource == "/status" {
                let template = spec(json!({"template": spec(privileged())}));
                api.patch_at(&object, subresource, template).ok();
            }
            let now = api.get(&object);
            assert_eq!(
                now["metadata"]["labels"], stored["metadata"]["labels"],
                "{name}"
            );
            assert_eq!(now["spec"], stored["spec"], "{name}");
        }
    }
    // Every other status takes a label, and so has to stay in the rules.
    assert_eq!(
        Vec::from_iter(unguarded_statuses),
        [
            "clusterclaims/status",
            "clusterpools/status",
            "deployments/status"
        ]
    );
}
