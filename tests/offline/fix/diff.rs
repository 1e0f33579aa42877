//! `tenure fix --diff`, and the tools that apply it.

use crate::support::process::{command, run, tenure_in};
use crate::support::*;

#[test]
fn git_and_patch_apply_a_diff_whatever_the_paths_and_line_ends() {
    let files = |context: &str| {
        let text = format!(
            "apiVersion: v1\nkind: Pod\nspec:\n  securityContext: {context}\n  containers: [{{name: a}}]\nmetadata: {{name: p}}"
        );
        [
            ("deploy/crlf.yaml", text.replace('\n', "\r\n")),
            ("deploy/marked.yaml", format!("\u{feff}{text}\n")),
            ("deploy/two words.yaml", text.clone()),
            ("deploy/a\ttab.yaml", text),
        ]
    };
    for apply in ["git apply", "patch -p0"] {
        for (from, path) in [
            ("", "deploy"),
            ("", "./deploy/"),
            ("", "TOP/deploy"),
            ("other", "../deploy"),
        ] {
            let directory = tempfile::tempdir().unwrap();
            let top = directory.path();
            let shell = |line: &str, input: &str| {
                run(command("sh").current_dir(top).args(["-c", line]), input).exits(0)
            };
            shell("git init -q && mkdir other", "");
            for (name, text) in files("{fsGroup: 1}") {
                write(top, name, text);
            }
            let words = format!("fix --diff {}", path.replace("TOP", top.to_str().unwrap()));
            shell(apply, &tenure_in(&top.join(from), &words).exits(1).stdout);
            for (name, text) in files("{}") {
                assert_eq!(std::fs::read_to_string(top.join(name)).unwrap(), text);
            }
            tenure_in(&top.join(from), &words).exits(0);
        }
    }
}

#[test]
fn a_diff_of_many_documents_gives_what_fixing_in_place_does() {
    let mut random = fastrand::Rng::with_seed(12);
    let block = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: p\nspec:\n  containers:\n  - name: a\n  securityContext:\n    FIELDS";
    let flow = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [{"name": "a"}], "securityContext": {"FIELD": 5}}}"#;
    let directory = tempfile::tempdir().unwrap();
    let top = directory.path();
    for index in 0..80 {
        let mut parts = Vec::new();
        for _ in 0..random.usize(1..6) {
            let field = ["fsGroup", "runAsUser", "runAsGroup"][random.usize(..3)];
            let second = ["", "\n    seLinuxOptions:\n      type: a"][random.usize(..2)];
            parts.push(match index % 4 {
                0 | 3 => block.replace("FIELDS", &format!("{field}: 5{second}")),
                _ => flow.replace("FIELD", field),
            });
        }
        let end = ["", "\n", "\n\n\n"][random.usize(..3)];
        let items = parts.join([",", ",\n", "\n,\n\n\n\n\n\n\n"][random.usize(..3)]);
        let text = match index % 4 {
            2 => format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{items}]}}{end}"#),
            1 => parts.join("\n") + end,
            3 => {
                let item = |part: &String| format!("\n- {}", part.replace('\n', "\n  "));
                let items: String = parts.iter().map(item).collect();
                format!("apiVersion: v1\nkind: List\nitems:{items}{end}")
            }
            _ => parts.join("\n---\n") + end,
        };
        let text = text.replace('\n', ["\n", "\r\n"][random.usize(..2)]);
        for folder in ["patched", "fixed"] {
            write(top, &format!("{folder}/{index}.yaml"), &text);
        }
    }
    tenure_in(top, "fix fixed").exits(0);
    let diff = tenure_in(top, "fix --diff patched").exits(1).stdout;
    let line = "git apply && diff -r patched fixed";
    run(command("sh").current_dir(top).args(["-c", line]), diff).exits(0);
}
