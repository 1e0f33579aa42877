//! Takes one request through the rules that apply to it.

use std::sync::Arc;

use super::embedded;
use crate::facts::{Expected, Facts, Namespace};
use crate::model::{Decision, Finding, Mode, Operation, Phase, Request, Webhook, names};
use crate::object::{Invalid, Item, Kind, Patch, Template, field_name, find_containers};
use crate::rules::{
    Asked, Lookups, Review, Stop, Templates, catalog, namespaces, ownership, pod_security, tenancy,
};
use crate::settings::KindRow;
use crate::text::list;

/// Each of a workload's templates may have thousands of findings, and an answer shows a few.
const MAX_FINDINGS: usize = 20_000;

/// Judges one admission request. Where that takes something that `facts` can't know, it asks
/// `lookups`; if they have no answer yet, the caller finds one and decides again.
pub fn decide(
    phase: Phase,
    request: &Request,
    facts: &Facts,
    lookups: &dyn Lookups,
) -> Asked<Decision> {
    let mut decision = Decision::default();
    match apply_rules(phase, request, facts, lookups, &mut decision) {
        Ok(()) => Ok(decision),
        Err(Stop::Ask(ask)) => Err(ask),
        Err(Stop::Invalid(invalid)) => Ok(Decision::refusal(catalog::invalid(&invalid))),
    }
}

fn apply_rules(
    phase: Phase,
    request: &Request,
    facts: &Facts,
    lookups: &dyn Lookups,
    decision: &mut Decision,
) -> Result<(), Stop> {
    if request.operation == Operation::Other || request.user.groups.has(names::BREAK_GLASS) {
        return Ok(());
    }
    let new = request.item(request.object.as_ref(), "object")?;
    let is_update = request.operation == Operation::Update;
    let old = is_update
        .then(|| request.item(request.old_object.as_ref(), "oldObject"))
        .transpose()?;
    let review = Review {
        phase,
        request,
        new,
        old,
        facts,
        settings: &facts.settings,
        lookups,
    };
    decision.patch = Patch::to(new.object);

    // A Binding's labels and annotations are added to its pod.
    let row = facts.settings.kinds.get(if new.kind == Kind::BINDING {
        Kind::POD
    } else {
        new.kind
    });
    if new.kind == Kind::NAMESPACE {
        namespaces::apply(&review, decision)?;
    } else if facts.is_exempt(new.namespace) {
        judge_embedded_pods(&review, row, decision)?;
        return row.map_or(Ok(()), |row| {
            predict_built_in_admission(&review, row, decision)
        });
    } else if let Some(row) = row.filter(|row| row.is_labelled) {
        apply_rules_of_mode(&review, row, decision)?;
    }
    judge_embedded_pods(&review, row, decision)?;
    // Whatever changes a key goes to a webhook that fails closed, so one that fails open reserves nothing.
    if phase == Phase::Validate
        && facts.settings.profile.has_webhook()
        && request.webhook != Some(Webhook::Warning)
    {
        ownership::check(&review, decision)?;
    }
    Ok(decision.patch.ensure_whole()?)
}

/// The rules that follow the namespace's mode.
fn apply_rules_of_mode(
    review: &Review,
    row: &KindRow,
    decision: &mut Decision,
) -> Result<(), Stop> {
    if review.new.namespace.is_empty() {
        return Err(Invalid::new("/metadata/namespace", "the request names no namespace").into());
    }
    let namespace = namespace_of(review, row.is_workload())?;
    if namespace.mode == Mode::Off {
        return predict_built_in_admission(review, row, decision);
    }
    let has_labels = review.settings.profile.has_webhook();
    if !row.is_workload() {
        pod_security::apply(review, &namespace, &Templates::default(), decision)?;
    } else if pod_security::reads_template(review) {
        let (templates, problem) = match templates_of(review.new, row) {
            Ok(found) => found,
            Err(invalid) if namespace.mode == Mode::Enforce => return Err(invalid.into()),
            Err(invalid) => (Vec::new(), Some(catalog::invalid(&invalid))),
        };
        if review.phase == Phase::Validate {
            decision
                .findings
                .extend(problem.map(|finding| finding.in_mode(namespace.mode)));
        }
        for template in templates {
            let templates = Templates {
                new: Some(template),
                stored: review.old.map(|old| old.object),
                ..Templates::default()
            };
            pod_security::apply(review, &namespace, &templates, decision)?;
            if has_labels && review.phase == Phase::Validate {
                tenancy::check_selector(review, &namespace, &templates, decision);
            }
            keep_within_limit(&mut decision.findings);
        }
    }
    if has_labels {
        tenancy::apply_labels(review, &namespace, decision);
    }
    Ok(())
}

