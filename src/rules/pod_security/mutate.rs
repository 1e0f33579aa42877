//! Strips and defaults a pod, or on OpenShift strips a template.

use serde_json::Value;

use super::annotations;
use super::scc::{Admission, Evaluator, FieldDefault, Outcome, Place, Removal, Subject};
use super::warnings::{self, Tense};
use crate::facts::Namespace;
use crate::model::{Class, Decision, Example, Finding, Input, Rule, Strippable, names};
use crate::object::{Kind, Template, json};
use crate::rules::{Asked, Review, Templates};
use crate::text::quote;

pub const CHANGE_POLICY: &Rule = &Rule {
    id: "scc/fsGroupChangePolicy",
    class: Class::PodSecurity,
    what: "A namespace's `storage.openshift.io/fsgroup-change-policy` that is no policy \
           (warning)",
    why: "The label is ignored, so the kubelet may re-own every file of a volume at each start.",
    fix: "Set the label to `OnRootMismatch` or `Always`, or remove it.",
    example: Example {
        input: Input::Pod,
        config: &[],
        diff: &[
            "  apiVersion: v1",
            "  kind: Namespace",
            "  metadata:",
            "    name: app",
            "    labels:",
            "      tenure.dev/mode: enforce",
            "-     storage.openshift.io/fsgroup-change-policy: Never",
            "+     storage.openshift.io/fsgroup-change-policy: OnRootMismatch",
            "  ---",
            "  metadata: {name: web}",
        ],
    },
    upstream: Some(
        "https://github.com/openshift/kubernetes/tree/master/openshift-kube-apiserver/admission/storage/performantsecuritypolicy",
    ),
};

/// Repairs what it can. It refuses nothing, since a later webhook may yet mend the pod.
pub(super) fn repair<'a>(
    review: &Review<'a>,
    mut evaluator: Evaluator<'a>,
    namespace: &Namespace,
    templates: &Templates,
    decision: &mut Decision,
) -> Asked<()> {
    // What a template loses is lost for good, so a grant made a moment ago must count.
    let is_template = templates.new.is_some();
    let Some(Admission { scc, mut outcome }) =
        evaluator.admit_confirmed(templates.lookups(review), is_template)?
    else {
        return Ok(());
    };
    let pod = evaluator.pod;
    if is_template {
        outcome.defaults.clear();
        keep_stored_template(review, pod, templates, &mut outcome);
    } else if !pod.is_running() {
        annotations::record(pod.meta, scc, decision);
        match change_policy(pod, namespace) {
            Ok(setting) => outcome.defaults.extend(setting),
            Err(warning) => decision.findings.push(warning),
        }
    }
    decision.scc = Some(scc.name().clone());
    write(pod, scc.name(), outcome, decision);
    Ok(())
}

pub(super) fn write(pod: &Subject, scc: &str, outcome: Outcome, decision: &mut Decision) {
    decision
        .findings
        .extend(warnings::of_changes(pod, scc, &outcome, Tense::Past));
    decision.stripped += outcome.removals.len();
    outcome.write_to(&mut decision.patch, pod);
}

/// The namespace's default for `fsGroupChangePolicy`, whatever the SCC, after
/// <https://github.com/openshift/kubernetes/tree/master/openshift-kube-apiserver/admission/storage/performantsecuritypolicy>.
/// `OnRootMismatch` spares the kubelet from re-owning every file of a large volume at each start.
pub(super) fn change_policy(
    pod: &Subject,
    namespace: &Namespace,
) -> Result<Option<FieldDefault>, Finding> {
    let Some(policy) = namespace.fs_group_change_policy.as_deref() else {
        return Ok(None);
    };
    if pod.is_windows
        || pod
            .context(Place::Pod)
            .is_some_and(|context| context.fs_group_change_policy.is_some())
    {
        return Ok(None);
    }
    if !matches!(policy, "OnRootMismatch" | "Always") {
        let label = names::FS_GROUP_CHANGE_POLICY;
        let policy = quote(policy);
        let message =
            format!("the namespace's {label} is ignored: {policy} is not OnRootMismatch or Always");
        return Err(Finding::warning(CHANGE_POLICY, "", message));
    }
    let rule = CHANGE_POLICY;
    let field = "fsGroupChangePolicy";
    Ok(Some(FieldDefault {
        rule,
        place: Place::Pod,
        field,
        value: policy.into(),
        replaces: None,
    }))
}

/// An update must not start a rollout that it didn't ask for, nor change a Job's template, which is fixed.
fn keep_stored_template(
    review: &Review,
    pod: &Subject,
    templates: &Templates,
    outcome: &mut Outcome,
) {
    if outcome.removals.is_empty() {
        return;
    }
    let Some(new) = &templates.new else { return };
    let Some(old) = templates.old() else { return };
    let Some(stored) = Subject::template(review.new, &old) else {
        return;
    };
    let is_fixed = review.new.kind == Kind::JOB || new.embedding.keeps_stored_fields;
    if new.same_as(&old) {
        outcome.removals.clear();
    } else if is_fixed {
        outcome
            .removals
            .retain(|removal| !has_field(&stored, removal));
    }
    let Some(group) = outcome.moved_group else {
        return;
    };
    let is_removed = outcome
        .removals
        .iter()
        .any(|removal| removal.field == Strippable::FsGroup);
    // A template that was stored without the group gets it only with a change that rolls it out anyway.
    let is_wanted =
        has_group(&stored, group) || !(is_fixed || is_same_once_stripped(new, &old, pod, outcome));
    if !is_removed || !is_wanted {
        outcome.moved_group = None;
    }
}

pub(super) fn has_group(pod: &Subject, group: i64) -> bool {
    pod.context(Place::Pod)
        .is_some_and(|context| context.supplemental_groups.contains(&group))
}

fn has_field(pod: &Subject, removal: &Removal) -> bool {
    pod.context(removal.place)
        .is_some_and(|context| match removal.field {
            Strippable::FsGroup => context.fs_group.is_some(),
            Strippable::RunAsUser => context.run_as_user.is_some(),
            Strippable::SeLinuxOptions => context.se_linux_options.is_some(),
        })
}

/// Templates that are too large to compare count as different.
fn is_same_once_stripped(new: &Template, old: &Template, pod: &Subject, outcome: &Outcome) -> bool {
    let (Ok(mut stripped), Ok(stored)) = (json::tree(new.json, ""), json::tree(old.json, ""))
    else {
        return false;
    };
    for removal in &outcome.removals {
        let pointer = pod.pointer(removal.place, "securityContext");
        let context = pointer
            .strip_prefix(pod.path)
            .and_then(|pointer| stripped.pointer_mut(pointer));
        if let Some(Value::Object(context)) = context {
            context.remove(removal.field.field());
        }
    }
    stripped == stored
}
