//! SARIF 2.1.0, for code scanning.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Annotation, Identity, Report, Streamed};
use crate::rules::catalog;
use crate::text::stable_digest;

const NOT_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

#[derive(Serialize)]
struct Log<Results> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    runs: [Run<Results>; 1],
    version: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Run<Results> {
    column_kind: &'static str,
    invocations: Value,
    results: Results,
    tool: Value,
}

pub fn render(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let used: BTreeSet<&str> = report
        .annotations()
        .map(|annotation| annotation.rule)
        .collect();
    let rule = |id| descriptor(id, env!("CARGO_PKG_REPOSITORY"));
    let driver = json!({"name": "tenure", "version": env!("CARGO_PKG_VERSION"), "rules": used.into_iter().map(rule).collect::<Value>()});
    let log = Log {
        schema: "https://json.schemastore.org/sarif-2.1.0.json",
        runs: [Run {
            column_kind: "unicodeCodePoints",
            invocations: json!([{"executionSuccessful": report.is_whole()}]),
            results: Streamed(|| results(report)),
            tool: json!({"driver": driver}),
        }],
        version: "2.1.0",
    };
    serde_json::to_writer_pretty(&mut *out, &log)?;
    writeln!(out)
}

/// A `reportingDescriptor`. Its `helpUri` must be absolute, so it leads to `docs/rules.md` only if
/// the crate names its repository. Otherwise it leads to the rule's upstream, if there is one.
fn descriptor(id: &str, repository: &str) -> Value {
    let rule = catalog::doc_of(id);
    let help_uri = if repository.is_empty() {
        rule.upstream.map(str::to_owned)
    } else {
        Some(format!(
            "{repository}/blob/HEAD/docs/rules.md#{}",
            rule.anchor()
        ))
    };
    let help = json!({"text": rule.text(), "markdown": rule.markdown()});
    let fields = [
        ("id", json!(id)),
        ("shortDescription", message(&format!("{}.", rule.what))),
        (
            "fullDescription",
            message(&format!("{}. {}", rule.what, rule.why)),
        ),
        ("help", help),
    ];
    fields
        .into_iter()
        .chain(help_uri.map(|uri| ("helpUri", json!(uri))))
        .collect()
}

/// A `file:` URI for an absolute path, and else a relative reference.
fn uri(file: &str, is_on_windows: bool) -> String {
    let encode = |path| utf8_percent_encode(path, NOT_IN_A_PATH);
    if is_on_windows && let Some((drive, path)) = file.split_once(":/") {
        let drive = drive.trim_start_matches("//?/");
        format!("file:///{drive}:/{}", encode(path))
    } else if is_on_windows && file.starts_with("//") {
        format!("file:{}", encode(file))
    } else if file.starts_with('/') {
        format!("file://{}", encode(file))
    } else {
        encode(file.trim_start_matches("./")).to_string()
    }
}

fn message(markdown: &str) -> Value {
    json!({"text": markdown.replace('`', ""), "markdown": markdown})
}

/// Code scanning follows a result from commit to commit by its fingerprint. Equal findings are numbered.
fn results<'a>(report: &'a Report) -> impl Iterator<Item = Value> + 'a {
    let mut seen: HashMap<String, usize> = HashMap::new();
    let numbered = move |annotation: Annotation| {
        let digest = match annotation.about {
            Some((verdict, finding)) => Identity::of(verdict, finding).digest(),
            None => stable_digest(annotation.place.map_or("", |(file, ..)| file)),
        };
        let number = seen.entry(digest.clone()).or_default();
        *number += 1;
        result(annotation, &format!("{digest}:{number}"))
    };
    report.annotations().map(numbered)
}

fn result(annotation: Annotation, fingerprint: &str) -> Value {
    let text = annotation.text();
    let physical = annotation.place.map(|(file, line, column)| {
        let uri = uri(file, cfg!(windows));
        (
            "physicalLocation",
            json!({"artifactLocation": {"uri": uri}, "region": {"startLine": line, "startColumn": column}}),
        )
    });
    let logical = annotation.object.map(|name| {
        (
            "logicalLocations",
            json!([{"fullyQualifiedName": name, "kind": "resource"}]),
        )
    });
    json!({
        "ruleId": annotation.rule,
        "level": if annotation.is_error { "error" } else { "warning" },
        "message": {"text": text},
        "partialFingerprints": {"tenure/v1": fingerprint},
        "locations": [physical.into_iter().chain(logical).collect::<Value>()],
    })
}

#[cfg(test)]
mod tests {
    #![allow(clippy::unwrap_used, clippy::indexing_slicing)]

    use super::*;

    #[test]
    fn a_rule_is_described_by_its_doc() {
        let rule = descriptor("scc/fsGroup", "");
        assert_eq!(
            rule["shortDescription"]["text"],
            "An fsGroup outside the ranges."
        );
        for (pointer, part) in [
            ("/fullDescription/text", "ranges. The kubelet gives"),
            ("/help/text", "\nFix: Remove"),
            (
                "/help/text",
                "\n- spec: {securityContext: {fsGroup: 999}}\n",
            ),
            ("/help/markdown", "```diff\n"),
            ("/helpUri", "/group/mustrunas.go"),
        ] {
            let text = rule.pointer(pointer).unwrap().as_str().unwrap();
            assert!(text.contains(part), "{pointer}: {text}");
        }
    }

    #[test]
    fn a_path_becomes_a_uri_on_unix_and_on_windows() {
        for (file, is_on_windows, expected) in [
            ("./my app/pod.yaml", false, "my%20app/pod.yaml"),
            ("/src/pod.yaml", false, "file:///src/pod.yaml"),
            ("C:/pod.yaml", false, "C%3A/pod.yaml"),
            ("./app/pod.yaml", true, "app/pod.yaml"),
            ("C:/my app/pod.yaml", true, "file:///C:/my%20app/pod.yaml"),
            ("//?/C:/pod.yaml", true, "file:///C:/pod.yaml"),
            ("//host/share/pod.yaml", true, "file://host/share/pod.yaml"),
        ] {
            assert_eq!(uri(file, is_on_windows), expected);
        }
    }

    #[test]
    fn a_users_rule_keeps_its_id_and_links_only_to_a_known_repository() {
        let rule = descriptor("ownership/host", "");
        assert_eq!(rule["id"], "ownership/host");
        assert_eq!(rule.get("helpUri"), None);
        assert_eq!(
            descriptor("ownership/host", "https://example.com/tenure")["helpUri"],
            "https://example.com/tenure/blob/HEAD/docs/rules.md#ownershipname"
        );
    }
}
