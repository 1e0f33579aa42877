//! Holds each stored pod and template against the grants that apply to it.

use std::collections::{BTreeMap, BTreeSet};

use super::Source;
use super::narrower::{self, is_same};
use crate::engine::admission::templates_of;
use crate::engine::embedded::embedded_pods;
use crate::engine::repair::pods_of;
use crate::facts::{Facts, GrantedBy, Namespace, UsableScc};
use crate::model::grant::{Allow, Allowance, Grant, GrantSpec, Unset};
use crate::model::{Scc, Strippable, names};
use crate::object::{Doubt, Invalid, Item, Kind};
use crate::rules::pod_security::evaluator_for;
use crate::rules::pod_security::scc::{Admission, Evaluator};

#[derive(Default)]
pub struct Usage {
    pub(super) uses: BTreeMap<Source, Use>,
    /// The namespaces with pods that can't be foreseen, and so may need any grant.
    pub(super) doubted: BTreeSet<String>,
}

#[derive(Default)]
pub(super) struct Use {
    /// By namespace and workload, such as `Deployment/web`.
    pub workloads: BTreeMap<(String, String), Dependent>,
    /// What its pods use of a Grant's `allow`.
    pub used: Vec<Allow>,
    /// The grants that admit its pods in its place.
    pub stand_ins: BTreeSet<Source>,
}

pub(super) struct Dependent {
    pub need: Need,
    pub pods: BTreeSet<String>,
    /// A Grant on the default SCC that would do for all of its pods.
    pub narrower: Option<GrantSpec>,
    /// False if only its old pods need the grant. A Grant for the workload would change its new ones.
    pub is_needed_at_top: bool,
}

/// What becomes of a workload without a grant, from the mildest to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    /// Nothing, until the Grant that admits it now has ended.
    Later,
    /// It would get other IDs, or other defaults.
    Defaults,
    /// It would be refused.
    Admission,
}

#[derive(Default, serde::Deserialize)]
struct Scale {
    replicas: Option<i64>,
}

impl Usage {
    /// Takes any stored object.
    pub fn add(&mut self, item: Item, facts: &Facts) {
        // OpenShift applies its SCCs in exempt namespaces too.
        if facts.is_exempt(item.namespace) && facts.settings.profile.admits_pods() {
            return;
        }
        let namespace = facts.namespace(item.namespace);
        if namespace.is_none_or(|namespace| self.add_pods(item, namespace, facts).is_err()) {
            self.doubt(item.namespace);
        }
    }

    fn add_pods(
        &mut self,
        item: Item,
        namespace: &Namespace,
        facts: &Facts,
    ) -> Result<(), Invalid> {
        // An old revision would keep its grant for ever.
        if item.is_managed_replica_set() && item.object.field::<Scale>("spec")?.replicas == Some(0)
        {
            return Ok(());
        }
        let workload = facts.settings.kinds.workload(item.kind);
        let (mut templates, missed) = workload
            .map(|row| templates_of(item, row))
            .transpose()?
            .unwrap_or_default();
        let embedded = embedded_pods(item, &facts.settings);
        let mut is_doubted = missed.is_some() || !embedded.unread.is_empty();
        for template in embedded.found {
            match template.embedding.doubt {
                Some(Doubt::MadeByController) => continue,
                doubt => is_doubted |= doubt.is_some(),
            }
            templates.push(template);
        }
        for pod in pods_of(item, &templates) {
            let pod = pod.restarted();
            let mut problems = Vec::new();
            match evaluator_for(namespace, &pod, facts, &mut problems) {
                Some(evaluator) => self.add_pod(&evaluator),
                None => is_doubted |= !problems.is_empty(),
            }
        }
        if is_doubted {
            self.doubt(&namespace.name);
        }
        Ok(())
    }

    /// Says that a namespace has pods that weren't seen.
    pub fn doubt(&mut self, namespace: &str) {
        self.doubted.insert(namespace.to_owned());
    }

    fn add_pod(&mut self, evaluator: &Evaluator) {
        if evaluator.grants.is_empty() && evaluator.usable.iter().all(|scc| is_open(*scc)) {
            return;
        }
        let chain = chain(evaluator);
        match chain.first() {
            Some(present) => self.add_admitted(evaluator, present, &chain),
            None => self.add_refused(evaluator),
        }
        self.add_expired(evaluator, chain.first());
        self.add_unstripped(evaluator);
    }

