//! Where `tenure check` points for what a Kustomization builds.

use crate::repositories::{DEPLOYMENT, check, folder_with, harmless, places};
use crate::support::*;

const FIELD: &str = "/spec/template/spec/containers/0/securityContext/privileged";

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_finding_points_at_what_sets_the_value_however_it_is_patched() {
    let overlay = |rest: &str| format!("resources: [../base]\n{rest}\n");
    let from_file = overlay("patches: [{path: p.yaml, target: {kind: Deployment}}]");
    let indented = DEPLOYMENT.replace('\n', "\n    ");
    let secret = "secretGenerator: [{name: s, literals: [a=HUNTER2]}]";
    let operation = format!("{{op: replace, path: {FIELD}, value: true}}");
    let on_one_line = format!(
        "{{resources: [../base],\n {secret}, patches: [{{target: {{name: w.*}}, patch: '- {operation}'}}]}}"
    );
    let replacement = "replacements:\n- source: {kind: Deployment, fieldPath: spec.paused}\n  \
        targets: [{select: {kind: Deployment}, fieldPaths: [spec.template.spec.containers.0.securityContext.privileged]}]";
    let folder = folder_with(&[
        ("base/kustomization.yaml", "resources: [web.yaml]"),
        ("base/web.yaml", &(harmless() + "  paused: true\n")),
        ("flow/kustomization.yaml", &on_one_line),
        (
            "inline/kustomization.yaml",
            &overlay(&format!("patches:\n- patch: |\n    {indented}")),
        ),
        ("json/kustomization.yaml", &from_file),
        (
            "json/p.yaml",
            &format!("- op: replace\n  path: {FIELD}\n  value: true"),
        ),
        ("replaced/kustomization.yaml", &overlay(replacement)),
        ("target/kustomization.yaml", &from_file),
        (
            "target/p.yaml",
            &DEPLOYMENT.replace("{name: web}", "{name: unused}"),
        ),
    ]);
    assert_eq!(
        places(&check(folder.path(), ".", 1)),
        [
            "scc/privileged flow/kustomization.yaml:2",
            "scc/privileged inline/kustomization.yaml:13",
            "scc/privileged json/p.yaml:3",
            "scc/privileged ./replaced/kustomization.yaml:1",
            "scc/privileged target/p.yaml:10",
        ]
    );
    for format in ["text", "json", "sarif", "junit", "github"] {
        let output = tenure_with_tools(folder.path(), &format!("check flow --format {format}"));
        let all = format!("{:?}", output.exits(1));
        assert!(
            !all.contains("HUNTER2") && !all.contains("op: replace"),
            "{all}"
        );
    }
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn an_object_is_not_taken_for_its_namesake() {
    let named = |name: &str| DEPLOYMENT.replace("{name: web}", &format!("{{name: {name}}}"));
    let folder = folder_with(&[
        (
            "kustomization.yaml",
            "namePrefix: frontend-\nresources: [a.yaml, b.yaml, c.yaml, eu, us]",
        ),
        ("a.yaml", &named("frontend")),
        ("b.yaml", &named("db")),
        ("c.yaml", &named("frontend-db")),
        (
            "eu/kustomization.yaml",
            "namespace: eu\nresources: [web.yaml]",
        ),
        ("eu/web.yaml", DEPLOYMENT),
        (
            "us/kustomization.yaml",
            "namespace: us\nresources: [web.yaml]",
        ),
        ("us/web.yaml", DEPLOYMENT),
    ]);
    let report = check(folder.path(), ".", 1);
    let place = |result: &Value| {
        let name = format!("{}/{}", text(&result["namespace"]), text(&result["name"]));
        (name, result["findings"][0]["source"].clone())
    };
    assert_eq!(
        Value::Object(items(&report["results"]).iter().map(place).collect()),
        json!({
            "default/frontend-frontend": "a.yaml",
            "default/frontend-db": "b.yaml",
            "default/frontend-frontend-db": "c.yaml",
            "eu/frontend-web": "eu/web.yaml",
            "us/frontend-web": "us/web.yaml",
        })
    );
}
