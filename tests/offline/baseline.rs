//! Adopting `tenure check` gradually: baselines, and findings that CI systems can follow.

use crate::repositories::{DEPLOYMENT, folder_with};
use crate::support::*;

#[test]
fn a_baseline_survives_moved_lines_and_fails_on_anything_new() {
    let folder = folder_with(&[("app/web.yaml", DEPLOYMENT)]);
    let at = folder.path();
    tenure_in(at, "check app --baseline missing.json").exits(2);
    tenure_in(at, "check app --write-baseline known.json").exits(0);
    let check = |content: &str, code| {
        write(at, "app/web.yaml", content);
        let output = tenure_in(at, "check app --baseline known.json --format json");
        output.exits(code)
    };

    let reordered = DEPLOYMENT.replace("      - name", "      - {name: first}\n      - name");
    let report = check(&format!("# moved\n\n{reordered}"), 0).json();
    assert_eq!(report["summary"]["baselined"], 1);
    assert_eq!(report["results"][0]["allowed"], false);

    for changed in [
        format!("{DEPLOYMENT}          runAsUser: 0\n"),
        format!("{DEPLOYMENT}---\n{DEPLOYMENT}"),
        DEPLOYMENT.replace("{name: web}", "{name: api}"),
        DEPLOYMENT.replace("- name: web", "- name: api"),
    ] {
        assert_eq!(check(&changed, 1).json()["summary"]["denied"], 1);
    }
    let mended = check(&DEPLOYMENT.replace("true", "false"), 0);
    assert_contains(&mended.stderr, &["1 finding that this run lacks"]);
}

#[test]
fn a_baseline_never_accepts_an_object_that_cant_be_read() {
    let folder = folder_with(&[("web.yaml", &DEPLOYMENT.replace("true", "[1]"))]);
    tenure_in(folder.path(), "check web.yaml --write-baseline known.json").exits(1);
}

#[test]
#[cfg_attr(no_helm, ignore = "needs Helm and kubectl")]
fn a_baseline_survives_a_charts_random_names_and_another_working_directory() {
    let template = DEPLOYMENT.replace("web", "w{{ randAlpha 9 | lower }}");
    let chart = "apiVersion: v2\nname: shop\nversion: 1.0.0\n";
    let folder = folder_with(&[("a/Chart.yaml", chart), ("a/templates/web.yaml", &template)]);
    let at = folder.path();
    tenure_with_tools(at, "check . --write-baseline known.json").exits(0);
    tenure_with_tools(&at.join("a"), "check . --baseline ../known.json").exits(0);
    std::fs::rename(at.join("a"), at.join("b")).unwrap();
    tenure_with_tools(at, "check . --baseline known.json").exits(1);
}

#[test]
fn equal_findings_have_distinct_fingerprints_and_case_names_that_survive_a_move() {
    let twice = format!("{DEPLOYMENT}---\n{DEPLOYMENT}");
    let fingerprints = |input: &str| -> Vec<Value> {
        let log = tenure("check --format sarif -", input).exits(1).json();
        let results = items(&log["runs"][0]["results"]).iter();
        results
            .map(|result| result["partialFingerprints"].clone())
            .collect()
    };
    let before = fingerprints(&twice);
    assert_ne!(before[0], before[1]);
    assert_eq!(before, fingerprints(&format!("# moved\n{twice}")));
    assert_contains(
        &tenure("check --format junit -", &twice).stdout,
        &[
            "\"Deployment default/web\"",
            "\"Deployment default/web (2)\"",
        ],
    );
    assert_contains(
        &tenure("check --format short -", &twice).stderr,
        &["by rule: 2 scc/privileged\n"],
    );
}

#[test]
fn another_host_path_is_a_new_finding() {
    let with_path =
        |path| format!("{DEPLOYMENT}      volumes: [{{name: a, hostPath: {{path: {path}}}}}]");
    let folder = folder_with(&[("web.yaml", &with_path("/var/log"))]);
    tenure_in(folder.path(), "check web.yaml --write-baseline known.json").exits(0);
    write(folder.path(), "web.yaml", with_path("/"));
    tenure_in(folder.path(), "check web.yaml --baseline known.json").exits(1);
}

#[test]
fn a_baseline_replaces_only_a_baseline() {
    let folder = folder_with(&[("a.yaml", DEPLOYMENT), ("b.yaml", DEPLOYMENT)]);
    let at = folder.path();
    tenure_in(at, "check --write-baseline a.yaml b.yaml").exits(2);
    assert_eq!(
        std::fs::read_to_string(at.join("a.yaml")).unwrap(),
        DEPLOYMENT
    );
    for _ in 0..2 {
        tenure_in(at, "check --write-baseline known.json b.yaml").exits(0);
    }
}
