//! The promise: of any concurrent writes to any replicas, at most one gets a key.

use crate::control_plane;
use crate::support::proxy::Stall;
use crate::support::*;

const WRITERS: usize = 8;

fn prepare(plane: &ControlPlane, config: impl Into<Value>) -> Install {
    plane.api.define(&claim_crd());
    plane.api.define(&tapms_crd());
    for name in ["a", "tenants"] {
        plane.api.create(&namespace(name)).ok();
    }
    Install::chart(plane, json!({"config": config.into()}))
}

/// Gives what the winners stored. Each loser must have been told of the conflict.
fn race(write: impl Fn(usize) -> Reply + Sync) -> Vec<Value> {
    let (won, lost): (Vec<Reply>, Vec<Reply>) =
        at_once(WRITERS, write).into_iter().partition(Reply::is_ok);
    for reply in lost {
        reply.refused(403, &["ownership/"]);
    }
    won.into_iter().map(Reply::ok).collect()
}

fn race_for_a_cluster(api: &Api, round: usize) -> usize {
    race(|writer| {
        api.create(&claim(
            "a",
            &format!("claim-{round}-{writer}"),
            &format!("cluster-{round}"),
        ))
    })
    .len()
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn exactly_one_of_eight_writers_is_stored() {
    let plane = control_plane!();
    let (mut tenure, api) = (prepare(&plane, json!({})), &plane.api);
    tenure.start(3);
    tenure.wait_until_called();
    race_for_one_key(api, &tenure);
    race_for_overlapping_keys(api);
    race_an_eck_operator_against_its_config_map(api);
}

fn race_for_one_key(api: &Api, tenure: &Install) {
    for round in 0..rounds(16, 1_000) {
        assert_eq!(race_for_a_cluster(api, round), 1, "round {round}");
    }
    assert_eq!(
        api.list("/apis/hive.openshift.io/v1/clusterclaims").len(),
        rounds(16, 1_000)
    );
    assert!(
        tenure
            .replicas
            .iter()
            .all(|replica| replica.count("tenure_ledger_writes_total") > 0),
        "a replica took no part"
    );

    let claims: Vec<Value> = (0..WRITERS)
        .map(|writer| {
            api.create(&claim("a", &format!("moving-{writer}"), ""))
                .ok()
        })
        .collect();
    for round in 0..rounds(16, 1_000) {
        let winners = race(|writer| {
            api.patch(
                &claims[writer],
                spec(json!({"namespace": format!("moved-{round}")})),
            )
        });
        assert_eq!(winners.len(), 1, "round {round} of updates");
    }
}

fn race_for_overlapping_keys(api: &Api) {
    let homes: Vec<String> = (0..WRITERS).map(|writer| format!("eck-{writer}")).collect();
    for home in &homes {
        api.create(&merged(namespace(home), mode("off"))).ok();
    }
    for round in 0..rounds(16, 1_000) {
        // Any two of these sets share a key, and no key is in all of them.
        let xnames =
            |writer: usize| [writer % 3, (writer + 1) % 3].map(|key| format!("x{round}-{key}"));
        let winners = race(|writer| {
            api.create(&tapms_tenant(
                &format!("t{round}-{writer}"),
                &xnames(writer),
            ))
        });
        assert_eq!(winners.len(), 1, "round {round} of sets");
    }
    for round in 0..rounds(16, 1_000) {
        let winners = race(|writer| {
            api.create(&eck_operator_for(
                &homes[writer],
                if writer == round % WRITERS {
                    ""
                } else {
                    "shared"
                },
            ))
        });
        assert_eq!(winners.len(), 1, "round {round} of operators");
        api.delete(&winners[0]).ok();
    }
}

/// Neither may slip past the other.
fn race_an_eck_operator_against_its_config_map(api: &Api) {
    api.create(&eck_operator_for("default", "taken")).ok();
    api.create(&merged(namespace("second"), mode("off"))).ok();
    let pair = [
        eck_operator_with_config("second"),
        eck_config("second", "namespaces: [taken]"),
    ];
    for round in 0..rounds(20, 100) {
        let (stored, refused): (Vec<Reply>, _) =
            at_once(2, |index| api.create_patiently(&pair[index]))
                .into_iter()
                .partition(Reply::is_ok);
        assert_eq!(
            (stored.len(), refused.first().map(|reply| reply.code)),
            (1, Some(403)),
            "round {round}: {refused:?}"
        );
        api.delete(&stored[0].body).ok();
    }
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn without_a_shared_ledger_the_same_race_has_several_winners() {
    let plane = control_plane!();
    let (mut tenure, api) = (prepare(&plane, json!({})), &plane.api);
    tenure.start(1);
    tenure.wait_until_called();
    // Under another instance name, a replica keeps a ledger that no other sees.
    let directory = plane.scratch();
    for name in ["tls.crt", "tls.key"] {
        write(
            &directory,
            name,
            install::decode(&api.get(&tenure.secret())["data"][name]),
        );
    }
    for instance in ["second", "third"] {
        let config = write(
            &directory,
            instance,
            format!(
                "{{instance: {instance}, certs: {{dir: '{}'}}}}",
                directory.display()
            ),
        );
        tenure.add(Server::spawn(
            process::command(process::TENURE)
                .env("KUBECONFIG", &plane.kubeconfig)
                .args(["serve", "--config"])
                .arg(config),
        ));
    }
    assert!((0..1_000).any(|round| race_for_a_cluster(api, round) > 1));
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn the_promise_holds_with_a_stalled_watch_and_a_replica_killed_in_mid_request() {
    let plane = control_plane!();
    let (mut tenure, api) = (
        prepare(&plane, json!({"ownership": {"requestLimit": "10s"}})),
        &plane.api,
    );
    let wire = tenure.start_wired(&plane);
    tenure.wait_until_called();
    wire.stall(Stall::Watches);
    api.create(&claim("a", "holder", "unseen")).ok();
    api.create(&claim("a", "rival", "unseen"))
        .refused(403, &["held by ClusterClaim a/holder"]);

    // Its entry is stored, but it never hears so.
    wire.stall(Stall::LedgerWrites);
    std::thread::scope(|scope| {
        let lost = scope.spawn(|| api.create(&claim("a", "lost", "orphaned")));
        wait_until("the entry", || tenure.ledger_text().contains("orphaned"));
        tenure.stop();
        assert!(!lost.join().unwrap().is_ok());
    });
    tenure.start(2);
    wait_until("the key to come free", || {
        api.create(&claim("a", "next", "orphaned")).is_ok()
    });

    let wire = tenure.start_wired(&plane);
    wire.stall(Stall::Watches);
    // The API server keeps its connections, so a replica that comes late may get none until others are lost.
    tenure.replicas.rotate_right(1);
    let validated = "tenure_requests_total{phase=\"validate\"";
    let mut tries = 0..;
    wait_until("the stalled replica to take part", || {
        let (before, number) = (tenure.replicas[0].count(validated), tries.next().unwrap());
        assert_eq!(race_for_a_cluster(api, 1_000 + number), 1);
        let took_part = tenure.replicas[0].count(validated) > before;
        if !took_part {
            drop(tenure.remove(1));
            tenure.start(1);
        }
        took_part
    });
    tenure.replicas.rotate_left(1);
    for round in 0..rounds(10, 150) {
        assert_eq!(race_for_a_cluster(api, round), 1, "round {round}");
    }
    for round in 150..150 + rounds(3, 15) {
        let (victim, requests) = (tenure.remove(0), "tenure_requests_total");
        let before = victim.count(requests);
        let stored = std::thread::scope(|scope| {
            let write = |writer| {
                api.create(&claim(
                    "a",
                    &format!("claim-{round}-{writer}"),
                    &format!("cluster-{round}"),
                ))
                .is_ok()
            };
            let writers = scope.spawn(move || at_once(WRITERS, write));
            while victim.count(requests) == before && !writers.is_finished() {}
            drop(victim);
            writers.join().unwrap()
        });
        assert!(
            stored.into_iter().filter(|is_stored| *is_stored).count() <= 1,
            "round {round}"
        );
        tenure.start(1);
    }
}

/// Another validating webhook, which refuses what has the label `refuse`.
fn refusing_webhook() -> Value {
    let webhook = json!({
        "name": "other.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": format!("https://127.0.0.1:{}", process::free_port())},
        "objectSelector": {"matchLabels": {"refuse": "yes"}},
        "rules": [{"apiGroups": ["hive.openshift.io"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["clusterclaims"]}],
    });
    merged(
        object(
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            "",
            "other",
        ),
        json!({"webhooks": [webhook]}),
    )
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn keys_come_free_and_the_ledger_heals() {
    let plane = control_plane!();
    let (mut tenure, api) = (
        prepare(&plane, json!({"ownership": {"requestLimit": "8s"}})),
        &plane.api,
    );
    api.create(&refusing_webhook()).ok();
    tenure.start(3);
    tenure.wait_until_called();
    let refused =
        |name, cluster| merged(claim("a", name, cluster), labels(json!({"refuse": "yes"})));
    wait_until("the other webhook", || {
        !api.dry().create(&refused("probe", "probe")).is_ok()
    });
    api.dry().create(&tapms_tenant("dry", &["x1"])).ok();
    assert_eq!(tenure.ledger().len(), 0, "a dry run wrote");

    assert_contains(
        api.create(&refused("first", "c1")).message(),
        &["other.example.com"],
    );
    api.create(&claim("a", "second", "c1"))
        .refused(403, &["reserved for ClusterClaim a/first", "retry in"]);
    api.create(&claim("a", "first", "c1")).ok();
    assert!(
        !api.create(&refused("gone", "c2")).is_ok() && !api.create(&refused("swept", "c3")).is_ok()
    );
    wait_until("the key to come free", || {
        api.create(&claim("a", "third", "c2")).is_ok()
    });

    // Each hand-over works at the first try, so no time limit had to pass.
    let mut holder = api
        .create(&merged(
            claim("a", "heir", "c4"),
            json!({"metadata": {"finalizers": ["example.com/hold"]}}),
        ))
        .ok();
    api.delete(&holder).ok();
    api.create(&claim("a", "early", "c4"))
        .refused(403, &["held by ClusterClaim a/heir"]);
    api.patch(&holder, json!({"metadata": {"finalizers": null}}))
        .ok();
    for round in 0..20 {
        holder = api.create(&claim("a", &format!("heir-{round}"), "c4")).ok();
        if round % 2 == 0 {
            api.delete(&holder)
        } else {
            api.patch(&holder, spec(json!({"namespace": ""})))
        }
        .ok();
    }
    wait_until("dead entries to be swept", || {
        !["swept", "heir"]
            .iter()
            .any(|name| tenure.ledger_text().contains(name))
    });

    let backup = tenure.ledger();
    api.delete(&claim("a", "first", "")).ok();
    api.create(&claim("a", "later", "c5")).ok();
    plane
        .shell(
            "kubectl delete configmaps -n tenure -l tenure.dev/ledger",
            "",
        )
        .exits(0);
    api.create(&claim("a", "rival", "c2"))
        .refused(403, &["ClusterClaim a/third"]);
    for shard in backup {
        api.create(&merged(
            shard,
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"resourceVersion": null}}),
        ));
    }
    api.create(&claim("a", "rival", "c5"))
        .refused(403, &["ClusterClaim a/later"]);
    api.create(&claim("a", "successor", "c1")).ok();
    for shard in tenure.ledger() {
        api.patch(
            &merged(shard, json!({"apiVersion": "v1", "kind": "ConfigMap"})),
            json!({"data": {"ledger.json": "corrupt"}}),
        )
        .ok();
    }
    wait_until("the ledger to heal", || {
        ["a/later", "a/third", "a/successor"]
            .iter()
            .all(|name| tenure.ledger_text().contains(name))
    });
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn old_duplicates_stay_editable_and_a_claim_fails_closed() {
    let plane = control_plane!();
    let api = &plane.api;
    api.define(&claim_crd());
    let twins = ["one", "two"].map(|name| api.create(&claim("default", name, "c1")).ok());
    // No sweep adds its calls to those that the test counts.
    let config = json!({"ownership": {"requestLimit": "1h"}});
    let mut tenure = Install::chart(&plane, json!({"config": config}));
    let wire = tenure.start_wired(&plane);
    tenure.wait_until_called();
    assert_eq!(
        tenure.replicas[0]
            .count("tenure_duplicate_owners{rule=\"ownership/hive-claimed-cluster\"}"),
        2
    );
    assert_contains(
        &plane.shell("tenure audit", "").exits(1).stdout,
        &[
            "held by ClusterClaim default/one",
            "held by ClusterClaim default/two",
        ],
    );
    api.create(&claim("default", "three", "c1"))
        .refused(403, &[]);

    let (requests, _) = (
        || tenure.replicas[0].count("tenure_requests_total"),
        wire.take_calls(),
    );
    let before = requests();
    api.patch(&twins[0], tenant("any")).ok();
    // The watches, the probes and the certificates' reconciler go on meanwhile.
    let is_for_a_claim = |call: &String| {
        let is_write = !call.starts_with("GET") && !call.contains("dryRun");
        is_write || call.contains("-ledger-") || call.contains("clusterclaims/")
    };
    let calls: Vec<String> = wire
        .take_calls()
        .into_iter()
        .filter(is_for_a_claim)
        .collect();
    assert!(
        requests() > before && calls.is_empty(),
        "an update that adds no key called {calls:?}"
    );
    api.delete(&twins[1]).ok();
    wait_until("the metric", || {
        tenure.replicas[0].count("tenure_duplicate_owners") == 0
    });

    wire.stall(Stall::Everything);
    api.create(&claim("default", "cut-off", "c2"))
        .refused(503, &["retry"]);
    wire.stall(Stall::Nothing);
    api.create_patiently(&claim("default", "cut-off", "c2"))
        .ok();

    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "", "tenure");
    let rules: Value = items(&api.get(&role)["rules"])
        .iter()
        .filter(|rule| rule["resources"] != json!(["tenants"]))
        .cloned()
        .collect();
    api.patch(&role, json!({"rules": rules})).ok();
    api.create(&namespace("tenants")).ok();
    api.define(&tapms_crd());
    wait_until("the list to be forbidden", || {
        tenure.replicas[0]
            .admin
            .get("/readyz")
            .unwrap()
            .text()
            .contains("degraded: tenants.tapms.hpe.com")
    });
    let is_healthy = |resource: &str| {
        tenure.replicas[0].count(&format!("tenure_watch_healthy{{resource=\"{resource}\"}}"))
    };
    assert_eq!(
        (
            is_healthy("tenants.tapms.hpe.com"),
            is_healthy("namespaces")
        ),
        (0, 1)
    );
    api.create(&tapms_tenant("red", &["x1"]))
        .refused(503, &["can't list tenants.tapms.hpe.com"]);
    let newcomer = Server::spawn(&mut tenure.serve(process::command(process::TENURE)));
    wait_until("the reason", || {
        newcomer
            .admin
            .get("/readyz")
            .is_ok_and(|answer| answer.status == 503 && answer.text().contains("forbidden"))
    });
}
