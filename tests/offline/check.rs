//! `tenure check`, through the command line.

use std::process::Stdio;

use crate::manifests::PRIVILEGED;
use crate::support::process::tenure_in;
use crate::support::*;

fn allowed(report: &Value) -> Vec<bool> {
    items(&report["results"])
        .iter()
        .map(|result| result["allowed"] == true)
        .collect()
}

fn check(flags: &str, objects: &[Value]) -> Value {
    tenure(&format!("check --format json {flags} -"), stream(objects)).json()
}

#[test]
fn the_text_report_points_at_the_line() {
    let output = tenure(
        "check -",
        format!("---\n# Source: shop/templates/pod.yaml\n{PRIVILEGED}"),
    )
    .exits(1);
    let expected = r#"error[scc/privileged]: container "app" sets privileged: true, but restricted-v2 allows only false
  --> -:11:19
   |
11 |       privileged: true
   |                   ^^^^
   |
   = note: in Pod default/web, from shop/templates/pod.yaml
   = help: remove it, or set it to false
   = help: A Grant that allows {privileged: true} would admit it. `tenure grant` prints it.

note: assumed platform kubernetes"#;
    assert!(output.stdout.starts_with(expected), "{}", output.stdout);
    assert!(
        output
            .stdout
            .ends_with("checked 1 object: 1 denied, 0 warnings\n")
    );
}

#[test]
fn the_json_report_has_the_documented_shape() {
    let mut report = tenure("check -n app --format json -", PRIVILEGED)
        .exits(1)
        .json();
    let finding = &mut report["results"][0]["findings"][0];
    assert_contains(
        text(&finding["help"].take()),
        &["set it to false", "tenure grant"],
    );
    assert_contains(text(&finding["message"].take()), &["privileged: true"]);
    let finding = json!({"rule": "scc/privileged", "severity": "error", "line": 9, "column": 19,
        "path": "/spec/containers/0/securityContext/privileged", "message": null, "help": null});
    let result = json!({"source": "-", "line": 1, "apiVersion": "v1", "kind": "Pod", "namespace": "app", "name": "web",
        "allowed": false, "scc": null, "patch": [], "findings": [finding]});
    assert_eq!(
        report,
        json!({"results": [result], "summary": {"objects": 1, "denied": 1, "warnings": 0, "pods": 1, "notJudged": {}}})
    );
}

