//! Reviews a second on one core, beside OPA and a TLS echo.

use crate::inputs::{SIZES, admissible};
use crate::load::{self, Measured, pinned};
use crate::support::http::Endpoint;
use crate::support::server::Standalone;
use crate::support::*;
use crate::{canned, median, ms, row, time};

const ROUNDS: usize = 3;
pub const ALLOWED: &str = "\"allowed\":true";

/// The median review, changed.
fn changed(change: impl FnOnce(&mut Value)) -> Vec<u8> {
    let mut review: Value = serde_json::from_slice(&admissible("median")).unwrap();
    change(&mut review["request"]);
    review.to_string().into_bytes()
}

fn needs_everything(request: &mut Value) {
    request["namespace"] = json!("shop");
    request["object"]["metadata"]["annotations"].take();
    request["object"]["spec"]["securityContext"] = json!({"fsGroup": 1000});
    request["object"]["spec"]["containers"][0]["securityContext"].take();
}

fn as_deployment_update(request: &mut Value) {
    let mut old = merged(
        deployment("app", "d", json!({})),
        json!({"metadata": request["object"]["metadata"]}),
    );
    old["spec"]["template"]["spec"] = request["object"]["spec"].clone();
    let mut new = old.clone();
    new["spec"]["template"]["spec"]["containers"][0]["image"] = json!("newer");
    *request = review(&new, Some(&old))["request"].take();
}

fn as_cron_job(request: &mut Value) {
    let cron_job = workload("CronJob", "app", "c", request["object"]["spec"].clone());
    *request = review(&cron_job, None)["request"].take();
}

fn start_opa(certs: &std::path::Path) -> (Process, Endpoint) {
    let port = process::free_port();
    let mut opa = pinned(process::find_tool("opa").unwrap());
    opa.current_dir(certs).args([
        "run",
        "--server",
        "--addr",
        &format!("127.0.0.1:{port}"),
        "--log-level",
        "error",
        "--skip-version-check",
    ]);
    opa.args([
        "--tls-cert-file",
        "tls.crt",
        "--tls-private-key-file",
        "tls.key",
    ])
    .arg(repository("tests/bench/opa.rego"));
    let (process, endpoint) = (
        Process::spawn(&mut opa),
        Endpoint::trusting(
            port,
            &std::fs::read(certs.join("ca.crt")).unwrap(),
            "localhost",
        ),
    );
    wait_until("OPA", || {
        endpoint
            .get("/health")
            .is_ok_and(|answer| answer.status == 200)
    });
    (process, endpoint)
}

/// The rounds take turns, so that a slow moment of the machine hits each server alike.
fn side_by_side<const N: usize>(
    servers: [(&Endpoint, &str, &str); N],
    body: &[u8],
    reconnects: bool,
) -> [Measured; N] {
    let round = |_| {
        servers.map(|(endpoint, path, expected)| {
            load::measure(endpoint, &http::post(path, body), expected, reconnects)
        })
    };
    let rounds: Vec<[Measured; N]> = (0..ROUNDS).map(round).collect();
    std::array::from_fn(|index| Measured {
        per_second: median(rounds.iter().map(|round| round[index].per_second)),
        p99_ms: median(rounds.iter().map(|round| round[index].p99_ms)),
    })
}

fn rate_row(case: &str, own: Measured, (peer, other): (&str, Measured), target: &str) {
    let beside = format!("{peer} {:.0}/s", other.per_second);
    row(
        case,
        &format!("{:.0}/s", own.per_second),
        &beside,
        Some(own.per_second / other.per_second),
        target,
    );
}

/// `TENURE_BASELINE` may name another build, such as the last release.
fn beside_baseline(tenure: &Standalone, facts: &[Value]) {
    let Some(program) = std::env::var_os("TENURE_BASELINE") else {
        return;
    };
    let baseline = Standalone::start_with(pinned(program), "", facts);
    let cases = [
        (
            "`/validate`, small review",
            "/validate",
            admissible("small"),
        ),
        (
            "`/validate`, median review",
            "/validate",
            admissible("median"),
        ),
        (
            "`/validate`, large review",
            "/validate",
            admissible("large"),
        ),
        ("`/mutate`", "/mutate", changed(needs_everything)),
        (
            "A Deployment's update",
            "/validate",
            changed(as_deployment_update),
        ),
        ("Creating a CronJob", "/validate", changed(as_cron_job)),
    ];
    for (case, path, body) in cases {
        let servers = [tenure, &baseline].map(|server| (&server.https, path, ALLOWED));
        let [own, other] = side_by_side(servers, &body, false);
        rate_row(case, own, ("baseline", other), "1x");
    }
}

