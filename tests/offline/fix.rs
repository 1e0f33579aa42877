//! `tenure fix`, through the command line.

mod component;
mod diff;
mod kustomize;
mod safeguards;
mod values;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::manifests::utf16;
use crate::support::process::tenure_in;
use crate::support::*;

const HEAD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n";
const TAIL: &str = "  containers: [{name: app}]\n";

fn pod_with(lines: &str) -> String {
    [HEAD, lines, TAIL].concat()
}

#[test]
fn only_the_refused_fields_go() {
    let cases = [
        (
            "  securityContext:\n    # why\n    fsGroup: 1\n\n    runAsGroup: 2\n",
            "  securityContext:\n    # why\n\n    runAsGroup: 2\n",
        ),
        (
            "  securityContext:\n    fsGroup: 1  # why\n    runAsGroup: 2\n",
            "  securityContext:\n    # why\n    runAsGroup: 2\n",
        ),
        (
            "  securityContext:\n    'fsGroup': !!int 1\n    runAsUser:\n      5\n",
            "  securityContext:\n    runAsNonRoot: true\n",
        ),
        (
            "  securityContext:  # why\n    fsGroup: 1 # so\n",
            "  securityContext: {}  # why\n    # so\n",
        ),
        (
            "  securityContext:\n    seLinuxOptions: # a\n      # b\n      level: \"s0#x\" # c\n      type: t\n    runAsGroup: 2\n",
            "  securityContext:\n    # a\n      # b\n      # c\n    runAsGroup: 2\n",
        ),
        (
            "  securityContext:\n    seLinuxOptions: {}\n    runAsGroup: 2\n",
            "  securityContext:\n    runAsGroup: 2\n",
        ),
        (
            "  securityContext: {fsGroup: 1}\n",
            "  securityContext: {}\n",
        ),
        (
            "  securityContext: {fsGroup: 1, runAsGroup: 2, runAsUser: 3} # why\n",
            "  securityContext: {runAsGroup: 2, runAsNonRoot: true} # why\n",
        ),
        (
            "  securityContext: { runAsGroup: 2, fsGroup: 1, seLinuxOptions: {type: t, level: s0} }\n",
            "  securityContext: { runAsGroup: 2 }\n",
        ),
        (
            "  securityContext: {\n    runAsGroup: 2, # kept\n    fsGroup: 1\n  }\n",
            "  securityContext: {\n    runAsGroup: 2 # kept\n  }\n",
        ),
        (
            "  priority: &id 7\n  securityContext: &unused\n    fsGroup: *id\n",
            "  priority: &id 7\n  securityContext: &unused {}\n",
        ),
    ];
    for (before, after) in cases {
        assert_eq!(
            tenure("fix -", pod_with(before)).exits(0).stdout,
            pod_with(after)
        );
        let crlf = |text: String| text.replace('\n', "\r\n");
        assert_eq!(
            tenure("fix -", crlf(pod_with(before))).exits(0).stdout,
            crlf(pod_with(after))
        );
    }
}

#[test]
fn json_stays_json() {
    let with = |context: Value| json!({"apiVersion": "v1", "kind": "List", "items": vec![pod("app", "p", json!({"securityContext": context})); 2]});
    let (before, after) = (
        with(
            json!({"fsGroup": 1, "runAsGroup": 2, "runAsUser": 3, "seLinuxOptions": {"type": "t"}}),
        ),
        with(json!({"runAsGroup": 2, "runAsNonRoot": true})),
    );
    assert_eq!(
        tenure("fix -", format!("{before}")).exits(0).stdout,
        format!("{after}")
    );
    assert_eq!(
        tenure("fix -", format!("{before:#}")).exits(0).stdout,
        format!("{after:#}")
    );
}

#[test]
fn an_edit_that_isnt_safe_is_refused() {
    let cases = [
        (
            "  securityContext: &shared {runAsUser: 5}\n  initContainers: [{name: i, securityContext: *shared}]\n",
            "anchor",
        ),
        (
            "  overhead: &base {fsGroup: 5}\n  securityContext:\n    <<: *base\n",
            "anchor",
        ),
        (
            "  securityContext:\n    fsGroup: &id 5\n    runAsGroup: *id\n",
            "anchor",
        ),
        (
            "  securityContext:\n    fsGroup: 5\n    fsGroup: 6\n",
            "duplicate key",
        ),
    ];
    for (lines, reason) in cases {
        let output = tenure("fix -", pod_with(lines)).exits(1);
        assert_eq!(output.stdout, pod_with(lines));
        assert_contains(&output.stderr, &["input/unsafe-edit", reason]);
    }
}

