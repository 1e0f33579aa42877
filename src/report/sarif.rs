//! SARIF 2.1.0, for code scanning.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Annotation, Report};
use crate::rules::catalog;

const NOT_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

pub fn render(report: &Report) -> serde_json::Result<String> {
    let used: BTreeSet<&str> = report
        .annotations()
        .map(|annotation| annotation.rule)
        .collect();
    let rule = |id: &str| {
        let summary = catalog::all()
            .find(|known| known.id == id)
            .map_or("A key that another holder has", |rule| rule.what);
        json!({"id": id, "shortDescription": {"text": summary}})
    };
    let driver = json!({"name": "tenure", "version": env!("CARGO_PKG_VERSION"), "rules": used.into_iter().map(rule).collect::<Value>()});
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": driver},
            "columnKind": "unicodeCodePoints",
            "invocations": [{"executionSuccessful": report.broken.is_empty()}],
            "results": report.annotations().map(result).collect::<Value>(),
        }],
    });
    Ok(serde_json::to_string_pretty(&log)? + "\n")
}

fn result(annotation: Annotation) -> Value {
    let physical = annotation.place.map(|(file, line, column)| {
        let scheme = if file.starts_with('/') { "file://" } else { "" };
        let uri = format!("{scheme}{}", utf8_percent_encode(file.trim_start_matches("./"), NOT_IN_A_PATH));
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
        "message": {"text": annotation.text},
        "locations": [physical.into_iter().chain(logical).collect::<Value>()],
    })
}
