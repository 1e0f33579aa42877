//! Ten minutes of pods, namespace churn and certificate rotation on three replicas.

use std::time::{Duration, Instant};

use crate::row;
use crate::support::steady::{quick_rotation, under_load};
use crate::support::*;

pub fn run() {
    let plane = ControlPlane::start();
    let (mut tenure, api) = (Install::running(&plane, quick_rotation(), 3), &plane.api);
    let (mut memory, mut namespaces) = (Vec::new(), 0);
    under_load(api, &mut tenure, |tenure| {
        for _ in 0..10 {
            let minute = Instant::now();
            while minute.elapsed() < Duration::from_mins(1) {
                namespaces += 1;
                let name = format!("churn-{namespaces}");
                api.create(&namespace(&name)).ok();
                api.dry().create(&pod(&name, "p", fs_group(1))).ok();
                api.dry()
                    .create(&pod(&name, "p", privileged()))
                    .refused(403, &[]);
                let terminating = merged(
                    api.delete(&namespace(&name)).ok(),
                    spec(json!({"finalizers": []})),
                );
                api.call(
                    "PUT",
                    &format!("/api/v1/namespaces/{name}/finalize"),
                    "json",
                    &terminating,
                )
                .ok();
                // This paces the churn, and waits for nothing.
                std::thread::sleep(Duration::from_millis(50));
            }
            memory.push(format!(
                "{:.1}",
                tenure
                    .replicas
                    .iter()
                    .map(|replica| replica.process.memory("VmRSS"))
                    .fold(0.0, f64::max)
            ));
        }
    });
    let total = |count: &dyn Fn(&Server) -> u64| tenure.replicas.iter().map(count).sum::<u64>();
    let rotations = total(&|replica| replica.process.log().matches("SwitchCa").count() as u64);
    let done = format!(
        "{} reviews, {namespaces} namespaces, {rotations} CAs",
        total(&|replica| replica.count("tenure_requests_total"))
    );
    row(
        "A ten-minute soak with no failed request",
        &done,
        "",
        None,
        "",
    );
    row(
        "Its largest replica's memory, each minute",
        &format!("{} MiB", memory.join(", ")),
        "",
        None,
        "flat",
    );
}
