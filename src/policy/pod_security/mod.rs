//! When and how the SCC evaluator applies to a request: pods, added containers and templates.

mod mutate;
mod validate;

use super::scc::{Judge, Outcome, Place, Subject};
use super::view::{Invalid, Kind};
use super::{Decision, Finding, Phase, Review, Stop, Templates, annotation_pointer, catalog};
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
    let is_pod = review.new.kind == Kind::POD;
    let subject = if is_pod { pod_to_judge(review)? } else { templates.new.as_ref().and_then(Subject::template) };
    let Some(pod) = subject else { return Ok(()) };
    let mut findings = Vec::new();
    let judge = judge_in(namespace, &pod, review.facts, &mut findings);
    if review.phase == Phase::Mutate {
        return Ok(judge.map_or(Ok(()), |judge| mutate::repair(review, judge, templates, decision))?);
    }
    if let Some(judge) = judge {
        findings.extend(if is_pod && namespace.mode == Mode::Enforce && !review.config.is_openshift() {
            validate::as_stored(review, judge, decision)?
        } else {
            validate::foresee(review, judge, namespace, decision)?
        });
    }
    if let Some(new) = templates.new.as_ref().filter(|_| !findings.is_empty())
        && let Some(old) = templates.old()
    {
        if new.json == old.json {
            decision.advice = None;
            return Ok(());
        }
        validate::excuse_old_violations(&mut findings, &old, namespace, review.facts);
    }
    decision.findings.extend(findings.into_iter().map(|finding| finding.in_mode(namespace.mode)));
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
            findings.push(Finding::error(catalog::SCC_RANGE, "", format!("namespace {}: {problem}", namespace.name)));
            return None;
        }
    };
    let annotations = [("pod", pod.meta.annotation(names::STRIP)), ("namespace", namespace.strip.as_deref())];
    let mut strip = None;
    for (holder, written) in annotations.into_iter().filter(|_| facts.strips(!pod.path.is_empty())) {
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

fn removal_warnings(pod: &Subject, scc: &str, outcome: &Outcome, fate: &str) -> impl Iterator<Item = Finding> {
    outcome.removals.iter().map(move |removal| {
        let (field, place) = (removal.field.field(), pod.describe(removal.place));
        let message = format!("{field}: {} on {place} {fate}, as {scc} doesn't allow it", removal.value);
        Finding::warning(removal.rule, removal.pointer(pod), message).help("remove it from the manifest")
    })
}

/// Files on a persistent volume may be out of reach once the pod runs under other IDs.
pub fn volume_owner_change(pod: &Subject, outcome: &Outcome) -> Option<Finding> {
    let change = |(field, unset): (&str, &str)| {
        let setting = outcome.defaults.iter().find(|setting| setting.field == field)?;
        let removals = || outcome.removals.iter().filter(|removal| removal.field.field() == field);
        let removed = [setting.place, Place::Pod].into_iter().find_map(|at| removals().find(|r| r.place == at));
        Some(format!("{field} from {} to {}", removed.map_or(unset, |removal| &removal.value), setting.value))
    };
    let fields = [("runAsUser", "the image's UID"), ("fsGroup", "none")];
    let changes: Vec<String> = fields.into_iter().filter(|_| pod.has_persistent_volume()).filter_map(change).collect();
    (!changes.is_empty()).then(|| {
        let message = format!("it has a persistent volume, and enforce mode would change {}", changes.join(" and "));
        let help = "give the namespace a range that holds today's IDs, or change the files' owner";
        Finding::warning(catalog::VOLUME_OWNER, pod.pointer(Place::Pod, "volumes"), message).help(help)
    })
}