/// The pods inside an operator's kind, and those that are found by their shape.
fn judge_embedded_pods(
    review: &Review,
    row: Option<&KindRow>,
    decision: &mut Decision,
) -> Result<(), Stop> {
    let profile = &review.settings.profile;
    let predicts = profile.predicts_built_in_admission() && review.phase == Phase::Validate;
    let is_exempt = || review.facts.is_exempt(review.new.namespace);
    if !embedded::may_have_pods(review.new, row, review.settings)
        || !pod_security::reads_template(review)
        || (is_exempt() && !predicts)
    {
        return Ok(());
    }
    let namespace = namespace_of(review, true)?;
    let cluster_judges = predicts && (!profile.admits_pods() || namespace.standard.is_some());
    if cluster_judges || (namespace.mode != Mode::Off && !is_exempt()) {
        embedded::apply(review, &namespace, decision)?;
    }
    Ok(())
}

/// For a namespace that Tenure leaves alone, where the cluster itself may still refuse a manifest's pods.
fn predict_built_in_admission(
    review: &Review,
    row: &KindRow,
    decision: &mut Decision,
) -> Result<(), Stop> {
    let profile = &review.settings.profile;
    if !profile.predicts_built_in_admission() || review.phase != Phase::Validate {
        return Ok(());
    }
    let namespace = namespace_of(review, row.is_workload())?;
    if profile.admits_pods() && namespace.standard.is_none() {
        return Ok(());
    }
    if review.new.kind == Kind::POD {
        pod_security::apply(review, &namespace, &Templates::default(), decision)?;
    } else if row.is_workload() && pod_security::reads_template(review) {
        for template in templates_of(review.new, row)?.0 {
            let templates = Templates {
                new: Some(template),
                ..Templates::default()
            };
            pod_security::apply(review, &namespace, &templates, decision)?;
            keep_within_limit(&mut decision.findings);
        }
    }
    Ok(())
}

/// A workload's templates, and a finding if a pointer in the config seems to miss them.
pub(super) fn templates_of<'a>(
    item: Item<'a>,
    row: &KindRow,
) -> Result<(Vec<Template<'a>>, Option<Finding>), Invalid> {
    let templates = Template::find_all(item.object, &row.pod_paths)?;
    if !row.has_unproven_paths || templates.iter().any(|template| template.pod.spec.is_some()) {
        return Ok((templates, None));
    }
    let message = format!(
        "`workloads` says that a {}'s pods are at {}, but none is there",
        item.kind.name,
        list(&row.pod_paths)
    );
    let finding = match find_containers(item.object)? {
        Some(path) => {
            let message = format!("{message}, while {} has containers", field_name(&path));
            Finding::error(catalog::POD_PATH, path, message)
                .help("correct the pointer in Tenure's config")
        }
        // Some kinds may leave their template out, as a Rollout with a `workloadRef` does.
        None => Finding::warning(catalog::POD_PATH, "", message),
    };
    Ok((templates, Some(finding)))
}

pub(super) fn keep_within_limit(findings: &mut Vec<Finding>) {
    if findings.len() > MAX_FINDINGS {
        findings.sort_by_key(|finding| !finding.is_error());
        findings.truncate(MAX_FINDINGS);
    }
}

/// One that the watch has yet to bring, or that contradicts the call, is looked up.
fn namespace_of(review: &Review, is_workload: bool) -> Asked<Arc<Namespace>> {
    // An ownership webhook validates in every mode, and there is no telling its call from the one for `enforce`.
    let row = review.settings.kinds.get(review.new.kind);
    let may_ignore_mode = review.phase == Phase::Validate
        && row.is_some_and(|row| !row.is_workload() && !row.claims.is_empty());
    let mode = match review.request.webhook {
        Some(Webhook::Enforcing) if !may_ignore_mode => Some(Mode::Enforce),
        Some(Webhook::Warning) => Some(Mode::Warn),
        _ => None,
    };
    let expected = Expected {
        range: is_workload,
        mode,
    };
    match review.facts.namespace(review.new.namespace) {
        Some(known) if known.has(expected) && !known.may_get_tenant => Ok(known.clone()),
        _ => review.lookups.namespace(review.new.namespace, expected),
    }
}
