//! Through a real API server, which shares the machine's cores with everything else.

use std::time::{Duration, Instant};

use tenure::model::Block;

use crate::inputs::admissible;
use crate::load::{self, pinned};
use crate::reviews::ALLOWED;
use crate::support::*;
use crate::{median, ms, row, time};

const OWNED: usize = 10_000;
const NAMESPACES: usize = 10_000;
const VIOLATING_PODS: usize = 10_000;
const BINDINGS: usize = 50_000;

pub fn run() {
    let mut plane = ControlPlane::start();
    let api = plane.api.clone();
    api.define(&claim_crd());
    api.define(&tapms_crd());
    let mut tenure = Install::running(&plane, json!({}), 1);
    for object in [
        merged(namespace("app"), range()),
        merged(namespace("shop"), tenant("retail")),
        namespace("tenants"),
    ] {
        api.create(&object).ok();
    }
    bundle_repair(&api);
    in_parallel(3_000, |index| {
        api.create(&pod("shop", &format!("p-{index}"), fs_group(1000)))
    });
    let audit = |plane: &ControlPlane| {
        time(|| {
            plane
                .shell("tenure audit --format json > /dev/null", "")
                .exits(0)
        })
    };
    row("`audit`, 3,000 pods", &ms(audit(&plane)), "", None, "");
    time_commands(&plane, "3,000 pods");
    claims(&api, &mut tenure);

    let empty = ControlPlane::start();
    let mut baseline = Install::running(&empty, json!({}), 1);
    empty.api.create(&merged(namespace("app"), range())).ok();
    baseline.stop();
    baseline.add(Server::spawn(&mut baseline.serve(pinned(process::TENURE))));
    fill(&api);
    tenure.stop();
    let ready = time(|| tenure.add(Server::spawn(&mut tenure.serve(pinned(process::TENURE)))));
    row(
        "Ready, with 10,000 namespaces, 50,000 bindings and 10,000 owned clusters",
        &ms(ready),
        "",
        None,
        "10 s",
    );
    let request = http::post("/validate", &admissible("median"));
    let endpoints = [tenure.endpoint(0), baseline.endpoint(0)];
    let rounds: Vec<[f64; 2]> = (0..5)
        .map(|_| {
            endpoints
                .each_ref()
                .map(|endpoint| load::measure(endpoint, &request, ALLOWED, false).per_second)
        })
        .collect();
    let [full, bare] = [0, 1].map(|index| median(rounds.iter().map(|round| round[index])));
    row(
        "`/validate` at that size",
        &format!("{full:.0}/s"),
        &format!("empty cluster {bare:.0}/s"),
        Some(full / bare),
        "0.9x",
    );
    row(
        "Peak memory in the empty cluster",
        &format!("{:.1} MiB", baseline.replicas[0].process.memory("VmHWM")),
        "",
        None,
        "24 MiB",
    );
    drop((baseline, empty));

    // After a restart the API server has no history, so every watch has to list again.
    let replica = &tenure.replicas[0];
    for _ in 0..2 {
        let (lists, sweeps) = (
            replica.count("tenure_watch_lists_total"),
            replica.count("tenure_ledger_sweeps_total"),
        );
        api.create(&merged(
            namespace(""),
            json!({"metadata": {"generateName": "n-"}}),
        ))
        .ok();
        plane.restart_api_server();
        wait_until("the relists", || {
            replica.count("tenure_watch_lists_total") >= lists + 4
                && replica.admin.get("/readyz").unwrap().text() == "ok\n"
        });
        wait_until("a sweep", || {
            replica.count("tenure_ledger_sweeps_total") > sweeps
        });
    }
    row(
        "Peak memory at that size, with two relists and sweeps",
        &format!("{:.1} MiB", replica.process.memory("VmHWM")),
        "",
        None,
        "64 MiB",
    );
    row("`audit` at that size", &ms(audit(&plane)), "", None, "");
    time_commands(&plane, "at that size");
}

/// The other commands that read a cluster. Each must come to a result, good or bad.
fn time_commands(plane: &ControlPlane, case: &str) {
    for words in [
        "status",
        "owners",
        "explain pod/p-0 -n shop",
        "pin -A --dry-run",
    ] {
        let line = format!("tenure {words} > /dev/null; test $? -lt 2");
        let taken = time(|| plane.shell(&line, "").exits(0));
        row(&format!("`{words}`, {case}"), &ms(taken), "", None, "");
    }
}

