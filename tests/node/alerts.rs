//! The chart's alerts, under promtool and Debian's Prometheus, beside `tenure status` and `helm test`.

use std::path::Path;

use crate::harness::{Node, Release, eventually, prepared, require};
use crate::support::process::{self, TENURE, tool};
use crate::support::*;

const PROMETHEUS: &str = "127.0.0.1:9090";

/// The `spec` of the chart's PrometheusRule, which is also a rule file.
fn rules() -> Value {
    let mut helm = tool("helm");
    helm.args(["template", "tenure", "--namespace=tenure"])
        .args([
            "--set=prometheusRule.enabled=true",
            "--show-only=templates/monitoring.yaml",
        ])
        .arg(repository("charts/tenure"));
    read_objects(&run(&mut helm, "").exits(0).stdout).unwrap()[0]["spec"].take()
}

/// The two replicas' series in good health, each as its metric, its other labels and its values by the minute.
const HEALTHY: [(&str, &str, &str); 12] = [
    ("up", "", "1x60"),
    ("tenure_ready", "", "1x60"),
    ("tenure_webhook_probe", r#"result="unreachable""#, "0x60"),
    ("tenure_webhook_probe", r#"result="missing""#, "0x60"),
    ("tenure_webhook_probe", r#"result="failed""#, "0x60"),
    (
        "tenure_certificate_expiry_timestamp_seconds",
        "",
        "900000x60",
    ),
    ("tenure_watch_healthy", "", "1x60"),
    (
        "tenure_denials_total",
        r#"rule="tenure/unavailable""#,
        "3x60",
    ),
    ("tenure_ledger_failures_total", "", "3x60"),
    ("tenure_unreadable_objects", "", "0x60"),
    ("tenure_duplicate_owners", "", "0x60"),
    ("tenure_grants", r#"state="expiring""#, "0x60"),
];

/// For each series in [`HEALTHY`]: how many replicas have other values, those values, and the alert.
const FAULTS: [(usize, &str, &str); 12] = [
    (2, "0x60", "TenureDown"),
    (1, "1x5 stale", "TenureReplicaDown"),
    (1, "1x60", "TenureWebhookUnreachable"),
    (1, "1x60", "TenureWebhookMissing"),
    (1, "1x60", "TenureProbeFailing"),
    (1, "80000x60", "TenureCertificateExpiring"),
    (1, "0x60", "TenureWatchBroken"),
    (1, "0+1x60", "TenureCannotDecide"),
    (1, "0+1x60", "TenureLedgerFailing"),
    (1, "1x60", "TenureUnreadableObjects"),
    (1, "1x60", "TenureDuplicateOwners"),
    (1, "1x60", "TenureGrantExpiring"),
];

/// A case for promtool, in which one series is at fault, or none.
fn case(fault: Option<usize>) -> Value {
    let mut series = Vec::new();
    for (index, (metric, labels, healthy)) in HEALTHY.into_iter().enumerate() {
        let (replicas, faulty, _) = FAULTS[index];
        for replica in 0..2 {
            let is_faulty = fault == Some(index) && replica < replicas;
            series.push(json!({
                "series": format!(r#"{metric}{{namespace="tenure", job="tenure", pod="{replica}", {labels}}}"#),
                "values": if is_faulty { faulty } else { healthy },
            }));
        }
    }
    let firing = fault.map(
        |index| json!({"labels": format!(r#"{{alertname="{}"}}"#, FAULTS[index].2), "value": 1}),
    );
    let expression = r#"count by (alertname) (ALERTS{alertstate="firing"})"#;
    json!({
        "interval": "1m",
        "input_series": series,
        "promql_expr_test": [
            {"expr": expression, "eval_time": "1m", "exp_samples": []},
            {"expr": expression, "eval_time": "40m", "exp_samples": Vec::from_iter(firing)},
        ],
    })
}

#[test]
fn each_fault_fires_its_alert_alone_and_that_links_to_its_runbook() {
    let (rules, directory) = (rules(), tempfile::tempdir().unwrap());
    let runbook = std::fs::read_to_string(repository("docs/operations.md")).unwrap();
    let alerts = items(&rules["groups"][0]["rules"]);
    assert_eq!(alerts.len(), FAULTS.len());
    for alert in alerts {
        let name = text(&alert["alert"]);
        let link = format!("docs/operations.md#{}", name.to_lowercase());
        assert_eq!(alert["annotations"]["runbook_url"], link);
        assert_contains(&runbook, &[&format!("\n### {name}\n")]);
    }

    let faults = (0..FAULTS.len()).map(Some).chain([None]);
    let tests = json!({"rule_files": ["rules.json"], "tests": faults.map(case).collect::<Value>()});
    write(directory.path(), "rules.json", rules.to_string());
    let tests = write(directory.path(), "tests.json", tests.to_string());
    let mut promtool = process::command(prepared("prometheus/promtool"));
    run(promtool.args(["test", "rules"]).arg(tests), "").exits(0);
}

/// Scrapes the replicas each second, under the labels that a ServiceMonitor gives. No alert waits.
fn start_prometheus(node: &Node, directory: &Path) -> Process {
    let mut rules = rules();
    for rule in rules["groups"][0]["rules"].as_array_mut().unwrap() {
        rule["for"] = json!("0s");
    }
    write(directory, "rules.json", rules.to_string());
    let address = |pod: &Value| format!("{}:8080", text(&pod["status"]["podIP"]));
    let targets: Vec<String> = node.replicas().iter().map(address).collect();
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.json"],
        "scrape_configs": [{"job_name": "tenure", "static_configs": [{"targets": targets, "labels": {"namespace": "tenure"}}]}],
    });
    write(directory, "prometheus.json", config.to_string());
    let mut prometheus = node.command(prepared("prometheus/prometheus"));
    Process::spawn(prometheus.current_dir(directory).args([
        "--config.file=prometheus.json",
        "--storage.tsdb.path=data",
        &format!("--web.listen-address={PROMETHEUS}"),
    ]))
}

#[track_caller]
fn wait_for_sample(node: &Node, query: &str) {
    eventually(query, || {
        let mut promtool = node.command(prepared("prometheus/promtool"));
        let server = format!("http://{PROMETHEUS}");
        let output = run(promtool.args(["query", "instant", &server, query]), "");
        require(output.stdout.contains("=>"), output.stderr)
    });
}

#[track_caller]
fn wait_for_status(node: &Node, code: i32, words: &[&str]) {
    eventually("tenure status", || {
        let output = run(node.command(TENURE).arg("status"), "");
        let has_words = words.iter().all(|word| output.stdout.contains(word));
        let report = output.stdout + &output.stderr;
        require(output.code == code && has_words, report)
    });
}

#[test]
fn status_names_each_outage_and_an_alert_fires() {
    let (node, directory) = (Node::boot(), tempfile::tempdir().unwrap());
    node.install(Release::Current, &json!({}));
    node.wait_until_tenure_is_called();
    let _prometheus = start_prometheus(&node, directory.path());
    let run_words = |tool, words: &str| node.run(tool, &words.split(' ').collect::<Vec<_>>(), "");
    let helm_test = || run_words("helm", "test tenure --namespace=tenure --logs");
    let fires = |alert: &str| {
        wait_for_sample(
            &node,
            &format!(r#"ALERTS{{alertname="{alert}", alertstate="firing"}}"#),
        );
    };
    node.create_namespace("shop");
    wait_for_status(
        &node,
        0,
        &[
            "2 of 2 are ready",
            "a pod in shop is refused",
            "\nprotected\n",
        ],
    );
    assert_contains(&helm_test().exits(0).stdout, &["the probe passed"]);
    wait_for_sample(
        &node,
        r#"sum(tenure_webhook_probe{result="answered"}) == 4 unless on () ALERTS"#,
    );

    let service = api::path(&object("v1", "Service", "tenure", "tenure"));
    let astray = spec(json!({"ports": [{"port": 443, "targetPort": 9}]}));
    node.api
        .call("PATCH", &service, "strategic-merge-patch+json", &astray)
        .ok();
    wait_for_status(
        &node,
        1,
        &[
            "Tenure is unreachable",
            "the Service tenure/tenure has no port",
        ],
    );
    fires("TenureWebhookUnreachable");
    node.helm("upgrade --force-conflicts", Release::Current, &json!({}))
        .exits(0);

    // An open watch outlasts its right by up to 90 s. That of a new CRD starts afresh.
    let mut role = node.api.get(&cluster_role("tenure", "", &[], &[]));
    let granted = role["rules"].as_array_mut().unwrap();
    granted.retain(|rule| rule["resources"][0] != "clusterclaims");
    node.api.replace(&role).ok();
    node.api.define(&claim_crd());
    wait_for_status(
        &node,
        1,
        &[
            "reaches 2 replicas",
            "a replica can't watch clusterclaims",
            "is forbidden to list clusterclaims",
        ],
    );
    fires("TenureWatchBroken");

    run_words(
        "kubectl",
        "delete mutatingwebhookconfiguration,validatingwebhookconfiguration tenure",
    )
    .exits(0);
    wait_for_status(
        &node,
        1,
        &[
            "ValidatingWebhookConfiguration tenure are missing",
            "was admitted",
        ],
    );
    assert_contains(
        &helm_test().exits(1).stdout,
        &["called no mutating or validating webhook"],
    );
    fires("TenureWebhookMissing");
}
