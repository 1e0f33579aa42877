//! What `check`, `fix` and `audit` found, and the formats to tell it in.

mod github;
mod json;
mod junit;
mod sarif;
mod text;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use json_patch::PatchOperation;
use serde::Serialize;

pub use github::render as github;
pub use json::render as json;
pub use junit::render as junit;
pub use sarif::render as sarif;
pub use text::{closing, render as text};

use crate::model::{Advice, Class, Finding, Mode};
use crate::object::field_name;
use crate::rules::catalog;
use crate::sources::inputs::Broken;
use crate::yaml::{SourceFile, secrets};

/// How a command ends, which is also its exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Admitted = 0,
    Denied = 1,
    CouldNotCheck = 2,
}

pub struct Report<'a> {
    pub results: Vec<Verdict<'a>>,
    pub broken: &'a [Broken<'a>],
    pub skipped: usize,
    /// What was assumed, and what couldn't be seen.
    pub notes: Vec<String>,
    /// In an audit only.
    pub namespaces: Option<Vec<Readiness>>,
}

#[derive(Default)]
pub struct Verdict<'a> {
    /// `None` for an object in a cluster.
    pub origin: Option<Origin<'a>>,
    pub api_version: Cow<'a, str>,
    pub kind: Cow<'a, str>,
    pub namespace: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub scc: Option<Arc<str>>,
    pub patch: Vec<PatchOperation>,
    pub findings: Vec<Reported>,
    pub advice: Option<Advice>,
}

#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub file: &'a SourceFile,
    pub offset: usize,
    pub helm_source: Option<&'a str>,
}

pub struct Reported {
    pub finding: Finding,
    pub span: Range<usize>,
}

#[derive(Serialize)]
pub struct Readiness {
    pub name: String,
    pub mode: Mode,
    #[serde(rename = "enforce")]
    pub outlook: Outlook,
    pub blocked: Vec<String>,
    /// YAML that would grant what the blocked workloads need.
    pub grants: String,
}

/// What `enforce` would do in a namespace.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outlook {
    Exempt,
    Safe,
    ChangesUids,
    Blocks,
}

#[derive(Serialize)]
struct Summary {
    objects: usize,
    denied: usize,
    warnings: usize,
}

/// A finding or a broken document, flattened for the formats that are a list of places.
struct Annotation<'a> {
    rule: &'a str,
    is_error: bool,
    /// The file, line and column.
    place: Option<(&'a str, usize, usize)>,
    object: Option<String>,
    text: String,
}

impl Report<'_> {
    fn summary(&self) -> Summary {
        let findings = self.results.iter().flat_map(|result| &result.findings);
        Summary {
            objects: self.results.len(),
            denied: self
                .results
                .iter()
                .filter(|result| !result.is_allowed())
                .count(),
            warnings: findings
                .filter(|reported| !reported.finding.is_error())
                .count(),
        }
    }

    pub fn status(&self, denies_warnings: bool) -> Status {
        let Summary {
            denied, warnings, ..
        } = self.summary();
        match (
            self.broken.is_empty(),
            denied > 0 || (denies_warnings && warnings > 0),
        ) {
            (false, _) => Status::CouldNotCheck,
            (true, true) => Status::Denied,
            (true, false) => Status::Admitted,
        }
    }

    fn annotations(&self) -> impl Iterator<Item = Annotation<'_>> {
        let broken = self.broken.iter().map(|Broken { file, problem, .. }| {
            let (line, column) = file.position(problem.offset);
            Annotation {
                rule: catalog::INVALID.id,
                is_error: true,
                place: Some((&file.name, line, column)),
                object: None,
                text: problem.message.clone(),
            }
        });
        broken.chain(self.results.iter().flat_map(Verdict::annotations))
    }
}

impl Verdict<'_> {
    pub fn is_allowed(&self) -> bool {
        !self
            .findings
            .iter()
            .any(|reported| reported.finding.is_error())
    }

    /// Takes a Secret's keys and values out of the findings about text that can't be read as it is.
    pub fn hide_secrets(&mut self) {
        let Some(Origin { file, .. }) = self.origin else {
            return;
        };
        for Reported { finding, span } in &mut self.findings {
            let quotes_input =
                finding.rule == catalog::INVALID || finding.rule == catalog::DUPLICATE_KEY;
            if quotes_input && file.secrets().touches(span.start) {
                // The path is made of keys. The line and column still say where to look.
                let field = format!("{}: ", field_name(&std::mem::take(&mut finding.path)));
                let problem = finding
                    .message
                    .strip_prefix(&field)
                    .unwrap_or(&finding.message);
                finding.message = secrets::without_quotations(problem);
            }
        }
    }

    fn title(&self) -> String {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        crate::text::shorten(
            &format!("{} {}{separator}{}", self.kind, self.namespace, self.name),
            400,
        )
        .into_owned()
    }

    fn position(&self, reported: &Reported) -> Option<(usize, usize)> {
        self.origin
            .map(|origin| origin.file.position(reported.span.start))
    }

    /// The finding's own fix, and then the step that would admit the whole pod.
    fn help(&self, finding: &Finding) -> Option<String> {
        let advice = match finding.rule.class() {
            Class::PodSecurity => self.advice.as_ref(),
            _ => None,
        };
        match (&finding.help, advice) {
            (Some(help), Some(advice)) => Some(format!("{help}. {advice}")),
            (help, advice) => help
                .as_ref()
                .map(ToString::to_string)
                .or(advice.map(ToString::to_string)),
        }
    }

    fn annotations(&self) -> impl Iterator<Item = Annotation<'_>> {
        self.findings.iter().map(|reported| {
            let finding = &reported.finding;
            let title = self.title();
            let help = self
                .help(finding)
                .map(|help| format!(". Fix: {help}"))
                .unwrap_or_default();
            Annotation {
                rule: &finding.rule,
                is_error: finding.is_error(),
                place: self
                    .origin
                    .zip(self.position(reported))
                    .map(|(origin, (line, column))| (origin.file.name.as_str(), line, column)),
                text: format!("{title}: {}{help}", finding.message),
                object: Some(title),
            }
        })
    }
}
