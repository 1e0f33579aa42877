//! The least that gives a pod what its grant gives it today. Each answer is tried on the pod first.

use super::usage::is_open_scc;
use crate::facts::UsableScc;
use crate::model::grant::{Allow, Allowance, Grant, GrantSpec, Unset};
use crate::model::{Scc, Strip, names};
use crate::object::Kind;
use crate::rules::pod_security::scc::{Admission, Evaluator, FieldDefault, Outcome, Subject};
use crate::settings::check_grant_spec;

/// The defaults that decide whose files a pod can use.
const IDENTITY: [Unset; 4] = [
    Unset::RunAsUser,
    Unset::FsGroup,
    Unset::SupplementalGroups,
    Unset::SeLinuxOptions,
];
const HARDENING: [Unset; 3] = [
    Unset::Capabilities,
    Unset::AllowPrivilegeEscalation,
    Unset::SeccompProfile,
];

/// The kinds whose pods a Grant's `workload` picks out from one rollout to the next.
const NAMED_KINDS: [&str; 9] = [
    "CronJob",
    "DaemonSet",
    "Deployment",
    "DeploymentConfig",
    "Job",
    "Pod",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
];

/// Whether two SCCs make the same pod.
pub(super) fn is_same(one: &Outcome, other: &Outcome) -> bool {
    has_defaults_of(one, other, |_| true) && takes_nothing_more(one, other)
}

/// Whether `new` admits the pod with the IDs of `old`, and with no restriction that `old` lacks.
fn takes_nothing_more(new: &Outcome, old: &Outcome) -> bool {
    let removed = |outcome: &Outcome| {
        let removals = outcome.removals.iter();
        removals
            .map(|removal| (removal.place, removal.field))
            .collect::<Vec<_>>()
    };
    let is_identity = |setting: &FieldDefault| {
        setting.field == "runAsGroup" || IDENTITY.into_iter().any(|own| is_for(setting, own))
    };
    !new.is_refused
        && new.loss == old.loss
        && new.moved_group == old.moved_group
        && removed(new) == removed(old)
        && has_defaults_of(old, new, |_| true)
        && has_defaults_of(new, old, is_identity)
}

fn has_defaults_of(one: &Outcome, other: &Outcome, test: impl Fn(&FieldDefault) -> bool) -> bool {
    let set: std::collections::BTreeSet<_> = one.defaults.iter().map(key).collect();
    let mut wanted = other.defaults.iter().filter(|setting| test(setting));
    wanted.all(|setting| set.contains(&key(setting)))
}

fn key(setting: &FieldDefault) -> impl Ord + use<> {
    (setting.place, setting.field, setting.value.to_string())
}

fn is_for(setting: &FieldDefault, field: Unset) -> bool {
    setting.field.split('/').next() == Some(field.field())
}

/// Whether a stored pod has this ID. It may have been given it as a default, which no longer shows.
pub(super) fn runs_with(pod: &Subject, allowance: &Allowance) -> bool {
    pod.holder.kind == Kind::POD
        && pod.contexts().any(|(_, context)| match *allowance {
            Allowance::RunAsUser(id) => context.run_as_user == Some(id),
            Allowance::RunAsGroup(id) => context.run_as_group == Some(id),
            Allowance::FsGroup(id) => context.fs_group == Some(id),
            Allowance::SupplementalGroup(id) => context.supplemental_groups.contains(&id),
            _ => false,
        })
}

/// Whether it can change what a pod is given, and not only whether it is refused.
fn shapes_pod(allowance: &Allowance) -> bool {
    matches!(
        allowance,
        Allowance::RunAsUser(_)
            | Allowance::RunAsGroup(_)
            | Allowance::FsGroup(_)
            | Allowance::SupplementalGroup(_)
            | Allowance::SeLinuxOptions(_)
            | Allowance::RunAsRoot
            | Allowance::WritableRoot
            | Allowance::Unset(_)
    )
}

