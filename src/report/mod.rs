//! What `check`, `fix` and `audit` found, and the formats to tell it in.

pub mod adoption;
mod closing;
mod coverage;
pub mod explanation;
mod github;
mod grants;
mod identity;
mod json;
mod junit;
pub mod owners;
pub mod pins;
pub mod proposals;
mod sarif;
mod short;
pub mod status;
mod tenants;
mod text;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;

use serde::{Serialize, Serializer};

pub use closing::render as closing;
pub use coverage::{Coverage, Gap, NotJudged, Reason};
pub use github::render as github;
pub use grants::ListedGrant;
pub use identity::Identity;
pub use json::render as json;
pub use junit::render as junit;
pub use sarif::render as sarif;
pub use short::render as short;
pub use text::render as text;

use crate::model::{Advice, Class, Finding, GrantedScc, Mode};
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

#[derive(Default)]
pub struct Report<'a> {
    pub results: Vec<Verdict<'a>>,
    pub broken: Vec<Broken<'a>>,
    pub skipped: usize,
    /// What was assumed, and what couldn't be seen.
    pub notes: Vec<String>,
    /// In a check only.
    pub coverage: Option<Coverage<'a>>,
    /// How many findings a baseline has taken out, if there is one.
    pub baselined: Option<usize>,
    /// In an audit only.
    pub namespaces: Option<Vec<Readiness>>,
    /// In an audit only.
    pub unlisted: Vec<Unlisted>,
    /// In an audit only.
    pub grants: Option<Vec<ListedGrant>>,
}

/// A resource that couldn't be listed, or a part of one.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Unlisted {
    pub resource: String,
    pub reason: String,
}

impl std::fmt::Display for Unlisted {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            formatter,
            "couldn't list {}: {}",
            self.resource, self.reason
        )
    }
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
    /// The JSON patch as text, which takes a tenth of the memory of its values. `None` if empty.
    pub patch: Option<Box<str>>,
    pub findings: Vec<Reported<'a>>,
    pub advice: Option<Advice>,
    /// How many pods or pod templates in it were judged.
    pub pods: usize,
    /// Why others were not. An object in a cluster has none.
    pub gap: Option<Box<Gap>>,
    /// How many of its warnings would be errors if more were known of their pods.
    pub doubted_errors: usize,
    pub granted_sccs: Vec<GrantedScc>,
    /// The grants without which it would be refused.
    pub grants: Vec<Grant<'a>>,
    /// A baseline has taken an error out of `findings`. The cluster would still refuse the object.
    pub has_accepted_error: bool,
}

pub struct Grant<'a> {
    pub scc: Arc<str>,
    /// What grants it, in words.
    pub by: String,
    /// The file and the offset of that, if it is in the input.
    pub place: Option<(&'a SourceFile, usize)>,
}

#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub file: &'a SourceFile,
    pub offset: usize,
    /// What the chart or the Kustomization rendered, which is named after it.
    pub root: Option<&'a SourceFile>,
    pub helm_source: Option<&'a str>,
}

pub struct Reported<'a> {
    pub finding: Finding,
    /// Where `span` is. `None` stands for its object's file.
    pub file: Option<&'a SourceFile>,
    pub span: Range<usize>,
}

impl Reported<'_> {
    /// Whether the cluster refuses its object. It admits one that won't start.
    pub fn is_refusal(&self) -> bool {
        self.finding.is_error() && self.finding.rule.class() != Class::Start
    }
}

#[derive(Serialize)]
pub struct Readiness {
    pub name: String,
    pub tenant: Option<String>,
    pub mode: Mode,
    #[serde(rename = "enforce")]
    pub outlook: Outlook,
    pub blocked: Vec<String>,
    /// The Grants that keep its workloads as they are, as YAML.
    pub grants: String,
    /// What no Grant keeps, so that `adopt` would leave the namespace as it is. In words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unkept: Vec<String>,
}

/// What `enforce` would do in a namespace.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outlook {
    Exempt,
    Safe,
    /// It would be safe, and has the mode `enforce`, but the API server doesn't call Tenure.
    NotEnforced,
    /// Something that bears on it couldn't be listed.
    Unknown,
    ChangesUids,
    Blocks,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary<'a> {
    objects: usize,
    denied: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    unable_to_start: Option<NonZero<usize>>,
    warnings: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pods: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    not_judged: Option<BTreeMap<Reason, usize>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    baselined: Option<usize>,
    /// How many findings each rule has.
    #[serde(skip)]
    rules: BTreeMap<&'a str, usize>,
}

