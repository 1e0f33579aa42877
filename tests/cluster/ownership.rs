//! Each ownership rule through the API server, with CRDs that come and go.

use crate::control_plane;
use crate::support::*;

pub fn real_crd(name: &str) -> Value {
    let file = shared(&format!("upstream/crds/{name}.yaml"));
    read_objects(&std::fs::read_to_string(file).unwrap())
        .unwrap()
        .remove(0)
}

fn built_in_rules_hold(api: &Api) {
    for name in ["a", "b", "tenants"] {
        api.create(&merged(namespace(name), tenant(name))).ok();
    }
    assert_eq!(
        api.create(&claim("a", "first", "c1")).ok()["metadata"]["labels"]["tenure.dev/tenant"],
        "a"
    );
    api.create(&claim("b", "second", "c1"))
        .refused(403, &["\"c1\"", "ClusterClaim a/first"]);
    let unassigned = api.create(&claim("b", "second", "")).ok();
    api.patch(&unassigned, spec(json!({"namespace": "c1"})))
        .refused(403, &["hive-claimed-cluster"]);
    let hive = api.as_user(
        "system:serviceaccount:hive:hive-controllers",
        &["system:masters"],
    );
    hive.patch(&unassigned, spec(json!({"namespace": "c1"})))
        .warned(&["already held"]);

    api.create(&cluster_deployment("a", "prod", "infra")).ok();
    api.create(&cluster_deployment("b", "other", "infra"))
        .refused(403, &["hive-infra-id"]);
    let pool = merged(
        cluster_pool("a", "pool"),
        annotations(json!({"tenure.dev/claimable-by": "group:sre"})),
    );
    api.create(&pool).ok();
    api.create(&claim("a", "third", ""))
        .refused(403, &["hive-pool-approval"]);
    api.as_user("sam", &["sre", "system:masters"])
        .create(&claim("a", "third", ""))
        .ok();

    api.create(&tapms_tenant("red", &["x1", "X2"])).ok();
    let older_version = merged(
        tapms_tenant("blue", &["x2"]),
        json!({"apiVersion": "tapms.hpe.com/v1alpha2"}),
    );
    api.create(&older_version)
        .refused(403, &["tapms-xname", "Tenant tenants/red"]);
    api.create(&tapms_tenant("red-user", &["x3"]))
        .refused(403, &["tapms-namespace"]);
    api.create(&merged(
        older_version,
        json!({"metadata": {"namespace": "a"}}),
    ))
    .ok();
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn the_built_in_rules_hold_as_small_crds_come_and_go() {
    let plane = control_plane!();
    let (tenure, api) = (Install::running(&plane, json!({}), 3), &plane.api);
    let hive = |kind| crd("hive.openshift.io", kind, "Namespaced", &["v1"]);
    for crd in [
        claim_crd(),
        hive("ClusterDeployment"),
        hive("ClusterPool"),
        tapms_crd(),
    ] {
        api.define(&crd);
    }
    built_in_rules_hold(api);
    let duplicates = || {
        tenure
            .replicas
            .iter()
            .map(|replica| replica.count("tenure_duplicate_owners"))
            .collect::<Vec<_>>()
    };
    wait_until("every watch to pick up the CRD", || duplicates() == [2; 3]);

    api.delete(&claim_crd()).ok();
    wait_until("the CRD's objects to go", || {
        duplicates() == [0; 3] && api.read(&api::path(&claim_crd())).code == 404
    });
    api.define(&crd(
        "hive.openshift.io",
        "ClusterClaim",
        "Namespaced",
        &["v2"],
    ));
    let in_v2 = |namespace, name| {
        merged(
            claim(namespace, name, "c1"),
            json!({"apiVersion": "hive.openshift.io/v2"}),
        )
    };
    // A replica's watch may still be backing off from the CRD's absence.
    api.create_patiently(&in_v2("b", "again")).ok();
    api.create_patiently(&in_v2("b", "rival"))
        .refused(403, &["ClusterClaim b/again"]);
    wait_until("healthy watches", || {
        tenure
            .replicas
            .iter()
            .all(|replica| replica.admin.get("/readyz").unwrap().text() == "ok\n")
    });
}

#[test]
#[cfg_attr(
    any(no_control_plane, no_shared),
    ignore = "needs a control plane and ../shared"
)]
fn the_built_in_rules_hold_with_the_real_crds() {
    let names = [
        "hive.openshift.io_clusterclaims",
        "hive.openshift.io_clusterdeployments",
        "hive.openshift.io_clusterpools",
        "tapms.hpe.com_tenants",
    ];
    let api = &shared_cluster().plane.api;
    for name in names {
        api.define(&real_crd(name));
    }
    built_in_rules_hold(api);
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn eck_operators_may_not_overlap_or_squat() {
    let api = &shared_cluster().plane.api;
    for name in ["one", "two", "three"] {
        api.create(&merged(namespace(name), mode("off"))).ok();
    }
    api.create(&eck_config("one", "namespaces: [shared]")).ok();
    api.create(&eck_operator_with_config("one")).ok();
    api.create(&eck_operator_for("two", "shared")).refused(
        403,
        &["namespace \"shared\"", "the ECK operator in namespace one"],
    );
    api.create(&eck_operator_for("two", ""))
        .refused(403, &["eck-operator-scope"]);

    let config = api.create(&eck_config("two", "namespaces: shared")).ok();
    api.create(&eck_operator_with_config("two"))
        .refused(403, &["\"shared\""]);
    api.replace(&eck_config("two", "namespaces: own")).ok();
    api.create(&eck_operator_with_config("two")).ok();
    api.patch(
        &config,
        json!({"data": {"eck.yaml": "namespaces: own,shared"}}),
    )
    .refused(403, &["\"shared\""]);
    api.replace(&eck_config("one", "namespaces: [other]")).ok();
    api.patch(
        &config,
        json!({"data": {"eck.yaml": "namespaces: own,shared"}}),
    )
    .ok();

    api.bind("cluster-admin", "tenant", Some("three"));
    let user = api.as_user("tenant", &[]);
    user.create(&eck_operator_for("three", "three,theirs"))
        .refused(403, &["\"theirs\"", "may not update Elasticsearch"]);
    let unlabelled = user
        .create(&merged(
            eck_operator_for("three", "theirs"),
            labels(Value::Null),
        ))
        .ok();
    user.patch_at(
        &unlabelled,
        "/status",
        labels(json!({"control-plane": "elastic-operator"})),
    )
    .refused(403, &["may not update"]);
    user.replace(&eck_operator_for("three", "three")).ok();
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn the_documented_rules_work_and_groups_can_be_switched() {
    let plane = control_plane!();
    let api = &plane.api;
    let rule = |name: &str| {
        let file =
            tenure::sources::read_file(&repository(&format!("docs/examples/{name}.yaml"))).unwrap();
        tenure::settings::read_settings(&file, |config: Value| {
            Ok(config["ownership"]["rules"][0].clone())
        })
        .unwrap()
    };
    for crd in [
        crd("cluster.x-k8s.io", "Cluster", "Namespaced", &["v1beta1"]),
        claim_crd(),
        tapms_crd(),
    ] {
        api.define(&crd);
    }
    let ownership = json!({"hive": "warn", "tapms": false, "eck": "off", "rules": [rule("managed-cluster"), rule("cluster-api")]});
    let tenure = Install::running(&plane, json!({"ownership": ownership}), 3);

    let managing = |cluster: &str| annotations(json!({"example.com/managed-cluster": cluster}));
    api.create(&merged(namespace("tenants"), managing("East")))
        .ok();
    api.create(&merged(namespace("b"), managing("east")))
        .refused(403, &["ownership/managed-cluster", "Namespace tenants"]);
    api.patch(&api.create(&namespace("b")).ok(), managing("east"))
        .refused(403, &["ownership/managed-cluster"]);

    let cluster = |name: &str, host: &str, port: u16| {
        merged(
            object("cluster.x-k8s.io/v1beta1", "Cluster", "b", name),
            spec(json!({"controlPlaneEndpoint": {"host": host, "port": port}})),
        )
    };
    for fine in [
        cluster("one", "api.example.com", 6443),
        cluster("two", "api.example.com", 443),
        cluster("new", "", 0),
        cluster("newer", "", 0),
    ] {
        api.create(&fine).ok();
    }
    api.replace(&merged(
        api.get(&cluster("new", "", 0)),
        cluster("new", "API.example.com", 6443),
    ))
    .refused(403, &["\"api.example.com:6443\"", "Cluster b/one"]);

    api.create(&claim("b", "first", "c1")).ok();
    wait_until("the warning", || {
        api.dry()
            .create(&claim("b", "second", "c1"))
            .warnings
            .contains("already held")
    });
    for fine in [
        claim("b", "second", "c1"),
        tapms_tenant("red", &["x1"]),
        tapms_tenant("blue", &["x1"]),
        eck_operator_for("b", ""),
        eck_operator_for("tenants", ""),
    ] {
        api.create(&fine).ok();
    }
    assert!(
        !api.read(install::VALIDATING)
            .ok()
            .to_string()
            .contains("tapms")
            && !tenure.ledger_text().contains("hive")
    );
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_crd_that_cant_be_listed_costs_only_its_own_claims() {
    let plane = control_plane!();
    let api = &plane.api;
    api.define(&tapms_crd());
    api.create(&namespace("tenants")).ok();
    api.create(&tapms_tenant("red", &["x1"])).ok();
    // The stored Tenant now needs converting, by a webhook that is down.
    let mut crd = api.get(&tapms_crd());
    crd["spec"]["versions"][0]["served"] = json!(false);
    let down = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": format!("https://127.0.0.1:{}", process::free_port())}});
    crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": down});
    api.replace(&crd).ok();
    wait_until("the list to fail", || {
        api.read("/apis/tapms.hpe.com/v1alpha3/tenants").code == 404
    });

    let service =
        json!({"kind": "Service", "resource": "services", "keys": ["{.spec.loadBalancerIP}"]});
    let mut tenure = Install::running(
        &plane,
        json!({"ownership": {"rules": [{"name": "address", "sources": [service]}]}}),
        1,
    );
    assert_contains(
        &tenure.replicas[0].admin.get("/readyz").unwrap().text(),
        &["ok\ndegraded: tenants.tapms.hpe.com"],
    );
    let rival = merged(
        tapms_tenant("blue", &["x1"]),
        json!({"apiVersion": "tapms.hpe.com/v1alpha2"}),
    );
    api.create(&rival)
        .refused(503, &["can't list tenants.tapms.hpe.com"]);

    tenure.stop();
    let service = merged(
        object("v1", "Service", "default", "s"),
        spec(json!({"type": "LoadBalancer", "ports": [{"port": 80}]})),
    );
    api.dry().create(&service).ok();
    assert_contains(
        api.create(&merged(
            service,
            spec(json!({"loadBalancerIP": "192.0.2.1"})),
        ))
        .message(),
        &["failed calling webhook"],
    );
}

fn fault(name: &str) -> Vec<Value> {
    read_objects(&std::fs::read_to_string(repository(&format!("tests/faults/{name}"))).unwrap())
        .unwrap()
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn eck_is_found_under_olm_and_whatever_its_config_map_is_called() {
    let plane = control_plane!();
    let api = &plane.api;
    for name in ["team-a", "team-b", "shop", "search"] {
        api.create(&namespace(name)).ok();
    }
    // Both are older than the install, so only the watches can know of them.
    let (olm, mut renamed) = (fault("eck-olm.yaml"), fault("eck-renamed.yaml"));
    renamed[0]["data"]["eck.yaml"] = json!("Namespaces: [shop, no]");
    for object in [&olm[0], &renamed[0], &renamed[1]] {
        api.create(object).ok();
    }
    let _tenure = Install::running(&plane, json!({}), 1);
    api.create(&olm[1])
        .refused(403, &["the ECK operator in namespace team-a"]);
    wait_until("the ConfigMap to be read", || {
        api.dry()
            .create(&eck_operator_for("search", "no"))
            .message()
            .contains("the ECK operator in namespace shop")
    });
    api.patch(
        &renamed[0],
        json!({"data": {"eck.yaml": "namespaces: [search]"}}),
    )
    .refused(403, &["team-a"]);

    let unjudged = api.as_user("administrator", &["system:masters", "tenure:break-glass"]);
    unjudged.create(&eck_operator_for("team-b", "no")).ok();
    assert_contains(
        &plane.shell("tenure audit", "").exits(1).stdout,
        &["held by the ECK operator in namespace shop"],
    );
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_forced_apply_never_deletes_the_object_whose_update_is_refused() {
    let plane = control_plane!();
    let api = &plane.api;
    api.define(&tapms_crd());
    api.define(&crd("example.com", "Shoe", "Namespaced", &["v1"]));
    let source = json!({"group": "example.com", "kind": "Shoe", "resource": "shoes", "keys": ["{.spec.größe}"]});
    let ownership =
        json!({"tapmsNamespace": "default", "rules": [{"name": "size", "sources": [source]}]});
    let _tenure = Install::running(&plane, json!({"ownership": ownership}), 1);
    let tenant = |name, xname| {
        merged(
            tapms_tenant(name, &[xname]),
            json!({"metadata": {"namespace": "default"}}),
        )
    };
    plane
        .shell(
            "kubectl apply -f -",
            stream([&tenant("red", "x1"), &tenant("blue", "x2")]),
        )
        .exits(0);
    let before = api.get(&tenant("blue", "x2"));
    let refusal = plane
        .shell(
            "kubectl apply --force -f -",
            tenant("blue", "x1").to_string(),
        )
        .exits(1)
        .stderr;
    assert_contains(&refusal, &["Forbidden", "tapms-xname"]);
    assert_eq!(api.get(&before), before);

    let shoe = |name| {
        merged(
            object("example.com/v1", "Shoe", "default", name),
            spec(json!({"größe": 44})),
        )
    };
    api.create(&shoe("left")).ok();
    api.create(&shoe("right")).refused(403, &["ownership/size"]);
}
