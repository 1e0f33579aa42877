//! Pods that Tenure admits must also start, and reach their data.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};

use crate::harness::{first_uid, pod_of, shared_node, shell, uid_pod};
use crate::support::*;

#[test]
fn a_pod_with_a_user_namespace_starts() {
    let node = shared_node();
    node.create_namespace("userns");
    let pod_in = |namespace| {
        let pod = pod_of(
            namespace,
            "userns",
            &[shell("app", "id -u; cat /proc/self/uid_map")],
        );
        merged(pod, spec(json!({"hostUsers": false})))
    };
    // If this exempt pod doesn't run, the fault is the machine's and not Tenure's.
    node.run_pod(&pod_in("kube-system"));

    let log = node.run_pod(&pod_in("userns"));

    let numbers: Vec<u64> = log
        .split_whitespace()
        .map(|number| number.parse().unwrap())
        .collect();
    let [uid, _, first_host_uid, _] = numbers[..] else {
        panic!("expected a UID and one mapping, not {log}")
    };
    assert_ne!(uid, 0);
    assert_ne!(
        first_host_uid, 0,
        "the pod has no user namespace of its own"
    );
}

#[test]
fn a_pod_whose_fs_group_is_stripped_still_reads_its_share() {
    let node = shared_node();
    node.create_namespace("share");
    // The kubelet doesn't change the owner of a hostPath volume, just as with most NFS shares.
    let file = write(&node.var_lib("share"), "report", "for the group only");
    chown(&file, Some(0), Some(5555)).unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    let common = spec(json!({"accessModes": ["ReadWriteMany"], "storageClassName": ""}));
    let volume =
        spec(json!({"capacity": {"storage": "1Mi"}, "hostPath": {"path": "/var/lib/share"}}));
    let claim = spec(json!({"resources": {"requests": {"storage": "1Mi"}}, "volumeName": "share"}));
    for (kind, namespace, fields) in [
        ("PersistentVolume", "", volume),
        ("PersistentVolumeClaim", "share", claim),
    ] {
        node.api
            .create(&merged(
                merged(object("v1", kind, namespace, "share"), common.clone()),
                fields,
            ))
            .ok();
    }
    let mounts = json!({"volumeMounts": [{"name": "share", "mountPath": "/share"}]});
    let volumes =
        json!({"volumes": [{"name": "share", "persistentVolumeClaim": {"claimName": "share"}}]});
    let pod = pod_of(
        "share",
        "reader",
        &[merged(shell("app", "cat /share/report"), mounts)],
    );
    let pod = merged(pod, spec(merged(volumes, fs_group(5555))));

    assert_eq!(node.run_pod(&pod), "for the group only");
    assert_ne!(
        node.api.get(&pod)["spec"]["securityContext"]["fsGroup"],
        5555
    );
}

#[test]
fn a_stored_pod_that_is_restored_into_another_namespace_runs() {
    let node = shared_node();
    let origin = node.create_namespace("origin");
    let copy = node.create_namespace("copy");
    let pod = uid_pod("origin", "app");
    assert_eq!(node.run_pod(&pod), first_uid(&origin));

    // A restore keeps the spec, the labels and the annotations, and drops what the API server sets.
    let metadata =
        json!({"namespace": "copy", "uid": null, "resourceVersion": null, "managedFields": null});
    let restored = merged(
        node.api.get(&pod),
        json!({"metadata": metadata, "status": null}),
    );

    assert_eq!(node.run_pod(&restored), first_uid(&copy));
}

#[test]
fn a_mesh_proxy_keeps_its_uid_while_the_app_loses_its_own() {
    let node = shared_node();
    let mesh = node.create_namespace("mesh");
    let as_user = |name, uid: u32| {
        merged(
            shell(name, "id -u"),
            json!({"securityContext": {"runAsUser": uid}}),
        )
    };

    for (proxy, uid) in [("istio-proxy", 1337), ("linkerd-proxy", 2102)] {
        let pod = pod_of("mesh", proxy, &[as_user("app", 1001), as_user(proxy, uid)]);
        let pod = merged(pod, annotations(json!({"tenure.dev/strip": "runAsUser"})));

        assert_eq!(node.run_pod(&pod), first_uid(&mesh));
        assert_eq!(node.log(&pod, proxy), uid.to_string());
    }
}
