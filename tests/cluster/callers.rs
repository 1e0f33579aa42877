//! Callers other than the API server. Each address of the loopback range stands for a pod's.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tenure::ledger::shard_of;
use tenure::model::Claim;
use tenure::object::{Kind, ObjectRef};

use crate::control_plane;
use crate::support::*;

/// What a replica logs when a lookup fails or takes too long. It then serves the caller.
pub const GAVE_UP: &str = "can't find out who is calling";

fn gave_up_on(tenure: &Install, source: &str) -> bool {
    let address = format!("\"{source}\"");
    let log = tenure.replicas[0].process.log();
    log.lines()
        .any(|line| line.contains(GAVE_UP) && line.contains(&address))
}

fn post_from(tenure: &Install, source: &str, review: &Value) -> http::Response {
    let request = http::post("/validate", review.to_string().as_bytes());
    tenure
        .endpoint(0)
        .connect_from(source)
        .unwrap()
        .send(&request)
        .unwrap()
}

fn run_pod(api: &Api, pod: &Value, address: &str) {
    api.create(pod).ok();
    report_address(api, pod, address);
}

fn report_address(api: &Api, pod: &Value, address: &str) {
    let status =
        json!({"status": {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]}});
    api.patch_at(pod, "/status", status).ok();
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_tenants_pod_gets_no_review_answered_and_cant_get_the_api_server_refused() {
    let plane = control_plane!();
    let api = &plane.api;
    // This is where the API server's calls come from, and it is claimed before Tenure first hears one.
    run_pod(api, &pod("default", "forger", json!({})), "127.0.0.1");
    let (tenure, nosy) = (
        Install::running(&plane, json!({}), 1),
        review(&pod("shop", "p", privileged()), None),
    );
    api.create(&namespace("shop")).ok();
    let status_for = |source: &str| post_from(&tenure, source, &nosy).status;

    let intruder = pod("shop", "intruder", json!({}));
    run_pod(api, &intruder, "127.0.0.2");
    run_pod(api, &pod("kube-system", "tunnel", json!({})), "127.0.0.3");
    run_pod(
        api,
        &pod("default", "tunnels-forger", json!({})),
        "127.0.0.3",
    );
    run_pod(
        api,
        &pod("default", "on-the-host", json!({"hostNetwork": true})),
        "127.0.0.4",
    );
    wait_until("a lookup that ends in time", || {
        let is_refused = status_for("127.0.0.2") == 403;
        assert!(is_refused || gave_up_on(&tenure, "127.0.0.2"));
        is_refused
    });
    assert_eq!(
        ["127.0.0.3", "127.0.0.4", "127.0.0.5"].map(status_for),
        [200; 3]
    );
    assert_eq!(
        post_from(&tenure, "127.0.0.2", &nosy).text(),
        "only the API server may post reviews\n"
    );
    assert_eq!(tenure.replicas[0].count("tenure_refused_callers_total"), 2);
    api.create(&pod("shop", "p", privileged()))
        .refused(403, &["scc/privileged"]);

    // Addresses pass from pod to pod, in both directions.
    api.patch_at(
        &intruder,
        "/status",
        json!({"status": {"phase": "Succeeded"}}),
    )
    .ok();
    wait_until("the address to be free", || status_for("127.0.0.2") == 200);
    run_pod(api, &pod("shop", "heir", json!({})), "127.0.0.5");
    wait_until("the heir to be refused", || status_for("127.0.0.5") == 403);
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_pod_that_calls_before_its_status_has_an_address_is_refused_and_a_failed_lookup_serves() {
    let plane = control_plane!();
    let (mut tenure, api) = (Install::chart(&plane, json!({})), &plane.api);
    let wire = tenure.start_wired(&plane);
    tenure.wait_until_called();
    let nosy = review(&pod("a", "p", json!({})), None);
    let status_for = |source: &str| post_from(&tenure, source, &nosy).status;

    let mut sources = (10..).map(|last| format!("127.0.0.{last}"));
    let known = wait_for("a round that ends in time", || {
        let source = sources.next().unwrap();
        // The same must hold for the next pod to get that address.
        let is_refused = (0..2).all(|_| early_pod_is_refused(api, &wire, &tenure, &source));
        is_refused.then_some(source)
    });

    run_pod(api, &pod("default", "lucky", json!({})), "127.0.0.3");
    wire.answer(|call| call.contains("/pods?").then(|| (500, String::new())));
    assert_eq!([&known, "127.0.0.3"].map(status_for), [403, 200]);
}

/// Starts a pod that keeps calling, and reports its address only once the replica has looked for that.
/// False if a call was served because this machine was too slow.
fn early_pod_is_refused(api: &Api, wire: &proxy::Wire, tenure: &Install, source: &str) -> bool {
    /// How long a replica waits for a kubelet's report.
    const PATIENCE: Duration = Duration::from_secs(4);
    let early = pod("default", "early", json!({"nodeName": "node"}));
    let nosy = review(&pod("a", "p", json!({})), None);
    api.delete(&early);
    api.create(&early).ok();
    wire.take_calls();
    let is_reported = AtomicBool::new(false);
    std::thread::scope(|scope| {
        // When the first call that was served began.
        let caller = scope.spawn(|| {
            wait_for("the address to be reported", || {
                let began = Instant::now();
                if post_from(tenure, source, &nosy).status != 403 {
                    return Some(Some(began));
                }
                is_reported.load(Ordering::Relaxed).then_some(None)
            })
        });
        wait_until("the lookup", || {
            caller.is_finished() || wire.take_calls().iter().any(|call| call.contains(source))
        });
        report_address(api, &early, source);
        let reported = Instant::now();
        is_reported.store(true, Ordering::Relaxed);
        let Some(served) = caller.join().unwrap() else {
            return true;
        };
        assert!(
            gave_up_on(tenure, source) || reported - served > PATIENCE,
            "a pod was served before its address was reported"
        );
        false
    })
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn whoever_calls_the_ledger_takes_only_what_could_land_and_only_so_much() {
    let plane = control_plane!();
    let (tenure, api) = (Install::running(&plane, json!({}), 1), &plane.api);
    let answer = |object: &Value| {
        post_from(&tenure, "127.0.0.2", &review(object, None)).json()["response"].take()
    };
    let refusal = |object: &Value| text(&answer(object)["status"]["message"]).to_owned();
    assert_contains(
        &refusal(&claim("default", "a", "c1")),
        &["can't find the resource clusterclaims"],
    );
    api.define(&claim_crd());
    assert_contains(
        &refusal(&claim("nowhere", "a", "c1")),
        &["can't find the namespace"],
    );
    let mut operator = review(&eck_operator_with_config("nowhere"), None);
    operator["request"]["userInfo"]["groups"] = json!(["system:masters"]);
    assert_eq!(
        post_from(&tenure, "127.0.0.2", &operator).json()["response"]["allowed"],
        false
    );
    assert_eq!(tenure.ledger().len(), 0);

    api.define(&tapms_crd());
    api.create(&namespace("tenants")).ok();
    // Each shard is a write of its own, and a busy machine can't make hundreds within one request.
    let holder = ObjectRef::new(Kind::NAMESPACE, "", "any");
    let is_in_few_shards =
        |key: &String| shard_of(&Claim::by_object("tapms-xname", key, &holder)) < 64;
    let bulky = |round: usize| {
        let xnames: Vec<String> = (0..)
            .map(|index| format!("{round}-{index}-{}", "x".repeat(490)))
            .filter(is_in_few_shards)
            .take(2_000)
            .collect();
        tapms_tenant(&format!("t{round}"), &xnames)
    };
    let is_refused = |round| {
        answer(&bulky(round))["status"]["message"]
            .to_string()
            .contains("too many claims")
    };
    let rounds = (0..40)
        .position(is_refused)
        .expect("the budget never ran out");
    assert!(rounds >= 4, "only {rounds} large writes fitted");
    // No shard was full, so it was the budget.
    let sizes = tenure
        .ledger()
        .into_iter()
        .map(|shard| text(&shard["data"]["ledger.json"]).len());
    assert!(sizes.max().unwrap() < 512 << 10);
    // Some of the budget is kept for writes with few keys.
    api.create(&namespace("ordinary")).ok();
    api.create(&claim("ordinary", "a", "c1")).ok();
}
