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
