//! The keys that each rule takes from an object, held against known owners.

use crate::support::*;
use crate::webhook::{Webhook, with_request};

#[test]
fn a_second_claim_on_a_cluster_conflicts_and_names_the_holder() {
    let (first, second) = (claim("a", "first", "c1"), claim("b", "second", "c1"));
    let webhook = Webhook::new("", std::slice::from_ref(&first));
    let answer = webhook.create(&second);
    assert_eq!(answer.code, 403);
    assert_contains(
        &answer.denied(&["ownership/hive-claimed-cluster"]),
        &["\"c1\"", "ClusterClaim a/first"],
    );
    webhook.update(&second, &second).silently_admitted();
    webhook
        .create(&claim("b", "second", ""))
        .silently_admitted();
    let as_hive = with_request(
        review(&second, None),
        json!({"userInfo": {"username": "system:serviceaccount:hive:hive-controllers"}}),
    );
    webhook.send(as_hive).warned(&["already held"]);
    Webhook::new("ownership: {hive: warn}", std::slice::from_ref(&first))
        .create(&second)
        .warned(&["already held"]);
    Webhook::new("ownership: {hive: off}", &[first])
        .create(&second)
        .silently_admitted();
}

#[test]
fn hives_other_rules() {
    let owned = |namespace, name| {
        merged(
            cluster_pool(namespace, name),
            labels(json!({"owner": "team"})),
        )
    };
    let facts = [
        cluster_deployment("a", "Prod", "infra"),
        cluster_deployment("a", "fake", "not-a-real-cluster"),
        owned("a", "one"),
    ];
    let webhook = Webhook::new("", &facts);
    webhook
        .create(&cluster_deployment("b", "other", "infra"))
        .denied(&["ownership/hive-infra-id"]);
    let same_id = merged(
        cluster_deployment("b", "other", "new"),
        spec(json!({"clusterMetadata": {"clusterID": "a-Prod"}})),
    );
    webhook
        .create(&same_id)
        .denied(&["ownership/hive-cluster-id"]);
    webhook
        .create(&cluster_deployment("b", "other", "not-a-real-cluster"))
        .silently_admitted();
    webhook
        .create(&cluster_deployment("b", "prod", "new"))
        .warned(&["hive-cluster-dns", "\"prod.example.com\""]);
    webhook.create(&owned("a", "two")).silently_admitted();
    webhook
        .create(&owned("b", "two"))
        .warned(&["hive-pool-owner", "namespace a"]);
}

#[test]
fn a_pool_accepts_new_claims_only_from_those_it_lists() {
    let pool = merged(
        cluster_pool("a", "pool"),
        annotations(
            json!({"tenure.dev/claimable-by": "user:system:serviceaccount:ci:bot, group:sre,job:e2e-*"}),
        ),
    );
    let (webhook, claim) = (Webhook::new("", &[pool]), claim("a", "c", ""));
    let by = |user: Value| {
        webhook.send(with_request(
            review(&claim, None),
            json!({"userInfo": user}),
        ))
    };
    let for_job = |job: &str| {
        webhook.create(&merged(
            claim.clone(),
            labels(json!({"prow.k8s.io/job": job})),
        ))
    };
    by(json!({"username": "system:serviceaccount:ci:bot"})).admitted();
    by(json!({"groups": ["sre"]})).admitted();
    for_job("e2e-aws").admitted();
    by(json!({"username": "sre"})).denied(&["ownership/hive-pool-approval"]);
    for_job("unit-e2e-aws").denied(&["ownership/hive-pool-approval"]);
    webhook.update(&claim, &claim).admitted();
    webhook
        .update(
            &merged(claim.clone(), spec(json!({"clusterPoolName": "open"}))),
            &claim,
        )
        .denied(&["ownership/hive-pool-approval"]);
}

#[test]
fn tapms_rules() {
    let with = |name, resource: Value| {
        merged(
            tapms_tenant(name, &[""]),
            spec(json!({"tenantresources": [resource]})),
        )
    };
    let webhook = Webhook::new(
        "",
        &[
            tapms_tenant("red", &["X1", "x2"]),
            with(
                "green",
                json!({"xnames": ["x3"], "hsmgrouplabel": "g", "hsmpartitionname": "p1"}),
            ),
        ],
    );
    assert_contains(
        &webhook
            .create(&tapms_tenant("blue", &["x1", "X2", "x3"]))
            .denied(&["ownership/tapms-xname"]),
        &["\"x1\", \"x2\" are"],
    );
    webhook
        .create(&with(
            "blue",
            json!({"xnames": ["x1"], "enforceexclusivehsmgroups": false}),
        ))
        .admitted();
    webhook
        .create(&merged(
            tapms_tenant("blue", &["x1"]),
            json!({"metadata": {"namespace": "elsewhere"}}),
        ))
        .admitted();
    webhook
        .create(&tapms_tenant("red-user", &["x9"]))
        .denied(&["ownership/tapms-namespace"]);
    let both = with(
        "blue",
        json!({"hsmgrouplabel": "g", "hsmpartitionname": "p1"}),
    );
    webhook
        .create(&both)
        .denied(&["ownership/tapms-hsm-group", "ownership/tapms-hsm-partition"]);
}

