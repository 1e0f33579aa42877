//! A replica whose own calls to the API server are refused, broken, slow or cut off.
//!
//! Tests start in the order of their names, so the long waits here overlap with the others' work.

use std::collections::HashSet;
use std::time::Instant;

use crate::control_plane;
use crate::support::proxy::{Stall, Wire};
use crate::support::{self, *};

fn status(code: u16) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": "canned"})
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_watch_that_is_refused_or_ends_in_an_error_is_unhealthy_and_causes_no_storm_of_lists() {
    let plane = control_plane!();
    let mut tenure = Install::chart(&plane, json!({}));
    let wire = Wire::start(&plane.endpoint);
    let error_event = |code| format!("{{\"type\":\"ERROR\",\"object\":{}}}\n", status(code));
    wire.answer(move |call| match call {
        _ if !call.contains("watch=true") => None,
        _ if call.contains("/namespaces?") => Some((403, status(403).to_string())),
        _ if call.contains("/clusterroles?") => Some((200, error_event(500))),
        _ if call.contains("/clusterrolebindings?") => Some((200, error_event(410))),
        _ if call.contains("/configmaps?") => Some((200, String::new())),
        _ => None,
    });
    let started = Instant::now();
    let wire = tenure.start_on(&plane, wire);
    let mut calls = Vec::new();
    let count = |calls: &[String], resource: &str, is_watch: bool| {
        let is_counted = |call: &&String| {
            call.contains(&format!("/{resource}?")) && call.contains("watch=true") == is_watch
        };
        calls
            .iter()
            .filter(is_counted)
            .filter(|call| call.starts_with("GET") && !call.contains("continue="))
            .count()
    };
    wait_until("several tries", || {
        calls.extend(wire.take_calls());
        ["namespaces", "clusterroles"]
            .iter()
            .all(|resource| count(&calls, resource, true) >= 4)
    });
    assert_eq!(
        ["namespaces", "clusterroles", "configmaps"].map(|resource| count(&calls, resource, false)),
        [1; 3]
    );
    // These back off as the others do, or are at least paced at one a second.
    let seconds = usize::try_from(started.elapsed().as_secs()).unwrap();
    assert!(
        count(&calls, "clusterrolebindings", false) <= 6 + seconds / 30
            && count(&calls, "configmaps", true) <= seconds + 2,
        "{calls:#?}"
    );
    assert!(
        calls
            .iter()
            .filter(|call| call.ends_with("/apis/hive.openshift.io?"))
            .count()
            <= 3,
        "{calls:#?}"
    );

    let is_healthy = |resource: &str| {
        tenure.replicas[0].count(&format!("tenure_watch_healthy{{resource=\"{resource}")) == 1
    };
    let broken = ["namespaces", "clusterroles.", "clusterrolebindings."];
    wait_until("the metrics to tell", || {
        !broken.into_iter().any(is_healthy)
    });
    wire.answer(|_| None);
    wait_until("the watches to recover", || {
        broken.into_iter().all(is_healthy)
    });
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_replica_that_missed_the_switch_to_enforce_admits_nothing_on_its_old_word() {
    let plane = control_plane!();
    let (mut tenure, api) = (Install::chart(&plane, json!({})), &plane.api);
    let wire = tenure.start_wired(&plane);
    tenure.wait_until_called();

    wire.stall(Stall::Watches);
    api.patch(&namespace("default"), mode("enforce")).ok();
    wait_until("the API server to know", || {
        api.dry().create(&pod("default", "p", privileged())).code == 403
    });
    api.create(&pod("default", "p", privileged()))
        .refused(403, &["scc/privileged"]);
    let service = merged(
        object("v1", "Service", "default", "s"),
        spec(json!({"ports": [{"port": 80}]})),
    );
    assert!(api.create(&merged(service, tenant("bank"))).ok()["metadata"]["labels"].is_null());

    wire.stall(Stall::Everything);
    api.create(&pod("default", "p", privileged()))
        .refused(503, &["retry"]);

    // The other way round, a pod must not get IDs from a mode that its namespace has left.
    wire.stall(Stall::Nothing);
    let shop = api.create(&namespace("shop")).ok();
    wait_until("the replica to know shop", || {
        api.dry()
            .create(&namespace("shop"))
            .message()
            .contains("tenure/already-exists")
    });
    wire.stall(Stall::Watches);
    api.patch(&shop, mode("warn")).ok();
    let stored = wait_for("the API server to know", || {
        Some(api.dry().create(&pod("shop", "p", privileged()))).filter(Reply::is_ok)
    });
    assert_contains(&stored.warnings, &["enforce mode would refuse"]);
    wire.stall(Stall::Everything);
    assert_eq!(
        api.create(&pod("shop", "p", fs_group(7))).ok()["spec"]["securityContext"],
        json!({"fsGroup": 7})
    );
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_replica_whose_certificate_no_bundle_trusts_is_not_ready() {
    let plane = control_plane!();
    let (mut tenure, api) = (Install::chart(&plane, json!({})), &plane.api);
    let wire = tenure.start_wired(&plane);
    wire.answer(|call| {
        call.starts_with("PATCH")
            .then(|| (403, status(403).to_string()))
    });
    let foreign = base64::Engine::encode(
        &base64::prelude::BASE64_STANDARD,
        std::fs::read(plane.directory().join("ca.crt")).unwrap(),
    );
    for configuration in [install::MUTATING, install::VALIDATING] {
        let replace = |index| json!({"op": "add", "path": format!("/webhooks/{index}/clientConfig/caBundle"), "value": foreign});
        let patch: Value = (0..items(&api.read(configuration).ok()["webhooks"]).len())
            .map(replace)
            .collect();
        api.call("PATCH", configuration, "json-patch+json", &patch)
            .ok();
    }
    let replica = &tenure.replicas[0];
    wait_until("readiness to fail", || {
        replica
            .admin
            .get("/readyz")
            .unwrap()
            .text()
            .contains("no caBundle trusts it")
    });
    wire.answer(|_| None);
    replica.wait_until_ready();
    tenure.wait_until_called();
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_burst_from_one_service_account_doesnt_starve_tenures_own_calls() {
    let plane = control_plane!();
    let (_tenure, api) = (Install::running(&plane, json!({}), 2), &plane.api);
    api.create(&cluster_role("creator", "", &["namespaces"], &["create"]))
        .ok();
    api.create(&object("v1", "ServiceAccount", "default", "default"))
        .ok();
    api.bind("creator", &account("default"), None);
    // With one seat for all other service accounts, any call of Tenure's among them would wait for ever.
    let level = object(
        "flowcontrol.apiserver.k8s.io/v1",
        "PriorityLevelConfiguration",
        "",
        "workload-low",
    );
    let frozen = annotations(json!({"apf.kubernetes.io/autoupdate-spec": "false"}));
    let few_seats =
        spec(json!({"limited": {"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0}}));
    api.patch(&level, merged(frozen, few_seats)).ok();
    let creator = Api::new(plane.endpoint.clone(), &plane.token("default", "default"));
    // Like any client, it comes back if the API server turns it away from the queue.
    for reply in at_once(60, |index| {
        let create = || creator.create(&namespace(&format!("burst-{index}")));
        wait_for("a seat", || {
            Some(create()).filter(|reply| reply.code != 429)
        })
    }) {
        reply.ok();
    }
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn commands_go_through_a_proxy_as_kubectl_would_and_retry_when_told_to_slow_down() {
    let plane = control_plane!();
    let token = support::control_plane::TOKEN;
    let dead = format!("HTTPS_PROXY=http://127.0.0.1:{}", process::free_port());
    plane.shell(&format!("{dead} tenure audit"), "").exits(0);

    // Only the proxy knows this name.
    let proxy = proxy::tunnel_to(plane.endpoint.port);
    let remote = plane.write_kubeconfig("https://api.tenure.invalid", token, "default");
    let cluster = format!(
        "kubectl --kubeconfig {} config set-cluster test --tls-server-name=localhost",
        remote.display()
    );
    plane.shell(&cluster, "").exits(0);
    for scheme in ["http://", ""] {
        let variables = format!(
            "KUBECONFIG={} NO_PROXY= no_proxy= HTTPS_PROXY={scheme}127.0.0.1:{}",
            remote.display(),
            proxy.port
        );
        plane
            .shell(&format!("{variables} tenure audit"), "")
            .exits(0);
    }

    let wire = Wire::start(&plane.endpoint);
    // Only a first try is refused, so the order of the calls can't use up one call's retries.
    let mut seen = HashSet::new();
    wire.answer(move |call| {
        (seen.insert(call.to_owned()) && seen.len() % 3 == 1)
            .then(|| (429, status(429).to_string()))
    });
    let busy = plane.write_kubeconfig(
        &format!("http://127.0.0.1:{}", wire.listening.port),
        token,
        "default",
    );
    let input = pod("default", "p", json!({})).to_string();
    plane
        .shell(
            &format!(
                "export KUBECONFIG={}; tenure check --cluster -; tenure audit",
                busy.display()
            ),
            input,
        )
        .exits(0);
}