/// The worst case: each pod takes an Event of its own, and all of them are in one report.
pub fn publishing() {
    let plane = ControlPlane::start();
    let api = &plane.api;
    api.define(&report_crd("wgpolicyk8s.io"));
    api.create(&namespace("app")).ok();
    in_parallel(VIOLATING_PODS, |index| {
        let name = format!("agent-{index}");
        let own = labels(json!({"app": name}));
        api.create(&merged(pod("app", &name, privileged()), own))
    });
    let _tenure = Install::chart(&plane, json!({}));
    let token = plane.token("tenure", "tenure-audit");
    let kubeconfig = plane.write_kubeconfig(&plane.url(), &token, "tenure");
    let line = format!(
        "KUBECONFIG={} env time --format='%M %U %S' tenure audit --publish --exit-zero",
        kubeconfig.display()
    );
    for (case, expected) in [
        ("10,000 violating bare pods", "events: 10000 written"),
        ("the same again", "events: 0 written, 0 cleared, 10000"),
    ] {
        let started = Instant::now();
        let output = plane.shell(&line, "").exits(0);
        let seconds = started.elapsed().as_secs_f64();
        assert_contains(&output.stdout, &[expected]);
        let figures = output.stderr.split_whitespace();
        let figures: Vec<f64> = figures.map(|word| word.parse().unwrap()).collect();
        let (mebibytes, cpu) = (figures[0] / 1024.0, figures[1] + figures[2]);
        row(
            &format!("`audit --publish`, {case}"),
            &format!("{seconds:.1} s ({cpu:.1} s of CPU), {mebibytes:.0} MiB"),
            "",
            None,
            "60 s, 128 MiB",
        );
    }
    let reports = api.list("/apis/wgpolicyk8s.io/v1alpha2/namespaces/app/policyreports");
    assert!(reports[0]["summary"]["fail"].as_u64() >= Some(10_000));
}

/// Each namespace has a tenant and one running workload, and so needs a Grant, a range and two labels.
pub fn adopt() {
    let plane = ControlPlane::start();
    let api = &plane.api;
    in_parallel(1_000, |index| {
        let home = format!("team-{index}");
        api.create(&merged(namespace(&home), tenant(&home))).ok();
        let set = api
            .create(&workload("StatefulSet", &home, "db", fs_group(999)))
            .ok();
        let own = merged(
            pod(&home, "db-0", fs_group(999)),
            labels(json!({"app": "db"})),
        );
        api.create(&owned_by(&set, own.clone())).ok();
        api.patch_at(
            &own,
            "/status",
            json!({"status": running_as(own.clone(), &[(999, 999)])["status"]}),
        )
    });
    let _tenure = Install::running(&plane, json!({}), 2);
    let adopt = || time(|| plane.shell("tenure adopt", "").exits(0));
    row("`adopt`, 1,000 namespaces", &ms(adopt()), "", None, "120 s");
    assert_eq!(api.list("/apis/tenure.dev/v1alpha1/grants").len(), 1_000);
    row(
        "The same again, with nothing to do",
        &ms(adopt()),
        "",
        None,
        "",
    );
}

fn bundle_repair(api: &Api) {
    let patch = json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]);
    api.call("PATCH", install::MUTATING, "json-patch+json", &patch)
        .ok();
    let repair = time(|| {
        wait_until("the bundle", || {
            !install::published_bundle(api, install::MUTATING).is_empty()
        })
    });
    row("A wiped `caBundle` is back", &ms(repair), "", None, "2 s");
}