#[test]
fn keys_past_a_limit_are_refused() {
    let many: Vec<String> = (0..20_001).map(|index| format!("x{index}")).collect();
    assert_contains(
        &Webhook::plain()
            .create(&tapms_tenant("t", &many))
            .denied(&["input/invalid"]),
        &["limit of 20000 keys"],
    );
    assert_contains(
        &Webhook::plain()
            .create(&claim("a", "c", &"k".repeat(513)))
            .denied(&["input/invalid"]),
        &["limit of 512 bytes"],
    );
}

const ECK: &[&str] = &["ownership/eck-operator-scope"];

fn as_administrator(object: &Value, old: Option<&Value>) -> Value {
    with_request(
        review(object, old),
        json!({"userInfo": {"groups": ["system:masters"]}}),
    )
}

#[test]
fn an_eck_operators_scope_comes_from_its_flag_else_its_variable_else_its_config() {
    let webhook = Webhook::new(
        "",
        &[
            eck_operator_for("first", "taken"),
            eck_config("second", "namespaces: free, taken"),
        ],
    );
    let create = |operator: Value| webhook.send(as_administrator(&operator, None));
    let variable = |value: &str| json!([{"name": "NAMESPACES", "value": value}]);
    create(eck_operator(
        "second",
        json!({"args": ["--namespaces", "free"], "env": variable("taken")}),
    ))
    .silently_admitted();
    create(eck_operator(
        "second",
        json!({"env": variable("free,taken")}),
    ))
    .denied(ECK);
    create(eck_operator_for("second", "first")).denied(ECK);
    create(eck_operator_for("second", "taken,a_b")).denied(ECK);
    create(eck_operator(
        "second",
        json!({"args": ["--namespace-selector="], "env": variable("taken")}),
    ))
    .denied(ECK);
    create(eck_operator_for("taken", "free")).denied(ECK);
    assert_contains(
        &create(eck_operator("second", json!({}))).denied(ECK),
        &["the ECK operator in namespace first"],
    );
    create(eck_operator_for("first", "")).silently_admitted();
    create(eck_operator_with_config("second")).denied(ECK);

    let from_olm = json!({"env": [{"name": "NAMESPACES", "valueFrom": {"fieldRef": {"fieldPath": "metadata.annotations['olm.targetNamespaces']"}}}]});
    let targeting = |names: &str| {
        merged(
            eck_operator("second", from_olm.clone()),
            spec(json!({"template": annotations(json!({"olm.targetNamespaces": names}))})),
        )
    };
    create(targeting("free")).silently_admitted();
    create(targeting("")).denied(ECK);

    create(eck_operator(
        "second",
        json!({"args": ["--namespace-selector=a=b"]}),
    ))
    .warned(&["namespace-selector"]);
    create(eck_operator_for("second", "$(WATCHED)")).warned(&["can't be checked"]);
    create(eck_operator_with_config("third")).warned(&["no ConfigMap that it mounts"]);
}

#[test]
fn an_eck_config_map_claims_only_if_an_operator_mounts_it() {
    let (old, new) = (
        eck_config("second", "namespaces: [free]"),
        eck_config("second", "namespaces: [taken]"),
    );
    let mut facts = vec![eck_operator_for("first", "taken"), old.clone()];
    Webhook::new("", &facts)
        .send(as_administrator(&new, Some(&old)))
        .silently_admitted();
    facts.push(eck_operator_with_config("second"));
    Webhook::new("", &facts)
        .send(as_administrator(&new, Some(&old)))
        .denied(ECK);
    // Narrowing from all namespaces mends an old overlap, even if only in part.
    Webhook::new("", &facts)
        .send(as_administrator(&new, Some(&eck_config("second", ""))))
        .warned(&["already held"]);
}

#[test]
fn a_placeholder_is_no_key_in_either_case() {
    let source = "{kind: Service, resource: services, keys: ['{.spec.id}'], lowercase: true, except: [none]}";
    let config = format!("ownership: {{rules: [{{name: id, sources: [{source}]}}]}}");
    let service =
        |name, id: &str| merged(object("v1", "Service", "a", name), spec(json!({"id": id})));
    let webhook = Webhook::new(&config, &[service("one", "None"), service("two", "X")]);
    webhook.create(&service("three", "None")).admitted();
    webhook
        .create(&service("three", "x"))
        .denied(&["ownership/id"]);
}

#[test]
fn eck_is_found_in_files_under_olm_or_with_a_renamed_config_map_and_hives_placeholders_are_no_keys()
{
    let allowed = |name: &str, code: i32| {
        let command = format!("check --platform openshift --format json tests/faults/{name}.yaml");
        let report = process::tenure_in(&repository(""), &command)
            .exits(code)
            .json();
        items(&report["results"])
            .iter()
            .map(|result| result["allowed"] == true)
            .collect::<Vec<_>>()
    };
    assert_eq!(allowed("eck-olm", 1), [true, false]);
    assert_eq!(allowed("eck-renamed", 1), [true, true, true, false]);
    assert_eq!(allowed("hive-fake", 0), [true, true]);
}

#[test]
fn eck_yaml_is_read_as_eck_reads_it() {
    for (file, managed) in [
        ("namespaces: [no, on, y]", "no"),
        ("namespaces: off", "off"),
        ("NAMESPACES: [a]\nnamespaces: [b]", "a"),
        ("namespaces: [010]", "8"),
        ("namespaces: [true]", "1"),
    ] {
        let first = [eck_config("one", file), eck_operator_with_config("one")];
        let rival = |scope: &str| {
            tenure(
                "check -",
                stream(first.iter().chain([&eck_operator_for("two", scope)])),
            )
        };
        rival(managed).exits(1);
        rival("b,false").exits(0);
    }
}
