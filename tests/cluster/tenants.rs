//! HNC and Capsule, played by the test in the order in which their controllers write.

use crate::control_plane;
use crate::support::*;

fn tenant_of_a_pod(api: &Api, namespace: &str) -> Value {
    api.dry().create(&pod(namespace, "p", json!({}))).ok()["metadata"]["labels"]["tenure.dev/tenant"].take()
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn tenants_come_from_an_hnc_tree_and_from_capsule() {
    let plane = control_plane!();
    let (mut tenure, api) = (
        Install::chart(
            &plane,
            json!({"config": {"tenancy": {"hncRoot": "tenants", "capsule": true}}}),
        ),
        &plane.api,
    );
    let wire = tenure.start_wired(&plane);
    tenure.wait_until_called();
    api.create(&cluster_role(
        "manager",
        "",
        &["namespaces"],
        &["create", "patch"],
    ))
    .ok();
    let (hnc, capsule) = (
        "system:serviceaccount:hnc-system:default",
        "system:serviceaccount:capsule-system:capsule",
    );
    for user in [hnc, capsule, "owner", "stranger"] {
        api.bind("manager", user, None);
    }
    assert_contains(
        &plane
            .shell(&documented("tenancy.md", "Tenant labels"), "")
            .exits(0)
            .stdout,
        &["web ", "Pending"],
    );
    plane
        .shell(&documented("tenancy.md", "Other sources"), "")
        .exits(0);
    let [hnc, capsule_manager, owner, stranger] =
        [hnc, capsule, "owner", "stranger"].map(|name| api.as_user(name, &[]));
    wait_until("the permission", || {
        capsule_manager
            .dry()
            .create(&merged(namespace("probe"), tenant("t")))
            .is_ok()
    });

    tenants_come_from_hnc(api, &wire, &hnc, &stranger);
    tenants_come_from_capsule(api, &capsule_manager, &owner, &stranger);
}

fn tenants_come_from_hnc(api: &Api, wire: &proxy::Wire, hnc: &Api, stranger: &Api) {
    let tree = |names: &[&str]| {
        labels(
            names
                .iter()
                .enumerate()
                .map(|(depth, name)| (format!("{name}.tree.hnc.x-k8s.io/depth"), depth.to_string()))
                .collect::<Value>(),
        )
    };
    let lineage = ["tenant-dev-user", "tenant-dev", "tenants"];
    for (index, name) in lineage.iter().enumerate().rev() {
        let parent = annotations(json!({"hnc.x-k8s.io/subnamespace-of": lineage.get(index + 1)}));
        let created = hnc.create(&merged(namespace(name), parent)).ok();
        // The last tree labels never reach the replica's cache.
        if index == 0 {
            wire.stall(proxy::Stall::Watches);
        }
        hnc.patch(&created, tree(&lineage[index..])).ok();
    }
    assert_eq!(
        lineage.map(|name| tenant_of_a_pod(api, name)),
        [json!("tenant-dev"), json!("tenant-dev"), Value::Null]
    );
    wire.stall(proxy::Stall::Nothing);
    stranger
        .create(&merged(
            namespace("mine"),
            tree(&["mine", "tenant-dev", "tenants"]),
        ))
        .refused(403, &["tenancy/namespace-guard"]);
    stranger
        .patch(
            &namespace("tenant-dev-user"),
            labels(json!({"tenant-dev.tree.hnc.x-k8s.io/depth": null})),
        )
        .refused(403, &[]);
}

/// Ends with a namespace of the HNC tree that Capsule claims too.
fn tenants_come_from_capsule(api: &Api, capsule_manager: &Api, owner: &Api, stranger: &Api) {
    let capsule = labels(json!({"capsule.clastix.io/tenant": "oil"}));
    api.define(&crd(
        "capsule.clastix.io",
        "Tenant",
        "Cluster",
        &["v1beta2"],
    ));
    api.create(&merged(
        object("capsule.clastix.io/v1beta2", "Tenant", "", "oil"),
        spec(json!({"owners": [{"kind": "User", "name": "owner"}]})),
    ))
    .ok();
    stranger
        .create(&merged(namespace("oil-stolen"), capsule.clone()))
        .refused(403, &["tenancy/namespace-guard"]);
    owner
        .create(&merged(namespace("oil-one"), capsule.clone()))
        .ok();
    capsule_manager
        .patch(&owner.create(&namespace("oil-two")).ok(), capsule.clone())
        .ok();
    assert_eq!(
        ["oil-one", "oil-two"].map(|name| tenant_of_a_pod(api, name)),
        ["oil", "oil"]
    );

    capsule_manager
        .patch(&namespace("tenant-dev"), capsule)
        .warned(&["tenancy/sources"]);
    let refusal = wait_for("the disagreement", || {
        Some(api.dry().create(&pod("tenant-dev", "p", json!({})))).filter(|reply| !reply.is_ok())
    });
    refusal.refused(
        403,
        &[
            "capsule.clastix.io/tenant says \"oil\"",
            "the HNC tree says \"tenant-dev\"",
        ],
    );
}
