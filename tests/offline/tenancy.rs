//! Tenant labels, their sources, and the blocks of UIDs.

use std::collections::HashSet;

use tenure::model::Block;

use crate::support::*;
use crate::webhook::{Webhook, with_request};

fn tenant_of(object: &Value) -> &Value {
    &object["metadata"]["labels"]["tenure.dev/tenant"]
}

fn service(namespace: &str) -> Value {
    object("v1", "Service", namespace, "s")
}

#[test]
fn labels_are_added_corrected_and_removed() {
    let webhook = Webhook::new(
        "tenancy: {copyLabels: [example.com/cost]}",
        &[merged(
            app_namespace(),
            labels(json!({"example.com/cost": "7"})),
        )],
    );
    let stored = webhook.create(&service("app")).silently_admitted();
    assert_eq!(
        stored["metadata"]["labels"],
        json!({"tenure.dev/tenant": "shop", "example.com/cost": "7"})
    );
    assert_eq!(
        webhook
            .create(&merged(service("app"), tenant("bank")))
            .warned(&["\"bank\" was corrected"]),
        stored
    );
    assert!(
        tenant_of(
            &webhook
                .create(&merged(service("no-tenant"), tenant("bank")))
                .warned(&["was removed"])
        )
        .is_null()
    );
    webhook.validate(&service("app")).denied(&["tenancy/label"]);
    let secret = object("v1", "Secret", "app", "s");
    assert_eq!(webhook.create(&secret).admitted(), secret);
}

#[test]
fn a_label_that_a_controller_may_select_on_is_denied_and_not_corrected() {
    for (object, owner) in [
        (pod("app", "p", json!({})), "ReplicaSet"),
        (workload("ReplicaSet", "app", "r", json!({})), "Deployment"),
    ] {
        let managed = merged(object, controlled_by(owner));
        assert_eq!(
            tenant_of(&Webhook::plain().create(&managed).admitted()),
            "shop"
        );
        let forged = merged(managed, tenant("bank"));
        Webhook::plain().create(&forged).denied(&["tenancy/label"]);
        let in_warn = Webhook::new("", &[merged(app_namespace(), mode("warn"))]);
        assert_eq!(
            tenant_of(&in_warn.create(&forged).warned(&["tenancy/label"])),
            "bank"
        );
        Webhook::plain()
            .update(&forged, &merged(forged.clone(), labels(json!({"a": "b"}))))
            .admitted();
    }
}

#[test]
fn a_selector_or_template_may_not_contradict_a_managed_label() {
    let requiring = |operator: &str, values: Value| json!({"selector": {"matchExpressions": [{"key": "tenure.dev/tenant", "operator": operator, "values": values}]}});
    let cases = [
        ("Deployment", json!({"template": tenant("bank")}), false),
        ("Deployment", json!({"template": tenant("shop")}), true),
        (
            "Deployment",
            json!({"selector": {"matchLabels": {"tenure.dev/tenant": "bank"}}}),
            false,
        ),
        (
            "ReplicationController",
            json!({"selector": {"tenure.dev/tenant": "bank"}}),
            false,
        ),
        ("Deployment", requiring("DoesNotExist", Value::Null), false),
        ("Deployment", requiring("NotIn", json!(["shop"])), false),
        ("Deployment", requiring("In", json!(["bank", "shop"])), true),
    ];
    for (kind, fields, is_admitted) in cases {
        let answer =
            Webhook::plain().create(&merged(workload(kind, "app", "w", json!({})), spec(fields)));
        answer.denied(if is_admitted {
            &[]
        } else {
            &["tenancy/selector"]
        });
    }
}

#[test]
fn the_hnc_tenant_is_the_ancestor_below_the_root() {
    let in_tree = |depths: Value| {
        let tree: Value = depths
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, depth)| (format!("{name}.tree.hnc.x-k8s.io/depth"), depth.to_string()))
            .collect();
        let webhook = Webhook::new(
            "tenancy: {hncRoot: tenants}",
            &[merged(namespace("n"), labels(tree))],
        );
        tenant_of(&webhook.create(&service("n")).admitted()).clone()
    };
    assert_eq!(in_tree(json!({"tenants": 2, "a-b-c": 1, "n": 0})), "a-b-c");
    assert_eq!(in_tree(json!({"top": 3, "tenants": 1, "n": 0})), "n");
    assert_eq!(in_tree(json!({"tenants": 0})), Value::Null);
    assert_eq!(in_tree(json!({"other": 1, "n": 0})), Value::Null);
}

#[test]
fn sources_that_disagree_are_an_error_that_names_both() {
    let facts = [merged(
        app_namespace(),
        labels(json!({"capsule.clastix.io/tenant": "bank"})),
    )];
    let message = Webhook::new("tenancy: {capsule: true}", &facts)
        .create(&service("app"))
        .denied(&["tenancy/sources"]);
    assert_contains(
        &message,
        &[
            "tenure.dev/tenant says \"shop\"",
            "capsule.clastix.io/tenant says \"bank\"",
        ],
    );
    assert_eq!(
        tenant_of(&Webhook::new("", &facts).create(&service("app")).admitted()),
        "shop"
    );
}

#[test]
fn blocks_have_distinct_levels_which_are_openshifts() {
    assert_eq!(
        Block::containing(1_000_000_000).unwrap().level(),
        "s0:c1,c0"
    );
    assert_eq!(
        Block::containing(1_000_650_000).unwrap().level(),
        "s0:c26,c0"
    );
    assert_eq!(
        (
            Block::containing(999_999_999),
            Block::containing(2_000_000_000)
        ),
        (None, None)
    );
    let all: Vec<Block> = Block::for_name("any").onwards().collect();
    assert_eq!(
        all.iter()
            .map(|block| block.level())
            .collect::<HashSet<_>>()
            .len(),
        100_000
    );
    assert!(all.iter().all(|block| block.ranges().blocks() == [*block]));
    // Scoped installs run under this block, so it can never change.
    assert_eq!(Block::for_name("app").uids().min, 1_558_360_000);
}

#[test]
fn a_new_namespace_passes_over_a_block_that_is_taken() {
    let taken = Block::for_name("new");
    let by_level = [merged(
        namespace("other"),
        annotations(json!({UID_RANGE: "5000/10", LEVEL: taken.level()})),
    )];
    let stored = Webhook::new("", &by_level)
        .create(&namespace("new"))
        .silently_admitted();
    assert_eq!(
        stored["metadata"]["annotations"][UID_RANGE],
        taken.onwards().nth(1).unwrap().uids().annotation()
    );
}

#[test]
fn an_administrators_own_range_is_respected_and_completed() {
    let create = |written: Value| {
        let review = review(&merged(namespace("new"), annotations(written)), None);
        Webhook::plain().send(with_request(
            review,
            json!({"userInfo": {"groups": ["system:masters"]}}),
        ))
    };
    let stored = create(json!({UID_RANGE: "1000-1999"})).silently_admitted();
    assert_eq!(
        stored["metadata"]["annotations"],
        json!({UID_RANGE: "1000-1999", GROUP_RANGE: "1000-1999", LEVEL: Block::for_name("new").level()})
    );
    create(json!({UID_RANGE: "1000650000/10000"})).warned(&["already held by Namespace app"]);
    create(json!({UID_RANGE: "lots"})).denied(&["tenancy/namespace-range"]);
}
