//! The Grants that keep a namespace's workloads running under `enforce` as they do today.
//!
//! Each round proposes Grants for what would stop or change, and then judges everything again with
//! them. So a workload counts as kept only by the verdict that admission would give.

use std::collections::{BTreeMap, BTreeSet};

use super::Proposals;
use super::repair::pods_of;
use super::workloads::{Workload, Workloads};
use crate::facts::{Facts, Namespace, UsableScc};
use crate::model::grant::{Allow, Allowance, Grant, Unset};
use crate::model::{Strip, formats, names};
use crate::object::{Invalid, Item, Kind, Object, ObjectRef, Template};
use crate::rules::pod_security::evaluator_for;
use crate::rules::pod_security::ids::{self, Effect, Users};
use crate::rules::pod_security::scc::{Evaluator, FieldDefault, Proposal, Subject};

/// The first gives each workload one Grant. The others are for pods that it turns out not to keep.
const ROUNDS: usize = 3;

#[derive(Default)]
pub struct Keeping {
    pub proposals: Vec<Proposal>,
    /// What would stop or change all the same, and why.
    pub unkept: Vec<(ObjectRef, String)>,
}

/// What `enforce` would do to one pod or template.
enum Fate {
    Kept,
    /// Another Grant may help.
    Disturbed(String),
    /// Pod Security Admission refuses it.
    Barred(String),
}

/// One workload, and how much of it is to be kept.
struct Keeper<'a> {
    workload: &'a Workload,
    namespace: &'a Namespace,
    /// If not, it only has to be admitted.
    keeps_ids: bool,
    /// Whether the loss of capabilities or of setuid programs is alone worth a Grant.
    keeps_privileges: bool,
}

impl Workloads {
    /// Adds the Grants to `facts` too. Without `with_settled`, it leaves out what is refused already.
    pub fn keep(&self, namespace: &Namespace, facts: &mut Facts, with_settled: bool) -> Keeping {
        let admits_pods = facts.settings.profile.admits_pods();
        let keepers: Vec<Keeper> = self
            .iter()
            .filter(|workload| with_settled || !self.is_settled(workload))
            .map(|workload| Keeper {
                workload,
                namespace,
                keeps_ids: admits_pods && !self.is_settled(workload),
                keeps_privileges: !self.is_enforced,
            })
            .collect();

        let mut made = BTreeMap::new();
        // OpenShift goes by SCCs and bindings, whose effect can't be tried here.
        for round in 0..if admits_pods { ROUNDS } else { 1 } {
            let mut proposals = Proposals::default();
            for keeper in &keepers {
                let found = keeper.with_pods(facts, |pods| keeper.propose(pods, round == 0));
                proposals.extend(found.into_iter().flatten());
            }
            if proposals.is_empty() {
                break;
            }
            for target in self.iter().flat_map(|own| &own.targets) {
                proposals.add_neighbour(target.clone());
            }
            for proposal in proposals.finish() {
                if admits_pods {
                    facts.grants.insert(proposal.grant.clone());
                }
                made.insert(proposal.grant.name.clone(), proposal);
            }
        }

        let problems = keepers.iter().filter_map(|keeper| {
            let problem = keeper
                .with_pods(facts, |pods| keeper.problem(pods))
                .unwrap_or_else(|invalid| Some(format!("it can't be read: {invalid}")));
            Some((keeper.workload.object.clone(), problem?))
        });
        let idle = self.idle().map(|workload| {
            let problem = "the pods that it describes may stop or change, and none is there to make a Grant from";
            (workload.object.clone(), problem.to_owned())
        });
        Keeping {
            unkept: problems.chain(idle).collect(),
            proposals: made.into_values().collect(),
        }
    }
}

