//! Judges a pod as it will be stored, or foresees what becomes of a template's pods.

use std::collections::HashSet;

use super::scc::{Admission, Judge, Loss, Outcome, Quota, Subject};
use super::warnings::{self, Tense};
use super::{judge_in, volume_owner_change};
use crate::facts::{Facts, Namespace};
use crate::model::{Decision, Finding, Mode, Severity, Strip};
use crate::object::Template;
use crate::rules::{Asked, Review};

#[derive(Default)]
pub(super) struct Verdict {
    pub findings: Vec<Finding>,
    /// The pod has more violations than `findings` holds.
    pub is_truncated: bool,
}

impl From<Outcome> for Verdict {
    fn from(outcome: Outcome) -> Self {
        Self { is_truncated: outcome.is_truncated(), findings: outcome.violations }
    }
}

/// Judges a pod that has been through `/mutate`, and so must lack no default.
pub(super) fn as_stored(review: &Review, mut judge: Judge, decision: &mut Decision) -> Asked<Verdict> {
    let complete = |judge: &Judge| judge.admit_unchanged().map(|scc| scc.name.clone());
    decision.scc = complete(&judge);
    if decision.scc.is_none() && judge.confirm_grants(review.lookups, judge.strip)? {
        decision.scc = complete(&judge);
    }
    if decision.scc.is_some() {
        return Ok(Verdict::default());
    }
    Ok(match judge.admit(judge.strip) {
        None => refuse(&judge, decision),
        Some(Admission { scc, outcome }) if outcome.loss == Loss::Nothing => {
            missing_defaults(judge.pod, &scc.name, &outcome)
        }
        Some(Admission { scc, outcome }) => {
            // A huge pod's defaults take megabytes, and the next trial makes its own.
            drop(outcome);
            judge.violations(scc).into()
        }
    })
}

fn missing_defaults(pod: &Subject, scc: &str, outcome: &Outcome) -> Verdict {
    let mut quota = Quota::default();
    let missing = outcome.defaults.iter().filter_map(|setting| {
        quota.word(setting.rule, || {
            let (place, field) = (pod.describe(setting.place), setting.field.trim_end_matches("/-"));
            let message = format!("{place} lacks the default of {scc} for {field}: {}", setting.value);
            let help = "set it, or find the webhook that changed the pod after Tenure did";
            Finding::error(setting.rule, setting.pointer(pod).trim_end_matches("/-"), message).help(help)
        })
    });
    let findings: Vec<Finding> = missing.collect();
    Verdict { is_truncated: findings.len() < outcome.defaults.len(), findings }
}

/// Says what will happen to pods that don't exist yet, or would happen to one under `enforce`.
pub(super) fn foresee(
    review: &Review,
    mut judge: Judge,
    namespace: &Namespace,
    decision: &mut Decision,
) -> Asked<Verdict> {
    let (is_openshift, is_enforced) = (review.config.is_openshift(), namespace.mode == Mode::Enforce);
    let Some(Admission { scc, outcome }) = judge.admit_confirmed(review.lookups, is_openshift)? else {
        return Ok(refuse(&judge, decision));
    };
    if is_openshift && is_enforced && !outcome.removals.is_empty() {
        // Nothing strips it after this point, so OpenShift would refuse its pods.
        return Ok(judge.violations(scc).into());
    }
    decision.scc = Some(scc.name.clone());
    let tense = if is_enforced { Tense::Future } else { Tense::Conditional };
    let mut findings = warnings::of_changes(judge.pod, &scc.name, &outcome, tense);
    if is_openshift {
        findings.extend(warnings::unmappable_id(&judge, scc));
    } else if !is_enforced && !judge.pod.is_running() {
        findings.extend(volume_owner_change(judge.pod, &outcome));
    }
    Ok(Verdict { findings, is_truncated: false })
}

fn refuse(judge: &Judge, decision: &mut Decision) -> Verdict {
    let refusal = judge.refusal();
    decision.advice = refusal.advice;
    refusal.outcome.into()
}

/// An old violator stays editable. Its pods are still refused, so the warning remains.
pub(super) fn excuse_old_violations(findings: &mut [Finding], old: &Template, namespace: &Namespace, facts: &Facts) {
    let Some(pod) = Subject::template(old) else { return };
    let mut of_namespace = Vec::new();
    let judge = judge_in(namespace, &pod, facts, &mut of_namespace);
    // The old violations are dropped as they come, as each usable SCC may have thousands.
    let mut new_messages: HashSet<&str> = findings.iter().map(|finding| finding.message.as_str()).collect();
    let mut cross_off = |old: Finding| {
        new_messages.remove(old.message.as_str());
    };
    of_namespace.into_iter().for_each(&mut cross_off);
    if let Some(judge) = judge {
        // On OpenShift nothing strips a stored template, though this update would have.
        let for_its_pods = if facts.config.is_openshift() { Strip::NONE } else { judge.strip };
        if judge.admit(for_its_pods).is_none() {
            judge.all_violations(for_its_pods).for_each(&mut cross_off);
            if judge.strip != for_its_pods {
                judge.all_violations(judge.strip).for_each(&mut cross_off);
            }
        }
    }
    let is_old = |finding: &Finding| finding.is_error() && !new_messages.contains(finding.message.as_str());
    let are_old: Vec<bool> = findings.iter().map(is_old).collect();
    for (finding, _) in findings.iter_mut().zip(are_old).filter(|(_, is_old)| *is_old) {
        finding.severity = Severity::Warning;
        finding.message.insert_str(0, "its new pods are refused, as before: ");
    }
}
