//! A replica that watches 10,000 Grants, beside one that watches none.

use crate::cluster::in_parallel;
use crate::inputs::admissible;
use crate::load::{self, pinned};
use crate::reviews::ALLOWED;
use crate::support::*;
use crate::{median, ms, row, time};

const GRANTS: usize = 10_000;

/// Half are in the namespace of the pod that is reviewed, and each of the others has its own.
fn numbered(index: usize) -> Value {
    let namespace = match index % 2 {
        0 => "app".to_owned(),
        _ => format!("team-{index}-production"),
    };
    let labels = json!({"app.kubernetes.io/instance": format!("db-{index}"), "app.kubernetes.io/name": "postgres"});
    let fields = json!({
        "namespace": namespace,
        "serviceAccount": "default",
        "podSelector": {"matchLabels": labels},
        "allow": {"runAsUser": [999], "fsGroup": [999], "capabilities": ["CHOWN"]},
        "reason": "The image owns its data as 999",
        "expires": "2099-06-01T00:00:00Z",
    });
    grant(&format!("{namespace}.statefulset.db-{index}"), fields)
}

pub fn run() {
    let clusters = [GRANTS, 0].map(|count| {
        let plane = ControlPlane::start();
        let mut tenure = Install::running(&plane, json!({}), 1);
        for object in [merged(namespace("app"), range()), namespace("shop")] {
            plane.api.create(&object).ok();
        }
        in_parallel(count, |index| plane.api.create(&numbered(index)));
        tenure.stop();
        tenure.add(Server::spawn(&mut tenure.serve(pinned(process::TENURE))));
        (tenure, plane)
    });
    let request = http::post("/validate", &admissible("median"));
    let rate = |(tenure, _): &(Install, _)| {
        load::measure(&tenure.endpoint(0), &request, ALLOWED, false).per_second
    };
    let rounds: Vec<[f64; 2]> = (0..5).map(|_| clusters.each_ref().map(rate)).collect();
    let [full, none] = [0, 1].map(|index| median(rounds.iter().map(|round| round[index])));
    let beside = format!("none {none:.0}/s");
    let case = "`/validate` with 10,000 Grants";
    row(
        case,
        &format!("{full:.0}/s"),
        &beside,
        Some(full / none),
        "0.9x",
    );

    let memory = |(tenure, _): &(Install, _)| tenure.replicas[0].process.memory("VmHWM");
    let [full, none] = clusters.each_ref().map(memory);
    let beside = format!("none {none:.1} MiB");
    row(
        "Its peak memory",
        &format!("{full:.1} MiB"),
        &beside,
        None,
        "16 MiB more",
    );

    let refused = pod("shop", "p", privileged());
    let [full, none] = clusters.each_ref().map(|(tenure, plane)| {
        tenure.wait_until_called();
        median((0..20).map(|_| time(|| plane.api.create(&refused).refused(403, &["A Grant"]))))
    });
    let case = "A denial through the API server, with 10,000 Grants";
    row(
        case,
        &ms(full),
        &format!("none {}", ms(none)),
        Some(full / none),
        "",
    );
}