#[test]
fn files_are_replaced_as_they_were_saved_and_a_diff_changes_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let (at, before, after) = (
        directory.path(),
        pod_with("  securityContext: {fsGroup: 1}\n"),
        pod_with("  securityContext: {}\n"),
    );
    let (wide, marked) = (
        write(at, "real/wide.yaml", utf16(&before, u16::to_le_bytes)),
        write(at, "marked.yaml", format!("\u{feff}{before}")),
    );
    let latin = [b"# caf\xe9\n", before.as_bytes()].concat();
    write(at, "latin.yaml", &latin);
    std::fs::set_permissions(&wide, std::fs::Permissions::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink(&wide, at.join("link.yaml")).unwrap();

    let diff = tenure_in(at, "fix --diff marked.yaml").exits(1).stdout;
    assert_contains(
        &diff,
        &[
            "--- ./marked.yaml\n+++ ./marked.yaml\n",
            "-  securityContext: {fsGroup: 1}\n+  securityContext: {}\n",
        ],
    );
    assert_contains(
        &tenure_in(at, "fix link.yaml marked.yaml latin.yaml")
            .exits(1)
            .stderr,
        &["removed 2 fields from 2 files", "not valid UTF-8"],
    );
    assert_eq!(
        std::fs::read(&wide).unwrap(),
        utf16(&after, u16::to_le_bytes)
    );
    assert_eq!(
        std::fs::read_to_string(marked).unwrap(),
        format!("\u{feff}{after}")
    );
    assert_eq!(std::fs::read(at.join("latin.yaml")).unwrap(), latin);
    assert!(at.join("link.yaml").is_symlink());
    assert_eq!(wide.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn what_a_grant_allows_stays_and_a_broken_stream_gives_no_output() {
    let granted = stream(&[
        pod("app", "p", fs_group(1)),
        binding("tenure:scc:anyuid", &account("app"), None),
    ]);
    assert_eq!(tenure("fix -", &granted).exits(0).stdout, granted);
    assert_eq!(
        tenure("fix --exit-zero -", granted + "---\nkind: [")
            .exits(2)
            .stdout,
        ""
    );
}

/// Renders a chart through the plugin, with Helm's own files in `home`.
fn helm_template(home: &Path, chart: &Path, flags: &[&str]) -> Vec<Value> {
    let helm = || {
        let mut helm = process::tool("helm");
        helm.envs(
            ["HELM_DATA_HOME", "HELM_CONFIG_HOME", "HELM_CACHE_HOME"].map(|name| (name, home)),
        );
        helm.env("PATH", Path::new(process::TENURE).parent().unwrap());
        helm
    };
    if !home.join("plugins").exists() {
        run(
            helm()
                .args(["plugin", "install"])
                .arg(repository("helm-plugin")),
            "",
        )
        .exits(0);
    }
    let words = ["-n", "shop", "--post-renderer", "tenure"];
    read_objects(
        &run(
            helm()
                .args(["template", "r"])
                .arg(chart)
                .args(words)
                .args(flags),
            "",
        )
        .exits(0)
        .stdout,
    )
    .unwrap()
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm")]
fn it_works_as_a_helm_post_renderer() {
    let directory = tempfile::tempdir().unwrap();
    let at = directory.path();
    let render = |template: &str| {
        write(
            at,
            "chart/Chart.yaml",
            "{apiVersion: v2, name: shop, version: 1.0.0}",
        );
        write(at, "chart/templates/all.yaml", template);
        helm_template(at, &at.join("chart"), &[])
    };
    let refused = pod_with("  hostPID: true\n  securityContext: {fsGroup: 1, runAsGroup: 2}\n");
    assert_eq!(
        render(&refused)[0]["spec"]["securityContext"],
        json!({"runAsGroup": 2})
    );
    let hook = pod_with("").replace("name: p", "name: p, annotations: {helm.sh/hook: test}");
    assert_eq!(render(&hook), read_objects(&hook).unwrap());
    for nothing in ["", "# a comment\n", "{{ if false }}kind: Pod{{ end }}"] {
        assert_eq!(render(nothing), [] as [Value; 0]);
    }

    let database = |flags| {
        let objects = helm_template(at, &repository("tests/faults/chart-with-grant"), flags);
        objects[1]["spec"]["template"]["spec"]["securityContext"].clone()
    };
    assert_eq!(database(&[]), json!({"runAsUser": 999, "fsGroup": 999}));
    let elsewhere = ["--post-renderer-args=--namespace=other"];
    assert_eq!(
        database(&elsewhere),
        json!({"runAsNonRoot": true, "supplementalGroups": [999]})
    );
    let granted = [
        "--post-renderer-args=--namespace=shop",
        "--post-renderer-args=--platform=openshift",
    ];
    assert_eq!(
        database(&granted),
        json!({"runAsUser": 999, "fsGroup": 999})
    );
}

#[test]
fn empty_input_fails_unless_it_is_allowed() {
    for flags in ["", "--exit-zero"] {
        assert_eq!(tenure(&format!("fix - {flags}"), "").exits(2).stdout, "");
    }
    assert_eq!(
        tenure("fix - --allow-empty", "").exits(0).stdout,
        "# no objects\n"
    );
    assert_eq!(
        tenure("fix - --allow-empty --exit-zero", "Error: chart not found")
            .exits(2)
            .stdout,
        ""
    );
}

#[test]
#[cfg_attr(no_shared, ignore = "needs ../shared")]
fn clearml_is_left_with_only_its_privileged_init_container() {
    let chart = shared("upstream/charts/clearml--clearml.yaml");
    let denied = |input: &str| {
        let report = tenure("check --stock -n app --format json -", input)
            .exits(1)
            .json();
        items(&report["results"])
            .iter()
            .filter(|result| result["allowed"] == false)
            .cloned()
            .collect::<Vec<_>>()
    };
    let written = std::fs::read_to_string(chart).unwrap();
    let before = denied(&written);
    let names: Vec<&str> = before.iter().map(|result| text(&result["name"])).collect();
    assert_eq!(
        names,
        [
            "rel-mongodb",
            "clearml-elastic-master",
            "rel-redis-master",
            "rel-zwwdz-test"
        ]
    );
    for finding in before.iter().flat_map(|result| items(&result["findings"])) {
        let line = written
            .lines()
            .nth(usize::try_from(finding["line"].as_u64().unwrap()).unwrap() - 1)
            .unwrap();
        assert_contains(line, &[text(&finding["path"]).rsplit('/').next().unwrap()]);
    }
    let after = denied(&tenure("fix --stock -n app -", &written).exits(1).stdout);
    assert_eq!(after.len(), 1);
    assert!(items(&after[0]["findings"]).iter().all(|finding| {
        text(&finding["message"]).starts_with("init container \"configure-sysctl\"")
    }));
}

#[test]
#[cfg_attr(no_shared, ignore = "needs ../shared")]
fn real_charts_lose_only_refused_fields_and_only_once() {
    fn without_strippable(value: &Value) -> Value {
        let is_kept = |(key, value): &(String, Value)| {
            ![
                "fsGroup",
                "runAsUser",
                "seLinuxOptions",
                "runAsNonRoot",
                "supplementalGroups",
            ]
            .contains(&key.as_str())
                && !value.is_null()
                && *value != json!({})
        };
        match value {
            Value::Array(items) => items.iter().map(without_strippable).collect(),
            Value::Object(fields) => fields
                .iter()
                .map(|(key, value)| (key.clone(), without_strippable(value)))
                .filter(is_kept)
                .collect(),
            other => other.clone(),
        }
    }
    let mut changed = 0;
    for file in sample(real_charts(), 4) {
        let before = std::fs::read_to_string(file).unwrap();
        let first = tenure("fix -n app -", &before);
        assert!(
            first.code < 2
                && !first.stderr.contains("unsafe-edit")
                && !first.stderr.contains("wider strip"),
            "{}",
            first.stderr
        );
        let [old, new] = [&before, &first.stdout]
            .map(|text| without_strippable(&read_objects(text).unwrap().into()));
        assert_eq!(old, new);
        let other_lines = |text: &str| -> Vec<String> {
            let words = ["securityContext", "runAsNonRoot", "supplementalGroups"];
            let is_other = |line: &&str| !words.iter().any(|word| line.contains(word));
            text.lines().filter(is_other).map(str::to_owned).collect()
        };
        let mut remaining = other_lines(&before).into_iter();
        for line in other_lines(&first.stdout) {
            let is_group = line
                .trim_start()
                .strip_prefix("- ")
                .is_some_and(|item| item.parse::<u32>().is_ok());
            assert!(
                is_group || remaining.any(|kept| kept.ends_with(line.trim_start())),
                "{line} was added"
            );
        }
        assert_eq!(tenure("fix -n app -", &first.stdout).stdout, first.stdout);
        changed += usize::from(first.stdout != before);
    }
    assert!(changed > rounds(10, 60), "{changed}");
}

#[test]
fn a_container_keeps_the_uid_that_saves_it_from_the_pods_root() {
    let written = stream(&[pod(
        "app",
        "p",
        merged(
            container(json!({"runAsUser": 1000})),
            json!({"securityContext": {"runAsUser": 0}}),
        ),
    )]);
    assert_eq!(tenure("fix -", &written).exits(1).stdout, written);
}
