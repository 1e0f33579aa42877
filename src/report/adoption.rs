//! What `adopt` did in each namespace, or would do.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Status, proposals};
use crate::model::grant::{Allow, Allowance};
use crate::model::{Mode, names};
use crate::object::ObjectRef;
use crate::rules::pod_security::scc::Proposal;
use crate::settings::Profile;
use crate::text::{count, printable};
use crate::yaml::emit;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub struct Adoption {
    pub name: String,
    /// As it was before.
    pub mode: Mode,
    pub outcome: Outcome,
    pub proposals: Vec<Proposal>,
    pub relabels: Vec<Relabel>,
    pub problems: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// It is `off` or exempt, and was not named.
    Left,
    /// It was so already.
    Enforced,
    Switched,
    /// Something in it would break.
    Blocked,
    /// Something couldn't be read or written.
    Failed,
}

pub struct Relabel {
    pub object: ObjectRef,
    /// `None` removes one.
    pub labels: BTreeMap<String, Option<String>>,
}

impl Adoption {
    pub fn new(name: &str, mode: Mode, outcome: Outcome) -> Self {
        Self {
            name: name.to_owned(),
            mode,
            outcome,
            proposals: Vec::new(),
            relabels: Vec::new(),
            problems: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub fn block(&mut self, problem: impl Into<String>) {
        self.outcome = self.outcome.max(Outcome::Blocked);
        self.problems.push(problem.into());
    }

    pub fn fail(&mut self, problem: impl Into<String>) {
        self.outcome = Outcome::Failed;
        self.relabels.clear();
        self.problems.push(problem.into());
    }

    pub fn is_switched(&self) -> bool {
        self.outcome == Outcome::Switched
    }

    pub fn goes_ahead(&self) -> bool {
        matches!(self.outcome, Outcome::Switched | Outcome::Enforced)
    }

    pub fn has_work(&self) -> bool {
        self.goes_ahead()
            && (self.is_switched() || !self.proposals.is_empty() || !self.relabels.is_empty())
    }

    pub fn status(&self) -> Status {
        match self.outcome {
            Outcome::Blocked => Status::Denied,
            _ if self.problems.is_empty() => Status::Admitted,
            _ => Status::CouldNotCheck,
        }
    }

    /// A line for each workload that is granted root or access to the node.
    pub fn powerful(&self) -> impl Iterator<Item = String> {
        self.granted()
            .iter()
            .filter_map(|Proposal { target, grant, .. }| {
                let all = grant.spec.allow.iter().cloned();
                let allow: Allow = all.filter(Allowance::is_root_or_host_access).collect();
                // The pod may require any SCC, and its Grant then starts from that one.
                let what = match grant.spec.scc() {
                    scc if !names::OPEN_SCCS.contains(&scc) => {
                        format!("the SCC {scc}, and {allow}")
                    }
                    _ if allow.is_empty() => return None,
                    _ => allow.to_string(),
                };
                Some(format!("{} in {}: {what}", target.workload, self.name))
            })
    }

    fn granted(&self) -> &[Proposal] {
        if self.goes_ahead() {
            &self.proposals
        } else {
            &[]
        }
    }

    fn to_json(&self, profile: &Profile) -> Value {
        let label = |Relabel { object, labels }: &Relabel| json!({"kind": object.kind().name, "name": object.name(), "labels": labels});
        let grants = self.granted().iter().flat_map(Proposal::objects);
        let mut json = json!({
            "name": self.name,
            "mode": self.mode,
            "result": self.outcome,
            "grants": grants.collect::<Value>(),
            "rootOrHostAccess": self.powerful().collect::<Value>(),
            "labelled": self.relabels.iter().map(label).collect::<Value>(),
            "problems": self.problems,
            "notes": self.notes,
        });
        if profile.grants_by_config_only() {
            let entries = self.proposals.iter().map(|own| json!(own.grant.spec));
            json_patch::merge(
                &mut json,
                &json!({"configGrants": entries.collect::<Value>()}),
            );
        }
        json
    }

    fn lines(&self, is_dry_run: bool) -> Vec<String> {
        let outcome = match self.outcome {
            Outcome::Left => "left as it is",
            Outcome::Enforced => "enforced already",
            Outcome::Switched if is_dry_run => &format!("would get {}=enforce", names::MODE),
            Outcome::Switched => "switched to enforce",
            Outcome::Blocked | Outcome::Failed => "not adopted",
        };
        let mode = self.mode.as_str();
        let mut lines = vec![format!("namespace {} ({mode}): {outcome}", self.name)];
        if is_dry_run {
            for Relabel { object, labels } in &self.relabels {
                lines.push(format!(
                    "  would label {object}: {}",
                    emit::inline(&json!(labels))
                ));
            }
        } else {
            for Proposal { grant, .. } in self.granted() {
                lines.push(format!("  {grant}: {}", grant.spec.allow));
            }
            if !self.relabels.is_empty() {
                lines.push(format!(
                    "  labelled {}",
                    count(self.relabels.len(), "object")
                ));
            }
        }
        lines.extend(self.problems.iter().map(|own| format!("  error: {own}")));
        lines.extend(self.notes.iter().map(|own| format!("  note: {own}")));
        lines
    }
}

/// The text of a dry run is YAML: the Grants, with all else in comments.
pub fn write(
    adoptions: &[Adoption],
    format: Format,
    is_dry_run: bool,
    profile: &Profile,
) -> String {
    if format == Format::Json {
        let namespaces: Value = adoptions.iter().map(|own| own.to_json(profile)).collect();
        return emit::json(&json!({"dryRun": is_dry_run, "namespaces": namespaces})) + "\n";
    }
    let prefix = if is_dry_run { "# " } else { "" };
    let mut text = String::new();
    for line in adoptions.iter().flat_map(|own| own.lines(is_dry_run)) {
        text.extend([prefix, &printable(&line), "\n"]);
    }
    let shown: Vec<Proposal> = adoptions
        .iter()
        .filter(|own| profile.grants_by_config_only() || (is_dry_run && own.goes_ahead()))
        .flat_map(|own| own.proposals.iter().cloned())
        .collect();
    text + &proposals::write(&shown, proposals::Format::Yaml, profile)
}
