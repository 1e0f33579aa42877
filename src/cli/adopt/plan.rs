//! Works out what adopting each namespace takes, or what stands in its way. It only reads.

use std::collections::BTreeMap;

use super::Arguments;
use super::labels::Labels;
use crate::cli::output::Progress;
use crate::cli::stored::Stored;
use crate::engine::Survey;
use crate::facts::{Facts, Namespace};
use crate::k8s::{self, Api, Listed};
use crate::live::Unlisted;
use crate::live::awaited::{self, Awaited};
use crate::live::install::Presence;
use crate::model::{Block, Finding, Mode};
use crate::object::{Invalid, Kind, ObjectRef};
use crate::report::adoption::{Adoption, Outcome};
use crate::rules::catalog;
use crate::rules::pod_security::{ENFORCED_STANDARD, SCC_RANGE};
use crate::settings::Resource;

const DEFAULT_REASON: &str = "Keeps the workload as it ran before its namespace was enforced";
const REFUSED_ALREADY: &str = "enforce refuses some of its pods; `tenure audit` names them";

struct Planner<'a> {
    facts: &'a Facts,
    arguments: &'a Arguments,
    survey: Survey,
    labels: Labels,
    /// By namespace.
    adoptions: BTreeMap<String, Adoption>,
}

pub async fn all(
    api: &Api,
    stored: &Stored,
    arguments: &Arguments,
    progress: &Progress,
) -> anyhow::Result<Vec<Adoption>> {
    let facts = &stored.offline.facts;
    let namespaces = facts.namespaces().filter(|own| stored.covers(&own.name));
    let is_named = !arguments.namespace.is_empty();
    let mut planner = Planner {
        facts,
        arguments,
        survey: Survey::for_grants(),
        labels: Labels::default(),
        adoptions: namespaces
            .map(|own| (own.name.to_string(), outline(own, facts, is_named)))
            .collect(),
    };
    let walked = stored.walk(api, true, progress, |listed| planner.visit(listed));
    let unlisted = walked.await?;
    planner.labels.read_policies(api).await?;
    for (object, problem) in facts.unreadable() {
        if object.kind() == Kind::NAMESPACE && stored.covers(object.name()) {
            let mut adoption = Adoption::new(object.name(), Mode::Warn, Outcome::Failed);
            adoption.fail(format!("it can't be read: {problem}"));
            planner.adoptions.insert(adoption.name.clone(), adoption);
        }
    }
    let has_grant_kind = api.served(&Resource::builtin(Kind::GRANT)).await?.is_some();

    for step in awaited_pods(api, &stored.presence).await? {
        let adoption = planner.adoptions.get_mut(&step.namespace);
        if let Some(adoption) = adoption.filter(|own| own.outcome == Outcome::Switched) {
            avoid_deadlock(adoption, &step, is_named);
        }
    }

    let mut with_grants = facts.clone();
    let mut adoptions: Vec<_> = std::mem::take(&mut planner.adoptions)
        .into_values()
        .collect();
    for adoption in adoptions
        .iter_mut()
        .filter(|own| own.outcome != Outcome::Left)
    {
        progress.show(&format!("planning {}", adoption.name));
        for gap in stored.unlisted.iter().chain(&unlisted) {
            if hides_too_much(gap, &adoption.name, facts) {
                adoption.fail(gap.to_string());
            }
        }
        if let Some(namespace) = facts.namespace(&adoption.name) {
            planner.add_grants(adoption, namespace, &mut with_grants);
        }
        if !adoption.proposals.is_empty() {
            if facts.settings.profile.grants_by_config_only() {
                adoption.block("a scoped install reads no Grant objects: add the entries that are shown to its config, and run this again");
            } else if !has_grant_kind && !arguments.dry_run {
                adoption.fail(
                    "it needs Grants, and the cluster lacks their CRD; `helm upgrade` installs it",
                );
            }
        }
        if adoption.goes_ahead() {
            planner.labels.move_to(adoption);
        }
    }
    Ok(adoptions)
}

/// Empty if there is no install, or the user may not look. `status` tells of both.
async fn awaited_pods(api: &Api, presence: &Presence) -> k8s::Result<Vec<Awaited>> {
    let (Some(install), Some(all)) = (presence.install(), &presence.configurations) else {
        return Ok(Vec::new());
    };
    Ok(k8s::permitted(awaited::search(api, install, all).await)?.unwrap_or_default())
}

/// Under `enforce`, the pods that Tenure's wait for would wait for Tenure's in turn.
fn avoid_deadlock(adoption: &mut Adoption, step: &Awaited, is_named: bool) {
    let danger = format!(
        "{step}, whose pods are here: under enforce, if all of them were lost, none could start"
    );
    let way_out = "leave Tenure's namespace out of the first webhook, in its own settings";
    match (step.is_conditional, is_named) {
        (false, _) => adoption.block(format!("{danger}; {way_out}")),
        (true, false) => adoption.block(format!(
            "{danger}; {way_out}, or if its matchConditions do that already, name this namespace with -n"
        )),
        (true, true) => adoption
            .notes
            .push(format!("{danger}, unless its matchConditions leave them out")),
    }
}

