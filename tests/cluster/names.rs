//! What a namespace's name and creator decide.

use tenure::model::Block;
use tenure::rules::namespaces::creator::PROJECT_CREATOR;

use crate::control_plane;
use crate::support::*;

const GUARD: &[&str] = &["tenancy/namespace-guard"];

/// A user who may create and patch namespaces.
fn creator(api: &Api, name: &str) -> Api {
    api.create(&cluster_role(
        name,
        "",
        &["namespaces"],
        &["create", "patch"],
    ))
    .ok();
    api.bind(name, name, None);
    api.as_user(name, &[])
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_name_that_carries_power_takes_an_administrator_who_acts_for_no_tenant() {
    let plane = control_plane!();
    let config = json!({"grants": [{"scc": "anyuid", "namespace": "configured"}], "ownership": {"hiveNamespace": "fleet"}});
    let (_tenure, api) = (Install::running(&plane, config, 1), &plane.api);
    let user = creator(api, "creator");
    api.bind("tenure:scc:privileged", &account("deleted"), None);
    api.bind("tenure:namespace-admin", &account("controller"), None);
    let group = json!({"subjects": [{"kind": "Group", "name": "system:serviceaccounts:grouped"}]});
    api.create(&merged(binding("tenure:scc:anyuid", "group", None), group))
        .ok();
    wait_until("the replica to know", || {
        !user.dry().create(&namespace("grouped")).is_ok()
    });

    let projects = api.as_user(PROJECT_CREATOR, &["system:masters"]);
    for name in [
        "rook-ceph",
        "deleted",
        "controller",
        "grouped",
        "configured",
        "fleet",
        "velero",
        "tenants",
    ] {
        user.create(&namespace(name)).refused(403, GUARD);
        for mark in marks_of_tenants() {
            api.create(&merged(namespace(name), mark))
                .refused(403, &["on a tenant's behalf"]);
        }
        projects
            .create(&namespace(name))
            .refused(403, &["on a tenant's behalf"]);
        api.create(&namespace(name)).ok();
    }
    user.create(&namespace("hive")).ok();
    projects
        .create(&merged(namespace("ordinary"), marks_of_tenants().remove(0)))
        .ok();
    wait_until("the usual answer", || {
        user.create(&namespace("deleted")).body["reason"] == "AlreadyExists"
    });
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_creator_chooses_a_block_neither_by_annotation_nor_by_name() {
    let SharedCluster { plane, tenure, .. } = shared_cluster();
    let api = &plane.api;
    let user = creator(api, "chooser");
    let block = Block::for_name("deleted");
    let chosen = annotations(json!({UID_RANGE: block.uids().annotation(), LEVEL: block.level()}));
    for name in ["mine", "deleted"] {
        user.create(&merged(namespace(name), chosen.clone()))
            .refused(403, &["may choose a namespace's block"]);
    }
    user.create(&merged(
        namespace("mine"),
        annotations(json!({UID_RANGE: block.uids().annotation()})),
    ))
    .refused(403, GUARD);
    let range_of = |stored: Value| text(&stored["metadata"]["annotations"][UID_RANGE]).to_owned();
    let generated = merged(
        merged(namespace("x"), chosen),
        json!({"metadata": {"name": null, "generateName": "x-"}}),
    );
    assert_ne!(
        range_of(user.create(&generated).ok()),
        block.uids().annotation()
    );
    // The start is random, and so is that of the name once in 100,000 times.
    let by_name = |name: &str| Block::for_name(name).uids().annotation();
    assert!(
        ["random-a", "random-b"]
            .iter()
            .any(|name| range_of(user.create(&namespace(name)).ok()) != by_name(name))
    );
    assert_eq!(
        range_of(api.create(&namespace("by-name")).ok()),
        by_name("by-name")
    );

    // Another webhook has the API server call Tenure again, with Tenure's own stamp.
    let mutate = |replica: usize, object: &Value| {
        let body = review(object, None).to_string();
        tenure
            .endpoint(replica)
            .post("/mutate", body.as_bytes())
            .unwrap()
            .json()["response"]
            .take()
    };
    let again = mutate(
        1,
        &patched(&namespace("twice"), &mutate(0, &namespace("twice"))),
    );
    assert_eq!(
        (&again["allowed"], &again["patch"]),
        (&json!(true), &Value::Null)
    );
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_restored_or_a_providers_namespace_starts_in_warn() {
    let plane = &shared_cluster().plane;
    let api = &plane.api;
    let user = creator(api, "restorer");
    let stamp = |requester: &Api, changes: &Value| {
        let metadata = requester
            .dry()
            .create(&merged(namespace("n"), changes.clone()))
            .ok()["metadata"]
            .take();
        (
            text(&metadata["labels"]["tenure.dev/mode"]).to_owned(),
            metadata["annotations"][UID_RANGE].clone(),
        )
    };
    let untouched = ("warn".to_owned(), Value::Null);
    // Velero sends the backup's labels and annotations, and adds none.
    for account in [
        "velero:velero",
        "velero:velero-server",
        "openshift-adp:velero",
    ] {
        let velero = api.as_user(
            &format!("system:serviceaccount:{account}"),
            &["system:masters"],
        );
        assert_eq!(stamp(&velero, &json!({})), untouched);
        assert_eq!(stamp(&velero, &marks_of_tenants()[0]), untouched);
        assert_eq!(
            stamp(&velero, &merged(mode("enforce"), range())),
            ("enforce".to_owned(), json!("1000650000/10000"))
        );
    }
    assert_eq!(
        stamp(
            &api.as_user("eks:addon-manager", &["system:masters"]),
            &json!({})
        ),
        untouched
    );
    for mark in [
        labels(json!({"addonmanager.kubernetes.io/mode": "Reconcile"})),
        labels(json!({"kubernetes.azure.com/managedby": "aks"})),
        annotations(json!({"management.cattle.io/system-namespace": "true"})),
    ] {
        assert_eq!(stamp(api, &mark), untouched);
        assert_eq!(stamp(&user, &mark).0, "enforce");
        assert_eq!(
            stamp(api, &merged(mark, marks_of_tenants().remove(0))).0,
            "enforce"
        );
    }
    for (provider, name) in [
        ("aks", "aks-istio-system"),
        ("eks", "amazon-cloudwatch"),
        ("gke", "gmp-system"),
        ("rancher", "cattle-system"),
        ("rosa", "redhat-ods"),
    ] {
        let render = format!(
            "helm template tenure charts/tenure -f charts/tenure/providers/{provider}.yaml -s templates/config.yaml"
        );
        let config = read_objects(&plane.shell(&render, "").exits(0).stdout)
            .unwrap()
            .remove(0);
        write(
            plane.directory(),
            "provider.yaml",
            text(&config["data"]["tenure.yaml"]),
        );
        // OpenShift would apply its own SCCs in a namespace that Tenure leaves alone.
        let check = "tenure check --platform kubernetes --config provider.yaml -";
        plane
            .shell(
                check,
                stream([
                    &pod(name, "p", privileged()),
                    &pod("rook-ceph", "p", privileged()),
                ]),
            )
            .exits(0);
        plane
            .shell(check, pod("shop", "p", privileged()).to_string())
            .exits(1);
    }
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn copied_labels_that_capsule_or_rancher_write_under_the_owners_name_are_accepted() {
    let plane = control_plane!();
    let api = &plane.api;
    api.define(&crd(
        "capsule.clastix.io",
        "Tenant",
        "Cluster",
        &["v1beta2"],
    ));
    let copied = json!([
        "cost",
        "team",
        "tier",
        "capsule.clastix.io/tenant",
        "field.cattle.io/projectId"
    ]);
    let _tenure = Install::running(&plane, json!({"tenancy": {"copyLabels": copied}}), 1);
    let user = creator(api, "creator");
    let options = json!({
        "additionalMetadata": {"labels": {"cost": "7", "tenure.dev/mode": "off"}},
        "additionalMetadataList": [{"labels": {"team": "{{ tenant.name }}-{{ namespace }}"}}],
    });
    let rules = json!([{"enforce": {"metadata": [{"labels": {"tier": {"managed": "gold"}}}]}}]);
    let oil = json!({"owners": [{"kind": "User", "name": "creator"}], "namespaceOptions": options, "rules": rules});
    api.create(&merged(
        object("capsule.clastix.io/v1beta2", "Tenant", "", "oil"),
        spec(oil),
    ))
    .ok();
    let prescribed = labels(
        json!({"capsule.clastix.io/tenant": "oil", "cost": "7", "team": "oil-one", "tier": "gold"}),
    );
    let from_capsule = merged(namespace("one"), prescribed);
    for forged in [
        labels(json!({"cost": "0"})),
        labels(json!({"capsule.clastix.io/tenant": "gas"})),
        mode("off"),
    ] {
        user.create(&merged(from_capsule.clone(), forged))
            .refused(403, GUARD);
    }
    user.create(&from_capsule).ok();

    let project = |label: &str, annotation: Value| {
        merged(
            labels(json!({"field.cattle.io/projectId": label})),
            annotations(json!({"field.cattle.io/projectId": annotation})),
        )
    };
    for forged in [
        project("p-theirs", json!("local:p-mine")),
        project("p-theirs", Value::Null),
    ] {
        user.create(&merged(namespace("two"), forged))
            .refused(403, GUARD);
    }
    user.create(&merged(
        namespace("two"),
        project("p-mine", json!("local:p-mine")),
    ))
    .ok();
    user.patch(
        &namespace("two"),
        project("p-other", json!("local:p-other")),
    )
    .ok();
}
