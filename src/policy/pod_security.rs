//! When and how the SCC evaluator applies to a request: pods, added containers and templates.

use std::collections::HashSet;

use super::scc::{Admission, Judge, Outcome, Place, Subject};
use super::view::{Invalid, Kind, Template};
use super::{
    Asked, Decision, Finding, Phase, Review, Stop, Templates, annotation_pointer, catalog,
};
use crate::config::{Mode, Strip};
use crate::facts::{Facts, Namespace, Origin};
use crate::names;

pub(super) fn reads_template(review: &Review) -> bool {
    // Changing a managed ReplicaSet makes its Deployment create new ones without end.
    review.request.sub_resource.is_empty()
        && !review.new.is_managed_replica_set()
        && (review.phase == Phase::Validate || review.config.is_openshift())
}

pub(super) fn review(
    review: &Review,
    namespace: &Namespace,
    templates: &Templates,
    decision: &mut Decision,
) -> Result<(), Stop> {
    if review.phase == Phase::Mutate && namespace.mode != Mode::Enforce {
        return Ok(());
    }
    let subject = match (&templates.new, &templates.old) {
        _ if review.new.kind == Kind::POD => pod_to_judge(review)?,
        (Some(new), Some(old)) if new.json == old.json => None,
        (new, _) => new.as_ref().and_then(Subject::template),
    };
    let Some(pod) = subject else { return Ok(()) };
    let mut findings = Vec::new();
    let judge = judge_in(namespace, &pod, review.facts, &mut findings);
    let is_template = templates.new.is_some();
    match (review.phase, judge) {
        (Phase::Mutate, None) => {}
        (Phase::Mutate, Some(judge)) => mutate(review, judge, templates, decision)?,
        (Phase::Validate, judge) => {
            // Such a pod has been through `/mutate` and is stored as it stands.
            let is_final =
                !is_template && namespace.mode == Mode::Enforce && !review.config.is_openshift();
            match judge {
                Some(judge) if is_final => {
                    findings.extend(validate_final(review, judge, decision)?)
                }
                Some(judge) => findings.extend(foresee(review, judge, namespace, decision)?),
                None => {}
            }
            if let Some(old) = &templates.old {
                excuse_old_violations(&mut findings, old, namespace, review.facts);
            }
            decision
                .findings
                .extend(findings.into_iter().map(|finding| finding.in_mode(namespace.mode)));
        }
    }
    Ok(())
}

fn pod_to_judge<'a>(review: &Review<'a>) -> Result<Option<Subject<'a>>, Invalid> {
    let spec = review.new.object.pod_spec.as_deref().filter(|spec| !spec.containers.is_empty());
    let spec = spec.ok_or_else(|| Invalid::new("/spec/containers", "a pod needs a container"))?;
    let is_from_file = review.facts.assumptions.origin == Origin::Files;
    // OpenShift's own plugin has already run; a second opinion could only get the pod rejected.
    if review.config.is_openshift() && !(is_from_file && review.phase == Phase::Validate) {
        return Ok(None);
    }
    let pod = Subject::pod(review.new.meta(), spec);
    Ok(match (review.old, review.request.sub_resource.as_str()) {
        (None, "") => Some(if is_from_file { pod.not_yet_created() } else { pod }),
        (Some(old), "ephemeralcontainers") => match old.object.pod_spec.as_deref() {
            Some(old) => Some(pod.only_added_to(old)).filter(|added| !added.containers.is_empty()),
            None => return Err(Invalid::new("/spec", "the old pod has no spec")),
        },
        _ => None,
    })
}

