//! What an admitted pod's author is told.

use super::checks;
use super::scc::{Evaluator, Outcome, Place, Quota, Subject};
use crate::facts::UsableScc;
use crate::model::{Class, Example, Finding, Input, Rule};

pub const VOLUME_OWNER: &Rule = &Rule {
    id: "scc/volume-owner",
    class: Class::PodSecurity,
    what: "A pod with a persistent volume whose UID or `fsGroup` would change (warning)",
    why: "The files keep their owner, so after a switch to `enforce` the pod may not be able to \
          use its own data.",
    fix: "Switch with `tenure adopt -n NAMESPACE`, which makes a Grant that keeps the IDs. Or give \
          the namespace a range that holds them and set them in the pod.",
    example: Example {
        input: Input::Audit,
        config: &[],
        diff: &[
            "  apiVersion: v1",
            "  kind: Namespace",
            "  metadata:",
            "    name: app",
            "+   annotations: {openshift.io/sa.scc.uid-range: 5000/1000}",
            "  ---",
            "  spec:",
            "+   securityContext: {runAsUser: 5000, fsGroup: 5000}",
            "    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]",
        ],
    },
    upstream: None,
};

#[derive(Clone, Copy)]
pub(super) enum Tense {
    /// The change is in this request's patch.
    Past,
    /// It is made to each pod of a template.
    Future,
    /// The namespace isn't enforced.
    Conditional,
}

impl Tense {
    fn phrase(self, participle: &str) -> String {
        match self {
            Self::Past => format!("was {participle}"),
            Self::Future => format!("will be {participle} when its pods are created"),
            Self::Conditional => format!("would be {participle} in enforce mode"),
        }
    }
}

/// One warning for each value that is stripped or replaced.
pub(super) fn of_changes(
    pod: &Subject,
    scc: &str,
    outcome: &Outcome,
    tense: Tense,
) -> Vec<Finding> {
    let mut quota = Quota::default();
    let mut warnings = Vec::new();
    for removal in &outcome.removals {
        warnings.extend(quota.word(removal.rule, || {
            let field = removal.field.field();
            let place = pod.describe(removal.place);
            let fate = tense.phrase("removed");
            let note = fate_of_group(pod, outcome, field);
            let message = format!(
                "{field}: {} on {place} {fate}, as {scc} doesn't allow it{note}",
                removal.value
            );
            let warning = Finding::warning(removal.rule, removal.pointer(pod), message);
            match outcome.moved_group {
                Some(group) if field == "fsGroup" => warning.help(format!(
                    "move {group} to supplementalGroups in the manifest"
                )),
                _ => warning.help("remove it from the manifest"),
            }
        }));
    }
    for setting in &outcome.defaults {
        let Some(old) = &setting.replaces else {
            continue;
        };
        warnings.extend(quota.word(setting.rule, || {
            let field = setting.field;
            let place = pod.describe(setting.place);
            let fate = tense.phrase(&format!("replaced with {}", setting.describe_value()));
            let note = fate_of_group(pod, outcome, field);
            let message =
                format!("{field}: {old} on {place} {fate}, as it came from another range{note}");
            Finding::warning(setting.rule, setting.pointer(pod), message)
        }));
    }
    warnings
}

/// For the end of a warning about `fsGroup`: whether the pod is still in the group that its volumes may need.
fn fate_of_group(pod: &Subject, outcome: &Outcome, field: &str) -> String {
    if field != "fsGroup" || !pod.has_persistent_volume() {
        return String::new();
    }
    let Some(context) = pod.context(Place::Pod) else {
        return String::new();
    };
    let Some(group) = context.fs_group else {
        return String::new();
    };
    if outcome.moved_group == Some(group) {
        format!(
            "; group {group} moves to supplementalGroups, so that shared volumes stay within reach"
        )
    } else if context.supplemental_groups.contains(&group) {
        format!("; group {group} stays in supplementalGroups")
    } else {
        format!("; files that only group {group} may use on a shared volume are then out of reach")
    }
}

/// Files on a persistent volume may be out of reach once the pod runs under other IDs.
pub fn volume_owner_change(pod: &Subject, outcome: &Outcome) -> Option<Finding> {
    if !pod.has_persistent_volume() {
        return None;
    }
    let change = |(field, unset): (&str, &str)| {
        let setting = outcome
            .defaults
            .iter()
            .find(|setting| setting.field == field)?;
        let removals = || {
            outcome
                .removals
                .iter()
                .filter(|removal| removal.field.field() == field)
        };
        let removed = [setting.place, Place::Pod]
            .into_iter()
            .find_map(|at| removals().find(|r| r.place == at));
        let old = setting
            .replaces
            .as_deref()
            .or(removed.map(|removal| removal.value.as_str()));
        Some(format!(
            "{field} from {} to {}",
            old.unwrap_or(unset),
            setting.describe_value()
        ))
    };
    let fields = [("runAsUser", "the image's UID"), ("fsGroup", "none")];
    let changes: Vec<String> = fields.into_iter().filter_map(change).collect();
    if changes.is_empty() {
        return None;
    }
    let kept = outcome
        .moved_group
        .map(|group| format!(", with {group} kept in supplementalGroups"))
        .unwrap_or_default();
    let message = format!(
        "it has a persistent volume, and enforce mode would change {}{kept}",
        changes.join(" and ")
    );
    let help = "switch with `tenure adopt`, which keeps today's IDs, or change the files' owner";
    Some(Finding::warning(VOLUME_OWNER, pod.pointer(Place::Pod, "volumes"), message).help(help))
}

/// OpenShift admits a pod in a user namespace under an SCC with which it can't start.
pub(super) fn unmappable_id(evaluator: &Evaluator, scc: UsableScc) -> Option<Finding> {
    let (field, id) =
        checks::unmappable_id(evaluator.pod, &scc.base.spec, scc.allow(), evaluator.ranges)?;
    let message = format!(
        "OpenShift admits it under {}, with {field}: {id}, but its user namespace maps IDs only up to {}, \
         so it will never start",
        scc.name(),
        checks::MAX_MAPPED_ID
    );
    let help = "annotate the pod with openshift.io/required-scc: restricted-v3";
    Some(
        Finding::warning(
            checks::HOST_USERS,
            evaluator.pod.pointer(Place::Pod, "hostUsers"),
            message,
        )
        .help(help),
    )
}
