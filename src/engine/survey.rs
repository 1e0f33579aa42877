//! What `enforce` would do to the workloads and pods that exist already, for `audit`, `adopt` and the switch.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::admission::{keep_within_limit, templates_of};
use super::embedded::{drop_repeats, embedded_pods, not_judged, soften};
use super::keeping::Keeping;
use super::repair::pods_of;
use super::revisions::{HeldBack, Revision, makes_no_more_pods};
use super::workloads::{Judged, Workloads};
use crate::facts::{Facts, Namespace};
use crate::model::{Advice, Finding, Mode, Violation, names};
use crate::object::{Doubt, Invalid, Item, Kind, ObjectRef, PodStatus};
use crate::rules::pod_security::ids::{Effect, ID_FIELDS};
use crate::rules::pod_security::scc::Subject;
use crate::rules::pod_security::{EXPIRED, EXPIRING, STRIP, evaluator_for, predict};
use crate::rules::{catalog, tenancy};
use crate::text::list;

#[derive(Debug, Default)]
pub struct Assessment {
    /// The SCC that would admit it.
    pub scc: Option<Arc<str>>,
    /// Errors if it would not restart.
    pub findings: Vec<Finding>,
    pub advice: Option<Advice>,
}

/// Takes every workload, and then the pods. A pod is told of only for what its owner doesn't account for.
#[derive(Default)]
pub struct Survey {
    owners: HashMap<ObjectRef, Owner>,
    /// By namespace.
    workloads: HashMap<Arc<str>, Workloads>,
    keeps_samples: bool,
    /// The namespace has the mode `enforce` only in the request that is being judged.
    is_for_switch: bool,
}

/// What a workload's templates have, to hold its pods against.
#[derive(Default)]
struct Owner {
    containers: BTreeSet<Box<str>>,
    violations: BTreeSet<Violation>,
    revision: Revision,
    held_back: HeldBack,
}

impl Survey {
    /// One that can also [make Grants](Self::keep). It holds a copy of each sort of template and pod.
    pub fn for_grants() -> Self {
        Self {
            keeps_samples: true,
            ..Self::default()
        }
    }

    pub fn for_switch() -> Self {
        Self {
            is_for_switch: true,
            ..Self::default()
        }
    }

    /// Once all is assessed: a warning for each workload whose IDs would change or aren't known.
    pub fn id_changes(&self, namespace: &Namespace) -> Vec<(ObjectRef, Finding)> {
        let workloads = self.workloads.get(&namespace.name);
        workloads.map_or_else(Vec::new, |own| own.id_changes(namespace))
    }

    /// Once all is assessed: whether an operator may go on to make a pod that `enforce` refuses.
    pub fn is_in_doubt(&self, namespace: &Namespace) -> bool {
        let workloads = self.workloads.get(&namespace.name);
        workloads.is_some_and(Workloads::is_in_doubt)
    }

    /// Once all is assessed: the Grants that keep each workload as it is, which are added to `facts` too.
    /// In an enforced namespace, `with_settled` also admits what Tenure refuses already.
    pub fn keep(&self, namespace: &Namespace, facts: &mut Facts, with_settled: bool) -> Keeping {
        let workloads = self.workloads.get(&namespace.name);
        workloads.map_or_else(Keeping::default, |own| {
            own.keep(namespace, facts, with_settled)
        })
    }

    /// Whether a controller that has been assessed is sure to keep an object whose managed labels change.
    /// `None` if its controller is unknown.
    pub fn may_relabel(&self, item: Item) -> Option<bool> {
        let meta = item.meta();
        let controller = meta.controller().zip(meta.controller_name());
        let Some((kind, name)) =
            controller.filter(|_| item.kind == Kind::POD || item.is_managed_replica_set())
        else {
            return Some(true);
        };
        let owner = self
            .owners
            .get(&ObjectRef::new(kind, item.namespace, name))?;
        Some(
            owner
                .violations
                .iter()
                .all(|own| own.rule != tenancy::SELECTOR),
        )
    }

    fn workloads_of(&mut self, namespace: &Namespace) -> &mut Workloads {
        let is_enforced = namespace.mode == Mode::Enforce && !self.is_for_switch;
        let workloads = self.workloads.entry(namespace.name.clone());
        workloads.or_insert_with(|| Workloads::new(is_enforced, self.keeps_samples))
    }

