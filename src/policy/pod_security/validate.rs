//! Judges a pod as it will be stored, or foresees what becomes of a template's pods.

use std::collections::HashSet;

use super::{judge_in, removal_warnings, volume_owner_change};
use crate::config::{Mode, Strip};
use crate::facts::{Facts, Namespace};
use crate::policy::scc::{Admission, Judge, Subject};
use crate::policy::view::Template;
use crate::policy::{Asked, Decision, Finding, Review, Severity};

/// Judges a pod that has been through `/mutate`, and so must lack no default.
pub(super) fn as_stored(review: &Review, mut judge: Judge, decision: &mut Decision) -> Asked<Vec<Finding>> {
    let complete = |judge: &Judge| {
        judge
            .admissions(Strip::NONE)
            .find(|found| found.outcome.defaults.is_empty())
            .map(|found| found.scc.name.clone())
    };
    decision.scc = complete(&judge);
    if decision.scc.is_none() && judge.confirm_grants(review.lookups, judge.strip)? {
        decision.scc = complete(&judge);
    }
    if decision.scc.is_some() {
        return Ok(Vec::new());
    }
    Ok(match judge.admit(judge.strip) {
        None => refuse(&judge, decision),
        Some(Admission { scc, outcome }) if !outcome.removals.is_empty() => judge.violations(scc),
        Some(Admission { scc, outcome }) => {
            let missing = outcome.defaults.iter().map(|setting| {
                let (place, field) = (judge.pod.describe(setting.place), setting.field.trim_end_matches("/-"));
                let message = format!("{place} lacks the default of {} for {field}: {}", scc.name, setting.value);
                let help = "set it, or find the webhook that changed the pod after Tenure did";
                Finding::error(setting.rule, setting.pointer(judge.pod).trim_end_matches("/-"), message).help(help)
            });
            missing.collect()
        }
    })
}

/// Says what will happen to pods that don't exist yet, or would happen to one under `enforce`.
pub(super) fn foresee(
    review: &Review,
    mut judge: Judge,
    namespace: &Namespace,
    decision: &mut Decision,
) -> Asked<Vec<Finding>> {
    let (is_openshift, is_enforced) = (review.config.is_openshift(), namespace.mode == Mode::Enforce);
    let Some(Admission { scc, outcome }) = judge.admit_confirmed(review.lookups, is_openshift)? else {
        return Ok(refuse(&judge, decision));
    };
    if is_openshift && is_enforced && !outcome.removals.is_empty() {
        // Nothing strips it after this point, so OpenShift would refuse its pods.
        return Ok(judge.violations(scc));
    }
    decision.scc = Some(scc.name.clone());
    let fate =
        if is_enforced { "will be removed when its pods are created" } else { "would be removed in enforce mode" };
    let mut findings: Vec<Finding> = removal_warnings(judge.pod, &scc.name, &outcome, fate).collect();
    findings.extend(volume_owner_change(judge.pod, &outcome).filter(|_| !is_enforced && !is_openshift));
    Ok(findings)
}

fn refuse(judge: &Judge, decision: &mut Decision) -> Vec<Finding> {
    let refusal = judge.refusal();
    decision.advice = refusal.advice;
    refusal.outcome.violations
}

/// An old violator stays editable. Its pods are still refused, so the warning remains.
pub(super) fn excuse_old_violations(findings: &mut [Finding], old: &Template, namespace: &Namespace, facts: &Facts) {
    let Some(pod) = Subject::template(old) else { return };
    let mut known = Vec::new();
    if let Some(judge) = judge_in(namespace, &pod, facts, &mut known) {
        // On OpenShift nothing strips a stored template, though this update would have.
        let for_its_pods = if facts.config.is_openshift() { Strip::NONE } else { judge.strip };
        if judge.admit(for_its_pods).is_none() {
            known.extend(judge.all_violations(for_its_pods).chain(judge.all_violations(judge.strip)));
        }
    }
    let known: HashSet<&str> = known.iter().map(|finding| finding.message.as_str()).collect();
    for finding in findings.iter_mut().filter(|finding| finding.is_error() && known.contains(&*finding.message)) {
        finding.severity = Severity::Warning;
        finding.message.insert_str(0, "its new pods are refused, as before: ");
    }
}
