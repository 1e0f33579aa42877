//! Which requests a webhook gets, after the API server's `predicates/rules` and label selectors.
//! Its `matchConditions` are CEL, which only the API server evaluates.

use std::collections::BTreeMap;

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use super::Webhook;
use crate::model::names;

pub type Labels = BTreeMap<String, String>;

/// A selector that is invalid fails every call, and so counts as selecting.
pub fn selects(selector: &LabelSelector, labels: &Labels) -> bool {
    Selector::try_from(selector.clone()).map_or(true, |selector| selector.matches(labels))
}

impl Webhook {
    pub fn fails_closed(&self) -> bool {
        self.failure_policy != "Ignore"
    }

    /// Whether it is one of Tenure's for the namespaces in `enforce`.
    pub fn is_enforcing(&self) -> bool {
        self.name.ends_with(names::ENFORCING_WEBHOOK)
    }

    /// Whether its rules cover `CREATE` or `UPDATE` of a resource, such as `pods` or `pods/binding`.
    pub fn covers(
        &self,
        operation: &str,
        group: &str,
        resource: &str,
        is_namespaced: bool,
    ) -> bool {
        let covers = |rule: &RuleWithOperations| {
            let other_scope = if is_namespaced {
                "Cluster"
            } else {
                "Namespaced"
            };
            let mut patterns = rule.resources.iter().flatten();
            lists(rule.operations.as_deref(), operation)
                && lists(rule.api_groups.as_deref(), group)
                && rule.scope.as_deref() != Some(other_scope)
                && patterns.any(|pattern| matches_resource(pattern, resource))
        };
        self.rules.iter().any(covers)
    }

    /// Whether its selectors take an object with these labels, in a namespace with those.
    pub fn selects(&self, namespace: &Labels, object: &Labels) -> bool {
        selects(&self.namespace_selector, namespace) && selects(&self.object_selector, object)
    }
}

fn lists(patterns: Option<&[String]>, word: &str) -> bool {
    let mut patterns = patterns.into_iter().flatten();
    patterns.any(|pattern| pattern == "*" || pattern == word)
}

fn matches_resource(pattern: &str, resource: &str) -> bool {
    let (wanted, wanted_part) = pattern.split_once('/').unwrap_or((pattern, ""));
    let (resource, part) = resource.split_once('/').unwrap_or((resource, ""));
    ["*", resource].contains(&wanted) && ["*", part].contains(&wanted_part)
}

#[cfg(test)]
mod tests {
    use super::matches_resource;

    #[test]
    fn a_star_covers_subresources_only_after_a_slash() {
        let covering = |resource| {
            let patterns = ["*", "*/*", "pods", "pods/*", "*/binding", "nodes/*"];
            let covering = patterns.into_iter();
            covering
                .filter(|pattern| matches_resource(pattern, resource))
                .collect::<Vec<_>>()
        };
        assert_eq!(covering("pods"), ["*", "*/*", "pods", "pods/*"]);
        assert_eq!(covering("pods/binding"), ["*/*", "pods/*", "*/binding"]);
    }
}
