//! Upgrades, good and bad.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::harness::{Node, Release, eventually, first_uid, require, uid_pod};
use crate::support::install::{MUTATING, VALIDATING, published_bundle};
use crate::support::*;

#[test]
fn an_upgrade_under_churn_fails_no_request_and_keeps_the_state() {
    let node = Node::boot();
    let api = &node.api;
    api.define(&claim_crd());
    node.create_namespace("legacy");
    node.install(Release::Previous, &json!({}));
    node.wait_until_tenure_is_called();
    let shop = node.create_namespace("shop");
    let bank = node.create_namespace("bank");
    api.create(&claim("shop", "first", "cluster-1")).ok();
    let old_replicas = node.replicas();
    let old_ca = certificate_authority(api);
    let old_config = shown_config(api);
    let old_ledger = ledger(api);
    assert!(
        old_ledger.keys().any(|claim| claim.contains("cluster-1")),
        "{old_ledger:?}"
    );

    let shop_uid: u64 = first_uid(&shop).parse().unwrap();
    let clients: [Client; 4] = [
        &|round| churn_pod(api, "shop", round, Some(shop_uid)),
        &|round| churn_pod(api, "legacy", round, None),
        &|round| churn_namespace(api, round),
        // Pods that really run, so that addresses are handed out and given back meanwhile.
        &|round| {
            let pod = uid_pod("bank", &format!("job-{round}"));
            assert_eq!(node.run_pod(&pod), first_uid(&bank));
            api.delete(&pod).ok();
        },
    ];
    under_churn(&clients, || {
        node.helm("upgrade --wait", Release::Current, &json!({}))
            .exits(0);
        node.wait_for_rollout(&old_replicas);
    });

    assert_eq!(certificate_authority(api), old_ca);
    let new_ledger = ledger(api);
    for (claim, shard) in &old_ledger {
        assert_eq!(new_ledger.get(claim), Some(shard), "{claim}");
    }
    api.create(&claim("shop", "second", "cluster-1"))
        .refused(403, &["cluster-1"]);
    for namespace in [&shop, &bank] {
        assert_eq!(
            api.get(namespace)["metadata"]["annotations"],
            namespace["metadata"]["annotations"]
        );
    }
    assert_eq!(node.run_pod(&uid_pod("shop", "after")), first_uid(&shop));

    // With the old replicas gone, the ConfigMap follows the values again.
    assert_eq!(shown_config(api), old_config);
    node.helm("upgrade", Release::Current, &json!({})).exits(0);
    assert_ne!(shown_config(api), old_config);
}

fn shown_config(api: &Api) -> String {
    let config_map = api.get(&object("v1", "ConfigMap", "tenure", "tenure"));
    text(&config_map["data"]["tenure.yaml"]).trim().to_owned()
}

#[test]
fn a_bad_upgrade_and_a_cold_start_leave_tenure_serving() {
    let node = Node::boot();
    node.install(Release::Current, &json!({}));

    let typo = json!({"config": {"grants": [{"scc": "anyuid", "namespace": "shop", "serviceAcount": "web"}]}});
    let refusal = node.helm("upgrade", Release::Current, &typo).exits(1);
    assert_contains(&refusal.stderr, &["serviceAcount"]);

    survives_a_failed_upgrade_and_a_cold_start(node);
}

#[test]
fn a_bad_upgrade_from_the_previous_release_and_a_cold_start_leave_it_serving() {
    let node = Node::boot();
    node.install(Release::Previous, &json!({}));

    survives_a_failed_upgrade_and_a_cold_start(node);
}

fn survives_a_failed_upgrade_and_a_cold_start(node: Node) {
    node.wait_until_tenure_is_called();
    let shop = node.create_namespace("shop");

    // Helm can't know that the file is missing. The new replica never gets ready, so any timeout will do.
    let missing_file = json!({"config": {"certs": {"clientCa": "/missing"}}});
    let helm = node
        .helm(
            "upgrade --wait --timeout=5s",
            Release::Current,
            &missing_file,
        )
        .exits(1);
    eventually("the new replica to refuse its config", || {
        let has_refused = node
            .replicas()
            .iter()
            .any(|pod| node.log(pod, "tenure").contains("/missing"));
        require(has_refused, &helm.stderr)
    });

    let node = node.cold_start();

    node.wait_until_tenure_is_called();
    assert_eq!(node.run_pod(&uid_pod("shop", "after")), first_uid(&shop));
}

/// Makes one round of requests, and panics if one fails. It is given the round's number.
type Client<'a> = &'a (dyn Fn(usize) + Sync);

/// Runs each client on a thread, again and again until `work` is done.
fn under_churn(clients: &[Client], work: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _stop = Stop(&is_done);
        for client in clients {
            scope.spawn(|| {
                for round in (0..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                    client(round);
                    // This paces the load, and waits for nothing.
                    std::thread::sleep(Duration::from_millis(50));
                }
            });
        }
        work();
    });
}

/// Creates and deletes a pod, which must get this UID. No node takes the pod, so there can be many.
fn churn_pod(api: &Api, namespace: &str, round: usize, uid: Option<u64>) {
    let pod = merged(
        uid_pod(namespace, &format!("pod-{round}")),
        spec(json!({"schedulerName": "none"})),
    );
    let stored = api.create(&pod).ok();
    assert_eq!(
        stored["spec"]["containers"][0]["securityContext"]["runAsUser"].as_u64(),
        uid,
        "{stored}"
    );
    api.delete(&pod).ok();
}

/// Creates a namespace, by turns in `enforce`, which gives it a range, and `warn`. Deleting one is much work
/// for a small node, so most rounds are dry runs.
fn churn_namespace(api: &Api, round: usize) {
    let is_enforced = round.is_multiple_of(2);
    let wanted = merged(
        namespace(&format!("churn-{round}")),
        mode(if is_enforced { "enforce" } else { "warn" }),
    );
    let stored = if round.is_multiple_of(9) {
        api.create(&wanted).ok();
        api.delete(&wanted).ok()
    } else {
        api.dry().create(&wanted).ok()
    };
    assert_eq!(
        stored["metadata"]["annotations"][UID_RANGE].is_string(),
        is_enforced,
        "{stored}"
    );
}

/// The CA in Tenure's Secret, and the bundles of the two webhook configurations.
fn certificate_authority(api: &Api) -> [String; 3] {
    let secret = api.get(&object("v1", "Secret", "tenure", "tenure-certs"));
    let ca = install::decode(&secret["data"]["ca.crt"]);
    [
        ca,
        published_bundle(api, MUTATING),
        published_bundle(api, VALIDATING),
    ]
    .map(|pem| String::from_utf8(pem).unwrap())
}

/// Each claim in the ledger, with the UID of the ConfigMap that holds it. The UID tells a ledger that was kept
/// from one that was rebuilt.
fn ledger(api: &Api) -> BTreeMap<String, String> {
    let mut claims = BTreeMap::new();
    for shard in api.list("/api/v1/namespaces/tenure/configmaps?labelSelector=tenure.dev/ledger") {
        let stored: Value = serde_json::from_str(text(&shard["data"]["ledger.json"])).unwrap();
        for entry in items(&stored["entries"]) {
            claims.insert(
                entry["claim"].to_string(),
                text(&shard["metadata"]["uid"]).to_owned(),
            );
        }
    }
    claims
}
