//! What `check` says of a namespace whose range it doesn't know, or that Tenure doesn't enforce.

use std::collections::BTreeSet;

use tenure::model::{Block, IdRange};

use crate::support::*;

/// Each number that is long enough to be from a range, and each pair of SELinux categories.
fn ids_and_levels(text: &str) -> BTreeSet<&str> {
    let numbers = text
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| word.len() >= 10 && word.bytes().all(|byte| byte.is_ascii_digit()));
    let levels = text.split("s0:").skip(1).filter_map(|rest| {
        let categories = rest
            .split(|c: char| !matches!(c, 'c' | ',' | '0'..='9'))
            .next()?;
        categories.contains(",c").then_some(categories)
    });
    numbers.chain(levels).collect()
}

#[test]
fn no_report_shows_an_id_or_level_that_the_input_lacks() {
    let cases = sample(crate::conformance::cases(), 3);
    let volume =
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    let copied = merged(
        pod("app", "copied", fs_group(1_000_650_000)),
        annotations(json!({"openshift.io/scc": "restricted-v2"})),
    );
    let user_namespace = merged(
        pod("app", "mapped", json!({"hostUsers": false})),
        annotations(json!({"openshift.io/required-scc": "restricted-v2"})),
    );
    let pods = [pod("app", "database", volume), copied, user_namespace];
    // SARIF quotes the rules' examples.
    let examples = std::fs::read_to_string(repository("docs/rules.md")).unwrap();
    let runs = [
        ("check --format text", "enforce"),
        ("check --format json", "enforce"),
        ("check --format sarif", "enforce"),
        ("check --format junit", "enforce"),
        ("check --format github", "enforce"),
        ("check --format json", "warn"),
        ("check --format json --stock", "enforce"),
        ("fix", "enforce"),
    ];
    for (index, (command, tenure_mode)) in runs.into_iter().enumerate() {
        // The soak gives each run every case. Otherwise they share a third of the cases out.
        let shares = runs.len() / rounds(1, runs.len());
        let share = cases.iter().skip(index % shares).step_by(shares);
        let home = merged(namespace("app"), mode(tenure_mode));
        let input = stream([&home]) + &stream(share.map(|case| &case["pod"]).chain(&pods));
        let output = tenure(&format!("{command} -n app -"), &input);
        let report = output.stdout + &output.stderr;
        assert!(report.contains("the namespace"), "{command}");
        // A report may cut a quoted line short, and a number with it.
        let made_up: Vec<&str> = ids_and_levels(&report)
            .into_iter()
            .filter(|id| !input.contains(id) && !examples.contains(id))
            .collect();
        assert_eq!(made_up, [""; 0], "{command}");
        assert!(
            !report.contains(&IdRange::UNKNOWN.min.to_string()),
            "{command}"
        );
        assert!(
            !report.contains("0unknown") && !report.contains('\0'),
            "{command}"
        );
    }
}

#[test]
fn ids_that_the_namespaces_name_gives_pass_only_where_they_are_real() {
    let block = Block::for_name("app");
    let directory = tempfile::tempdir().unwrap();
    let scoped = write(directory.path(), "tenure.yaml", "namespaces: [app]");
    for context in [
        json!({"runAsUser": block.uids().min}),
        json!({"fsGroup": block.uids().min}),
        json!({"seLinuxOptions": {"level": block.level()}}),
    ] {
        let input = stream(&[pod("app", "web", json!({"securityContext": context}))]);
        let check = |flags: &str| tenure(&format!("check --strip none {flags} -"), &input);
        check("").exits(1);
        check(&format!("--uid-range {}", block.uids())).exits(0);
        check(&format!("--config {}", scoped.display())).exits(0);
    }
}

#[test]
fn with_no_range_a_uid_is_called_pinned_and_a_default_is_null() {
    let pinned = pod("app", "web", container(json!({"runAsUser": 999})));
    assert_contains(
        &tenure("check -", stream(&[pinned])).exits(1).stdout,
        &["sets runAsUser: 999, which pins a UID", "pass --uid-range"],
    );
    let plain = pod("app", "web", json!({}));
    let report = tenure("check --format json -", stream(&[plain]))
        .exits(0)
        .json();
    assert_contains(
        &report["results"][0]["patch"].to_string(),
        &[
            r#""runAsUser":null"#,
            r#""fsGroup":null"#,
            r#""level":null"#,
        ],
    );
}

#[test]
fn openshift_refuses_an_unstripped_pod_whatever_tenures_mode() {
    let check = |platform: &str, name: &str, tenure_mode: &str| {
        let objects = [
            merged(namespace(name), mode(tenure_mode)),
            deployment(name, "web", fs_group(999)),
        ];
        tenure(&format!("check --platform {platform} -"), stream(&objects))
    };
    check("openshift", "app", "enforce").exits(0);
    for (name, tenure_mode) in [
        ("app", "warn"),
        ("app", "off"),
        ("openshift-logging", "enforce"),
    ] {
        check("kubernetes", name, tenure_mode).exits(0);
        let report = check("openshift", name, tenure_mode).exits(1).stdout;
        assert_contains(
            &report,
            &["error[scc/fsGroup]", "which `tenure fix` removes"],
        );
        let objects = [
            merged(namespace(name), mode(tenure_mode)),
            deployment(name, "web", fs_group(999)),
        ];
        let fixed = tenure("fix --platform openshift -", stream(&objects)).exits(0);
        assert!(!fixed.stdout.contains("fsGroup"), "{}", fixed.stdout);
    }
}

#[test]
fn pod_security_sees_a_pod_with_the_defaults_that_it_gets() {
    let check = |flags: &str, tenure_mode: &str| {
        let restricted = labels(json!({"pod-security.kubernetes.io/enforce": "restricted"}));
        let home = merged(merged(namespace("app"), mode(tenure_mode)), restricted);
        tenure(
            &format!("check {flags} -"),
            stream(&[
                home,
                deployment("app", "web", json!({})),
                pod("app", "web", json!({})),
            ]),
        )
    };
    check("", "enforce").exits(0);
    check("--platform openshift", "warn").exits(0);
    for tenure_mode in ["warn", "off"] {
        assert_contains(
            &check("", tenure_mode).exits(1).stdout,
            &[
                "error[pod-security/enforce]",
                "doesn't set runAsNonRoot: true",
            ],
        );
    }
}
