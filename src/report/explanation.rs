//! What `tenure explain` shows.

use std::fmt::{self, Formatter};

use serde::Serialize;
use serde_json::Value;

use crate::engine::{Attempt, AttemptResult, Field, NextPod, StoredPod};
use crate::model::{Rule, Scc};
use crate::text::{count, printable};
use crate::yaml::emit;

/// The text shows only so many pods, and violations of one SCC. JSON has them all.
const MAX_SHOWN: usize = 3;

/// A pod or a workload: what its pods have today, and what the next ones get.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub mode: &'static str,
    /// Whether new pods are held to SCCs now. If not, `next` is what would happen under `enforce`.
    pub is_enforced: bool,
    pub uid_range: Option<String>,
    pub pods: Vec<StoredPod>,
    /// What the next pods are made from, such as `ReplicaSet web-5d8f`.
    pub made_from: String,
    pub next: Vec<NextPod>,
    /// What only the running pods show: containers that are injected, and IDs that would change.
    pub findings: Vec<String>,
    /// Whether a new pod would be refused under `enforce`.
    pub is_refused: bool,
    pub notes: Vec<String>,
}

fn line(out: &mut Formatter, depth: usize, text: impl AsRef<str>) -> fmt::Result {
    writeln!(out, "{}{}", "  ".repeat(depth), printable(text.as_ref()))
}

fn first_lines(out: &mut Formatter, depth: usize, lines: &[String]) -> fmt::Result {
    lines
        .iter()
        .take(MAX_SHOWN)
        .try_for_each(|text| line(out, depth, text))?;
    match lines.len().saturating_sub(MAX_SHOWN) {
        0 => Ok(()),
        rest => line(out, depth, format!("and {rest} more")),
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let Self {
            kind,
            namespace,
            name,
            mode,
            made_from,
            ..
        } = self;
        let range = self
            .uid_range
            .iter()
            .map(|range| format!(", with UIDs {range}"));
        let range: String = range.collect();
        line(
            out,
            0,
            format!("{kind} {namespace}/{name}, in a namespace that is {mode}{range}"),
        )?;

        writeln!(out, "\nToday: {}", count(self.pods.len(), "pod"))?;
        for pod in self.pods.iter().take(MAX_SHOWN) {
            write_stored(out, pod)?;
        }
        if !self.is_enforced {
            writeln!(out, "\nHere Tenure changes no new pod and refuses none.")?;
        }
        for next in &self.next {
            let when = if self.is_enforced {
                "On its next start"
            } else {
                "Under enforce"
            };
            let path = if self.next.len() > 1 {
                format!(" at {}", next.path)
            } else {
                String::new()
            };
            writeln!(out)?;
            line(
                out,
                0,
                format!(
                    "{when}, from {made_from}{path}, as service account {}:",
                    next.service_account
                ),
            )?;
            write_next(out, next)?;
        }
        if !self.findings.is_empty() {
            writeln!(out, "\nGoing by its pods too:")?;
            self.findings
                .iter()
                .try_for_each(|text| line(out, 1, text))?;
        }
        writeln!(out)?;
        self.notes
            .iter()
            .try_for_each(|note| line(out, 0, format!("note: {note}")))
    }
}

fn write_stored(out: &mut Formatter, pod: &StoredPod) -> fmt::Result {
    let admitted = match (&pod.scc, &pod.grant) {
        (Some(scc), Some(grant)) => format!("was admitted under {scc}, through the grant {grant}"),
        (Some(scc), None) => format!("was admitted under {scc}"),
        (None, _) => "was created with no SCC".to_owned(),
    };
    line(out, 1, format!("Pod {} {admitted}", pod.name))?;
    let containers = pod.containers.iter();
    let containers = containers.map(|(name, context)| (format!("container {name}"), context));
    for (place, context) in [("the pod".to_owned(), &pod.security_context)]
        .into_iter()
        .chain(containers)
    {
        if context.as_object().is_some_and(|fields| !fields.is_empty()) {
            line(out, 2, format!("{place} has {}", emit::inline(context)))?;
        }
    }
    Ok(())
}