    /// A Grant that leaves `runAsUser` unset strips no UID. Without that, it might take a pod that it now refuses.
    fn add_unstripped(&mut self, evaluator: &Evaluator) {
        let unset = Allowance::Unset(Unset::RunAsUser);
        let is_held_back = |scc: &UsableScc| {
            evaluator.strip.contains(Strippable::RunAsUser)
                && scc.allow().covers(&unset)
                && !evaluator.passes(*scc, evaluator.strip)
        };
        let held_back = evaluator.candidates().filter(is_held_back);
        for grant in held_back.filter_map(|scc| scc.grant) {
            self.keep(grant, Allow::from_iter([unset.clone()]));
        }
    }

    fn add_admitted(&mut self, evaluator: &Evaluator, present: &Admission, chain: &[Admission]) {
        if is_open(present.scc) {
            return;
        }
        let needs_none = chain.last().is_some_and(|last| is_open(last.scc));
        let is_indifferent = chain
            .iter()
            .all(|other| is_same(&other.outcome, &present.outcome));
        let has_its_id = |own| narrower::runs_with(evaluator.pod, own);
        if needs_none && is_indifferent && !present.scc.allow().iter().any(has_its_id) {
            // Its share is noted all the same, as the grant may stay for another pod's sake.
            for admission in chain {
                self.note_share(evaluator, admission.scc, Some(admission));
            }
            return;
        }

        let need = if needs_none {
            Need::Defaults
        } else {
            Need::Admission
        };
        let kept = self.note_need(evaluator, present.scc, Some(present), need);
        let mut end = ending(present.scc);
        for next in chain.iter().skip(1) {
            if is_open(next.scc) {
                break;
            }
            if end.is_some_and(|end| ending(next.scc).is_none_or(|own| own > end)) {
                self.note_need(evaluator, next.scc, Some(next), Need::Later);
                end = ending(next.scc);
            }
        }
        for other in chain.iter().flat_map(|one| sources(evaluator, one.scc)) {
            let stand_ins = &mut self.uses.entry(other).or_default().stand_ins;
            stand_ins.extend(kept.clone());
        }
    }

    /// A grant that is a part of what the pod needs must not be called unused.
    fn add_refused(&mut self, evaluator: &Evaluator) {
        let faults = |scc| {
            let evaluation = evaluator.evaluation(scc, evaluator.strip);
            evaluation.count_violations()
        };
        let open = evaluator.usable.iter().filter(|scc| is_open(**scc));
        let with_none = open.map(|scc| faults(*scc)).min();
        for scc in evaluator.candidates().filter(|scc| !is_open(*scc)) {
            let is_meant_for_it = scc.grant.is_some_and(|grant| grant.spec.is_targeted())
                || evaluator.required().is_some();
            if is_meant_for_it || with_none.is_none_or(|with_none| faults(scc) < with_none) {
                self.note_need(evaluator, scc, None, Need::Admission);
            }
        }
    }

    /// Notes the pod for each expired Grant whose renewal would change what it gets.
    fn add_expired(&mut self, evaluator: &Evaluator, present: Option<&Admission>) {
        let facts = evaluator.facts;
        let grants = evaluator.grants.iter().copied();
        for grant in grants.filter(|grant| grant.is_expired(facts.clock)) {
            let Some(scc) = facts.scc_of(grant) else {
                continue;
            };
            let renewed = evaluator.evaluation(scc, evaluator.strip).run();
            let is_tried_last = !grant.spec.is_targeted() && !grant.spec.is_plain();
            let need = match present {
                _ if renewed.is_refused && !grant.spec.is_targeted() => continue,
                None => Need::Admission,
                Some(_) if renewed.is_refused => continue,
                Some(present) if is_tried_last && renewed.loss >= present.outcome.loss => continue,
                Some(present) if is_same(&renewed, &present.outcome) => continue,
                Some(_) => Need::Defaults,
            };
            self.note_need(evaluator, scc, None, need);
        }
    }

