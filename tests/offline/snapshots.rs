//! What users read, word for word: the reports, the webhook's denials and the rendered chart.
//!
//! After a change that is meant, run `make snapshots` and review the diff of `snapshots/`.

use std::collections::BTreeMap;

use insta::assert_snapshot;

use crate::support::*;
use crate::webhook::Webhook;

fn report(format: &str) -> Output {
    let words =
        format!("check -n app --uid-range 1000650000/10000 --format {format} manifests.yaml");
    process::tenure_in(&repository("tests/offline/snapshots"), &words).exits(1)
}

#[test]
fn reports() {
    for format in ["text", "json", "github", "junit"] {
        let stdout = report(format).stdout;
        assert_snapshot!(format!("report_{format}"), stdout);
    }
}

/// The rest of the log is the version and the rules' docs.
#[test]
fn sarif_results() {
    let log = report("sarif").json();
    let results = format!("{:#}", log["runs"][0]["results"]);
    assert_snapshot!("report_sarif", results);
}

/// The status, rules and message of each case's denial, under its title.
fn denials(webhook: &Webhook, cases: &[(&str, Value)]) -> String {
    let describe = |(title, review): &(&str, Value)| {
        let answer = webhook.send(review.clone());
        assert_ne!(answer.code, 200, "{title} was admitted");
        let rules = answer.rules.join(", ");
        format!("# {title}\n{} ({rules})\n{}\n", answer.code, answer.message)
    };
    cases.iter().map(describe).collect::<Vec<_>>().join("\n")
}

#[test]
fn pod_security_denials() {
    let create_pod = |changes| review(&pod("app", "web", changes), None);
    let on_the_host =
        json!({"hostNetwork": true, "volumes": [{"name": "root", "hostPath": {"path": "/"}}]});
    let requiring = annotations(json!({"openshift.io/required-scc": "anyuid"}));
    let cases = [
        ("A privileged pod", create_pod(privileged())),
        (
            "A pinned UID",
            create_pod(container(json!({"runAsUser": 1000}))),
        ),
        (
            "A template that breaks several rules",
            review(&deployment("app", "agent", on_the_host), None),
        ),
        (
            "A required SCC that isn't granted",
            review(&merged(pod("app", "web", json!({})), requiring), None),
        ),
    ];
    assert_snapshot!(denials(&Webhook::plain(), &cases));
}

#[test]
fn tenancy_denials() {
    let change_namespace =
        |changes| review(&merged(app_namespace(), changes), Some(&app_namespace()));
    let selecting_another_tenant = merged(
        deployment("app", "web", json!({})),
        spec(
            json!({"selector": {"matchLabels": {"tenure.dev/tenant": "bank"}}, "template": tenant("bank")}),
        ),
    );
    let cases = [
        ("A tenant turns Tenure off", change_namespace(mode("off"))),
        (
            "A tenant takes another's name",
            change_namespace(tenant("bank")),
        ),
        (
            "A selector for another tenant",
            review(&selecting_another_tenant, None),
        ),
    ];
    assert_snapshot!(denials(&Webhook::plain(), &cases));
}

#[test]
fn ownership_denials() {
    let owners = [claim("other", "first", "c1"), tapms_tenant("red", &["x1"])];
    let cases = [
        (
            "A second claim on a cluster",
            review(&claim("app", "second", "c1"), None),
        ),
        (
            "A second tenant of a node",
            review(&tapms_tenant("blue", &["x1"]), None),
        ),
    ];
    assert_snapshot!(denials(&Webhook::new("", &owners), &cases));
}

/// One snapshot for each template, with the default values.
#[test]
#[cfg_attr(no_helm, ignore = "needs Helm")]
fn chart() {
    let mut helm = process::tool("helm");
    helm.args([
        "template",
        "tenure",
        "--namespace=tenure",
        "--kube-version=1.34.0",
    ])
    .arg(repository("charts/tenure"));
    let rendered = run(&mut helm, "")
        .exits(0)
        .stdout
        .replace(env!("CARGO_PKG_VERSION"), "VERSION");

    let mut templates = BTreeMap::<&str, String>::new();
    for document in rendered.split("---\n# Source: tenure/templates/").skip(1) {
        let (name, body) = document.split_once(".yaml\n").unwrap();
        templates
            .entry(name)
            .or_default()
            .extend(["---\n", body.trim_end(), "\n"]);
    }
    // Without this list, a template that renders nothing any more would go unnoticed.
    let names = templates.keys().copied().collect::<Vec<_>>().join("\n");
    assert_snapshot!("chart", names);
    for (name, objects) in templates {
        assert_snapshot!(format!("chart_{name}"), objects);
    }
}
