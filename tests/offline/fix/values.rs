//! `tenure fix CHART --values-out FILE`.

use std::path::Path;

use crate::support::process::{Output, command, run, tenure_in, tenure_with_tools};
use crate::support::*;

const WHOLE_CONTEXT: &str = "securityContext: {{ toJson .Values.context }}";
const CONTAINER: &str = "containers: [{name: app, image: app}]";

/// A chart with one pod, whose spec has these lines.
fn chart(top: &Path, folder: &str, values: &str, spec: &[&str]) {
    let name = folder.rsplit('/').next().unwrap();
    let head = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: {{ .Chart.Name }}\nspec:\n  ";
    let files = [
        (
            "Chart.yaml",
            format!("{{apiVersion: v2, name: {name}, version: 1.0.0}}"),
        ),
        ("values.yaml", values.to_owned()),
        (
            "templates/pod.yaml",
            format!("{head}{}\n", spec.join("\n  ")),
        ),
    ];
    for (file, text) in files {
        write(top, &format!("{folder}/{file}"), text);
    }
}

/// Gives the output, and the file without its prose.
fn fix(top: &Path, words: &str) -> (Output, String) {
    let output = tenure_with_tools(top, &format!("fix --stock {words} --values-out out.yaml"));
    let text = std::fs::read_to_string(top.join("out.yaml")).unwrap_or_default();
    let lines = text.split_inclusive('\n');
    (
        output,
        lines.filter(|line| !line.starts_with("##")).collect(),
    )
}