/// What the pod uses of its Grant's `allow`, with paths and patterns cut down to its own.
pub(super) fn share(evaluator: &Evaluator, present: &Admission) -> Option<Allow> {
    let allow = present.scc.allow();
    let trial = Trial {
        evaluator,
        base: present.scc.base,
        passes: &|outcome| is_same(outcome, &present.outcome),
    };
    let seed = allow
        .iter()
        .filter(|own| shapes_pod(own))
        .cloned()
        .collect();
    // A flag may also turn a default off, which the rules' refusals don't show.
    let exact = trial.least(&seed, evaluator.strip);
    exact.or_else(|| trial.least(allow, evaluator.strip))
}

/// A Grant on the default SCC, for the pod's workload alone, in place of a grant of a wider SCC.
pub(super) fn instead(evaluator: &Evaluator, present: &Admission) -> Option<GrantSpec> {
    if is_open_scc(&present.scc.base.name) || evaluator.required().is_some() {
        return None;
    }
    let target = evaluator.target();
    let (kind, _) = target.workload.split_once('/')?;
    let is_one_workload = NAMED_KINDS.contains(&kind) && !target.workload.ends_with('*');
    if evaluator.pod.is_embedded() || !is_one_workload {
        return None;
    }
    let trial = Trial {
        evaluator,
        base: evaluator.facts.sccs.get(names::DEFAULT_SCC)?,
        passes: &|outcome| takes_nothing_more(outcome, &present.outcome),
    };
    let defaults = &present.outcome.defaults;
    let is_not_given = |field: &Unset| !defaults.iter().any(|own| is_for(own, *field));
    let unset = IDENTITY.into_iter().filter(is_not_given).chain(HARDENING);
    let own = present.scc.allow().iter().filter(|own| shapes_pod(own));
    let mut seed = Allow::default();
    let extra = unset.map(Allowance::Unset).chain([Allowance::RunAsRoot]);
    own.cloned().chain(extra).for_each(|one| seed.add(one));
    let allow = [Strip::NONE, evaluator.strip]
        .into_iter()
        .find_map(|strip| trial.least(&seed, strip))?;
    // A privileged container has all that any SCC can give.
    if allow.covers(&Allowance::Privileged) {
        return None;
    }
    let spec = GrantSpec {
        namespace: target.namespace,
        service_account: Some(target.account),
        workload: Some(target.workload),
        allow,
        ..GrantSpec::default()
    };
    check_grant_spec(&serde_json::json!(spec)).ok()?;
    Some(spec)
}

/// Tries allowances on one pod.
struct Trial<'a> {
    evaluator: &'a Evaluator<'a>,
    base: &'a Scc,
    passes: &'a dyn Fn(&Outcome) -> bool,
}

impl Trial<'_> {
    /// `seed` with all else that the pod needs after `strip`, less each allowance that can go.
    fn least(&self, seed: &Allow, strip: Strip) -> Option<Allow> {
        let start = grant_of(seed.clone());
        let scc = UsableScc::through(&start, self.base);
        let mut allow = self.evaluator.evaluation(scc, strip).needed_allow()?;
        if !self.would_do(&allow) {
            return None;
        }
        let whole = allow.clone();
        for spare in seed.iter() {
            let without = |all: &Allow| all.iter().filter(|own| *own != spare).cloned().collect();
            let rest = without(&allow);
            // The others may stay for another pod's sake, so it must be spare beside all of them too.
            let is_spare = self.would_do(&rest) && self.would_do(&without(&whole));
            if is_spare && !runs_with(self.evaluator.pod, spare) {
                allow = rest;
            }
        }
        Some(allow)
    }

    fn would_do(&self, allow: &Allow) -> bool {
        let grant = grant_of(allow.clone());
        let scc = UsableScc::through(&grant, self.base);
        (self.passes)(&self.evaluator.evaluation(scc, self.evaluator.strip).run())
    }
}

fn grant_of(allow: Allow) -> Grant {
    let spec = GrantSpec {
        allow,
        ..GrantSpec::default()
    };
    Grant::new("trial", spec)
}
