//! The report for programs: every object, in input order.

use json_patch::PatchOperation;
use serde::Serialize;

use super::{Readiness, Report, Reported, Summary, Verdict};
use crate::model::Severity;

#[derive(Serialize)]
struct Document<'a> {
    results: Vec<Object<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<Unreadable<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespaces: Option<&'a [Readiness]>,
    summary: Summary,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Object<'a> {
    source: &'a str,
    line: Option<usize>,
    api_version: &'a str,
    kind: &'a str,
    namespace: Option<&'a str>,
    name: &'a str,
    allowed: bool,
    scc: Option<&'a str>,
    patch: &'a [PatchOperation],
    findings: Vec<Finding<'a>>,
}

#[derive(Serialize)]
struct Finding<'a> {
    rule: &'a str,
    severity: Severity,
    line: Option<usize>,
    column: Option<usize>,
    path: &'a str,
    message: &'a str,
    help: Option<String>,
}

#[derive(Serialize)]
struct Unreadable<'a> {
    source: &'a str,
    line: usize,
    column: usize,
    message: &'a str,
}

pub fn render(report: &Report) -> serde_json::Result<String> {
    let errors = report.broken.iter().map(|broken| {
        let (line, column) = broken.file.position(broken.problem.offset);
        Unreadable {
            source: &broken.file.name,
            line,
            column,
            message: &broken.problem.message,
        }
    });
    let results = report.results.iter().map(object).collect();
    let document = Document {
        results,
        errors: errors.collect(),
        namespaces: report.namespaces.as_deref(),
        summary: report.summary(),
    };
    Ok(serde_json::to_string_pretty(&document)? + "\n")
}

fn object<'a>(verdict: &'a Verdict) -> Object<'a> {
    let finding = |reported: &'a Reported| {
        let (finding, (line, column)) = (&reported.finding, verdict.position(reported).unzip());
        let help = verdict.help(finding);
        Finding {
            rule: &finding.rule,
            severity: finding.severity,
            line,
            column,
            path: &finding.path,
            message: &finding.message,
            help,
        }
    };
    Object {
        source: verdict.origin.map_or("cluster", |origin| &origin.file.name),
        line: verdict
            .origin
            .map(|origin| origin.file.line(origin.offset).0),
        api_version: &verdict.api_version,
        kind: &verdict.kind,
        namespace: Some(&*verdict.namespace).filter(|name| !name.is_empty()),
        name: &verdict.name,
        allowed: verdict.is_allowed(),
        scc: verdict.scc.as_deref(),
        patch: &verdict.patch,
        findings: verdict.findings.iter().map(finding).collect(),
    }
}
