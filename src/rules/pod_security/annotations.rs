//! The annotations that bear on a pod's SCC, once the pod is stored.
//!
//! Three requests can change them: an update, an update of `pods/status`, and a Binding, whose
//! annotations the API server copies onto the pod without validating them.

use super::checks::{is_app_armor_annotation, is_seccomp_annotation};
use super::scc::{Quota, REQUIRED_SCC};
use crate::facts::Namespace;
use crate::model::{Class, Decision, Example, Finding, Input, Mode, Phase, Rule, names};
use crate::object::{Kind, Metadata, ObjectRef, annotation_pointer};
use crate::rules::{Asked, Review};
use crate::text::quote;

pub const POD_ANNOTATION: &Rule = &Rule {
    id: "scc/annotation",
    class: Class::PodSecurity,
    what: "An update or a Binding that forges `openshift.io/scc`, or a Binding that sets a \
           profile",
    why: "`openshift.io/scc` records which SCC admitted the pod. The API server copies a \
          Binding's annotations to its pod, which has been judged already.",
    fix: "Leave `openshift.io/scc` as it is, and set profiles when the pod is created.",
    example: Example {
        input: Input::Object,
        config: &[],
        diff: &[
            "  apiVersion: v1",
            "  kind: Binding",
            "- metadata: {name: web, annotations: {openshift.io/scc: privileged}}",
            "+ metadata: {name: web}",
            "  target: {name: node-1}",
        ],
    },
    upstream: None,
};

fn is_profile(key: &str) -> bool {
    is_app_armor_annotation(key) || is_seccomp_annotation(key)
}

pub fn is_security_annotation(key: &str) -> bool {
    is_profile(key) || [names::SCC, names::REQUIRED_SCC].contains(&key)
}

fn required_scc<'a>(meta: &'a Metadata) -> &'a str {
    meta.annotation(names::REQUIRED_SCC).unwrap_or_default()
}

pub(super) fn changes_profiles(new: &Metadata, old: &Metadata) -> bool {
    let mut keys = new.annotation_keys().chain(old.annotation_keys());
    keys.any(|key| is_profile(key) && new.annotation(key) != old.annotation(key))
}

/// Puts back the record of the pod's SCC, which a manifest may leave out or have another value for.
pub(super) fn keep_scc(
    new: &Metadata,
    old: &Metadata,
    namespace: &Namespace,
    decision: &mut Decision,
) {
    let written = new.annotation(names::SCC);
    match old.annotation(names::SCC) {
        stored if stored == written => return,
        Some(stored) => decision.patch.set_annotation(names::SCC, stored),
        None if namespace.mode == Mode::Enforce => {
            decision.patch.remove(annotation_pointer(names::SCC))
        }
        None => return,
    }
    if let Some(written) = written {
        let message = format!(
            "{}: {} is ignored, as only Tenure writes it",
            names::SCC,
            quote(written)
        );
        decision.findings.push(Finding::warning(
            POD_ANNOTATION,
            annotation_pointer(names::SCC),
            message,
        ));
    }
}

pub(super) fn check_update(
    new: &Metadata,
    old: &Metadata,
    namespace: &Namespace,
    decision: &mut Decision,
) {
    if required_scc(new) != required_scc(old) {
        let message = format!(
            "{} can't be changed once the pod exists",
            names::REQUIRED_SCC
        );
        let finding = Finding::error(
            REQUIRED_SCC,
            annotation_pointer(names::REQUIRED_SCC),
            message,
        );
        decision.findings.push(
            finding
                .help("leave it as it is, or create the pod again")
                .in_mode(namespace.mode),
        );
    }
    // Leaving it out claims nothing.
    if new
        .annotation(names::SCC)
        .is_some_and(|written| Some(written) != old.annotation(names::SCC))
    {
        let message = format!(
            "{} records the SCC that admitted the pod, and only Tenure writes it",
            names::SCC
        );
        let finding = Finding::error(POD_ANNOTATION, annotation_pointer(names::SCC), message);
        decision
            .findings
            .push(finding.help("leave it as it is").in_mode(namespace.mode));
    }
}

/// A Binding may only repeat what its pod has, as Volcano's do with all of a pod's annotations.
pub(super) fn check_binding(
    review: &Review,
    namespace: &Namespace,
    decision: &mut Decision,
) -> Asked<()> {
    let binding = review.new.meta();
    let mut keys = binding
        .annotation_keys()
        .filter(|key| is_security_annotation(key))
        .peekable();
    if review.phase == Phase::Mutate || keys.peek().is_none() {
        return Ok(());
    }
    let pod = review.lookups.object(&ObjectRef::new(
        Kind::POD,
        review.new.namespace,
        &binding.name,
    ))?;
    let stored = |key: &str| {
        pod.as_ref()?
            .pointer("/metadata/annotations")?
            .get(key)?
            .as_str()
    };
    let mut quota = Quota::default();
    for key in keys {
        let value = binding.annotation(key).unwrap_or_default();
        // The runtime's own profile is what a container gets anyway.
        let is_harmless = is_profile(key) && value == "runtime/default" && stored(key).is_none();
        if is_harmless || stored(key) == Some(value) {
            continue;
        }
        decision.findings.extend(quota.word(POD_ANNOTATION, || {
            let message = format!(
                "a Binding may not give its pod the annotation {}: {}",
                quote(key),
                quote(value)
            );
            let finding = Finding::error(POD_ANNOTATION, annotation_pointer(key), message);
            finding
                .help("set it when the pod is created")
                .in_mode(namespace.mode)
        }));
    }
    Ok(())
}
