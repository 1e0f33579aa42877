//! The annotations that bear on a pod's SCC, once the pod is stored.
//!
//! Three requests can change them: an update, an update of `pods/status`, and a Binding, whose
//! annotations the API server copies onto the pod without validating them.

use super::checks::{is_app_armor_annotation, is_seccomp_annotation};
use super::scc::{Quota, REQUIRED_SCC};
use crate::facts::{Namespace, UsableScc};
use crate::model::{Class, Decision, Example, Finding, Input, Mode, Phase, Rule, names};
use crate::object::{Kind, Metadata, ObjectRef, annotation_pointer};
use crate::rules::{Asked, Review};
use crate::text::quote;

pub const POD_ANNOTATION: &Rule = &Rule {
    id: "scc/annotation",
    class: Class::PodSecurity,
    what: "An update or a Binding that forges `openshift.io/scc` or `tenure.dev/grant`, or a \
           Binding that sets a profile",
    why: "They record which SCC and which Grant admitted the pod. The API server copies a \
          Binding's annotations to its pod, which has been judged already.",
    fix: "Leave the two as they are, and set profiles when the pod is created.",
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

/// What admitted a pod.
const RECORDS: [&str; 2] = [names::SCC, names::GRANT];

fn is_profile(key: &str) -> bool {
    is_app_armor_annotation(key) || is_seccomp_annotation(key)
}

pub fn is_security_annotation(key: &str) -> bool {
    is_profile(key) || key == names::REQUIRED_SCC || RECORDS.contains(&key)
}

fn required_scc<'a>(meta: &'a Metadata) -> &'a str {
    meta.annotation(names::REQUIRED_SCC).unwrap_or_default()
}

pub(super) fn changes_profiles(new: &Metadata, old: &Metadata) -> bool {
    let mut keys = new.annotation_keys().chain(old.annotation_keys());
    keys.any(|key| is_profile(key) && new.annotation(key) != old.annotation(key))
}

/// Records on a new pod what admitted it.
pub(super) fn record(pod: &Metadata, scc: UsableScc, decision: &mut Decision) {
    let grant = scc.grant.map(|grant| &*grant.name);
    for (key, value) in [(names::SCC, Some(&**scc.name())), (names::GRANT, grant)] {
        match value {
            _ if pod.annotation(key) == value => {}
            Some(value) => decision.patch.set_annotation(key, value),
            None => decision.patch.remove(annotation_pointer(key)),
        }
    }
}

/// Puts back the records, which a manifest may leave out or have other values for.
pub(super) fn keep_records(
    new: &Metadata,
    old: &Metadata,
    namespace: &Namespace,
    decision: &mut Decision,
) {
    for key in RECORDS {
        let written = new.annotation(key);
        match old.annotation(key) {
            stored if stored == written => continue,
            Some(stored) => decision.patch.set_annotation(key, stored),
            None if namespace.mode == Mode::Enforce => {
                decision.patch.remove(annotation_pointer(key))
            }
            None => continue,
        }
        if let Some(written) = written {
            let message = format!(
                "{key}: {} is ignored, as only Tenure writes it",
                quote(written)
            );
            let warning = Finding::warning(POD_ANNOTATION, annotation_pointer(key), message);
            decision.findings.push(warning);
        }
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
    for key in RECORDS {
        // Leaving it out claims nothing.
        if new.annotation(key).is_some() && new.annotation(key) != old.annotation(key) {
            let message = format!("{key} records what admitted the pod, and only Tenure writes it");
            let finding = Finding::error(POD_ANNOTATION, annotation_pointer(key), message);
            decision
                .findings
                .push(finding.help("leave it as it is").in_mode(namespace.mode));
        }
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
