//! `tenure fix KUSTOMIZATION --component-out DIR`.

use std::path::Path;

use crate::support::process::{run, tenure_with_tools, tool};
use crate::support::*;

fn write_base(top: &Path, context: &Value) {
    let spec = json!({"containers": [{"name": "web", "securityContext": context}]});
    write(
        top,
        "base/web.yaml",
        deployment("app", "web.v1", spec).to_string(),
    );
    write(top, "base/kustomization.yaml", "resources: [web.yaml]");
}

fn built_context(folder: &Path) -> Value {
    let build = run(tool("kubectl").arg("kustomize").arg(folder), "").exits(0);
    let objects = read_objects(&build.stdout).unwrap();
    objects[0]["spec"]["template"]["spec"]["containers"][0]["securityContext"].clone()
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_component_works_inside_an_overlay_that_renames() {
    let directory = tempfile::tempdir().unwrap();
    let top = directory.path();
    write_base(top, &json!({"runAsUser": 5, "runAsGroup": 5}));
    let overlay = "resources: [../base, map.yaml]\nnamePrefix: prod-\nnamespace: shop\nsortOptions: {order: fifo}\n";
    let file = write(top, "prod/kustomization.yaml", overlay);
    write(
        top,
        "prod/map.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: m}}",
    );
    let output = tenure_with_tools(top, "fix prod --component-out prod/ids").exits(0);
    assert_contains(
        &output.stderr,
        &["add ids as the last of the components in prod/"],
    );
    assert_eq!(std::fs::read_to_string(&file).unwrap(), overlay);
    assert_eq!(top.join("prod").read_dir().unwrap().count(), 3);

    std::fs::write(&file, format!("{overlay}components: [ids]")).unwrap();
    let mended = json!({"runAsNonRoot": true, "runAsGroup": 5});
    assert_eq!(built_context(&top.join("prod")), mended);
    // A second run sees nothing to remove, and must not empty the component that is in use.
    tenure_with_tools(top, "fix prod --component-out prod/ids").exits(0);
    assert_eq!(built_context(&top.join("prod")), mended);
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn an_id_that_the_overlay_patches_over_root_is_removed_from_above() {
    let directory = tempfile::tempdir().unwrap();
    let top = directory.path();
    write_base(top, &json!({"runAsUser": 0}));
    let spec = json!({"containers": [{"name": "web", "securityContext": {"runAsUser": 5}}]});
    write(
        top,
        "prod/uid.yaml",
        deployment("app", "web.v1", spec).to_string(),
    );
    write(
        top,
        "prod/kustomization.yaml",
        "{resources: [../base], patches: [{path: uid.yaml}]}",
    );
    for (out, message) in [
        ("base", "has a kustomization already"),
        (".", "holds the Kustomization"),
    ] {
        let output = tenure_with_tools(top, &format!("fix prod --component-out {out}"));
        assert_contains(&output.exits(2).stderr, &[message]);
    }
    let output = tenure_with_tools(top, "fix prod --component-out ids").exits(0);
    let above = r#"{resources: ["../prod"], components: ["../ids"]}"#;
    assert_contains(&output.stderr, &[above]);
    write(top, "above/kustomization.yaml", above);
    assert_eq!(
        built_context(&top.join("above")),
        json!({"runAsNonRoot": true})
    );
}

/// Writes a component for the overlay `prod`, and checks the overlay with it. Gives the first report.
fn mend(top: &Path, overlay: &str) -> String {
    let file = write(top, "prod/kustomization.yaml", overlay);
    let output = tenure_with_tools(top, "fix -n app prod --component-out ids").exits(0);
    std::fs::write(file, format!("{overlay}\ncomponents: [../ids]")).unwrap();
    tenure_with_tools(top, "check -n app --strip none --deny-warnings prod").exits(0);
    output.stderr
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_component_mends_two_copies_of_one_base() {
    for renaming in ["namePrefix: second-", "namespace: second"] {
        let directory = tempfile::tempdir().unwrap();
        let top = directory.path();
        write_base(top, &json!({"runAsUser": 5}));
        let second = format!("resources: [../base]\n{renaming}");
        write(top, "second/kustomization.yaml", second);
        let report = mend(top, "resources: [../base, ../second]");
        assert_contains(&report, &["removes 2 fields"]);
    }
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn copies_that_need_different_edits_are_named_and_can_be_mended_one_by_one() {
    let directory = tempfile::tempdir().unwrap();
    let top = directory.path();
    write_base(top, &json!({"runAsUser": 5}));
    let first = json!({"name": "first", "image": "first"});
    let insert = json!([{"op": "add", "path": "/spec/template/spec/containers/0", "value": first}]);
    let patch = json!({"target": {"kind": "Deployment"}, "patch": insert.to_string()});
    let second = json!({"resources": ["../base"], "nameSuffix": "-second", "patches": [patch]});
    write(top, "second/kustomization.yaml", second.to_string());
    write(
        top,
        "both/kustomization.yaml",
        "resources: [../base, ../second]",
    );
    assert_contains(
        &tenure_in(top, "fix both --component-out ids")
            .exits(2)
            .stderr,
        &["-second\"", "copies of one base", "an overlay of its own"],
    );
    tenure_in(top, "fix second --component-out ids").exits(0);
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_component_mends_operators_kinds_beside_a_namesake_and_an_encrypted_object() {
    let directory = tempfile::tempdir().unwrap();
    let top = directory.path();
    let pinned = json!({"securityContext": {"runAsUser": 5}});
    let named = |api_version, kind, fields: Value| {
        merged(object(api_version, kind, "app", "web"), spec(fields))
    };
    let template = json!({"template": {"spec": {"containers": [pinned]}}});
    let kafka = json!({"kafka": {"template": {"pod": pinned, "kafkaContainer": pinned}}});
    let sealed = json!({"securityContext": "ENC[AES256_GCM,data:a]"});
    let objects = [
        named("v1", "Service", json!({})),
        named("serving.knative.dev/v1", "Service", template),
        named("kafka.strimzi.io/v1", "Kafka", kafka),
        merged(
            named("v1", "Pod", sealed),
            json!({"sops": {"version": "3"}}),
        ),
    ];
    write(top, "prod/all.yaml", stream(&objects));
    let report = mend(top, "resources: [all.yaml]");
    assert_contains(&report, &["removes 3 fields", "not judged, encrypted"]);
}
