//! Tenant labels: copied from the namespace onto objects, and kept from being forged.

mod selector;

pub use selector::SELECTOR;

use super::{Review, Templates};
use crate::facts::Namespace;
use crate::model::{Class, Decision, Example, Finding, Input, Mode, Phase, Rule, names};
use crate::object::{Item, Kind, Template, label_pointer};
use crate::settings::Settings;
use crate::text::quote;

/// The rules of this module.
pub(super) const RULES: &[&Rule] = &[LABEL, SOURCES, SELECTOR];

pub const LABEL: &Rule = &Rule {
    id: "tenancy/label",
    class: Class::Tenancy,
    what: "A tenant label or copied label that differs from the namespace's",
    why: "Network policies and billing may select on these labels, so nobody may pass as another \
          tenant. Tenure corrects a label, unless a controller may select on it.",
    fix: "Leave the label out, and Tenure adds it. For a pod with a controller, remove it from \
          the template.",
    example: Example {
        input: Input::Pod,
        config: &[],
        diff: &[
            "  apiVersion: v1",
            "  kind: Namespace",
            "  metadata: {name: app, labels: {tenure.dev/mode: enforce, tenure.dev/tenant: retail}}",
            "  ---",
            "  metadata:",
            "-   labels: {tenure.dev/tenant: finance}",
            "    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}]",
        ],
    },
    upstream: None,
};

pub const SOURCES: &Rule = &Rule {
    id: "tenancy/sources",
    class: Class::Tenancy,
    what: "Tenant sources that disagree",
    why: "Tenure can't tell whose the namespace is, and so can't label its objects.",
    fix: "Have an administrator make `tenure.dev/tenant`, Capsule's label and the HNC tree \
          agree, or remove the one that is wrong.",
    example: Example {
        input: Input::Pod,
        config: &["  tenancy: {capsule: true}"],
        diff: &[
            "  apiVersion: v1",
            "  kind: Namespace",
            "  metadata:",
            "    name: app",
            "    labels:",
            "      tenure.dev/mode: enforce",
            "      capsule.clastix.io/tenant: retail",
            "-     tenure.dev/tenant: finance",
            "  ---",
            "  metadata: {name: web}",
        ],
    },
    upstream: None,
};

/// A managed label, and the value that the namespace gives it.
#[derive(Clone, Copy)]
struct Managed<'a> {
    key: &'a str,
    value: Option<&'a str>,
}

impl Managed<'_> {
    fn expectation(self) -> String {
        self.value.map_or_else(
            || "the namespace has none".to_owned(),
            |value| format!("the namespace's is {}", quote(value)),
        )
    }

    fn mismatch(self, written: Option<&str>) -> Finding {
        let written = written.map_or_else(|| "missing".to_owned(), quote);
        let message = format!(
            "the label {} is {written}, but {}",
            self.key,
            self.expectation()
        );
        Finding::error(LABEL, label_pointer(self.key), message).help("leave the label to Tenure")
    }
}

fn managed<'a>(
    settings: &'a Settings,
    values: &'a [Option<Box<str>>],
) -> impl Iterator<Item = Managed<'a>> {
    settings
        .tenancy
        .managed_labels()
        .zip(values)
        .map(|(key, value)| Managed {
            key,
            value: value.as_deref(),
        })
}

pub fn apply_labels(review: &Review, namespace: &Namespace, decision: &mut Decision) {
    let values = match &namespace.labels {
        Ok(values) => values,
        Err(disagreement) => {
            return refuse_without_tenant(review, namespace, disagreement, decision);
        }
    };
    for label in managed(review.settings, values) {
        let written = review.new.meta().label(label.key);
        match review.phase {
            Phase::Mutate if written != label.value => {
                repair(review, namespace.mode, label, written, decision)
            }
            Phase::Mutate => {}
            Phase::Validate => {
                let is_new = review
                    .old
                    .is_none_or(|old| old.meta().label(label.key) != written);
                // A binding's labels are added to its pod, so only those that it has matter.
                let must_have = namespace.mode == Mode::Enforce && review.new.kind != Kind::BINDING;
                // In a rollout, the replica that mutated the object may not copy this label yet.
                let may_lack = label.key != names::TENANT
                    && written.is_none()
                    && review.request.sub_resource.is_empty();
                let is_wrong = written != label.value && is_new && (written.is_some() || must_have);
                if is_wrong {
                    decision.findings.push(
                        label
                            .mismatch(written)
                            .error_if(!may_lack)
                            .in_mode(namespace.mode),
                    );
                }
            }
        }
    }
}