/// A finding or a broken document, flattened for the formats that are a list of places.
struct Annotation<'a> {
    rule: &'a str,
    is_error: bool,
    /// The file, line and column.
    place: Option<(&'a str, usize, usize)>,
    object: Option<String>,
    problem: String,
    help: Option<String>,
    /// `None` for a broken document.
    about: Option<(&'a Verdict<'a>, &'a Finding)>,
}

impl Annotation<'_> {
    fn text(&self) -> String {
        match &self.help {
            Some(help) => format!("{}. Fix: {help}", self.problem),
            None => self.problem.clone(),
        }
    }
}

/// A JSON list whose items are made as it is written, so that they are never all in memory.
struct Streamed<F>(F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Streamed<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

impl Report<'_> {
    fn tenants(&self) -> Option<Vec<tenants::Tenant<'_>>> {
        let grants = self.grants.as_deref().unwrap_or_default();
        Some(tenants::summarise(self.namespaces.as_ref()?, grants))
    }

    fn summary(&self) -> Summary<'_> {
        let mut rules = BTreeMap::new();
        let mut warnings = 0;
        for Reported { finding, .. } in self.results.iter().flat_map(|result| &result.findings) {
            *rules.entry(&*finding.rule).or_default() += 1;
            warnings += usize::from(!finding.is_error());
        }
        let counts = |coverage: &Coverage| {
            let by_reason = coverage.by_reason().into_iter();
            by_reason.map(|(reason, all)| (reason, all.len())).collect()
        };
        Summary {
            objects: self.results.len(),
            denied: self.results.iter().filter(|one| !one.is_allowed()).count(),
            unable_to_start: NonZero::new(
                self.results.iter().filter(|one| one.cannot_start()).count(),
            ),
            warnings,
            pods: self.coverage.as_ref().map(|coverage| coverage.pods),
            not_judged: self.coverage.as_ref().map(counts),
            baselined: self.baselined,
            rules,
        }
    }

    /// Whether all was read, and enough of it judged for a pass to mean something.
    fn is_whole(&self) -> bool {
        self.broken.is_empty()
            && self.unlisted.is_empty()
            && !self.coverage.as_ref().is_some_and(Coverage::is_blind)
            && !self.coverage.as_ref().is_some_and(Coverage::lacks_images)
    }

    pub fn status(&self, denies_warnings: bool) -> Status {
        let summary = self.summary();
        if !self.is_whole() {
            Status::CouldNotCheck
        } else if summary.denied > 0
            || summary.unable_to_start.is_some()
            || (denies_warnings && summary.warnings > 0)
        {
            Status::Denied
        } else {
            Status::Admitted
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
                problem: problem.message.clone(),
                help: None,
                about: None,
            }
        });
        let unlisted = self.unlisted.iter().map(|unlisted| Annotation {
            rule: catalog::UNAVAILABLE.id,
            is_error: true,
            place: None,
            object: Some(unlisted.resource.clone()),
            problem: unlisted.to_string(),
            help: None,
            about: None,
        });
        broken
            .chain(unlisted)
            .chain(self.results.iter().flat_map(Verdict::annotations))
    }
}

impl<'a> Verdict<'a> {
    pub fn is_allowed(&self) -> bool {
        !self.findings.iter().any(Reported::is_refusal)
    }

    /// Whether it is admitted, and has an error all the same.
    fn cannot_start(&self) -> bool {
        self.is_allowed() && self.findings.iter().any(|own| own.finding.is_error())
    }

    /// Takes a Secret's keys and values out of the findings about text that can't be read as it is.
    pub fn hide_secrets(&mut self) {
        let Some(Origin { file, .. }) = self.origin else {
            return;
        };
        for Reported { finding, span, .. } in &mut self.findings {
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

    /// With the chart or the Kustomization, as several may deploy the same object.
    pub fn full_title(&self) -> String {
        match self.origin.and_then(|origin| origin.root) {
            Some(root) => format!("{} of {}", self.title(), root.name),
            None => self.title(),
        }
    }

    fn file_of(&self, reported: &Reported<'a>) -> Option<&'a SourceFile> {
        reported.file.or(self.origin.map(|origin| origin.file))
    }

    /// The file's name, the line and the column.
    fn place_of(&self, reported: &Reported<'a>) -> Option<(&'a str, usize, usize)> {
        let file = self.file_of(reported)?;
        let (line, column) = file.position(reported.span.start);
        Some((&file.name, line, column))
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
            let title = self.full_title();
            Annotation {
                rule: &finding.rule,
                is_error: finding.is_error(),
                place: self.place_of(reported),
                problem: format!("{title}: {}", finding.message),
                help: self.help(finding),
                object: Some(title),
                about: Some((self, finding)),
            }
        })
    }
}
