//! When and how the SCC evaluator applies to a request: pods, their updates and Bindings, and templates.

mod annotations;
mod built_in;
pub mod checks;
mod expiry;
pub mod ids;
mod mutate;
mod reapply;
pub mod scc;
mod standards;
mod validate;
mod warnings;

pub use annotations::is_security_annotation;
pub use expiry::{EXPIRED, EXPIRING};
pub use ids::ID_CHANGE;
pub use standards::ENFORCED_STANDARD;
pub use validate::{Verdict, predict};
pub use warnings::VOLUME_OWNER;
use warnings::volume_owner_change;

use super::pod_security::scc::{Evaluator, Place, Subject};
use super::{Asked, Review, Stop, Templates};
use crate::facts::{Facts, Namespace};
use crate::model::{
    Class, Decision, Example, Finding, GrantedScc, Input, Mode, Phase, Rule, Strip, names,
};
use crate::object::{Invalid, Item, Kind, PodSpec, annotation_pointer};

/// The rules of this module, beside those in [`checks`].
pub(super) const RULES: &[&Rule] = &[
    SCC_RANGE,
    STRIP,
    VOLUME_OWNER,
    ID_CHANGE,
    annotations::POD_ANNOTATION,
    expiry::EXPIRED,
    expiry::EXPIRING,
    mutate::CHANGE_POLICY,
    scc::NO_USABLE_SCC,
    scc::REQUIRED_SCC,
    standards::ENFORCED_STANDARD,
];

pub const SCC_RANGE: &Rule = &Rule {
    id: "scc/namespace-range",
    class: Class::PodSecurity,
    what: "A namespace whose range is malformed or holds only 0, or that OpenShift has yet to \
           give one",
    why: "With no range, an SCC has no IDs to assign or to compare with.",
    fix: "Have an administrator correct the namespace's `openshift.io/sa.scc.*` annotations. In \
          a new namespace on OpenShift, retry.",
    example: Example {
        input: Input::Pod,
        config: &[],
        diff: &[
            "  apiVersion: v1",
            "  kind: Namespace",
            "  metadata:",
            "    name: app",
            "    labels: {tenure.dev/mode: enforce}",
            r#"-   annotations: {openshift.io/sa.scc.uid-range: "5000"}"#,
            "+   annotations: {openshift.io/sa.scc.uid-range: 5000/1000}",
            "  ---",
            "  metadata: {name: web}",
        ],
    },
    upstream: Some(
        "https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccmatching/matcher.go",
    ),
};

pub const STRIP: &Rule = &Rule {
    id: "scc/strip",
    class: Class::PodSecurity,
    what: "A `tenure.dev/strip` annotation that can't be read (warning)",
    why: "The annotation is ignored, so other fields may be stripped than its author meant.",
    fix: "List any of `fsGroup`, `runAsUser` and `seLinuxOptions`, separated by commas, or write \
          `none`.",
    example: Example {
        input: Input::Pod,
        config: &[],
        diff: &[
            "- metadata: {annotations: {tenure.dev/strip: uid}}",
            r#"+ metadata: {annotations: {tenure.dev/strip: "fsGroup,runAsUser"}}"#,
        ],
    },
    upstream: None,
};

pub fn reads_template(review: &Review) -> bool {
    // Changing a managed ReplicaSet makes its Deployment create new ones without end.
    review.request.sub_resource.is_empty()
        && !review.new.is_managed_replica_set()
        && (review.phase == Phase::Validate || review.settings.profile.strips_templates())
}

pub fn apply(
    review: &Review,
    namespace: &Namespace,
    templates: &Templates,
    decision: &mut Decision,
) -> Result<(), Stop> {
    // OpenShift's own plugin has judged a pod already; a second opinion could only get it rejected.
    let judges_pods = review.settings.profile.admits_pods()
        || (review.settings.profile.is_from_files() && review.phase == Phase::Validate);
    match review.new.kind {
        Kind::BINDING if judges_pods => annotations::check_binding(review, namespace, decision)?,
        Kind::POD => {
            let pod = pod_of(review.new)?;
            match review.old {
                _ if !judges_pods => {}
                Some(old) => review_update(review, namespace, pod, old, decision)?,
                None if review.settings.profile.is_from_files() => {
                    evaluate(
                        review,
                        namespace,
                        &pod.not_yet_created(),
                        templates,
                        decision,
                    )?;
                }
                None => evaluate(review, namespace, &pod, templates, decision)?,
            }
        }
        _ => {
            if let Some(pod) = templates
                .new
                .as_ref()
                .and_then(|new| Subject::template(review.new, new))
            {
                evaluate(review, namespace, &pod, templates, decision)?;
            }
        }
    }
    Ok(())
}

