//! A workload whose pods would carry, or be selected by, another value of a managed label.

use super::Managed;
use crate::model::{Class, Example, Finding, Input, Rule};
use crate::object::{
    Fields, List, Requirement, StringMap, Template, Text, label_pointer, parse, view,
};
use crate::rules::Templates;
use crate::text::quote;

pub const SELECTOR: &Rule = &Rule {
    id: "tenancy/selector",
    class: Class::Tenancy,
    what: "A selector or template that contradicts the tenant label or a copied label",
    why: "Each pod gets the namespace's value, so the workload's pods would be refused, or would \
          never match its selector.",
    fix: "Leave the label out of the selector and the template. Where the selector can't be \
          changed, create the workload again.",
    example: Example {
        input: Input::Object,
        config: &[],
        diff: &[
            "  apiVersion: v1",
            "  kind: Namespace",
            "  metadata: {name: app, labels: {tenure.dev/mode: enforce, tenure.dev/tenant: retail}}",
            "  ---",
            "  apiVersion: apps/v1",
            "  kind: Deployment",
            "  metadata: {name: web}",
            "  spec:",
            "    selector: {matchLabels: {app: web}}",
            "    template:",
            "-     metadata: {labels: {app: web, tenure.dev/tenant: finance}}",
            "+     metadata: {labels: {app: web}}",
            "      spec: {containers: [{name: app, image: app}]}",
        ],
    },
    upstream: None,
};

view! {
    struct LabelSelector<'a> {
        match_labels: Option<StringMap<'a>>,
        match_expressions: List<Requirement<'a>>,
    }
}

pub(super) fn new_contradictions(templates: &Templates, label: Managed) -> Vec<Finding> {
    let mut found = templates
        .new
        .as_ref()
        .map(|new| contradictions(new, label))
        .unwrap_or_default();
    if let Some(old) = (!found.is_empty()).then(|| templates.old()).flatten() {
        let known = contradictions(&old, label);
        found.retain(|finding| known.iter().all(|old| old.violation != finding.violation));
    }
    found
}

pub(super) fn contradictions(template: &Template, label: Managed) -> Vec<Finding> {
    let finding = |path: String, value: &str, does: String| {
        Finding::error(
            SELECTOR,
            &path,
            format!("{does}, but {}", label.expectation()),
        )
        .help("leave the label out: Tenure puts it on each pod")
        .about(None, &path, value)
    };
    let in_template = template
        .meta()
        .label(label.key)
        .filter(|written| Some(*written) != label.value)
        .map(|written| {
            let does = format!(
                "the pod template has the label {}: {}",
                label.key,
                quote(written)
            );
            finding(
                [&*template.path, &label_pointer(label.key)].concat(),
                written,
                does,
            )
        });
    let selector = template
        .siblings
        .get("selector")
        .map(|selector| selector.get());
    let in_selector = selector
        .and_then(|selector| unmet_requirement(selector, label))
        .map(|(value, requirement)| {
            finding(
                [template.parent_path(), "/selector"].concat(),
                &value,
                format!("the selector requires {} {requirement}", label.key),
            )
        });
    in_template.into_iter().chain(in_selector).collect()
}

/// Reads a label selector, or the plain map of a ReplicationController or DeploymentConfig.
/// Gives the requirement as a value to compare, and in words.
fn unmet_requirement(json: &str, label: Managed) -> Option<(String, String)> {
    let plain = parse::<Fields>(json, "")
        .ok()?
        .get(label.key)
        .and_then(|v| serde_json::from_str::<Text>(v.get()).ok());
    let selector: LabelSelector = parse(json, "").unwrap_or_default();
    let exact = plain
        .as_ref()
        .or_else(|| selector.match_labels.as_ref()?.get(label.key));
    if let Some(exact) = exact.filter(|exact| Some(exact.as_str()) != label.value) {
        return Some((exact.to_string(), format!("to be {}", quote(exact))));
    }
    let unmet = selector
        .match_expressions
        .iter()
        .filter(|requirement| requirement.key == label.key)
        .find(|requirement| {
            let is_listed = label
                .value
                .is_some_and(|value| requirement.values.has(value));
            match requirement.operator.as_str() {
                "In" => !is_listed,
                "NotIn" => is_listed,
                "Exists" => label.value.is_none(),
                _ => label.value.is_some(),
            }
        })?;
    let values: Vec<&str> = unmet.values.iter().map(Text::as_str).collect();
    let words = format!(
        "to meet {} [{}]",
        quote(&unmet.operator),
        crate::text::list(values.iter().copied().map(quote))
    );
    Some((format!("{} {}", &*unmet.operator, values.join(",")), words))
}