fn write_next(out: &mut Formatter, next: &NextPod) -> fmt::Result {
    for (number, attempt) in (1..).zip(&next.tried) {
        let Attempt {
            scc,
            usable_by,
            result,
            violations,
        } = attempt;
        let result = match result {
            AttemptResult::Chosen => "admits it, and is chosen",
            AttemptResult::ComesLater => "would admit it too",
            AttemptResult::StripsMore => "would admit it too, but with more stripped",
            AttemptResult::Refuses => "refuses it",
            AttemptResult::NotRequired => "is passed over, as the pod requires another",
            AttemptResult::Expired => "is passed over",
        };
        line(out, 1, format!("{number}. {scc} ({usable_by}) {result}"))?;
        first_lines(out, 3, violations)?;
    }
    write_fields(out, "Removed from", &next.removed)?;
    write_fields(out, "Set on", &next.set)?;
    if !next.errors.is_empty() {
        line(out, 1, "It is refused:")?;
    } else if next.scc.is_none() {
        line(out, 1, "No SCC applies to it.")?;
    }
    next.errors.iter().try_for_each(|text| line(out, 2, text))?;
    next.warnings
        .iter()
        .chain(&next.advice)
        .try_for_each(|text| line(out, 1, text))
}

fn write_fields(out: &mut Formatter, verb: &str, fields: &[Field]) -> fmt::Result {
    for same_place in fields.chunk_by(|one, other| one.place == other.place) {
        let entry = |own: &Field| {
            format!(
                "{}: {}",
                own.field.replace('/', "."),
                emit::inline(&own.value)
            )
        };
        let entries: Vec<String> = same_place.iter().map(entry).collect();
        let place = same_place.first().map_or("", |first| &first.place);
        line(out, 1, format!("{verb} {place}: {}", entries.join(", ")))?;
    }
    Ok(())
}

#[derive(Serialize)]
pub struct RuleDoc {
    id: String,
    what: &'static str,
    why: &'static str,
    fix: &'static str,
    example: String,
    upstream: Option<&'static str>,
    #[serde(skip)]
    text: String,
}

impl RuleDoc {
    pub fn new(rule: &Rule) -> Self {
        Self {
            id: rule.id.to_owned(),
            what: rule.what,
            why: rule.why,
            fix: rule.fix,
            example: rule.example.to_string(),
            upstream: rule.upstream,
            text: rule.text(),
        }
    }
}

impl fmt::Display for RuleDoc {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{}\n\n{}", self.id, self.text)
    }
}

#[derive(Serialize)]
pub struct Rules {
    pub rules: Vec<RuleDoc>,
}

impl fmt::Display for Rules {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let width = self
            .rules
            .iter()
            .map(|rule| rule.id.len())
            .max()
            .unwrap_or(0);
        let mut rules = self.rules.iter();
        rules.try_for_each(|rule| writeln!(out, "{:width$}  {}", rule.id, rule.what))
    }
}

/// One SCC, as its object.
#[derive(Serialize)]
pub struct SccObject(pub Value);

impl fmt::Display for SccObject {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(&emit::document(&self.0))
    }
}

/// SCCs in the order in which they are tried.
pub struct Sccs(pub Vec<Scc>);

impl Serialize for Sccs {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let sccs: Value = self.0.iter().map(Scc::to_object).collect();
        serde_json::json!({"sccs": sccs}).serialize(serializer)
    }
}

impl fmt::Display for Sccs {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let width = self.0.iter().map(|scc| scc.name.len()).max().unwrap_or(0);
        writeln!(
            out,
            "{:width$}  PRIORITY  {:16}  ALSO ALLOWS",
            "NAME", "RUN AS USER"
        )?;
        for scc in &self.0 {
            let user = scc
                .spec
                .run_as_user
                .r#type
                .map(|strategy| format!("{strategy:?}"));
            let (name, user) = (&scc.name, user.unwrap_or_default());
            let row = format!(
                "{name:width$}  {:<8}  {user:16}  {}",
                scc.priority,
                notable(scc).join(", ")
            );
            line(out, 0, row.trim_end())?;
        }
        Ok(())
    }
}

fn notable(scc: &Scc) -> Vec<String> {
    let spec = &scc.spec;
    let flags = [
        ("privileged", *spec.allow_privileged_container),
        (
            "privilege escalation",
            spec.allow_privilege_escalation != Some(false),
        ),
        ("hostPath", *spec.allow_host_dir_volume_plugin),
        ("hostNetwork", *spec.allow_host_network),
        ("hostPort", *spec.allow_host_ports),
        ("hostPID", *spec.allow_host_pid),
        ("hostIPC", *spec.allow_host_ipc),
    ];
    let flags = flags.into_iter().filter(|(_, is_set)| *is_set);
    let capabilities = spec
        .allowed_capabilities
        .iter()
        .map(|name| match name.as_str() {
            "*" => "any capability",
            name => name,
        });
    flags
        .map(|(name, _)| name)
        .chain(capabilities)
        .map(str::to_owned)
        .collect()
}
