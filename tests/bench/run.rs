//! `make bench`: one table, with each peer measured in the same run.
//!
//! `cargo bench -- PART...` runs some of `reviews`, `files`, `images`, `cluster`, `overhead`, `grants`, `publish`, `adopt` and `soak`.

#![expect(
    clippy::wildcard_imports,
    reason = "`support` is a prelude, as in the tests"
)]

#[path = "../support/mod.rs"]
mod support;

mod canned;
mod cluster;
mod files;
mod grants;
mod images;
mod inputs;
mod load;
mod overhead;
mod reviews;
mod rollout;
mod soak;

use std::time::{Duration, Instant};

fn main() {
    let arguments: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    if let [role, directory] = arguments.as_slice()
        && role == "canned"
    {
        return canned::serve(directory.as_ref());
    }
    let tools = [
        "etcd",
        "kube-apiserver",
        "kubectl",
        "helm",
        "opa",
        "conftest",
        "docker-registry",
        "taskset",
        "time",
    ];
    assert!(
        support::process::has_tools(&tools),
        "the benchmarks need all their tools"
    );
    println!("| Case | Tenure | Beside | Ratio | Target |\n| --- | --- | --- | --- | --- |");
    let parts: [(&str, fn()); _] = [
        ("reviews", reviews::run),
        ("files", files::run),
        ("images", images::run),
        ("cluster", cluster::run),
        ("overhead", overhead::run),
        ("grants", grants::run),
        ("publish", cluster::publishing),
        ("adopt", cluster::adopt),
        ("soak", soak::run),
    ];
    for (name, run) in parts {
        if arguments.iter().any(|wanted| wanted == name) || (arguments.is_empty() && name != "soak")
        {
            run();
        }
    }
}

fn row(case: &str, own: &str, beside: &str, ratio: Option<f64>, target: &str) {
    let ratio = ratio
        .map(|ratio| {
            if ratio < 5.0 {
                format!("{ratio:.2}x")
            } else {
                format!("{ratio:.0}x")
            }
        })
        .unwrap_or_default();
    println!("| {case} | {own} | {beside} | {ratio} | {target} |");
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// In milliseconds.
fn time<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    work();
    milliseconds(started.elapsed())
}

fn ms(value: f64) -> String {
    if value < 10.0 {
        format!("{value:.2} ms")
    } else {
        format!("{value:.0} ms")
    }
}