fn repair(
    review: &Review,
    mode: Mode,
    label: Managed,
    written: Option<&str>,
    decision: &mut Decision,
) {
    let item = review.new;
    // Its controller may select on the label, and would replace the object for ever.
    let is_selected = item.is_managed_replica_set()
        || (item.kind == Kind::POD && item.meta().controller().is_some());
    if !review.request.sub_resource.is_empty()
        || item.kind == Kind::BINDING
        || (written.is_some() && is_selected)
    {
        return;
    }
    match label.value {
        Some(value) => decision.patch.set_label(label.key, value),
        None if mode == Mode::Enforce => decision.patch.remove(label_pointer(label.key)),
        None => return,
    }
    if let Some(written) = written {
        let fate = if label.value.is_some() {
            "corrected"
        } else {
            "removed"
        };
        let message = format!(
            "the label {}: {} was {fate}, as {}",
            label.key,
            quote(written),
            label.expectation()
        );
        decision
            .findings
            .push(Finding::warning(LABEL, label_pointer(label.key), message));
    }
}

fn refuse_without_tenant(
    review: &Review,
    namespace: &Namespace,
    disagreement: &str,
    decision: &mut Decision,
) {
    let changes = |key| {
        review
            .old
            .is_none_or(|old| old.meta().label(key) != review.new.meta().label(key))
    };
    if review.phase == Phase::Validate && review.settings.tenancy.managed_labels().any(changes) {
        decision
            .findings
            .push(unclear_tenant(&namespace.name, disagreement).in_mode(namespace.mode));
    }
}

/// Refuses the contradictions that this write adds to a workload.
pub fn check_selector(
    review: &Review,
    namespace: &Namespace,
    templates: &Templates,
    decision: &mut Decision,
) {
    for label in managed(
        review.settings,
        namespace.labels.as_deref().unwrap_or_default(),
    ) {
        let findings = selector::new_contradictions(templates, label);
        decision.findings.extend(
            findings
                .into_iter()
                .map(|finding| finding.in_mode(namespace.mode)),
        );
    }
}

/// Where a stored workload's selector or template contradicts a managed label.
pub fn contradictions(
    template: &Template,
    namespace: &Namespace,
    settings: &Settings,
) -> Vec<Finding> {
    let labels = managed(settings, namespace.labels.as_deref().unwrap_or_default());
    labels
        .flat_map(|label| selector::contradictions(template, label))
        .collect()
}

/// The managed labels of a stored object that differ from its namespace's, with the namespace's values.
pub fn due_labels<'a>(
    item: Item<'a>,
    namespace: &'a Namespace,
    settings: &'a Settings,
) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
    managed(settings, namespace.labels.as_deref().unwrap_or_default())
        .filter(move |label| item.meta().label(label.key) != label.value)
        .map(|label| (label.key, label.value))
}

/// The same as warnings.
pub fn drift(item: Item, namespace: &Namespace, settings: &Settings) -> Vec<Finding> {
    let help = "run `tenure adopt`, or set the label to the namespace's";
    due_labels(item, namespace, settings)
        .map(|(key, value)| {
            Managed { key, value }
                .mismatch(item.meta().label(key))
                .error_if(false)
                .help(help)
        })
        .collect()
}

pub fn unclear_tenant(namespace: &str, disagreement: &str) -> Finding {
    Finding::error(
        SOURCES,
        "/metadata/labels",
        format!("the tenant of namespace {namespace} is unclear: {disagreement}"),
    )
    .help("have an administrator correct the namespace's labels")
}
