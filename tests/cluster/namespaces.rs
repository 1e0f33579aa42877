//! Modes, ranges and the namespace guard.

use std::collections::HashSet;

use tenure::model::Block;

use crate::control_plane;
use crate::support::*;

const GUARD: &[&str] = &["tenancy/namespace-guard"];

fn generated(prefix: &str) -> Value {
    merged(
        namespace(""),
        json!({"metadata": {"name": null, "generateName": prefix}}),
    )
}

fn mode_of(namespace: &Value) -> &Value {
    &namespace["metadata"]["labels"]["tenure.dev/mode"]
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_tenant_who_is_cluster_admin_at_home_stays_inside_the_rules() {
    let plane = control_plane!();
    let (_tenure, api) = (
        Install::running(&plane, json!({"tenancy": {"copyLabels": ["cost"]}}), 2),
        &plane.api,
    );
    let home = api
        .create(&merged(
            namespace("shop"),
            labels(json!({"tenure.dev/tenant": "retail", "cost": "7"})),
        ))
        .ok();
    api.create(&namespace("bare")).ok();
    api.bind("cluster-admin", "tenant", Some("shop"));
    api.bind("cluster-admin", "tenant", Some("bare"));
    let user = api.as_user("tenant", &[]);

    let changes = [
        mode("off"),
        mode("warn"),
        tenant("bank"),
        labels(json!({"tenure.dev/tenant": null})),
        labels(json!({"cost": "0"})),
        annotations(json!({UID_RANGE: "0/10000"})),
        annotations(json!({GROUP_RANGE: "0/1"})),
        annotations(json!({LEVEL: "s0"})),
    ];
    for change in changes {
        user.patch(&home, change.clone()).refused(403, GUARD);
        user.patch_at(&home, "/status", change.clone())
            .refused(403, GUARD);
        user.call(
            "PUT",
            "/api/v1/namespaces/shop/finalize",
            "json",
            &merged(api.get(&home), change),
        )
        .refused(403, GUARD);
    }
    let replaced = user
        .replace(&merged(
            namespace("shop"),
            labels(json!({"tenure.dev/tenant": "retail", "cost": "7"})),
        ))
        .ok();
    assert_eq!(
        (mode_of(&replaced), &replaced["metadata"]["annotations"]),
        (&json!("enforce"), &home["metadata"]["annotations"])
    );
    let renamed = user
        .patch(
            &home,
            labels(json!({"kubernetes.io/metadata.name": "kube-system"})),
        )
        .ok();
    assert_eq!(
        renamed["metadata"]["labels"]["kubernetes.io/metadata.name"],
        "shop"
    );
    user.patch(&home, annotations(json!({"tenure.dev/strip": "runAsUser"})))
        .ok();

    for role in ["tenure:scc:privileged", "cluster-admin"] {
        api.bind(role, &account("shop"), Some("shop"));
    }
    let claiming = merged(
        pod("shop", "p", privileged()),
        annotations(json!({"openshift.io/scc": "privileged"})),
    );
    user.create(&claiming).refused(403, &["scc/privileged"]);
    api.create(&object("v1", "ServiceAccount", "shop", "default"))
        .ok();
    let own_account = Api::new(plane.endpoint.clone(), &plane.token("shop", "default"));
    assert_contains(
        own_account
            .as_user(&account("shop"), &["tenure:break-glass"])
            .create(&claiming)
            .message(),
        &["cannot impersonate"],
    );

    for home in ["shop", "bare"] {
        no_path_sets_another_tenants_label(&user, home);
    }

    api.bind("tenure:namespace-admin", "tenant", None);
    user.patch(&home, mode("sometimes"))
        .refused(403, &["tenancy/mode"]);
    user.patch(&home, mode("warn")).ok();
}

fn no_path_sets_another_tenants_label(user: &Api, home: &str) {
    let service = merged(
        object("v1", "Service", home, "s"),
        spec(json!({"ports": [{"port": 80}]})),
    );
    for object in [
        pod(home, "p", json!({})),
        workload("StatefulSet", home, "s", json!({})),
        service,
    ] {
        let stored = user
            .create(&merged(object.clone(), tenant("bank")))
            .warned(&["tenancy/label"]);
        assert_eq!(
            user.patch(&object, tenant("bank")).ok()["metadata"]["labels"],
            stored["metadata"]["labels"]
        );
        user.patch_at(&object, "/status", tenant("bank"))
            .refused(403, &["tenancy/label"]);
    }
    let binding = [tenant("bank"), json!({"target": {"name": "node"}})]
        .into_iter()
        .fold(object("v1", "Binding", home, "p"), merged);
    for path in ["pods/p/binding", "bindings"] {
        user.call(
            "POST",
            &format!("/api/v1/namespaces/{home}/{path}"),
            "json",
            &binding,
        )
        .refused(403, &["tenancy/label"]);
    }
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn someone_who_may_create_namespaces_gets_only_ordinary_ones() {
    let plane = control_plane!();
    let (_tenure, api) = (
        Install::running(&plane, json!({"exemptNamespaces": ["infra-*"]}), 2),
        &plane.api,
    );
    api.create(&cluster_role("creator", "", &["namespaces"], &["create"]))
        .ok();
    api.bind("creator", "creator", None);
    let user = api.as_user("creator", &[]);

    let first = user.create(&namespace("first")).ok();
    let forged = user
        .create(&merged(
            generated("x-"),
            labels(json!({"kubernetes.io/metadata.name": "kube-system"})),
        ))
        .ok();
    let restored = merged(
        namespace("restored"),
        labels(json!({"velero.io/restore-name": "r"})),
    );
    for created in [
        &first,
        &forged,
        &user.create(&namespace("openshift-x")).ok(),
    ] {
        assert_eq!(mode_of(created), "enforce");
        api.create(&pod(text(&created["metadata"]["name"]), "p", privileged()))
            .refused(403, &[]);
    }
    assert_eq!(mode_of(&user.dry().create(&restored).ok()), "enforce");
    assert_eq!(mode_of(&api.create(&restored).ok()), "warn");

    let free = Block::for_name("free").uids().annotation();
    let changes = [
        mode("off"),
        tenant("bank"),
        annotations(json!({UID_RANGE: "0/10000"})),
        annotations(json!({UID_RANGE: "1000000000/20000"})),
        annotations(json!({UID_RANGE: free, GROUP_RANGE: "0/1"})),
        annotations(json!({UID_RANGE: free, LEVEL: first["metadata"]["annotations"][LEVEL]})),
    ];
    for change in changes {
        user.create(&merged(namespace("second"), change.clone()))
            .refused(403, GUARD);
        user.create(&merged(
            merged(
                generated("x-"),
                labels(json!({"kubernetes.io/metadata.name": "kube-system"})),
            ),
            change,
        ))
        .refused(403, GUARD);
    }
    user.create(&merged(
        namespace("second"),
        annotations(first["metadata"]["annotations"].clone()),
    ))
    .refused(403, &["held by Namespace first"]);
    for exempt in [
        namespace("cert-manager"),
        namespace("infra-mine"),
        generated("infra-"),
    ] {
        user.create(&exempt).refused(403, &["is exempt"]);
    }
    api.create(&namespace("infra-ours")).ok();
    api.create(&pod("infra-ours", "p", privileged())).ok();
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn namespaces_created_at_once_get_distinct_blocks_and_levels() {
    let plane = control_plane!();
    let (_tenure, api) = (Install::running(&plane, json!({}), 3), &plane.api);
    api.create(&cluster_role("creator", "", &["namespaces"], &["create"]))
        .ok();
    api.bind("creator", "creator", None);
    // These all start their search at one of two neighbouring blocks.
    let start: Vec<Block> = Block::for_name("crowded").onwards().take(2).collect();
    let crowded: Vec<String> = (0..)
        .map(|index| format!("crowded-{index}"))
        .filter(|name| start.contains(&Block::for_name(name)))
        .take(12)
        .collect();
    let count = rounds(100, 500);
    let created = at_once(count, |index| {
        let object = match crowded.get(index) {
            Some(name) => namespace(name),
            None if index % 3 == 0 => generated("generated-"),
            None => namespace(&format!("named-{index}")),
        };
        if index % 2 == 0 {
            api.clone()
        } else {
            api.as_user("creator", &[])
        }
        .create_patiently(&object)
        .ok()
    });
    for key in [UID_RANGE, LEVEL] {
        assert_eq!(
            created
                .iter()
                .map(|created| text(&created["metadata"]["annotations"][key]))
                .collect::<HashSet<_>>()
                .len(),
            count
        );
    }
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn switching_to_enforce_warns_of_what_would_stop_or_change() {
    let plane = control_plane!();
    let api = &plane.api;
    let old = api.create(&namespace("old")).ok();
    let first_uid = tenure::model::Block::for_name("old").uids().min;
    let with_volume = merged(
        fs_group(999),
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}),
    );
    for object in [
        deployment("old", "agent", privileged()),
        deployment("old", "fine", container(json!({"runAsUser": first_uid}))),
        pod("old", "database", with_volume),
    ] {
        api.create(&object).ok();
    }
    let managed = |name, replicas: u8| {
        [
            controlled_by("Rollout"),
            spec(json!({"replicas": replicas})),
        ]
        .into_iter()
        .fold(workload("ReplicaSet", "old", name, privileged()), merged)
    };
    let contradicting = merged(
        deployment("old", "mislabelled", json!({})),
        spec(json!({"template": tenant("bank")})),
    );
    for object in [
        managed("current", 1),
        managed("fine-and-scaled-down", 0),
        contradicting,
    ] {
        api.create(&object).ok();
    }
    let tenure = Install::running(&plane, json!({}), 1);
    let expected = [
        "ReplicaSet current would not restart",
        "mislabelled would not restart: it breaks tenancy/selector",
        "Deployment agent would not restart: it breaks scc/privileged",
        "Pod database",
        "its fsGroup is 999 today, and would be 1",
        "its image's user, which isn't known",
    ];
    let dry_run = api.dry().patch(&old, mode("enforce"));
    assert!(!dry_run.warnings.contains("fine"));
    let foreseen = dry_run.warned(&expected);
    assert_eq!((api.get(&old), tenure.ledger().len()), (old.clone(), 0));
    assert_eq!(
        api.patch(&old, mode("enforce")).warned(&expected)["metadata"]["annotations"],
        foreseen["metadata"]["annotations"]
    );

    wait_until("enforcement", || {
        api.dry().create(&pod("old", "p", privileged())).code == 403
    });
    let agent = deployment(
        "old",
        "agent",
        merged(privileged(), json!({"hostname": "h"})),
    );
    api.patch(&agent, spec(agent["spec"].clone()))
        .warned(&["as before"]);
}