/// Prepares to judge a pod in a namespace. `None`, with a finding, if its ranges aren't known.
pub fn judge_in<'a>(
    namespace: &'a Namespace,
    pod: &'a Subject<'a>,
    facts: &'a Facts,
    findings: &mut Vec<Finding>,
) -> Option<Judge<'a>> {
    let ranges = match &namespace.ranges {
        Ok(ranges) => ranges,
        Err(problem) => {
            findings.push(Finding::error(
                catalog::SCC_RANGE,
                "",
                format!("namespace {}: {problem}", namespace.name),
            ));
            return None;
        }
    };
    let annotations =
        [("pod", pod.meta.annotation(names::STRIP)), ("namespace", namespace.strip.as_deref())];
    let mut strip = None;
    for (holder, written) in annotations.into_iter().filter(|_| facts.strips(!pod.path.is_empty()))
    {
        match written.filter(|_| strip.is_none()).map(str::parse) {
            Some(Ok(parsed)) => strip = Some(parsed),
            Some(Err(problem)) => {
                let path = [pod.path, &annotation_pointer(names::STRIP)].concat();
                let message = format!("the {holder}'s {} is ignored: {problem}", names::STRIP);
                findings.push(Finding::warning(catalog::STRIP, path, message));
            }
            None => {}
        }
    }
    let default = if facts.strips(!pod.path.is_empty()) { facts.config.strip } else { Strip::NONE };
    Some(Judge::new(pod, &namespace.name, ranges, facts, strip.unwrap_or(default)))
}

/// Repairs what it can. It refuses nothing, since a later webhook may yet mend the pod.
fn mutate(
    review: &Review,
    mut judge: Judge,
    templates: &Templates,
    decision: &mut Decision,
) -> Asked<()> {
    // What a template loses is lost for good, so a grant made a moment ago must count.
    let is_template = templates.new.is_some();
    let Some(Admission { scc, mut outcome }) =
        judge.admit_confirmed(review.lookups, is_template)?
    else {
        return Ok(());
    };
    let pod = judge.pod;
    if is_template {
        outcome.defaults.clear();
        keep_stored_template(review, pod, templates, &mut outcome);
    } else if pod.is_whole && pod.meta.annotation(names::SCC) != Some(&scc.name) {
        decision.patch.set_annotation(names::SCC, &scc.name);
    }
    decision.findings.extend(removal_warnings(pod, &scc.name, &outcome, "was removed"));
    decision.stripped = outcome.removals.len();
    decision.scc = Some(scc.name.clone());
    outcome.write_to(&mut decision.patch, pod);
    Ok(())
}

/// An update must not start a rollout that it didn't ask for, nor change a Job's immutable template.
fn keep_stored_template(
    review: &Review,
    pod: &Subject,
    templates: &Templates,
    outcome: &mut Outcome,
) {
    let (Some(new), Some(old), false) =
        (&templates.new, &templates.old, outcome.removals.is_empty())
    else {
        return;
    };
    if new.same_as(old) {
        outcome.removals.clear();
    } else if review.new.kind == Kind::JOB {
        let stored: serde_json::Value = serde_json::from_str(old.json).unwrap_or_default();
        outcome.removals.retain(|removal| {
            removal
                .pointer(pod)
                .strip_prefix(pod.path)
                .and_then(|field| stored.pointer(field))
                .is_none()
        });
    }
}

fn validate_final(
    review: &Review,
    mut judge: Judge,
    decision: &mut Decision,
) -> Asked<Vec<Finding>> {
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
                let (place, field) =
                    (judge.pod.describe(setting.place), setting.field.trim_end_matches("/-"));
                let message = format!(
                    "{place} lacks the default of {} for {field}: {}",
                    scc.name, setting.value
                );
                let help = "set it, or find the webhook that changed the pod after Tenure did";
                Finding::error(
                    setting.rule,
                    setting.pointer(judge.pod).trim_end_matches("/-"),
                    message,
                )
                .help(help)
            });
            missing.collect()
        }
    })
}