fn fix_chart(values: &str, spec: &[&str], flags: &str) -> (Output, String) {
    let top = tempfile::tempdir().unwrap();
    chart(top.path(), "app", values, spec);
    fix(top.path(), &format!("app {flags}"))
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn values_reach_nested_aliased_and_packaged_subcharts() {
    let directory = tempfile::tempdir().unwrap();
    let top = directory.path();
    let spec = [
        WHOLE_CONTEXT,
        CONTAINER,
        "hostname: {{ randAlpha 9 | lower }}x",
    ];
    chart(top, "app", "{port: 999, context: {runAsUser: 999}}", &spec);
    chart(top, "db", "context: {fsGroup: 999, runAsGroup: 999}", &spec);
    chart(
        top,
        "db/charts/deep",
        "context: {fsGroup: 7, runAsGroup: 7}",
        &spec,
    );
    write(
        top,
        "app/Chart.yaml",
        "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: db, version: 1.0.0, alias: store}]}",
    );
    let pack = "mkdir app/charts && tar czf app/charts/db-1.0.0.tgz db && tar czf app.tgz app";
    run(command("sh").current_dir(top).args(["-c", pack]), "").exits(0);
    for input in ["app", "app.tgz"] {
        let (output, file) = fix(top, input);
        output.exits(0);
        assert_eq!(
            file,
            "context:\n  runAsNonRoot: true\n  runAsUser: null\nstore:\n  context:\n    fsGroup: null\n  deep:\n    context:\n      fsGroup: null\n"
        );
    }
    tenure_with_tools(top, "check --stock app --values out.yaml").exits(0);
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_list_in_the_users_values_is_repeated_without_the_id() {
    let directory = tempfile::tempdir().unwrap();
    let top = directory.path();
    chart(
        top,
        "app",
        "all: []",
        &["containers: {{ toJson .Values.all }}"],
    );
    write(
        top,
        "mine.yaml",
        "all: [{name: a, securityContext: {runAsUser: 5}}]",
    );
    let (output, file) = fix(top, "app --values mine.yaml");
    output.exits(0);
    let list = json!([{"name": "a", "securityContext": {"runAsNonRoot": true}}]);
    assert_eq!(file, format!("all: {list}\n"));
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_switch_serves_where_the_schema_refuses_null() {
    let directory = tempfile::tempdir().unwrap();
    let top = directory.path();
    let context = "{{ if .Values.context.enabled }}securityContext: {fsGroup: {{ .Values.context.fsGroup }} }{{ end }}";
    chart(
        top,
        "app",
        "context: {enabled: true, fsGroup: 5}",
        &[context, CONTAINER],
    );
    let rule = json!({"required": ["fsGroup"], "properties": {"fsGroup": {"enum": [5]}}});
    let schema = json!({"properties": {"context": rule}});
    write(top, "app/values.schema.json", schema.to_string());
    let (output, file) = fix(top, "app");
    output.exits(0);
    assert_eq!(file, "context:\n  enabled: false\n");
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn an_id_stays_if_no_value_removes_it_harmlessly() {
    let cases = [
        (
            "{fsGroup: 5}",
            "it is fixed in the template app/templates/pod.yaml",
        ),
        (
            "{fsGroup: {{ .Values.id | default 5 }} }",
            "a default of its own",
        ),
        ("{runAsUser: {{ .Values.id }} }", "run as root"),
        (
            "{fsGroup: {{ .Values.id }}, runAsGroup: {{ .Values.id }} }",
            "would also change spec.securityContext.runAsGroup",
        ),
    ];
    for (context, reason) in cases {
        let context = format!("securityContext: {context}");
        let (output, file) = fix_chart("id: 5", &[&context, CONTAINER], "");
        assert_contains(
            &output.exits(1).stderr,
            &[reason, "app/templates/pod.yaml:"],
        );
        assert_eq!(file, "");
    }
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_switch_that_would_allow_root_is_neither_set_nor_offered() {
    let context =
        "{{ if .Values.enabled }}securityContext: {runAsUser: {{ .Values.id }} }{{ end }}";
    let (output, file) = fix_chart("{enabled: true, id: 5}", &[context, CONTAINER], "");
    output.exits(1);
    assert_eq!(file, "");
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_pod_with_a_volume_is_mended_only_in_a_named_namespace_and_keeps_its_group() {
    let volumes = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]";
    let (values, spec) = ("context: {fsGroup: 5}", [WHOLE_CONTEXT, CONTAINER, volumes]);
    let (output, file) = fix_chart(values, &spec, "");
    assert_contains(&output.exits(1).stderr, &["persistent volume"]);
    assert_eq!(file, "");
    let (output, file) = fix_chart(values, &spec, "-n shop");
    output.exits(0);
    assert_eq!(
        file,
        "context:\n  fsGroup: null\n  supplementalGroups: [5]\n"
    );
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_switch_for_what_still_fails_is_a_comment_that_works_when_uncommented() {
    let directory = tempfile::tempdir().unwrap();
    let top = directory.path();
    let tuner = "{{ if .Values.tuner.enabled }}initContainers: [{name: tune, securityContext: {privileged: true}}]{{ end }}";
    let values = "{context: {fsGroup: 5}, tuner: {enabled: true}, other: {enabled: true}}";
    chart(top, "app", values, &[WHOLE_CONTEXT, CONTAINER, tuner]);
    let (output, file) = fix(top, "app");
    assert_contains(&output.exits(1).stderr, &["uncomment tuner.enabled"]);
    assert_eq!(
        file,
        "context:\n  fsGroup: null\n# tuner:\n#   enabled: false\n"
    );
    write(top, "out.yaml", file.replace("# ", ""));
    tenure_with_tools(top, "check --stock app --values out.yaml").exits(0);
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_switch_is_not_offered_beside_one_that_covers_it() {
    let host = "{{ if .Values.host.enabled }}hostIPC: true\n  hostPID: {{ .Values.host.hostPID }}{{ end }}";
    let values = "host: {enabled: true, hostPID: true}";
    let (output, file) = fix_chart(values, &[CONTAINER, host], "");
    output.exits(1);
    assert_eq!(file, "# host:\n#   enabled: false\n");
}

#[test]
fn no_input_is_overwritten_and_wrong_flags_are_explained() {
    let directory = tempfile::tempdir().unwrap();
    let top = directory.path();
    chart(
        top,
        "app",
        "context: {fsGroup: 5}",
        &[WHOLE_CONTEXT, CONTAINER],
    );
    write(top, "mine.yaml", "a: 1");
    std::os::unix::fs::symlink("app/values.yaml", top.join("link.yaml")).unwrap();
    let cases = [
        ("app --values-out app/values.yaml", "is an input"),
        ("app --values-out link.yaml", "is an input"),
        (
            "app --values-out new/../app/templates/new.yaml",
            "is an input",
        ),
        (
            "app --values mine.yaml --values-out ./mine.yaml",
            "is an input",
        ),
        ("app --values-out mine.yaml", "didn't write it"),
        ("app", "tenure fix app --values-out FILE"),
        ("mine.yaml --values mine.yaml", "--values is for one chart"),
        ("mine.yaml --values-out out.yaml", "takes one chart"),
    ];
    for (words, message) in cases {
        let output = tenure_in(top, &format!("fix {words}")).exits(2);
        assert_contains(&output.stderr, &[message]);
    }
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_second_run_keeps_the_users_edits() {
    let directory = tempfile::tempdir().unwrap();
    let top = directory.path();
    chart(
        top,
        "app",
        "context: {runAsUser: 999}",
        &[WHOLE_CONTEXT, CONTAINER],
    );
    for _ in 0..2 {
        fix(top, "app").0.exits(0);
    }
    let edited = std::fs::read_to_string(top.join("out.yaml")).unwrap() + "replicas: 3\n";
    write(top, "out.yaml", edited);
    let (output, file) = fix(top, "app");
    assert_contains(&output.exits(2).stderr, &["would lose its line"]);
    assert_contains(&file, &["replicas: 3"]);
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_list_that_holds_a_secret_is_not_copied() {
    let directory = tempfile::tempdir().unwrap();
    let top = directory.path();
    let context = "securityContext: {{ toJson (first .Values.apps).context }}";
    chart(top, "app", "{}", &[context, CONTAINER]);
    let values = "apps: [{password: hunter2, context: {runAsUser: 999}}]";
    write(top, "mine.yaml", values);
    fix(top, "app --values mine.yaml").0.exits(0);

    std::fs::remove_file(top.join("out.yaml")).unwrap();
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata:\n  \
        a: {{ (first .Values.apps).password | b64enc }}";
    write(top, "app/templates/secret.yaml", secret);
    let (output, file) = fix(top, "app --values mine.yaml");
    assert_contains(&output.exits(2).stderr, &["the list apps"]);
    assert_eq!(file, "");
}