    pub fn assess(
        &mut self,
        item: Item,
        namespace: &Namespace,
        facts: &Facts,
    ) -> Result<Assessment, Invalid> {
        let workload = facts.settings.kinds.workload(item.kind);
        let (templates, missed) = workload
            .map(|row| templates_of(item, row))
            .transpose()?
            .unwrap_or_default();
        let mut assessment = Assessment {
            findings: missed.into_iter().collect(),
            ..Assessment::default()
        };
        for template in &templates {
            assessment.findings.extend(tenancy::contradictions(
                template,
                namespace,
                &facts.settings,
            ));
        }
        let mut containers = BTreeSet::new();
        let mut is_refused = false;
        let pods: Vec<Subject> = pods_of(item, &templates).map(Subject::restarted).collect();
        let mut judged = Vec::new();
        for pod in &pods {
            if workload.is_some() {
                containers.extend(
                    pod.containers
                        .iter()
                        .map(|(_, container)| container.name.as_str().into()),
                );
            }
            // This is what admission says in a `warn` namespace. With no lookups, it asks nothing.
            let verdict = predict(pod, namespace, Mode::Warn, facts, None)
                .map_err(|_| Invalid::new("", "this takes a cluster"))?;
            is_refused |= verdict.findings.iter().any(Finding::is_error);
            assessment
                .findings
                .extend(verdict.findings.into_iter().filter(matters));
            judged.extend(judge(pod, namespace, facts, &mut assessment.findings));
            keep_within_limit(&mut assessment.findings);
            assessment.scc = if is_refused {
                None
            } else {
                verdict.scc.or(assessment.scc)
            };
            assessment.advice = assessment.advice.or(verdict.advice);
        }
        if workload.is_some() {
            let violations = assessment
                .findings
                .iter()
                .filter_map(|finding| finding.violation.as_deref().cloned())
                .collect();
            self.owners.insert(
                item.reference(),
                Owner {
                    containers,
                    violations,
                    revision: Revision::of(item)?,
                    held_back: HeldBack::of(item)?,
                },
            );
        }
        let status = PodStatus::of(item.object)?;
        let is_done = status.is_finished() || makes_no_more_pods(item)?;
        let workloads = self.workloads_of(namespace);
        if workload.is_some() || item.kind == Kind::POD {
            workloads.add(item, judged, &status, is_done, facts)?;
        }
        assessment.add_embedded_pods(item, namespace, facts, workloads)?;
        self.leave_to_owner(item, facts, &mut assessment);
        if is_done {
            assessment.findings.clear();
            assessment.advice = None;
        }
        Ok(assessment)
    }

    fn leave_to_owner(&self, item: Item, facts: &Facts, assessment: &mut Assessment) {
        let meta = item.meta();
        let Some(kind) = meta
            .controller()
            .filter(|kind| facts.settings.kinds.workload(*kind).is_some())
        else {
            // Under a controller that we don't know, a ReplicaSet answers for its pods.
            return;
        };
        let name = meta.controller_name().unwrap_or_default();
        if item.kind != Kind::POD {
            assessment.findings.retain(Finding::is_error);
        }
        if item.is_managed_replica_set() {
            assessment.scc = None;
        }
        // With its owner unseen, nothing shows that its next start will go better.
        if let Some(owner) = self.owners.get(&ObjectRef::new(kind, item.namespace, name)) {
            assessment.findings.retain_mut(|finding| {
                if !finding.is_error() {
                    return true;
                }
                let cause = owner.cause_of(finding, item);
                let kind = kind.name;
                let why =
                    cause.map(|cause| format!("; {kind} {name}'s template lacks that, {cause}"));
                finding.message.extend(why);
                cause.is_some()
            });
        }
        if !assessment.is_blocked() {
            assessment.advice = None;
        }
    }
}

/// Finds what its SCC would do to a pod's IDs. Adds to `findings` what Pod Security Admission would refuse then.
fn judge<'a>(
    pod: &'a Subject<'a>,
    namespace: &'a Namespace,
    facts: &'a Facts,
    findings: &mut Vec<Finding>,
) -> Option<Judged<'a>> {
    let evaluator = evaluator_for(namespace, pod, facts, &mut Vec::new())?;
    let mut effects = None;
    if let Some(admission) = evaluator.admit(evaluator.strip) {
        // OpenShift gives a pod the same IDs in every mode.
        effects = Some(if facts.settings.profile.admits_pods() {
            Effect::all(pod, &admission.outcome)
        } else {
            Vec::new()
        });
        for finding in evaluator.refused_by_standard(|| admission.outcome) {
            // This lets a pod's finding be told from its template's.
            let message = finding.message.clone();
            findings.push(finding.about(None, "", &message));
        }
    }
    Some(Judged { evaluator, effects })
}

