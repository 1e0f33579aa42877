//! What `fix` writes, keeps and hides, so that an edit does no harm.

use super::{HEAD, pod_with};
use crate::manifests::utf16;
use crate::support::process::tenure_in;
use crate::support::*;

const CLAIM: &str = "  volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]\n";

/// Holds for either line ending, and with or without a last one.
#[track_caller]
fn assert_fixed(before: &str, after: &str, code: i32) {
    let forms: [fn(&str) -> String; 3] = [
        str::to_owned,
        |text| text.replace('\n', "\r\n"),
        |text| text.replace('\n', "\r\n").trim_end().to_owned(),
    ];
    for form in forms {
        let fixed = tenure("fix -n app -", form(before)).exits(code).stdout;
        assert_eq!(fixed.trim_end(), form(after).trim_end());
    }
}

#[test]
fn run_as_non_root_takes_the_place_of_the_last_uid() {
    let cases = [
        (
            "\n    # a\n    runAsUser: 5\n    runAsGroup: 2",
            "\n    # a\n    runAsNonRoot: true\n    runAsGroup: 2",
        ),
        (
            "\n    runAsUser: 5 # a",
            "\n    runAsNonRoot: true\n    # a",
        ),
        (" {runAsUser: 5}", " {runAsNonRoot: true}"),
        (
            " &unused { runAsUser: 5, fsGroup: 1, }",
            " &unused { runAsNonRoot: true, }",
        ),
        (
            " {\n    runAsUser: 5\n  }",
            " {\n    runAsNonRoot: true\n  }",
        ),
        (" {runAsNonRoot: yes, runAsUser: 5}", " {runAsNonRoot: yes}"),
        (
            "\n    runAsNonRoot: false # a\n    runAsUser: 5",
            "\n    runAsNonRoot: true # a",
        ),
        (
            "\n    runAsNonRoot: # a\n    runAsUser: 5",
            "\n    runAsNonRoot: true # a",
        ),
        (" {runAsUser: 5, runAsNonRoot: ~}", " {runAsNonRoot: true}"),
    ];
    for (before, after) in cases {
        let with =
            |context| format!("{HEAD}  containers: [{{name: app}}]\n  securityContext:{context}\n");
        assert_fixed(&with(before), &with(after), 0);
    }
    let aliased = |context| {
        pod_with(&format!(
            "  hostPID: &off false\n  securityContext: {{{context}}}\n"
        ))
    };
    assert_fixed(
        &aliased("runAsUser: 5, runAsNonRoot: *off"),
        &aliased("runAsNonRoot: true"),
        0,
    );

    let directory = tempfile::tempdir().unwrap();
    let saved = |field| {
        utf16(
            &pod_with(&format!("  securityContext:\n    {field}\n")),
            u16::to_be_bytes,
        )
    };
    let file = write(directory.path(), "pod.yaml", saved("runAsUser: 5"));
    tenure_in(directory.path(), "fix .").exits(0);
    assert_eq!(std::fs::read(file).unwrap(), saved("runAsNonRoot: true"));
}

#[test]
fn root_is_forbidden_for_just_the_containers_that_lose_their_uid() {
    let uid = |uid: i64| json!({"runAsUser": uid});
    let non_root = |value: bool| json!({"runAsNonRoot": value});
    let (none, empty, in_range) = (Value::Null, json!({}), uid(1_000_650_001));
    // The security contexts of the pod and of its two containers, before and after.
    let cases = [
        (
            json!([none, uid(5), none]),
            json!([none, non_root(true), none]),
        ),
        (
            json!([uid(5), uid(6), none]),
            json!([non_root(true), empty, none]),
        ),
        (
            json!([non_root(true), uid(5), none]),
            json!([non_root(true), empty, none]),
        ),
        (
            json!([non_root(false), uid(5), none]),
            json!([non_root(false), non_root(true), none]),
        ),
        (
            json!([uid(5), non_root(false), none]),
            json!([non_root(true), non_root(true), none]),
        ),
        (
            json!([in_range, uid(5), none]),
            json!([in_range, empty, none]),
        ),
        (
            json!([uid(5), uid(0), none]),
            json!([empty, uid(0), non_root(true)]),
        ),
        (
            json!([uid(5), uid(0), empty]),
            json!([empty, uid(0), non_root(true)]),
        ),
        (
            json!([uid(5), merged(uid(0), non_root(false)), none]),
            json!([non_root(true), merged(uid(0), non_root(false)), none]),
        ),
    ];
    let with = |contexts: &Value| {
        let container = |name, index| {
            merged(
                json!({"name": name}),
                json!({"securityContext": contexts[index]}),
            )
        };
        let containers =
            json!({"initContainers": [container("init", 1)], "containers": [container("app", 2)]});
        deployment(
            "app",
            "d",
            merged(containers, json!({"securityContext": contexts[0]})),
        )
    };
    for (before, after) in cases {
        for written in [format!("{}", with(&before)), format!("{:#}", with(&before))] {
            let fixed = tenure("fix --uid-range 1000650000/10000 -", written).stdout;
            assert_eq!(
                serde_json::from_str::<Value>(&fixed).unwrap(),
                with(&after),
                "{before}"
            );
        }
    }
    let root = "  - {name: root, securityContext: {runAsUser: 0}}\n";
    assert_fixed(
        &format!(
            "{HEAD}  securityContext:\n    runAsUser: 5\n  containers:\n{root}  - name: app\n"
        ),
        &format!(
            "{HEAD}  securityContext: {{}}\n  containers:\n{root}  - securityContext: {{runAsNonRoot: true}}\n    name: app\n"
        ),
        1,
    );
}