pub fn run() {
    let facts = [
        merged(app_namespace(), labels(json!({"tenure.dev/tenant": null}))),
        merged(app_namespace(), namespace("shop")),
    ];
    let tenure = Standalone::start_with(pinned(process::TENURE), "", &facts);
    let certs = tenure.directory.path().join("certs");
    for name in ["mutate", "validate"] {
        write(
            &certs,
            name,
            json!({"response": {"uid": "the-uid", "allowed": true}}).to_string(),
        );
    }
    let (_opa, opa) = start_opa(&certs);
    let (_echo, port) = canned::start(pinned(std::env::current_exe().unwrap()), &certs);
    let echo = Endpoint {
        port,
        ..tenure.https.clone()
    };
    let all = [
        (&tenure.https, "/validate", ALLOWED),
        (&opa, "/", "\"allowed\""),
        (&echo, "/validate", ALLOWED),
    ];

    beside_baseline(&tenure, &facts);
    for (size, target) in SIZES.into_iter().zip(["20x", "24x", "24x"]) {
        let body = admissible(size);
        let [own, opa, echo] = side_by_side(all, &body, false);
        let case = format!(
            "`/validate`, {size} review ({} KB)",
            body.len().div_ceil(1_000)
        );
        rate_row(&case, own, ("OPA", opa), target);
        rate_row(&case, own, ("TLS echo", echo), "");
        row(
            &format!("{case}, p99"),
            &ms(own.p99_ms),
            &format!("OPA {}", ms(opa.p99_ms)),
            Some(opa.p99_ms / own.p99_ms),
            "5x",
        );
        if let Some(path) = find_shared(&format!("reviews/{size}.json")) {
            let body = std::fs::read(path).unwrap();
            let [own, opa] = side_by_side([all[0], all[1]], &body, false);
            let case = format!(
                "`/validate`, a public chart's pod ({} KB)",
                body.len().div_ceil(1_000)
            );
            rate_row(&case, own, ("OPA", opa), target);
        }
    }
    let privileged = |request: &mut Value| {
        request["object"]["spec"]["containers"][0]["securityContext"]["privileged"] = json!(true)
    };
    let others = [
        (
            "`/mutate`: strip, defaults and label",
            "/mutate",
            changed(needs_everything),
            "\"patch\"",
            "12x",
        ),
        (
            "A denial with its advice",
            "/validate",
            changed(privileged),
            "kubectl apply",
            "10x",
        ),
        (
            "A Deployment's update",
            "/validate",
            changed(as_deployment_update),
            "restricted-v2",
            "10x",
        ),
        (
            "Creating a CronJob",
            "/validate",
            changed(as_cron_job),
            "restricted-v2",
            "",
        ),
    ];
    for (case, path, body, expected, target) in others {
        let [own, opa] = side_by_side([(&tenure.https, path, expected), all[1]], &body, false);
        rate_row(case, own, ("OPA", opa), target);
    }
    let [own, opa, echo] = side_by_side(all, &admissible("small"), true);
    rate_row("New TLS connections", own, ("OPA", opa), "");
    rate_row("New TLS connections", own, ("TLS echo", echo), "");
    row(
        "Peak memory under that load",
        &format!("{:.1} MiB", tenure.server.process.memory("VmHWM")),
        "",
        None,
        "24 MiB",
    );
    denial_of_a_huge_pod(&tenure);
}

fn denial_of_a_huge_pod(tenure: &Standalone) {
    let [small, large] = [100, 1_000].map(|count| {
        let containers: Value = (0..count)
            .map(|index| json!({"name": format!("c{index}"), "securityContext": {"privileged": true}}))
            .collect();
        let volumes: Value =
            (0..count).map(|index| json!({"name": format!("v{index}"), "hostPath": {"path": "/"}})).collect();
        let request = http::post(
            "/validate",
            review(&pod("app", "p", json!({"containers": containers, "volumes": volumes})), None)
                .to_string()
                .as_bytes(),
        );
        let mut connection = tenure.https.connect().unwrap();
        median((0..51).map(|_| time(|| connection.send(&request).unwrap())))
    });
    row(
        "Denying 1,000 containers and 1,000 volumes",
        &ms(large),
        &format!("100 of each {}", ms(small)),
        Some(large / small),
        "10x at most",
    );
}