/// What its mode alone says of a namespace.
fn outline(namespace: &Namespace, facts: &Facts, is_named: bool) -> Adoption {
    let mut adoption = Adoption::new(&namespace.name, namespace.mode, Outcome::Switched);
    if facts.is_exempt(&namespace.name) {
        if is_named {
            adoption.block("it is exempt, so Tenure enforces nothing there");
        } else {
            adoption.outcome = Outcome::Left;
            adoption.notes.push("it is exempt".to_owned());
        }
    } else if namespace.mode == Mode::Off && !is_named {
        adoption.outcome = Outcome::Left;
        adoption
            .notes
            .push("to adopt it, name it with -n".to_owned());
    } else if namespace.mode == Mode::Enforce {
        adoption.outcome = Outcome::Enforced;
    } else if let Err(disagreement) = &namespace.labels {
        adoption.block(format!("its tenant is unclear: {disagreement}"));
    } else if let (Err(problem), true) = (&namespace.ranges, facts.settings.profile.admits_pods()) {
        adoption.block(problem);
    }
    adoption
}

/// A namespace with no range gets the block that its name leads to, or the next one that is free.
fn once_switched(namespace: &Namespace, facts: &Facts) -> Namespace {
    let mut switched = namespace.clone();
    let derived = Block::for_name(&namespace.name);
    let holder = ObjectRef::new(Kind::NAMESPACE, "", &namespace.name);
    if namespace.mode != Mode::Enforce
        && facts.settings.profile.assigns_ranges()
        && namespace.ranges == Ok(derived.ranges())
        && let Some(block) = facts.owners.free_blocks(derived, &holder).next()
    {
        switched.ranges = Ok(block.ranges());
    }
    switched
}

/// Where OpenShift enforces, no grant bears on what `adopt` does.
fn hides_too_much(gap: &Unlisted, namespace: &str, facts: &Facts) -> bool {
    gap.affects(namespace) && (facts.settings.profile.admits_pods() || !gap.may_grant())
}

/// An error that has nothing to do with a pod's SCC. Those are judged again once there are Grants.
fn is_beyond_grants(finding: &Finding) -> bool {
    finding.is_error()
        && !catalog::is_lifted_by_grants(&finding.rule)
        && finding.rule != ENFORCED_STANDARD
        && finding.rule != SCC_RANGE
}

fn title(object: &ObjectRef) -> String {
    format!("{} {}", object.kind().name, object.name())
}

impl Planner<'_> {
    fn visit(&mut self, listed: Listed) {
        let item = match listed {
            Ok(item) => item,
            Err(failed) => return self.unreadable(&failed.object, &failed.invalid),
        };
        let (Some(adoption), Some(namespace)) = (
            self.adoptions.get_mut(item.namespace),
            self.facts.namespace(item.namespace),
        ) else {
            return;
        };
        if adoption.outcome == Outcome::Left || self.facts.is_exempt(item.namespace) {
            return;
        }
        let findings = match self.survey.assess(item, namespace, self.facts) {
            Ok(assessment) => assessment.findings,
            Err(invalid) => return self.unreadable(&item.reference(), &invalid),
        };
        if namespace.mode != Mode::Enforce
            && let Some(finding) = findings.iter().find(|own| is_beyond_grants(own))
        {
            adoption.block(format!("{}: {}", title(&item.reference()), finding.message));
        }
        if namespace.mode == Mode::Enforce
            && findings.iter().any(Finding::is_error)
            && !adoption.notes.iter().any(|note| note == REFUSED_ALREADY)
        {
            adoption.notes.push(REFUSED_ALREADY.to_owned());
        }
        self.labels
            .add(item, namespace, &self.survey, &self.facts.settings);
    }

    fn unreadable(&mut self, object: &ObjectRef, invalid: &Invalid) {
        if let Some(adoption) = self.adoptions.get_mut(object.namespace())
            && adoption.outcome != Outcome::Left
        {
            adoption.fail(format!("{} can't be read: {invalid}", title(object)));
        }
    }

    fn add_grants(&self, adoption: &mut Adoption, namespace: &Namespace, with_grants: &mut Facts) {
        let is_enforced = namespace.mode == Mode::Enforce;
        if !self.facts.settings.profile.admits_pods() {
            return;
        }
        // A Grant that was revoked must not come back with a run for the whole cluster.
        if is_enforced && self.arguments.namespace.is_empty() {
            if !self.survey.id_changes(namespace).is_empty() {
                let note =
                    "some of its pods would restart with other IDs; to keep them, name it with -n";
                adoption.notes.push(note.to_owned());
            }
            return;
        }
        let keeping = self.survey.keep(
            &once_switched(namespace, self.facts),
            with_grants,
            !is_enforced,
        );
        for (object, problem) in keeping.unkept {
            adoption.block(format!("{}: {problem}", title(&object)));
        }
        adoption.proposals = keeping.proposals;
        let terms = &self.arguments.terms;
        for proposal in &mut adoption.proposals {
            let spec = &mut proposal.grant.spec;
            let reason = terms.reason.clone().or(spec.reason.take());
            spec.reason = reason.or_else(|| Some(DEFAULT_REASON.to_owned()));
            spec.expires = terms.expires.or(spec.expires);
        }
    }
}