impl Keeper<'_> {
    /// The workload's own template comes first, and pods last.
    fn with_pods<T>(
        &self,
        facts: &Facts,
        read: impl FnOnce(&[Evaluator]) -> T,
    ) -> Result<T, Invalid> {
        let mut samples: Vec<_> = self.workload.samples.iter().collect();
        samples.sort_by_key(|own| {
            (
                own.object.kind() == Kind::POD,
                own.object != self.workload.object,
            )
        });
        let objects = samples
            .iter()
            .map(|sample| Object::parse(sample.object.kind(), &sample.json))
            .collect::<Result<Vec<_>, _>>()?;
        let mut items = Vec::new();
        for (sample, object) in samples.iter().zip(&objects) {
            let item = Item::new(sample.object.kind(), object);
            let row = facts.settings.kinds.workload(item.kind);
            let paths = row.map_or(&[][..], |row| &row.pod_paths);
            items.push((item, Template::find_all(object, paths)?));
        }
        let pods: Vec<Subject> = items
            .iter()
            .flat_map(|(item, templates)| pods_of(*item, templates))
            .map(Subject::restarted)
            .collect();
        let evaluators: Vec<Evaluator> = pods
            .iter()
            .filter_map(|pod| evaluator_for(self.namespace, pod, facts, &mut Vec::new()))
            .collect();
        Ok(read(&evaluators))
    }

    fn fate(&self, pod: &Evaluator) -> Fate {
        let Some(admission) = pod.admit(pod.strip) else {
            let refusal = pod.refusal().outcome.violations.into_iter().next();
            return Fate::Disturbed(refusal.map(|own| own.message).unwrap_or_default());
        };
        let outcome = admission.outcome;
        if self.keeps_ids {
            let effects = Effect::all(pod.pod, &outcome);
            let mut change = effects
                .iter()
                .find_map(|own| own.change(&self.workload.users));
            if self.keeps_privileges && outcome.defaults.iter().any(takes_privileges) {
                change.get_or_insert_with(|| {
                    "it would lose capabilities or setuid programs".to_owned()
                });
            }
            if self.keeps_privileges
                && let Some(removal) = outcome.removals.first()
            {
                change
                    .get_or_insert_with(|| format!("it would lose its {}", removal.field.field()));
            }
            if let Some(change) = change {
                return Fate::Disturbed(match admission.scc.grant {
                    Some(grant) => format!("{grant} is tried first, and under it {change}"),
                    None => change,
                });
            }
        }
        match pod.refused_by_standard(|| outcome).into_iter().next() {
            Some(finding) => Fate::Barred(finding.message),
            None => Fate::Kept,
        }
    }

    fn problem(&self, pods: &[Evaluator]) -> Option<String> {
        pods.iter().find_map(|pod| match self.fate(pod) {
            Fate::Kept => None,
            Fate::Disturbed(problem) => Some(format!("no Grant keeps it as it is: {problem}")),
            Fate::Barred(problem) => Some(problem),
        })
    }

    /// One Grant, unless its pods differ in their labels or their service account.
    fn propose(&self, pods: &[Evaluator], is_first_round: bool) -> Vec<Proposal> {
        let mut left: Vec<(&Evaluator, bool)> = pods
            .iter()
            .map(|pod| (pod, matches!(self.fate(pod), Fate::Disturbed(_))))
            .filter(|(_, is_disturbed)| is_first_round || *is_disturbed)
            .collect();
        let is_any_disturbed = |pods: &[(&Evaluator, bool)]| pods.iter().any(|(_, is)| *is);
        let mut proposals = Vec::new();
        while is_any_disturbed(&left) {
            let first = left.remove(0);
            let Some(outline) = propose_for(first.0, Allow::NOTHING, first.0.strip) else {
                continue;
            };
            let spec = &outline.grant.spec;
            let is_selected = |(other, _): &mut (&Evaluator, bool)| {
                spec.selects(other.pod.identity(&self.namespace.name))
            };
            let selected: Vec<_> = [first]
                .into_iter()
                .chain(left.extract_if(.., is_selected))
                .collect();
            if is_any_disturbed(&selected) {
                let selected: Vec<&Evaluator> = selected.iter().map(|(pod, _)| *pod).collect();
                proposals.extend(self.grant_for(&selected, is_first_round));
            }
        }
        proposals
    }

    /// A Grant for the first of the pods that also keeps the others.
    fn grant_for(&self, pods: &[&Evaluator], may_name_user: bool) -> Option<Proposal> {
        let first = pods.first()?;
        if !self.keeps_ids {
            return propose_for(first, Allow::NOTHING, first.strip);
        }
        let mut allow = seed(pods, &self.workload.users, may_name_user);
        let are_all_users_written = allow.is_empty();
        for pod in pods {
            if let Some(proposal) = pod.propose(&allow, Strip::NONE) {
                allow = proposal.grant.spec.allow;
            }
        }
        let grant = first.propose(&allow, Strip::NONE)?.grant;
        let base = first.facts.sccs.get(grant.spec.scc())?;
        // What Tenure gave the pods already must not be undone for the sake of their template.
        let is_admitted = |own: &&Evaluator| own.pod.meta.annotation(names::SCC).is_some();
        let is_pod = |own: &&Evaluator| own.pod.holder.kind == Kind::POD;
        let has_admitted = pods.iter().any(|own| is_pod(own) && is_admitted(own));
        for pod in pods.iter().filter(|own| !has_admitted || is_pod(own)) {
            let evaluation = pod.evaluation(UsableScc::through(&grant, base), Strip::NONE);
            for allowance in evaluation.run().defaults.iter().filter_map(undoing) {
                allow.add(allowance);
            }
        }
        let mut proposal = propose_for(first, &allow, Strip::NONE)?;
        // A container that is added later must not become root, nor another's user, by naming none.
        let uids: Vec<i64> = allow.ids(Allowance::RunAsUser).collect();
        if are_all_users_written && (uids.len() > 1 || uids == [0]) {
            proposal.grant.spec.keep_default_user = true;
        }
        Some(proposal)
    }
}