fn pod_of(item: Item<'_>) -> Result<Subject<'_>, Invalid> {
    let spec = item
        .object
        .pod_spec
        .as_deref()
        .filter(|spec| !spec.containers.is_empty());
    let spec = spec.ok_or_else(|| Invalid::new("/spec/containers", "a pod needs a container"))?;
    Ok(Subject::pod(item, spec))
}

/// An update that changes what a pod runs is judged with the whole pod, as in
/// <https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccadmission/admission.go>.
/// Unlike there, other updates pass, so that a pod that no SCC admits can still be relabelled and drained.
fn review_update(
    review: &Review,
    namespace: &Namespace,
    pod: Subject,
    old: Item,
    decision: &mut Decision,
) -> Result<(), Stop> {
    let old_spec = old
        .object
        .pod_spec
        .as_deref()
        .ok_or_else(|| Invalid::new("/spec", "the old pod has no spec"))?;
    let stored = Subject::pod(old, old_spec);
    let changes_contexts = changes_contexts(&pod, &stored);
    if review.phase == Phase::Validate {
        annotations::check_update(pod.meta, stored.meta, namespace, decision);
    } else if review.request.sub_resource.is_empty() {
        annotations::keep_records(pod.meta, stored.meta, namespace, decision);
        if changes_contexts {
            reapply::repeat_changes(&pod, &stored, namespace, review.facts, decision);
        }
        return Ok(());
    }
    let pod = pod.running(old_spec);
    if pod.has_added_containers()
        || changes_contexts
        || changes_images(pod.spec, old_spec)
        || annotations::changes_profiles(pod.meta, stored.meta)
    {
        evaluate(review, namespace, &pod, &Templates::default(), decision)?;
    }
    Ok(())
}

fn changes_images(new: &PodSpec, old: &PodSpec) -> bool {
    fn images<'a>(spec: &'a PodSpec) -> impl Iterator<Item = &'a str> {
        spec.init_containers
            .iter()
            .chain(spec.containers.iter())
            .map(|container| container.image.as_str())
    }
    !images(new).eq(images(old))
}

/// Whether the pod, or a container that it has already, gets another security context.
fn changes_contexts(pod: &Subject, stored: &Subject) -> bool {
    let mut places = stored
        .containers
        .iter()
        .map(|(place, _)| *place)
        .chain([Place::Pod]);
    places.any(|place| pod.context(place) != stored.context(place))
}

/// Repairs or judges a pod or a template, whichever the phase is for.
fn evaluate(
    review: &Review,
    namespace: &Namespace,
    pod: &Subject,
    templates: &Templates,
    decision: &mut Decision,
) -> Result<(), Stop> {
    let profile = &review.settings.profile;
    if !profile.predicts_built_in_admission() || review.phase == Phase::Mutate {
        return Ok(evaluate_in_mode(
            review, namespace, pod, templates, decision,
        )?);
    }
    let mode = if review.facts.is_exempt(&namespace.name) {
        Mode::Off
    } else {
        namespace.mode
    };
    let scc_of_earlier_pod = decision.scc.take();
    if !profile.admits_pods() && mode != Mode::Enforce {
        built_in::check_sccs(review, namespace, pod, decision);
    } else if mode != Mode::Off {
        evaluate_in_mode(review, namespace, pod, templates, decision)?;
    }
    count_pod(pod, decision);
    decision.scc = decision.scc.take().or(scc_of_earlier_pod);
    Ok(built_in::check_standard(
        review, namespace, mode, pod, templates, decision,
    )?)
}

