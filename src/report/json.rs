//! The report for programs: every object, in input order.

use std::io::{self, Write};

use json_patch::PatchOperation;
use serde::{Serialize, Serializer, ser};

use super::ListedGrant;
use super::tenants::Tenant;
use super::{
    Grant, NotJudged, Readiness, Reason, Report, Reported, Streamed, Summary, Unlisted, Verdict,
};
use crate::model::Severity;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a, Results> {
    results: Results,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<Unreadable<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespaces: Option<&'a [Readiness]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tenants: Option<Vec<Tenant<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    grants: Option<&'a [ListedGrant]>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    unlisted: &'a [Unlisted],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    not_judged: Vec<Gap<'a>>,
    summary: Summary<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Object<'a> {
    source: &'a str,
    line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    root: Option<&'a str>,
    api_version: &'a str,
    kind: &'a str,
    namespace: Option<&'a str>,
    name: &'a str,
    allowed: bool,
    scc: Option<&'a str>,
    #[serde(serialize_with = "operations")]
    patch: &'a str,
    findings: Vec<Finding<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    grants: Vec<Granted<'a>>,
}

#[derive(Serialize)]
struct Granted<'a> {
    scc: &'a str,
    by: &'a str,
    source: Option<&'a str>,
    line: Option<usize>,
}

#[derive(Serialize)]
struct Gap<'a> {
    reason: Reason,
    source: &'a str,
    line: usize,
}

#[derive(Serialize)]
struct Finding<'a> {
    rule: &'a str,
    severity: Severity,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'a str>,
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

pub fn render(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let errors = report.broken.iter().map(|broken| {
        let (line, column) = broken.file.position(broken.problem.offset);
        Unreadable {
            source: &broken.file.name,
            line,
            column,
            message: &broken.problem.message,
        }
    });
    let results = Streamed(|| report.results.iter().map(object));
    let document = Document {
        results,
        errors: errors.collect(),
        namespaces: report.namespaces.as_deref(),
        tenants: report.tenants(),
        grants: report.grants.as_deref(),
        unlisted: &report.unlisted,
        not_judged: report
            .coverage
            .iter()
            .flat_map(|coverage| &coverage.not_judged)
            .map(gap)
            .collect(),
        summary: report.summary(),
    };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}

/// Parses a patch's text, so that it is indented like the rest.
fn operations<S: Serializer>(patch: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::from_str::<Vec<PatchOperation>>(patch)
        .map_err(ser::Error::custom)?
        .serialize(serializer)
}

fn object<'a>(verdict: &'a Verdict) -> Object<'a> {
    let finding = |reported: &'a Reported| {
        let finding = &reported.finding;
        let place = verdict.place_of(reported);
        let help = verdict.help(finding);
        Finding {
            rule: &finding.rule,
            severity: finding.severity,
            source: reported.file.map(|file| file.name.as_str()),
            line: place.map(|(_, line, _)| line),
            column: place.map(|(.., column)| column),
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
        root: verdict
            .origin
            .and_then(|origin| Some(origin.root?.name.as_str())),
        api_version: &verdict.api_version,
        kind: &verdict.kind,
        namespace: Some(&*verdict.namespace).filter(|name| !name.is_empty()),
        name: &verdict.name,
        allowed: verdict.is_allowed() && !verdict.has_accepted_error,
        scc: verdict.scc.as_deref(),
        patch: verdict.patch.as_deref().unwrap_or("[]"),
        findings: verdict.findings.iter().map(finding).collect(),
        grants: verdict.grants.iter().map(granted).collect(),
    }
}

fn granted<'a>(grant: &'a Grant) -> Granted<'a> {
    Granted {
        scc: &grant.scc,
        by: &grant.by,
        source: grant.place.map(|(file, _)| file.name.as_str()),
        line: grant.place.map(|(file, offset)| file.line(offset).0),
    }
}

fn gap<'a>(gap: &'a NotJudged) -> Gap<'a> {
    Gap {
        reason: gap.reason,
        source: &gap.file.name,
        line: gap.file.line(gap.offset).0,
    }
}
