//! Lets the manifest of a bare pod be applied again.
//!
//! Applying it puts back the values that Tenure stripped or extended, and the API server refuses an
//! update that changes a security context. So the update gets the changes that the pod got when it
//! was created. That allows nothing: unless the result is what is stored, the API server still refuses it.

use serde_json::Value;

use super::scc::{Evaluator, FieldDefault, Outcome, Place, Removal, Subject};
use super::{checks, evaluator_for, mutate};
use crate::facts::{Facts, Namespace, UsableScc};
use crate::model::grant::Allowance;
use crate::model::{Decision, Strippable, names};

pub(super) fn repeat_changes(
    pod: &Subject,
    stored: &Subject,
    namespace: &Namespace,
    facts: &Facts,
    decision: &mut Decision,
) {
    // Without the annotation, Tenure never changed the pod.
    let Some(name) = stored.meta.annotation(names::SCC) else {
        return;
    };
    let Some(evaluator) = evaluator_for(namespace, pod, facts, &mut Vec::new()) else {
        return;
    };
    // The SCC of that day, as grants may have come or gone since.
    let grant = stored.meta.annotation(names::GRANT);
    let Some(scc) = grant
        .and_then(|grant| facts.scc_of(facts.grants.get(grant)?))
        .or_else(|| Some(facts.sccs.get(name)?.into()))
        .or_else(|| Some(evaluator.admit(evaluator.strip)?.scc))
    else {
        return;
    };
    let mut outcome = evaluator.explain(scc);
    strip_hidden_pod_uid(&evaluator, scc, stored, &mut outcome);
    remove_replaced_values(&mut outcome);
    outcome
        .defaults
        .extend(mutate::change_policy(pod, namespace).ok().flatten());
    outcome
        .defaults
        .retain_mut(|setting| take_stored_value(setting, stored));
    outcome.moved_group = outcome
        .moved_group
        .filter(|group| mutate::has_group(stored, *group));
    mutate::write(pod, scc.name(), outcome, decision);
}

/// The pod's `runAsUser` is judged only if a container inherits it, and by now each has its own default.
fn strip_hidden_pod_uid(
    evaluator: &Evaluator,
    scc: UsableScc,
    stored: &Subject,
    outcome: &mut Outcome,
) {
    let uid_of = |pod: &Subject| {
        pod.context(Place::Pod)
            .and_then(|context| context.run_as_user)
    };
    let (Some(uid), None) = (uid_of(evaluator.pod), uid_of(stored)) else {
        return;
    };
    let field = Strippable::RunAsUser;
    let is_stripped = uid != 0
        && evaluator.strip.contains(field)
        && checks::refuses_uid(&scc.base.spec, evaluator.ranges, uid)
        && !scc.allow().covers(&Allowance::RunAsUser(uid));
    let is_removed = outcome
        .removals
        .iter()
        .any(|removal| removal.place == Place::Pod && removal.field == field);
    let is_replaced = outcome
        .defaults
        .iter()
        .any(|setting| setting.place == Place::Pod && setting.field == field.field());
    if is_stripped && !is_removed && !is_replaced {
        outcome.removals.push(Removal {
            rule: checks::RUN_AS_USER,
            place: Place::Pod,
            field,
            value: uid.to_string(),
        });
    }
}

/// A manifest that is merged into its stored pod can look like a copy from another namespace, though
/// its values were stripped. Removing each, before the stored value is set, is right in both cases.
fn remove_replaced_values(outcome: &mut Outcome) {
    for setting in &mut outcome.defaults {
        if let Some(field) = Strippable::ALL
            .into_iter()
            .find(|field| field.field() == setting.field)
            && let Some(value) = setting.replaces.take()
        {
            outcome.removals.push(Removal {
                rule: setting.rule,
                place: setting.place,
                field,
                value: value.into(),
            });
        }
    }
}

/// What comes from the namespace may have changed since, so the stored value is used.
/// Returns false if the stored pod has none.
fn take_stored_value(setting: &mut FieldDefault, stored: &Subject) -> bool {
    let Some(context) = stored.context(setting.place) else {
        return false;
    };
    let value = match setting.field {
        "runAsUser" => context.run_as_user.map(Value::from),
        "runAsGroup" => context.run_as_group.map(Value::from),
        "fsGroup" => context.fs_group.map(Value::from),
        "fsGroupChangePolicy" => context.fs_group_change_policy.as_deref().map(Value::from),
        "supplementalGroups" => Some(&*context.supplemental_groups)
            .filter(|groups| !groups.is_empty())
            .map(Value::from),
        "seLinuxOptions" => context.se_linux_options.as_ref().map(|options| {
            let parts = [
                ("user", &options.user),
                ("role", &options.role),
                ("type", &options.r#type),
                ("level", &options.level),
            ];
            parts
                .into_iter()
                .filter(|(_, value)| !value.is_empty())
                .map(|(part, value)| (part, value.as_str()))
                .collect()
        }),
        _ => return true,
    };
    let Some(value) = value else { return false };
    setting.value = value;
    true
}