/// For the report on manifests, which says how many pods were judged and what they were granted.
fn count_pod(pod: &Subject, decision: &mut Decision) {
    decision.pods += 1;
    let Some(scc) = &decision.scc else {
        return;
    };
    let granted = GrantedScc {
        scc: scc.clone(),
        account: pod.spec.account().to_owned(),
        grant: decision.grant.clone(),
    };
    if !names::OPEN_SCCS.contains(&&**scc) && !decision.granted_sccs.contains(&granted) {
        decision.granted_sccs.push(granted);
    }
}

/// Tenure's own part of [`evaluate`].
fn evaluate_in_mode(
    review: &Review,
    namespace: &Namespace,
    pod: &Subject,
    templates: &Templates,
    decision: &mut Decision,
) -> Asked<()> {
    let is_enforced = namespace.mode == Mode::Enforce;
    if review.phase == Phase::Mutate && !is_enforced {
        return Ok(());
    }
    if review.phase == Phase::Mutate {
        let evaluator = evaluator_for(namespace, pod, review.facts, &mut Vec::new());
        return evaluator.map_or(Ok(()), |evaluator| {
            mutate::repair(review, evaluator, namespace, templates, decision)
        });
    }
    let mut verdict =
        if templates.new.is_none() && is_enforced && review.settings.profile.admits_pods() {
            validate::check_pod(pod, namespace, review.facts, review.lookups)?
        } else {
            predict(
                pod,
                namespace,
                namespace.mode,
                review.facts,
                templates.lookups(review),
            )?
        };
    if let Some(scc) = verdict.scc.take() {
        decision.scc = Some(scc);
        decision.grant = verdict.grant.take();
    }
    if !verdict.findings.is_empty()
        && let Some(new) = &templates.new
        && let Some(old) = templates.old()
    {
        if new.json == old.json {
            return Ok(());
        }
        // A violation that was left out of the list may be a new one.
        if !verdict.is_truncated {
            let old = Subject::template(review.old.unwrap_or(review.new), &old);
            validate::excuse_old_violations(&mut verdict.findings, old, namespace, review.facts);
        }
    }
    decision.advice = decision.advice.take().or(verdict.advice);
    let findings = verdict.findings;
    decision.findings.extend(
        findings
            .into_iter()
            .map(|finding| finding.in_mode(namespace.mode)),
    );
    Ok(())
}

/// Prepares to judge a pod in a namespace. `None` if no SCC applies to it, or, with a finding, if the
/// namespace's ranges aren't known.
pub fn evaluator_for<'a>(
    namespace: &'a Namespace,
    pod: &'a Subject<'a>,
    facts: &'a Facts,
    findings: &mut Vec<Finding>,
) -> Option<Evaluator<'a>> {
    // OpenShift's plugin ignores a pod whose `spec.os` is Windows.
    if !namespace.has_sccs || (!facts.settings.profile.admits_pods() && pod.spec.is_windows()) {
        return None;
    }
    let ranges = match &namespace.ranges {
        Ok(ranges) => ranges,
        Err(problem) => {
            findings.push(
                Finding::error(
                    SCC_RANGE,
                    "",
                    format!("namespace {}: {problem}", namespace.name),
                )
                .about(None, "", ""),
            );
            return None;
        }
    };
    if !facts.settings.profile.can_strip(!pod.path.is_empty()) {
        return Some(Evaluator::new(pod, namespace, ranges, facts, Strip::NONE));
    }
    let annotations = [
        ("pod", pod.meta.annotation(names::STRIP)),
        ("namespace", namespace.strip.as_deref()),
    ];
    let mut strip = facts.settings.strip;
    for (holder, written) in annotations {
        match written.map(str::parse) {
            Some(Ok(parsed)) => {
                strip = parsed;
                break;
            }
            Some(Err(problem)) => {
                let path = [pod.path, &annotation_pointer(names::STRIP)].concat();
                let message = format!("the {holder}'s {} is ignored: {problem}", names::STRIP);
                findings.push(Finding::warning(STRIP, path, message));
            }
            None => {}
        }
    }
    Some(Evaluator::new(pod, namespace, ranges, facts, strip))
}