/// Says what will happen to pods that don't exist yet, or would happen to one under `enforce`.
fn foresee(
    review: &Review,
    mut judge: Judge,
    namespace: &Namespace,
    decision: &mut Decision,
) -> Asked<Vec<Finding>> {
    let (is_openshift, is_enforced) =
        (review.config.is_openshift(), namespace.mode == Mode::Enforce);
    let Some(Admission { scc, outcome }) = judge.admit_confirmed(review.lookups, is_openshift)?
    else {
        return Ok(refuse(&judge, decision));
    };
    if is_openshift && is_enforced && !outcome.removals.is_empty() {
        // Nothing strips it after this point, so OpenShift would refuse its pods.
        return Ok(judge.violations(scc));
    }
    decision.scc = Some(scc.name.clone());
    let fate = if is_enforced {
        "will be removed when its pods are created"
    } else {
        "would be removed in enforce mode"
    };
    let mut findings: Vec<Finding> =
        removal_warnings(judge.pod, &scc.name, &outcome, fate).collect();
    findings
        .extend(volume_owner_change(judge.pod, &outcome).filter(|_| !is_enforced && !is_openshift));
    Ok(findings)
}

fn refuse(judge: &Judge, decision: &mut Decision) -> Vec<Finding> {
    let refusal = judge.refusal();
    decision.advice = refusal.advice;
    refusal.outcome.violations
}

/// An old violator stays editable. Its pods are still refused, so the warning remains.
fn excuse_old_violations(
    findings: &mut [Finding],
    old: &Template,
    namespace: &Namespace,
    facts: &Facts,
) {
    let Some(pod) = Subject::template(old).filter(|_| findings.iter().any(Finding::is_error))
    else {
        return;
    };
    let mut known = Vec::new();
    if let Some(mut judge) = judge_in(namespace, &pod, facts, &mut known) {
        if facts.config.is_openshift() {
            judge.strip = Strip::NONE;
        }
        if judge.admit(judge.strip).is_none() {
            known.extend(judge.all_violations());
        }
    }
    let known: HashSet<&str> = known.iter().map(|finding| finding.message.as_str()).collect();
    for finding in findings
        .iter_mut()
        .filter(|finding| finding.is_error() && known.contains(finding.message.as_str()))
    {
        finding.severity = super::Severity::Warning;
        finding.message.insert_str(0, "its new pods are refused, as before: ");
    }
}

fn removal_warnings(
    pod: &Subject,
    scc: &str,
    outcome: &Outcome,
    fate: &str,
) -> impl Iterator<Item = Finding> {
    outcome.removals.iter().map(move |removal| {
        let (field, place) = (removal.field.field(), pod.describe(removal.place));
        let message =
            format!("{field}: {} on {place} {fate}, as {scc} doesn't allow it", removal.value);
        Finding::warning(removal.rule, removal.pointer(pod), message)
            .help("remove it from the manifest")
    })
}

/// Files on a persistent volume may be out of reach once the pod runs under other IDs.
pub fn volume_owner_change(pod: &Subject, outcome: &Outcome) -> Option<Finding> {
    let change = |(field, unset): (&str, &str)| {
        let setting = outcome.defaults.iter().find(|setting| setting.field == field)?;
        let removals = || outcome.removals.iter().filter(|removal| removal.field.field() == field);
        let removed = [setting.place, Place::Pod]
            .into_iter()
            .find_map(|at| removals().find(|r| r.place == at));
        Some(format!(
            "{field} from {} to {}",
            removed.map_or(unset, |removal| &removal.value),
            setting.value
        ))
    };
    let fields = [("runAsUser", "the image's UID"), ("fsGroup", "none")];
    let changes: Vec<String> =
        fields.into_iter().filter(|_| pod.has_persistent_volume()).filter_map(change).collect();
    (!changes.is_empty()).then(|| {
        let message = format!(
            "it has a persistent volume, and enforce mode would change {}",
            changes.join(" and ")
        );
        let help = "give the namespace a range that holds today's IDs, or change the files' owner";
        Finding::warning(catalog::VOLUME_OWNER, pod.pointer(Place::Pod, "volumes"), message)
            .help(help)
    })
}