#[test]
fn every_format_keeps_users_text_as_text() {
    let directory = tempfile::tempdir().unwrap();
    write(
        directory.path(),
        "a,b%:é.yaml",
        PRIVILEGED.replace("web", r#""<x>&\n::error::\e[2J%0A""#),
    );
    let report =
        |format: &str| tenure_in(directory.path(), &format!("check . --format {format}")).exits(1);
    for format in ["text", "junit", "github"] {
        let output = report(format).stdout;
        assert!(
            !output.contains('\u{1b}') && !output.contains("\n::error::"),
            "{output}"
        );
    }
    let github = report("github").stdout;
    assert!(github.starts_with("::error file=a%2Cb%25%3Aé.yaml,line=9,col=19,title=scc/privileged::Pod default/<x>&%0A::error::\\u{1b}[2J%250A"), "{github}");
    assert_contains(
        &report("junit").stdout,
        &[
            "failures=\"1\"",
            "&lt;x&gt;&amp;\\n",
            "type=\"scc/privileged\"",
        ],
    );
    let run = &report("sarif").json()["runs"][0];
    assert_eq!(
        (
            &run["tool"]["driver"]["rules"][0]["id"],
            &run["results"][0]["ruleId"]
        ),
        (&json!("scc/privileged"), &json!("scc/privileged"))
    );
    let place = json!({"artifactLocation": {"uri": "a%2Cb%25%3A%C3%A9.yaml"}, "region": {"startLine": 9, "startColumn": 19}});
    assert_eq!(run["results"][0]["locations"][0]["physicalLocation"], place);
}

#[test]
fn a_duplicate_key_is_a_warning_and_a_wrong_type_an_error_at_its_line() {
    let twice = PRIVILEGED.to_owned() + "      privileged: false\n";
    assert_contains(
        &tenure("check -", &twice).exits(0).stdout,
        &["warning[input/duplicate-key]", "-:10:7"],
    );
    tenure("check --deny-warnings -", &twice).exits(1);
    for (wrong, place) in [
        ("privileged: \"true\"", "-:9:19"),
        ("runAsUser: 1.5", "-:9:18"),
        ("- privileged: true", "-:8:5"),
    ] {
        let output = tenure("check -", PRIVILEGED.replace("privileged: true", wrong)).exits(1);
        assert_contains(&output.stdout, &["error[input/invalid]", place]);
    }
}

#[test]
fn a_misspelt_kind_or_group_doesnt_pass_as_an_unknown_kind() {
    let cases = [
        ("apps/v1", "deployment", "kind: expected Deployment"),
        ("apps/v1", "Deployment.", "is no kind"),
        ("v1", "Deployment", "is in the API group apps"),
        (
            "extensions/v1beta1",
            "DaemonSet",
            "is in the API group apps",
        ),
        ("core/v1", "Pod", "has the apiVersion v1"),
    ];
    for (api_version, kind, expected) in cases {
        assert_contains(
            &tenure("check -", object(api_version, kind, "app", "a").to_string())
                .exits(1)
                .stdout,
            &[expected],
        );
    }
    tenure(
        "check -",
        object("example.com/v1", "Deployment", "app", "a").to_string(),
    )
    .exits(0);
}

#[test]
fn no_line_of_a_secret_is_shown() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  a: hunter2\n  a: hunter2";
    for (input, code) in [(secret.to_owned(), 0), (secret.to_owned() + ": x", 2)] {
        let output = tenure("check -", input).exits(code);
        assert!(
            output.stdout.contains("-:6:") && !output.stdout.contains("hunter2"),
            "{}",
            output.stdout
        );
    }
}

#[test]
fn no_format_shows_a_secret_beside_a_finding_or_in_a_message() {
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {hostPID: true, containers: [{name: c}]}}";
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {password: hunter2}}";
    let block = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n";
    let list = |items: &str| format!("{{apiVersion: v1, kind: List, items: [{items}]}}");
    let [json_pod, json_secret] =
        [pod, secret].map(|text| read_objects(text).unwrap()[0].to_string());
    let inputs = [
        std::fs::read_to_string(repository("tests/faults/secret-in-a-list.json")).unwrap(),
        list(&format!("{secret}, {pod}")),
        list(&format!("{pod}, {secret}")),
        list(&format!("{}, {pod}", list(secret))),
        list(&format!("{}, {pod}", secret.replace("Secret", "secret"))),
        list(&format!(
            "{}, {pod}",
            secret.replace("Secret", "\"\\u0053ecret\"")
        )),
        list(&format!(
            "{{apiVersion: v1, kind: SecretList, items: [{{data: {{password: hunter2}}}}]}}, {pod}"
        )),
        list(&format!(
            "{},\n{}",
            pod.replace("name: p", "name: p, x: &a hunter2"),
            secret.replace("hunter2", "*a")
        )),
        list(&format!("{secret}, {{}}")),
        format!("{json_secret}{json_pod}{json_secret}"),
        format!("{json_secret} {{\"apiVersion\": \"v1\"}}"),
        format!("{json_secret}{json_pod}{{\"kind\": }}"),
        format!("{block}data: {{password: !!int hunter2}}"),
        format!("{block}data: {{password: !!binary hunter2!}}"),
        format!("{block}data: {{hunter2: a, hunter2: b}}"),
        format!("{block}---\ndata: {{password: hunter2}}"),
        format!("{block}data: {{a: b}}\ndata: {{password: hunter2}}\n{PRIVILEGED}"),
        block.replace("name: s", "name: s, annotations: hunter2"),
        block.replace("name: s", "name: s, annotations: {hunter2: 52341}"),
    ];
    for input in inputs {
        for format in ["text", "json", "sarif", "junit", "github"] {
            let output = tenure(
                &format!("check --deny-warnings --format {format} -"),
                &input,
            );
            let shown = output.stdout + &output.stderr;
            assert_ne!(output.code, 0, "{input}");
            assert!(
                !["unter2", "password", "52341"]
                    .iter()
                    .any(|part| shown.contains(part)),
                "{input}\n{shown}"
            );
        }
    }
    let beside = tenure("check -", list(&format!("{secret}, {pod}, {secret}")))
        .exits(1)
        .stdout;
    assert_contains(&beside, &[&format!("1 | , {pod}, \n"), "-:1:183"]);
    let words = format!(
        "check --facts - {}",
        repository("tests/faults/nfs-group.yaml").display()
    );
    let facts = tenure(&words, block.replace("name: s", "annotations: hunter2"))
        .exits(2)
        .stderr;
    assert!(
        facts.starts_with("error: -:3:25: invalid type: string (hidden), expected a map"),
        "{facts}"
    );
}