#[test]
fn a_namespace_that_assigns_no_uid_gets_no_root_and_windows_gets_no_linux_setting() {
    let objects = [
        merged(namespace("app"), mode("warn")),
        pod("app", "p", container(json!({"runAsUser": 5}))),
    ];
    let fixed = read_objects(&tenure("fix -", stream(&objects)).exits(0).stdout).unwrap();
    assert_eq!(
        fixed[1],
        pod("app", "p", container(json!({"runAsNonRoot": true})))
    );
    let windows = pod_with("  os: {name: windows}\n  securityContext: {runAsUser: 5}\n");
    assert!(!tenure("fix -", windows).stdout.contains("runAsNonRoot"));
}

#[test]
fn a_field_stays_if_its_safeguard_cant_be_written() {
    for lines in [
        "  securityContext: {runAsUser: 5, runAsNonRoot: &off false}\n  hostPID: *off\n",
        "  overhead: &base {runAsNonRoot: false}\n  securityContext: {<<: *base, runAsUser: 5}\n",
        "  overhead: &base {runAsUser: 0}\n  securityContext: {<<: *base, runAsUser: 5}\n",
        "  overhead: &groups [7]\n  securityContext: {fsGroup: 5, supplementalGroups: *groups}\n",
    ] {
        let written = pod_with(&[lines, CLAIM].concat());
        let output = tenure("fix -n app -", &written).exits(1);
        assert_eq!(output.stdout, written);
        assert_contains(&output.stderr, &["input/unsafe-edit"]);
    }
}

#[test]
fn a_removed_fs_group_moves_to_the_supplemental_groups() {
    let cases = [
        ("", "supplementalGroups: [5]"),
        ("supplementalGroups:", "supplementalGroups: [5]"),
        (
            "supplementalGroups: null # a",
            "supplementalGroups: [5] # a",
        ),
        ("supplementalGroups: []", "supplementalGroups: [5]"),
        (
            "supplementalGroups: [7, 8] # a",
            "supplementalGroups: [7, 8, 5] # a",
        ),
        (
            "supplementalGroups: [\n      7,\n    ]",
            "supplementalGroups: [\n      7,\n      5,\n    ]",
        ),
        (
            "supplementalGroups:\n    - 7 # a",
            "supplementalGroups:\n    - 7 # a\n    - 5",
        ),
        (
            "supplementalGroups:\n      - 7",
            "supplementalGroups:\n      - 7\n      - 5",
        ),
        ("supplementalGroups: [5]", "supplementalGroups: [5]"),
    ];
    let with = |lines: String| {
        format!(
            "{}  securityContext:\n    {}\n",
            pod_with(CLAIM),
            lines.trim_end()
        )
    };
    for (before, after) in cases {
        assert_fixed(
            &with(format!("fsGroup: 5\n    {before}")),
            &with(after.to_owned()),
            0,
        );
    }
    assert_fixed(
        &with("fsGroup: 0\n    runAsGroup: 2".to_owned()),
        &with("runAsGroup: 2".to_owned()),
        0,
    );

    let share = std::fs::read_to_string(repository("tests/faults/nfs-group.yaml")).unwrap();
    let moved = share.replace("fsGroup: 5555", "supplementalGroups: [5555]");
    assert_fixed(&share, &moved, 0);
    let [share, moved] = [share, moved].map(|text| read_objects(&text).unwrap()[0].to_string());
    assert_fixed(&share, &moved, 0);
}

#[test]
fn a_pod_with_a_persistent_volume_is_fixed_only_in_a_namespace_that_the_user_names() {
    let unplaced = pod_with(&format!("  securityContext: {{runAsUser: 5}}\n{CLAIM}"));
    let placed = unplaced.replace("name: p}", "name: p, namespace: shop}");
    for (written, flags, advised) in [
        (&unplaced, "", "NAMESPACE"),
        (&placed, "", "shop"),
        (&placed, "-n other", "shop"),
    ] {
        let output = tenure(&format!("fix {flags} -"), written).exits(1);
        assert_eq!(output.stdout, *written);
        assert_contains(
            &output.stderr,
            &[
                "has a persistent volume",
                "--cluster",
                &format!("--namespace={advised}"),
            ],
        );
    }
    for (written, flags) in [(&unplaced, "-n default"), (&placed, "-n shop")] {
        let fixed = written.replace("runAsUser: 5", "runAsNonRoot: true");
        assert_eq!(
            tenure(&format!("fix {flags} -"), written).exits(0).stdout,
            fixed
        );
    }
}

#[test]
fn a_diff_shows_nothing_of_a_secret() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata:\n  password: hunter2\n";
    let (before, after) = (
        pod("app", "p", fs_group(1)),
        pod("app", "p", json!({"securityContext": {}})),
    );
    let diff = tenure(
        "fix --diff -",
        format!("{secret}---\n{before}\n---\n{secret}"),
    )
    .exits(1)
    .stdout;
    assert_eq!(
        diff,
        format!("--- -\n+++ -\n@@ -6,3 +6,3 @@\n ---\n-{before}\n+{after}\n ---\n")
    );

    let list = |first: &str, second: &Value| {
        format!(r#"{{"apiVersion":"v1","kind":"List","items":[{first},{second}]}}"#)
    };
    let diff = tenure(
        "fix --diff -",
        list(&read_objects(secret).unwrap()[0].to_string(), &before),
    )
    .exits(1)
    .stdout;
    assert_contains(
        &diff,
        &[
            &format!("\n-{}\n", list("(hidden)", &before)),
            &format!("\n+{}\n", list("(hidden)", &after)),
        ],
    );
    assert!(!diff.contains("hunter2"));
}