/// An unknown controller may relabel its pods, as when a database fails over. Its name lasts,
/// as does the start of a generated name, where the labels may be those of one run.
fn propose_for(pod: &Evaluator, seed: &Allow, strip: Strip) -> Option<Proposal> {
    let mut proposal = pod.propose(seed, strip)?;
    let holder = pod.pod.holder;
    let kinds = &pod.facts.settings.kinds;
    let is_unknown = |kind: Kind| kind.name != "Node" && kinds.workload(kind).is_none();
    let workload = &proposal.target.workload;
    let is_generated = !holder.meta().generate_name.is_empty();
    if holder.kind == Kind::POD
        && holder.meta().controller().map_or(is_generated, is_unknown)
        && formats::check("WorkloadName", workload).is_ok()
        && pod.facts.grants.get(&proposal.grant.name).is_none()
    {
        let mut spec = proposal.grant.spec.clone();
        spec.pod_selector = None;
        spec.workload = Some(workload.clone());
        proposal.grant = Grant::new(&proposal.grant.name, spec);
    }
    Some(proposal)
}

/// What keeps the user of the containers that name none. A Grant has one default for them all.
fn seed(pods: &[&Evaluator], users: &Users, may_name_user: bool) -> Allow {
    let mut uids = BTreeSet::new();
    let mut gids = BTreeSet::new();
    let mut is_known = may_name_user;
    let mut may_be_root = false;
    let mut is_needed = false;
    for pod in pods.iter().map(|own| own.pod).filter(|pod| !pod.is_windows) {
        for &(place, container) in &pod.containers {
            if ids::written_uid(pod, place).is_some() {
                continue;
            }
            is_needed = true;
            may_be_root |= ids::inherited(pod, place, |own| own.run_as_non_root) != Some(true);
            let own = users.uids(container);
            is_known &= !own.is_empty();
            uids.extend(own);
            if ids::written_gid(pod, place).is_none() {
                let own = users.gids(container);
                is_known &= !own.is_empty() || users.has_given_uid(container);
                gids.extend(own);
            }
        }
    }
    if is_known && uids.len() <= 1 && gids.len() <= 1 && !uids.contains(&0) {
        let groups = gids.into_iter().map(Allowance::RunAsGroup);
        return uids
            .into_iter()
            .map(Allowance::RunAsUser)
            .chain(groups)
            .collect();
    }
    // Even a user other than root needs the second, as the image may have it by name.
    let unset = is_needed.then_some(Allowance::Unset(Unset::RunAsUser));
    unset
        .into_iter()
        .chain(may_be_root.then_some(Allowance::RunAsRoot))
        .collect()
}

/// Root needs its capabilities, and any user may run a program that is setuid or has some of its own.
fn takes_privileges(default: &FieldDefault) -> bool {
    ids::drops_all_capabilities(default)
        || (default.field == "allowPrivilegeEscalation" && default.value == false)
}

/// What keeps a pod from getting a default. Seccomp's and SELinux's stay.
fn undoing(default: &FieldDefault) -> Option<Allowance> {
    let replaced = default.replaces.as_deref().and_then(|id| id.parse().ok());
    Some(match (default.field.split('/').next()?, replaced) {
        ("runAsUser", Some(uid)) => Allowance::RunAsUser(uid),
        ("fsGroup", Some(group)) => Allowance::FsGroup(group),
        ("fsGroup", None) => Allowance::Unset(Unset::FsGroup),
        ("supplementalGroups", Some(group)) => Allowance::SupplementalGroup(group),
        ("supplementalGroups", None) => Allowance::Unset(Unset::SupplementalGroups),
        ("capabilities", _) => Allowance::Unset(Unset::Capabilities),
        ("allowPrivilegeEscalation", _) => Allowance::Unset(Unset::AllowPrivilegeEscalation),
        ("readOnlyRootFilesystem", _) => Allowance::WritableRoot,
        _ => return None,
    })
}