#[test]
fn a_walk_skips_what_is_no_manifest_but_never_a_broken_or_named_one() {
    let directory = tempfile::tempdir().unwrap();
    let at = directory.path();
    let others = [
        (
            "chart/Chart.yaml",
            "apiVersion: v2\nname: shop\ntype: library",
        ),
        ("chart/values.yaml", "kind: DaemonSet\nmetadata: {}"),
        (
            "chart/templates/pod.yaml",
            "apiVersion: v1\nkind: Pod\n{{- if .Values.x }}",
        ),
        (
            "base/component.yaml",
            "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component",
        ),
        ("base/patch.yaml", "- {op: remove, path: /spec}"),
        (".github/workflows/ci.yml", "on: push"),
        ("tsconfig.json", "{ // comment\n \"a\": [1,], }}"),
    ];
    for (name, content) in others {
        write(at, name, content);
    }
    write(at, "notes.txt", PRIVILEGED);
    assert_contains(
        &tenure_in(at, "check .").exits(2).stderr,
        &["no Kubernetes object", "skipped 5 files"],
    );
    write(at, ".deploy/pod.YML", PRIVILEGED);
    assert_contains(
        &tenure_in(at, "check .").exits(1).stdout,
        &["checked 1 object", "5 files skipped"],
    );
    tenure_in(at, "check . --exclude .deploy").exits(2);
    tenure_in(at, "check notes.txt").exits(1);
    tenure_in(at, "check chart/templates/pod.yaml").exits(2);
    tenure_in(at, "check missing.yaml").exits(2);
    let after_a_good_one = format!("{}---\nkind: Pod\n", PRIVILEGED.replace("true", "false"));
    for broken in [
        PRIVILEGED.replace("  containers", "\tcontainers"),
        PRIVILEGED.replace("apiVersion: v1\n", ""),
        after_a_good_one,
    ] {
        write(at, "base/broken.yaml", broken);
        assert_contains(
            &tenure_in(at, "check .").exits(2).stdout,
            &["base/broken.yaml:", "1 denied", "1 document unreadable"],
        );
    }
}

#[test]
fn a_dangling_link_is_not_passed_over() {
    let directory = tempfile::tempdir().unwrap();
    write(directory.path(), "pod.yaml", PRIVILEGED);
    std::os::unix::fs::symlink("gone", directory.path().join("link.yaml")).unwrap();
    assert_contains(
        &tenure_in(directory.path(), "check .").exits(2).stderr,
        &["can't read ./link.yaml"],
    );
}

#[test]
fn checking_nothing_fails() {
    for input in ["", "---\n# Source: a.yaml\n", "Error: chart not found"] {
        tenure("check -", input).exits(2);
    }
}

