//! Lists, long lines and large inputs give the same findings and edits as small files.

use tenure::yaml::{self, List, SourceFile};

use crate::manifests::PRIVILEGED;
use crate::support::*;

const PINNED: &str = "\
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  securityContext:
    runAsNonRoot: true
    runAsUser: 1001
  containers: [{name: app}]
";

/// A List as kubectl writes it, with `indent` before each dash.
fn yaml_list(objects: &[&str], indent: &str) -> String {
    let mut text = "apiVersion: v1\nitems:\n".to_owned();
    for object in objects {
        for (index, line) in object.lines().enumerate() {
            text.extend([indent, if index == 0 { "- " } else { "  " }, line, "\n"]);
        }
    }
    text + "kind: List\n"
}

/// The line and column of each finding.
fn places(input: &str) -> Vec<Value> {
    let report = tenure("check --format json -", input).exits(1).json();
    items(&report["results"])
        .iter()
        .flat_map(|result| items(&result["findings"]))
        .map(|finding| json!([finding["line"], finding["column"]]))
        .collect()
}

/// The trees of a List's items, if each can be parsed alone.
fn items_alone(text: &str) -> Option<Value> {
    let list = List::cut(yaml::split(text).unwrap()[0])?;
    list.items
        .iter()
        .map(|item| Some(json!(item.parse().ok()?.root)))
        .collect()
}

#[test]
fn a_list_is_cut_only_where_its_items_read_the_same_alone() {
    for (body, is_cut) in [
        ("items:\n- a: 1\n- b: 2\n", true),
        ("items:\r\n  - a: 1\r\n  -\r\n    b: 2\r\nc: 3\r\n", true),
        (
            "items:\n# one\n- a: |+\n    - x\n\n# two\n- b:\n  - 2\n",
            true,
        ),
        ("items:\n- {a: &x 1, b: *x}\n", true),
        ("items:\n- a: &x 1\n- b: *x\n", false),
        ("a: &x 1\nitems:\n- b: &x 2\nc: *x\n", false),
        ("items:\n- a: \"x\n- b: y\"\n", false),
        ("a: \"\nitems:\n- b: 1\nc: \"\nitems: []\n", false),
        ("items:\n- a: 1\nitems: []\n", false),
        ("items:\n- a: 1\n<<: {items: []}\n", false),
        ("items:\n- a: 1\r- b: 2\n", false),
        ("items:\n  - a: 1\rkind: Pod\n", false),
        ("items:\n- a: 1\n...\n- b: 2\n", false),
    ] {
        let text = format!("apiVersion: v1\nkind: List\n{body}");
        let alone = items_alone(&text);
        assert_eq!(alone.is_some(), is_cut, "{body:?}");
        if let Some(alone) = alone {
            let whole = yaml::split(&text).unwrap()[0].parse().unwrap().root;
            assert_eq!(alone, json!(whole)["items"], "{body:?}");
        }
    }
}

#[test]
fn findings_in_a_list_point_into_their_own_items() {
    let three = [PRIVILEGED, &PRIVILEGED.replace("true", "false"), PRIVILEGED];
    assert_eq!(
        places(&yaml_list(&three, "")),
        [json!([11, 21]), json!([29, 21])]
    );
    assert_eq!(
        places(&yaml_list(&three, "  ")),
        [json!([11, 23]), json!([29, 23])]
    );

    let shared = "apiVersion: v1\nkind: PodList\nitems:\n- spec:\n    hostPID: &on true\n    containers: [{name: a}]\n- spec:\n    hostIPC: *on\n    containers: [{name: a}]\n";
    assert_eq!(places(shared), [json!([5, 18]), json!([8, 14])]);

    let from_helm = format!("# Source: shop/list.yaml\n{}", yaml_list(&three, ""));
    assert_contains(
        &tenure("check -", from_helm).stdout,
        &["from shop/list.yaml"],
    );
}

#[test]
fn findings_in_one_long_line_count_characters() {
    // Enough that the later pods' trees are dropped, and parsed again.
    let pod = json!({"metadata": {"name": "web", "annotations": {"note": "é€".repeat(2_000)}},
        "spec": {"hostPID": true, "containers": [{"name": "app"}]}});
    let line = json!({"apiVersion": "v1", "kind": "PodList", "items": vec![pod; 100]}).to_string();
    let expected: Vec<Value> = line
        .match_indices("true")
        .map(|(at, _)| json!([2, 1 + line[..at].chars().count()]))
        .collect();
    assert_eq!(places(&format!("\n{line}")), expected);
}

#[test]
fn every_column_of_a_long_line_is_right() {
    let line = "aé€😀b".repeat(500);
    let file = SourceFile::new("-", format!("é\n{line}"));
    for (column, (at, _)) in line.char_indices().enumerate() {
        assert_eq!(file.position("é\n".len() + at), (2, column + 1));
    }
}

#[test]
fn fix_edits_items_in_place_even_if_only_their_list_names_their_kind() {
    let list = yaml_list(&[PINNED, PINNED], "");
    let implied = list
        .replace("- apiVersion: v1\n  kind: Pod\n ", "-")
        .replace("kind: List", "kind: PodList");
    for text in [list, implied] {
        let fixed = tenure("fix -", &text).exits(0).stdout;
        assert_eq!(fixed, text.replace("      runAsUser: 1001\n", ""));
    }
}

#[test]
fn only_a_list_may_be_larger_than_one_document() {
    let config_map = |mebibytes: usize| json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "x".repeat(mebibytes << 20)}});
    let refused = tenure("check --format github -", config_map(16).to_string()).exits(2);
    assert_contains(&refused.stdout, &["limit of 16 MiB"]);

    let list = json!({"apiVersion": "v1", "kind": "List", "items": vec![config_map(6); 3]});
    let accepted = tenure("check -", list.to_string()).exits(0);
    assert_contains(&accepted.stdout, &["checked 3 objects"]);

    let kindless = list.to_string().replacen("\"kind\"", "\"kin\"", 1);
    let broken = tenure("check --format github -", kindless).exits(2);
    assert_contains(&broken.stdout, &["has no kind", "one item at a time"]);
}

#[test]
fn helms_oci_preamble_is_passed_over_and_kept() {
    let preamble = "Pulled: registry.example.test/web:1.0.0\nDigest: sha256:00\n";
    let rendered = format!("{preamble}---\n{PINNED}");
    assert_eq!(places(&rendered), [json!([10, 16])]);
    assert_eq!(
        tenure("fix -", &rendered).exits(0).stdout,
        rendered.replace("    runAsUser: 1001\n", "")
    );
    // No object can hide in what looks like a preamble.
    for line_break in ["\n", "\r"] {
        let pod = PRIVILEGED.replace('\n', line_break);
        tenure("check -", format!("Pulled: x{line_break}{pod}")).exits(1);
    }
}