impl Owner {
    /// Why a pod or a ReplicaSet that it owns would be refused again for this, though its own template wouldn't.
    fn cause_of(&self, finding: &Finding, owned: Item) -> Option<&'static str> {
        const ADDED: &str = "so something adds it to each pod";
        const OLD: &str = "but this old revision still makes pods";
        let Some(violation) = finding.violation.as_deref() else {
            return (owned.kind == Kind::POD).then_some(ADDED);
        };
        if self.violations.contains(violation) {
            return None;
        }
        if owned.kind != Kind::POD {
            return Some(OLD);
        }
        let pod = owned.meta();
        let container = violation.container.as_ref();
        if container.is_some_and(|name| !self.containers.contains(name)) {
            return Some(ADDED);
        }
        // An earlier admission gave it this ID, and the next gives another. `id_changes` tells of that.
        let is_given = pod.annotation(names::SCC).is_some()
            && ID_FIELDS.iter().any(|id| violation.field.ends_with(id));
        if self.revision.is_that_of(pod) {
            (!is_given).then_some(ADDED)
        } else {
            self.held_back.holds(pod).then_some(OLD)
        }
    }
}

/// That a field would be stripped stops nothing.
fn matters(finding: &Finding) -> bool {
    let is_about_expiry = finding.rule == EXPIRING || finding.rule == EXPIRED;
    is_about_expiry || finding.is_error() || finding.rule == STRIP
}

impl Assessment {
    /// An operator adds to what its object says, so the object doesn't answer for the pods that it owns.
    fn add_embedded_pods(
        &mut self,
        item: Item,
        namespace: &Namespace,
        facts: &Facts,
        workloads: &mut Workloads,
    ) -> Result<(), Invalid> {
        let pods = embedded_pods(item, &facts.settings);
        let row = facts.settings.kinds.get(item.kind);
        if row.is_some_and(|row| row.embedded.is_some()) {
            workloads.add_described(item, None);
        }
        self.findings.extend(pods.unread.iter().map(not_judged));
        if !pods.unread.is_empty() {
            workloads.add_unread(item);
        }
        for template in &pods.found {
            let doubt = template.embedding.doubt;
            let Some(pod) = Subject::template(item, template) else {
                continue;
            };
            if doubt == Some(Doubt::MadeByController) {
                continue;
            }
            let mut verdict = predict(&pod, namespace, Mode::Warn, facts, None)
                .map_err(|_| Invalid::new("", "this takes a cluster"))?;
            verdict.findings.retain(matters);
            // The operator may write what Pod Security Admission asks for, so that is left to the pods.
            workloads.add_described(item, judge(&pod, namespace, facts, &mut Vec::new()));
            if let Some(doubt) = doubt {
                for finding in &mut verdict.findings {
                    soften(finding, doubt);
                }
            } else {
                self.advice = self.advice.take().or(verdict.advice);
            }
            self.findings.extend(verdict.findings);
            keep_within_limit(&mut self.findings);
            self.scc = if self.is_blocked() {
                None
            } else {
                verdict.scc.or(self.scc.take())
            };
        }
        if !pods.found.is_empty() {
            drop_repeats(&mut self.findings);
        }
        Ok(())
    }

    /// Whether it would not restart.
    pub fn is_blocked(&self) -> bool {
        self.findings.iter().any(Finding::is_error)
    }

    /// The short form, for whoever switches the namespace to `enforce`.
    pub fn warning(&self, item: Item) -> Option<Finding> {
        let name = format!("{} {}", item.kind.name, item.meta().name.as_str());
        if !self.is_blocked() {
            return None;
        }
        let errors = || self.findings.iter().filter(|finding| finding.is_error());
        let mut rules: Vec<&str> = errors().map(|finding| &*finding.rule).collect();
        rules.dedup();
        let mut message = format!("{name} would not restart: it breaks {}", list(rules));
        let containers: BTreeSet<&str> = errors()
            .filter_map(|finding| finding.violation.as_ref()?.container.as_deref())
            .collect();
        if item.kind == Kind::POD && !containers.is_empty() {
            message = format!("{message}, in container {}", list(containers));
        }
        Some(Finding::warning(catalog::ENFORCE, "", message))
    }
}
