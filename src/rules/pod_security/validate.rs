//! Judges a pod as it will be stored, or predicts what becomes of a template's pods.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::scc::{Admission, Evaluator, Loss, Outcome, Quota, Subject};
use super::warnings::{self, Tense};
use super::{evaluator_for, expiry, volume_owner_change};
use crate::facts::{Facts, Namespace, UsableScc};
use crate::model::{Advice, Finding, Mode, Severity, Strip, Violation};
use crate::rules::{Asked, Lookups};

/// What pod security says of one pod or template.
#[derive(Default)]
pub struct Verdict {
    /// The SCC that admits it.
    pub scc: Option<Arc<str>>,
    /// The name of the Grant that makes that SCC usable, if one does.
    pub grant: Option<Arc<str>>,
    pub findings: Vec<Finding>,
    pub advice: Option<Advice>,
    /// The pod has more violations than `findings` holds.
    pub is_truncated: bool,
}

impl Verdict {
    fn admitted(evaluator: &Evaluator, scc: UsableScc, mut findings: Vec<Finding>) -> Self {
        findings.extend(expiry::warning(evaluator, scc));
        Self {
            scc: Some(scc.name().clone()),
            grant: scc.grant.map(|grant| grant.name.clone()),
            findings,
            ..Self::default()
        }
    }
}

impl From<Outcome> for Verdict {
    fn from(outcome: Outcome) -> Self {
        Self {
            is_truncated: outcome.is_truncated(),
            findings: outcome.violations,
            ..Self::default()
        }
    }
}

/// Judges a pod that has been through `/mutate`, and so must lack no default.
pub(super) fn check_pod(
    pod: &Subject,
    namespace: &Namespace,
    facts: &Facts,
    lookups: &dyn Lookups,
) -> Asked<Verdict> {
    evaluate(pod, namespace, facts, |mut evaluator| {
        let mut scc = evaluator.admit_unchanged();
        if scc.is_none() && evaluator.confirm_grants(lookups, evaluator.strip)? {
            scc = evaluator.admit_unchanged();
        }
        if let Some(scc) = scc {
            return Ok(Verdict::admitted(&evaluator, scc, Vec::new()));
        }
        Ok(match evaluator.admit(evaluator.strip) {
            None => refuse(&evaluator),
            Some(Admission { scc, outcome }) if outcome.loss == Loss::Nothing => {
                missing_defaults(pod, scc.name(), &outcome)
            }
            Some(Admission { scc, outcome }) => {
                // A huge pod's defaults take megabytes, and the next evaluation makes its own.
                drop(outcome);
                evaluator.violations(scc).into()
            }
        })
    })
}

/// Gives `decide`'s verdict, after what there is to say of the namespace.
fn evaluate<'a>(
    pod: &'a Subject,
    namespace: &'a Namespace,
    facts: &'a Facts,
    decide: impl FnOnce(Evaluator<'a>) -> Asked<Verdict>,
) -> Asked<Verdict> {
    let mut of_namespace = Vec::new();
    let mut verdict = evaluator_for(namespace, pod, facts, &mut of_namespace)
        .map(decide)
        .transpose()?
        .unwrap_or_default();
    verdict.findings.splice(..0, of_namespace);
    Ok(verdict)
}

fn missing_defaults(pod: &Subject, scc: &str, outcome: &Outcome) -> Verdict {
    let mut quota = Quota::default();
    let missing = outcome.defaults.iter().filter_map(|setting| {
        quota.word(setting.rule, || {
            let place = pod.describe(setting.place);
            let field = setting.field.trim_end_matches("/-");
            let message = format!(
                "{place} lacks the default of {scc} for {field}: {}",
                setting.describe_value()
            );
            let help = "set it, or find the webhook that changed the pod after Tenure did";
            Finding::error(
                setting.rule,
                setting.pointer(pod).trim_end_matches("/-"),
                message,
            )
            .help(help)
        })
    });
    let findings: Vec<Finding> = missing.collect();
    Verdict {
        is_truncated: findings.len() < outcome.defaults.len(),
        findings,
        ..Verdict::default()
    }
}

/// Says what will happen to pods that don't exist yet or, outside `enforce`, what would happen under it.
/// Admission, `audit` and the switch to `enforce` all take their answer from here.
pub fn predict(
    pod: &Subject,
    namespace: &Namespace,
    mode: Mode,
    facts: &Facts,
    lookups: Option<&dyn Lookups>,
) -> Asked<Verdict> {
    let admits_pods = facts.settings.profile.admits_pods();
    let is_enforced = mode == Mode::Enforce;
    evaluate(pod, namespace, facts, |mut evaluator| {
        let Some(Admission { scc, outcome }) = evaluator.admit_confirmed(lookups, !admits_pods)?
        else {
            return Ok(refuse(&evaluator));
        };
        if !admits_pods && is_enforced && !outcome.removals.is_empty() {
            // Nothing strips it after this point, so OpenShift would refuse its pods.
            return Ok(evaluator.violations(scc).into());
        }
        let tense = if is_enforced {
            Tense::Future
        } else {
            Tense::Conditional
        };
        let mut findings = warnings::of_changes(pod, scc.name(), &outcome, tense);
        if !admits_pods {
            findings.extend(warnings::unmappable_id(&evaluator, scc));
        } else if !is_enforced && !pod.is_running() {
            findings.extend(volume_owner_change(pod, &outcome));
        }
        Ok(Verdict::admitted(&evaluator, scc, findings))
    })
}

pub(super) fn refuse(evaluator: &Evaluator) -> Verdict {
    let refusal = evaluator.refusal();
    Verdict {
        advice: refusal.advice,
        ..refusal.outcome.into()
    }
}

/// An old violator stays editable. Its pods are still refused, so the warning remains.
pub(super) fn excuse_old_violations(
    findings: &mut [Finding],
    old: Option<Subject>,
    namespace: &Namespace,
    facts: &Facts,
) {
    let Some(pod) = old else {
        return;
    };
    let mut of_namespace = Vec::new();
    let evaluator = evaluator_for(namespace, &pod, facts, &mut of_namespace);
    // The old violations are dropped as they come, as each usable SCC may have thousands.
    let mut new: BTreeSet<&Violation> = findings
        .iter()
        .filter_map(|finding| finding.violation.as_deref())
        .collect();
    let mut cross_off = |old: Finding| {
        if let Some(violation) = &old.violation {
            new.remove(&**violation);
        }
    };
    of_namespace.into_iter().for_each(&mut cross_off);
    if let Some(evaluator) = evaluator {
        // On OpenShift nothing strips a stored template, though this update would have.
        let for_its_pods = if facts.settings.profile.admits_pods() {
            evaluator.strip
        } else {
            Strip::NONE
        };
        if evaluator.admit(for_its_pods).is_none() {
            evaluator
                .all_violations(for_its_pods)
                .for_each(&mut cross_off);
            if evaluator.strip != for_its_pods {
                evaluator
                    .all_violations(evaluator.strip)
                    .for_each(&mut cross_off);
            }
        }
    }
    let is_old = |finding: &Finding| {
        finding.is_error()
            && finding
                .violation
                .as_deref()
                .is_some_and(|violation| !new.contains(violation))
    };
    let are_old: Vec<bool> = findings.iter().map(is_old).collect();
    for (finding, _) in findings
        .iter_mut()
        .zip(are_old)
        .filter(|(_, is_old)| *is_old)
    {
        finding.severity = Severity::Warning;
        finding
            .message
            .insert_str(0, "its new pods are refused, as before: ");
    }
}
