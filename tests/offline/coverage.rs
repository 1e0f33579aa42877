//! What `tenure check` says of the pods that it doesn't judge, in charts and in unknown kinds.

use std::path::Path;

use crate::repositories::{CHART, CONFIG_MAP, DEPLOYMENT, check, folder_with, harmless, places};
use crate::support::*;

/// Each one's reason and file.
fn not_judged(at: &Path, words: &str, code: i32) -> Vec<String> {
    let report = check(at, words, code);
    let line = |one: &Value| format!("{} {}", text(&one["reason"]), text(&one["source"]));
    let all = report["notJudged"].as_array().into_iter().flatten();
    let mut lines: Vec<String> = all.map(line).collect();
    lines.sort();
    lines
}

fn only_if(condition: &str, body: &str) -> String {
    ["{{- if ", condition, " }}\n", body, "\n{{- end }}\n"].concat()
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn every_template_that_leaves_a_pod_out_is_reported() {
    let dependencies = "dependencies:\n- {name: redis, version: 1.0.0, alias: cache}\n\
        - {name: agent, version: 1.0.0, condition: agent.enabled}";
    let upgrade = only_if(".Release.IsUpgrade", DEPLOYMENT);
    let named = |name| CHART.replace("shop", name);
    let folder = folder_with(&[
        ("c/Chart.yaml", &format!("{CHART}{dependencies}")),
        ("c/values.yaml", "agent: {enabled: false}"),
        ("c/templates/licence.yaml", &format!("# MIT\n{upgrade}")),
        (
            "c/templates/one-of-two.yaml",
            &format!("{}---\n{upgrade}", harmless()),
        ),
        ("c/templates/map.yaml", &only_if("false", CONFIG_MAP)),
        (
            "c/templates/library.yaml",
            &only_if("false", "{{ include \"pod\" . }}"),
        ),
        ("c/charts/lib/Chart.yaml", &(named("lib") + "type: library")),
        (
            "c/charts/lib/templates/_pod.tpl",
            &["{{ define \"pod\" }}\n", DEPLOYMENT, "{{ end }}"].concat(),
        ),
        ("c/charts/agent/Chart.yaml", &named("agent")),
        ("c/charts/agent/templates/web.yaml", DEPLOYMENT),
        ("c/charts/vendored/Chart.yaml", &named("redis")),
        ("c/charts/vendored/templates/web.yaml", &harmless()),
        ("c/charts/vendored/templates/upgrade.yaml", &upgrade),
    ]);
    let at = folder.path();
    assert_eq!(
        not_judged(at, "c", 0),
        [
            "disabledSubchart c/charts/agent/templates/web.yaml",
            "disabledTemplate c/charts/vendored/templates/upgrade.yaml",
            "disabledTemplate c/templates/library.yaml",
            "disabledTemplate c/templates/licence.yaml",
            "disabledTemplate c/templates/one-of-two.yaml",
        ]
    );

    // Findings name the template under an alias too, and after an empty document.
    let after_empty_document = format!("---\n{{{{- /* A */}}}}\n---\n{DEPLOYMENT}");
    write(
        at,
        "c/charts/vendored/templates/web.yaml",
        after_empty_document,
    );
    assert_eq!(
        places(&check(at, "c", 1)),
        ["scc/privileged c/charts/vendored/templates/web.yaml:13"]
    );
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_manifest_beside_a_charts_templates_is_judged_and_its_values_are_not() {
    let folder = folder_with(&[
        ("c/Chart.yaml", CHART),
        ("c/templates/web.yaml", &harmless()),
        (
            "c/ci/ds-values.yaml",
            "kind: DaemonSet\nmetadata: {labels: {a: b}}",
        ),
        ("c/examples/web.yaml", DEPLOYMENT),
        (
            "prod.yaml",
            "kind: Deployment\napiVersion: apps/v1\nspec: 1",
        ),
    ]);
    let at = folder.path();
    check(at, "c --exclude examples", 0);
    for words in ["c", ". --values prod.yaml"] {
        let summary = &check(at, words, 1)["summary"];
        assert_eq!(summary["objects"], 2, "{words}");
        assert_eq!(summary["notJudged"], json!({}), "{words}");
    }
}

#[test]
fn pod_settings_in_an_unknown_kind_are_reported_and_alone_are_no_pass() {
    let object = |version: &str, kind: &str, spec: &str| {
        format!("apiVersion: {version}\nkind: {kind}\nmetadata: {{name: a}}\nspec: {spec}\n")
    };
    let reasons = |manifest: &str, code| {
        let mut report = tenure("check --format json -", manifest).exits(code).json();
        report["summary"]["notJudged"].take()
    };
    for spec in [
        "{hostNetwork: true}",
        "{driver: {securityContext: {runAsUser: 0}}}",
        "{groups: [{podSecurityContext: {fsGroup: 1}}]}",
        "{additionalContainers: [{name: a, image: a}]}",
        "{volumes: [{name: a, hostPath: {path: /}}]}",
    ] {
        let manifest = object("example.com/v1", "Collector", spec);
        assert_eq!(reasons(&manifest, 2), json!({"unknownKind": 1}), "{spec}");
    }
    let beside_a_pod = "{driver: {containers: [{name: a}]}, executor: {hostPID: true}}";
    let manifest = object(
        "sparkoperator.k8s.io/v1beta2",
        "SparkApplication",
        beside_a_pod,
    );
    assert_eq!(reasons(&manifest, 0), json!({"unknownKind": 1}));

    let settings = "{hostNetwork: true, securityContext: {privileged: true}}";
    for manifest in [
        object("policy/v1beta1", "PodSecurityPolicy", settings),
        object("kyverno.io/v1", "ClusterPolicy", settings),
        object(
            "constraints.gatekeeper.sh/v1beta1",
            "K8sPSPHostNetwork",
            settings,
        ),
        object(
            "example.com/v1",
            "Addon",
            &format!("{{values: {settings}}}"),
        ),
        object(
            "example.com/v1",
            "Cache",
            "{hostNetwork: false, securityContext: {}}",
        ),
        object(
            "example.com/v1",
            "Runner",
            "{securityContext: {runAsNonRoot: true}, containers: [{name: a}]}",
        ),
    ] {
        assert_eq!(reasons(&manifest, 0), json!({}), "{manifest}");
    }

    // The report's advice gets the pod judged, and what is still not read stays in the report.
    let folder = folder_with(&[("a.yaml", &object("example.com/v1", "Collector", settings))]);
    let at = folder.path();
    assert_contains(
        &tenure_in(at, "check a.yaml").exits(2).stdout,
        &["under workloads", "a.yaml:4"],
    );
    let entry = "{group: example.com, kind: Collector, resource: collectors, template: /spec}";
    write(at, ".tenure.yaml", format!("workloads: [{entry}]"));
    assert_eq!(not_judged(at, "a.yaml", 1), ["unreadSetting a.yaml"]);
}