#[test]
fn colour_follows_the_environment_and_a_closed_pipe_is_quiet() {
    let with = |variables: &[(&str, &str)]| {
        run(
            process::command(process::TENURE)
                .args(["check", "-"])
                .env_remove("NO_COLOR")
                .envs(variables.iter().copied()),
            PRIVILEGED,
        )
        .stdout
    };
    assert!(with(&[("CLICOLOR_FORCE", "1")]).contains('\u{1b}'));
    assert!(!with(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]).contains('\u{1b}'));

    let directory = tempfile::tempdir().unwrap();
    let file = write(
        directory.path(),
        "many.yaml",
        [PRIVILEGED; 500].join("---\n"),
    );
    let mut child = process::command(process::TENURE)
        .arg("check")
        .arg(file)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(1), Vec::new()));
}

#[test]
fn facts_count_wherever_they_stand() {
    let pinned = pod("app", "p", container(json!({"runAsUser": 1_000_650_001})));
    assert_eq!(
        allowed(&check(
            "--uid-range 5000/10",
            &[pinned.clone(), merged(namespace("app"), range())]
        )),
        [true, true]
    );
    assert_eq!(
        allowed(&check(
            "--uid-range 5000/10",
            &[pinned.clone(), namespace("app")]
        )),
        [false, true]
    );
    assert_eq!(
        allowed(&check(
            "",
            &[pinned, merged(namespace("app"), mode("warn"))]
        )),
        [true, true]
    );
    let granted = [
        deployment("app", "d", privileged()),
        binding(
            "system:openshift:scc:privileged",
            &account("app"),
            Some("app"),
        ),
    ];
    assert_eq!(
        allowed(&check("--platform openshift", &granted)),
        [true, true]
    );
    assert_eq!(allowed(&check("", &granted)), [false, true]);
}

#[test]
fn stock_and_openshift_say_what_gets_stripped() {
    let objects = [
        deployment("app", "d", fs_group(1)),
        merged(
            pod("app", "p", fs_group(1)),
            annotations(json!({"tenure.dev/strip": "fsGroup"})),
        ),
    ];
    assert_eq!(allowed(&check("", &objects)), [true, true]);
    assert_eq!(allowed(&check("--stock", &objects)), [false, false]);
    let report = check("--platform openshift", &objects);
    assert_eq!(allowed(&report), [true, false]);
    assert_eq!(
        report["results"][0]["patch"],
        json!([{"op": "remove", "path": "/spec/template/spec/securityContext/fsGroup"}])
    );
}

#[test]
fn the_later_of_two_rivals_is_denied_and_only_added_claims_conflict() {
    let rivals = [claim("a", "first", "c1"), claim("b", "second", "c1")];
    assert_eq!(allowed(&check("", &rivals)), [true, false]);
    let directory = tempfile::tempdir().unwrap();
    let facts = format!(
        "--facts {}",
        write(directory.path(), "facts.yaml", stream(&rivals)).display()
    );
    assert_eq!(
        allowed(&check(
            &facts,
            &[rivals[1].clone(), claim("c", "third", "c1")]
        )),
        [true, false]
    );
    let generated = merged(
        claim("a", "", "c1"),
        json!({"metadata": {"name": null, "generateName": "c-"}}),
    );
    assert_eq!(
        allowed(&check("", &[generated.clone(), generated])),
        [true, false]
    );
    let operators = [
        eck_operator_with_config("one"),
        eck_operator_for("two", "shared"),
        eck_config("one", "namespaces: [shared]"),
    ];
    assert_eq!(allowed(&check("", &operators)), [true, false, true]);
}

#[test]
fn version_help_and_completions() {
    assert_eq!(
        tenure("--version", "").exits(0).stdout,
        format!("tenure {}\n", env!("CARGO_PKG_VERSION"))
    );
    for command in [
        "",
        "serve",
        "check",
        "fix",
        "audit",
        "status",
        "owners",
        "certs",
        "completions",
    ] {
        assert_contains(
            &tenure(&format!("{command} --help"), "").exits(0).stdout,
            &["Example"],
        );
    }
    assert_contains(
        &tenure("completions bash", "").exits(0).stdout,
        &["--deny-warnings"],
    );
}