fn claims(api: &Api, tenure: &mut Install) {
    tenure.stop();
    tenure.start(3);
    tenure.wait_until_called();
    let own = |name: &str| api.create(&claim("shop", name, &format!("cluster-{name}")));
    // Each is deleted again, so that the number owned stays. Beside each goes one that Tenure never
    // sees, which shows how much of any difference is the API server's own, or noise.
    let unjudged = api.as_user("admin", &["system:masters", "tenure:break-glass"]);
    let cost = |tag: &str| {
        let pair = |index| {
            [(api, "judged"), (&unjudged, "unjudged")].map(|(api, sort)| {
                let name = format!("{tag}-{sort}-{index}");
                let claim = claim("shop", &name, &name);
                (time(|| api.create(&claim).ok()), api.delete(&claim).ok()).0
            })
        };
        let pairs: Vec<[f64; 2]> = (0..500).map(pair).collect();
        [0, 1].map(|sort| median(pairs.iter().map(|pair| pair[sort])))
    };
    in_parallel(100, |index| own(&format!("first-{index}")));
    let with_few = cost("few");
    let filling = time(|| in_parallel(OWNED - 100, |index| own(&format!("owned-{index}"))));
    row(
        "New claims from 16 clients, three replicas",
        &format!("{:.0}/s", 9_900e3 / filling),
        "",
        None,
        "",
    );
    // Those claims came in a burst; in a real cluster the sweep has long since compacted their entries.
    for _ in 0..3 {
        let sweeps = tenure.replicas[0].count("tenure_ledger_sweeps_total");
        wait_until("a sweep", || {
            tenure.replicas[0].count("tenure_ledger_sweeps_total") > sweeps
        });
    }
    let with_many = cost("many");
    let cases = [
        ("A claim with 10,000 owned", "1x"),
        ("The same, bypassing Tenure", ""),
    ];
    for (((case, target), many), few) in cases.into_iter().zip(with_many).zip(with_few) {
        row(
            case,
            &ms(many),
            &format!("100 owned {}", ms(few)),
            Some(many / few),
            target,
        );
    }

    let started = Instant::now();
    let denied: usize = at_once(20, |client| {
        let is_denied = |turn: &u32| {
            let due = Duration::from_millis(10) * (turn * 20 + u32::try_from(client).unwrap());
            std::thread::sleep(due.saturating_sub(started.elapsed()));
            !own(&format!("paced-{client}-{turn}")).is_ok()
        };
        (0..50).filter(is_denied).count()
    })
    .into_iter()
    .sum();
    row(
        "1,000 claims offered at 100 a second",
        &format!(
            "{:.0}/s, {denied} denied",
            1e3 / started.elapsed().as_secs_f64()
        ),
        "",
        None,
        "100/s, 0 denied",
    );
    let xnames: Vec<String> = (0..2_000)
        .map(|index| format!("x{index}c0s0b0n0"))
        .collect();
    row(
        "A Tenant with 2,000 xnames",
        &ms(time(|| api.create(&tapms_tenant("large", &xnames)).ok())),
        "",
        None,
        "2 s",
    );
    api.delete(&claim("shop", "paced-0-0", "")).ok();
    row(
        "Handing over a deleted claim's cluster",
        &ms(time(|| {
            api.create(&claim("shop", "heir", "cluster-paced-0-0")).ok()
        })),
        "",
        None,
        "1 s",
    );
}

pub fn in_parallel(count: usize, create: impl Fn(usize) -> Reply + Sync) {
    at_once(16, |client| {
        (client..count)
            .step_by(16)
            .for_each(|index| drop(create(index).ok()))
    });
}

/// Every binding is of a service account and cluster-wide, so Tenure has to keep each one.
fn fill(api: &Api) {
    let (api, blocks) = (
        api.as_user("admin", &["system:masters", "tenure:break-glass"]),
        Block::for_name("first").onwards().collect::<Vec<_>>(),
    );
    in_parallel(NAMESPACES, |index| {
        let (name, block) = (format!("team-{index}-production"), blocks[index]);
        let range = annotations(
            json!({UID_RANGE: block.uids().annotation(), GROUP_RANGE: block.uids().annotation(), LEVEL: block.level()}),
        );
        api.create(
            &[mode("enforce"), tenant(&format!("team-{index}")), range]
                .into_iter()
                .fold(namespace(&name), merged),
        )
    });
    in_parallel(BINDINGS, |index| {
        let role = if index % 10 == 0 {
            "tenure:scc:nonroot-v2"
        } else {
            "view"
        };
        api.create(&binding(
            role,
            &format!(
                "system:serviceaccount:team-{}-production:app-{index}",
                index % NAMESPACES
            ),
            None,
        ))
    });
}