    /// With no `admission`, nothing is known to be spare. Gives the grant that the pod keeps.
    fn note_need(
        &mut self,
        evaluator: &Evaluator,
        scc: UsableScc,
        admission: Option<&Admission>,
        need: Need,
    ) -> Option<Source> {
        let source = sources(evaluator, scc).into_iter().next()?;
        self.note_share(evaluator, scc, admission);
        let target = evaluator.target();
        // A Grant for the workload is tried first, and so would not wait for its turn.
        let narrower = admission
            .filter(|_| need != Need::Later)
            .and_then(|admission| narrower::instead(evaluator, admission));
        let workloads = &mut self.uses.entry(source.clone()).or_default().workloads;
        let dependent = workloads
            .entry((target.namespace, target.workload))
            .or_insert_with(|| Dependent {
                need,
                pods: BTreeSet::new(),
                narrower: narrower.clone(),
                is_needed_at_top: false,
            });
        dependent.need = dependent.need.max(need);
        if dependent.narrower != narrower {
            dependent.narrower = None;
        }
        let holder = evaluator.pod.holder;
        dependent.is_needed_at_top |= holder.meta().controller().is_none();
        if holder.kind == Kind::POD {
            dependent.pods.insert(holder.meta().name.to_string());
        }
        Some(source)
    }

    fn note_share(&mut self, evaluator: &Evaluator, scc: UsableScc, admission: Option<&Admission>) {
        let Some(grant) = scc.grant else { return };
        let share = admission.and_then(|admission| narrower::share(evaluator, admission));
        self.keep(grant, share.unwrap_or_else(|| grant.spec.allow.clone()));
    }

    fn keep(&mut self, grant: &Grant, share: Allow) {
        let source = Source::Grant(grant.name.clone());
        let used = &mut self.uses.entry(source).or_default().used;
        if !used.contains(&share) {
            used.push(share);
        }
    }
}

pub(super) fn is_open_scc(name: &str) -> bool {
    names::OPEN_SCCS.contains(&name)
}

fn is_open(scc: UsableScc) -> bool {
    scc.grant.is_none() && is_open_scc(&scc.base.name)
}

fn ending(scc: UsableScc) -> Option<jiff::Timestamp> {
    scc.grant?.spec.expires
}

/// What admits the pod now, what would if that were revoked, and so on down to an SCC that takes no grant.
fn chain<'a>(evaluator: &Evaluator<'a>) -> Vec<Admission<'a>> {
    let facts = evaluator.facts;
    let mut rest = evaluator.clone();
    let mut grants: Vec<&Grant> = evaluator.grants.clone();
    let mut bound: Vec<&Scc> =
        facts.bound_sccs(&evaluator.namespace.name, evaluator.pod.spec.account());
    let mut chain = Vec::new();
    while let Some(admission) = rest.admit(rest.strip) {
        let scc = admission.scc;
        chain.push(admission);
        match scc.grant {
            _ if is_open(scc) => break,
            Some(grant) => grants.retain(|other| other.name != grant.name),
            None => bound.retain(|other| other.name != scc.base.name),
        }
        rest.usable = facts.usable_sccs(&bound, &grants);
    }
    chain
}

/// All that make an SCC usable. The first is the one to keep: a role for every SCC, such as
/// cluster-admin, is the last that a pod should rest on.
fn sources(evaluator: &Evaluator, scc: UsableScc) -> Vec<Source> {
    if let Some(grant) = scc.grant {
        return vec![Source::Grant(grant.name.clone())];
    }
    if is_open(scc) {
        return Vec::new();
    }
    let facts = evaluator.facts;
    let name = &scc.base.name;
    let mut all = facts.granted_by(
        &evaluator.namespace.name,
        evaluator.pod.spec.account(),
        name,
    );
    all.sort_by_cached_key(|by| {
        let is_for_all = matches!(by, GrantedBy::Binding(own) if facts.binds_every_scc(own));
        (is_for_all, by.clone())
    });
    let source = |by| match by {
        GrantedBy::Binding(binding) => Source::Binding(binding),
        GrantedBy::Scc => Source::Scc(name.clone()),
    };
    all.into_iter().map(source).collect()
}
