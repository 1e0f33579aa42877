//! What the cluster itself refuses, whatever Tenure's mode. Only manifests are judged by this: in a
//! cluster, those admission plugins speak for themselves.

use super::scc::{Admission, Outcome, Subject};
use super::{evaluator_for, standards, validate, warnings};
use crate::facts::Namespace;
use crate::model::{Decision, Finding, Mode, Standard, Strip};
use crate::object::{Invalid, Item, Object, Template, json};
use crate::rules::{Review, Templates};

/// OpenShift's verdict on a pod that Tenure doesn't strip.
pub(super) fn check_sccs(
    review: &Review,
    namespace: &Namespace,
    pod: &Subject,
    decision: &mut Decision,
) {
    let Some(mut evaluator) = evaluator_for(namespace, pod, review.facts, &mut decision.findings)
    else {
        return;
    };
    evaluator.strip = Strip::NONE;
    evaluator.can_strip = false;
    if let Some(Admission { scc, .. }) = evaluator.admit(Strip::NONE) {
        decision.scc = Some(scc.name().clone());
        decision.grant = scc.grant.map(|grant| grant.name.clone());
        decision
            .findings
            .extend(warnings::unmappable_id(&evaluator, scc));
    } else {
        let verdict = validate::refuse(&evaluator);
        decision.findings.extend(verdict.findings);
        decision.advice = decision.advice.take().or(verdict.advice);
    }
}

/// Pod Security Admission's verdict. It sees a pod after an SCC has filled in its defaults.
pub(super) fn check_standard(
    review: &Review,
    namespace: &Namespace,
    mode: Mode,
    pod: &Subject,
    templates: &Templates,
    decision: &mut Decision,
) -> Result<(), Invalid> {
    let Some(standard) = namespace.standard else {
        return Ok(());
    };
    let admits_pods = review.settings.profile.admits_pods();
    let mut changes = Outcome::default();
    if (mode == Mode::Enforce || !admits_pods)
        && let Some(evaluator) = evaluator_for(namespace, pod, review.facts, &mut Vec::new())
    {
        // On OpenShift, whatever Tenure strips is gone by now.
        let strip = if admits_pods {
            evaluator.strip
        } else {
            Strip::NONE
        };
        // A pod that no SCC admits is reported already, and its defaults can't be told.
        let Some(admission) = evaluator.admit(strip) else {
            return Ok(());
        };
        changes = admission.outcome;
    }
    if templates.new.as_ref().is_some_and(Template::is_embedded) {
        let findings = of_written_values(review.new.object, pod, standard, &changes);
        decision.findings.extend(findings);
        return Ok(());
    }
    let json = changes.applied_to(review.new.object, pod)?.to_string();
    let object = Object::parse(review.new.kind, &json)?;
    let template = templates
        .new
        .as_ref()
        .and_then(|new| new.counterpart(&object));
    let item = Item {
        object: &object,
        ..review.new
    };
    let defaulted = match &template {
        Some(template) => Subject::template(item, template),
        None => object
            .pod_spec
            .as_deref()
            .map(|spec| Subject::pod(item, spec)),
    };
    let defaulted = defaulted
        .ok_or_else(|| Invalid::new(pod.path, "the pod can't be read with its defaults"))?;
    decision
        .findings
        .extend(standards::check(&defaulted, standard));
    Ok(())
}

/// An operator may fill in what its object leaves out, so only the values that are written can be refused.
fn of_written_values(
    object: &Object,
    pod: &Subject,
    standard: Standard,
    changes: &Outcome,
) -> Vec<Finding> {
    let mut findings = standards::check_once_changed(pod, standard, changes);
    if !findings.is_empty()
        && let Ok(tree) = json::tree(&object.to_json(), "")
    {
        findings.retain(|finding| tree.pointer(&finding.path).is_some());
    }
    findings
}
