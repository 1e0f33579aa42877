//! An audit's list of grants, for people and for programs.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use crate::engine::grants::{Mark, Need, NeededBy, Review, Source};
use crate::model::grant::{Allow, Grant, GrantSpec};
use crate::settings::Profile;
use crate::text::{count, list, printable};
use crate::yaml::emit;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedGrant {
    /// The kind of its object, or `Config`.
    kind: String,
    namespace: Option<String>,
    name: String,
    #[serde(skip)]
    title: String,
    /// `*` stands for every SCC.
    sccs: Vec<String>,
    subjects: Vec<String>,
    /// The namespaces whose pods can use it. `None` for all.
    pub namespaces: Option<BTreeSet<String>>,
    #[serde(skip_serializing_if = "Allow::is_empty")]
    allow: Allow,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires: Option<Timestamp>,
    needed_by: Vec<NeededBy>,
    pub marks: Vec<&'static str>,
    /// What each mark means for this grant, in the same order.
    notes: Vec<String>,
    /// The specs of the Grants that would do in its place.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    narrower: Vec<GrantSpec>,
}

impl ListedGrant {
    pub fn new(review: Review, profile: &Profile) -> Self {
        let spec = review.grant.map(|grant| &grant.spec);
        let (kind, namespace, name) = match &review.source {
            Source::Grant(name) if review.grant.is_some_and(Grant::is_from_config) => {
                ("Config", "", &**name)
            }
            Source::Grant(name) => ("Grant", "", &**name),
            Source::Binding(own) => (own.kind().name, own.namespace(), own.name()),
            Source::Scc(name) => ("SecurityContextConstraints", "", &**name),
        };
        let words = |mark| describe(mark, &review, profile);
        let (marks, notes) = review.marks.iter().map(words).unzip();
        let narrower = review.marks.iter().flat_map(|mark| match (mark, spec) {
            (Mark::Replaceable(specs), _) if profile.admits_pods() => specs.clone(),
            (Mark::Spare { enough, .. }, Some(spec)) => vec![GrantSpec {
                allow: enough.clone(),
                ..spec.clone()
            }],
            _ => Vec::new(),
        });
        Self {
            kind: kind.to_owned(),
            namespace: Some(namespace.to_owned()).filter(|name| !name.is_empty()),
            name: name.to_owned(),
            title: title(&review.source),
            allow: spec.map(|spec| spec.allow.clone()).unwrap_or_default(),
            reason: spec.and_then(|spec| spec.reason.clone()),
            expires: spec.and_then(|spec| spec.expires),
            marks,
            notes,
            narrower: narrower.collect(),
            sccs: review.sccs.unwrap_or_else(|| vec!["*".to_owned()]),
            subjects: review.subjects,
            namespaces: review.namespaces,
            needed_by: review.needed_by,
        }
    }

    fn lines(&self) -> Vec<String> {
        let mut gives = list(&self.sccs).replace('*', "every SCC");
        if !self.allow.is_empty() {
            gives = format!("{gives} and {}", self.allow);
        }
        let mut lines = vec![format!(
            "{}: {gives}, for {}",
            self.title,
            list(&self.subjects)
        )];
        lines.extend(self.reason.iter().map(|text| format!("  reason: {text}")));
        lines.extend(self.needed_by.iter().map(needed_by));
        lines.extend(self.notes.iter().map(|note| format!("  {note}")));
        lines
    }
}

pub(super) fn text(grants: &[ListedGrant]) -> String {
    if grants.is_empty() {
        return String::new();
    }
    let lines = grants.iter().flat_map(ListedGrant::lines);
    let lines = lines.map(|line| format!("  {}\n", printable(&line)));
    format!("grants:\n{}\n", lines.collect::<String>())
}

fn title(source: &Source) -> String {
    match source {
        Source::Grant(name) => Grant::new(name, GrantSpec::default()).to_string(),
        Source::Binding(binding) => binding.to_string(),
        Source::Scc(name) => format!("SCC {name}'s own users and groups"),
    }
}

fn needed_by(one: &NeededBy) -> String {
    let why = match one.need {
        Need::Admission => "",
        Need::Defaults => ", to keep its IDs and other defaults",
        Need::Later => ", once its present Grant has ended",
    };
    let pods = match one.pods.len() {
        _ if one.workload.strip_prefix("Pod/") == one.pods.first().map(String::as_str)
            && !one.pods.is_empty() =>
        {
            String::new()
        }
        0 => " (no pod now)".to_owned(),
        number => format!(" ({}: {})", count(number, "pod"), list(&one.pods)),
    };
    format!(
        "  needed by {} in {}{why}{pods}",
        one.workload, one.namespace
    )
}

/// The mark's name in JSON, and its line.
fn describe(mark: &Mark, review: &Review, profile: &Profile) -> (&'static str, String) {
    match mark {
        Mark::Orphaned(gone) => ("orphaned", format!("orphaned: there is no {}", list(gone))),
        Mark::Expired(end) => ("expired", format!("expired: it ended at {end}")),
        Mark::Expiring(end) => ("expiring", format!("expiring: it ends at {end}")),
        Mark::Unused(stand_ins) => {
            let mut text = if stand_ins.is_empty() {
                "unused: no pod or template needs it".to_owned()
            } else {
                let others = list(stand_ins.iter().map(title));
                format!("unused: the pods that could use it have {others}")
            };
            if matches!(review.source, Source::Binding(_)) {
                text.push_str("; see what else its role gives, and to whom, before you delete it");
            }
            ("unused", text)
        }
        Mark::Spare { spare, enough } => (
            "wider",
            format!("wider than needed: {spare} could go, leaving allow: {enough}"),
        ),
        Mark::Replaceable(specs) if profile.admits_pods() => {
            let specs = list(specs.iter().map(|spec| emit::inline(&json!(spec))));
            let text = format!("wider than needed: it could give way to a Grant of {specs}");
            ("wider", text)
        }
        Mark::Replaceable(specs) => {
            let need = |spec: &GrantSpec| {
                let workload = spec.workload.as_deref().unwrap_or_default();
                format!("{} for {workload}", spec.allow)
            };
            let needs = list(specs.iter().map(need));
            let text = format!("wider than needed: an SCC could add to restricted-v2 only {needs}");
            ("wider", text)
        }
        Mark::Unknown => (
            "unknown",
            "can't tell whether it is needed, as not all of its pods could be judged".to_owned(),
        ),
    }
}
