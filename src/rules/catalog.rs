//! Lists every rule. Each is defined, with its doc, beside the code that reports it.

use super::ownership::data_rules;
use super::pod_security::checks;
use super::{input, namespaces, ownership, pod_security, request, start, tenancy};
use crate::model::Rule;

// What the layers above the rules report.
pub use super::input::{DUPLICATE_KEY, IGNORED, INVALID, POD_PATH, UNSAFE_EDIT, invalid};
pub use super::namespaces::ENFORCE;
pub use super::request::{UNAVAILABLE, already_exists};

/// The rules that are code, and so exist whatever the config says.
pub fn all() -> impl Iterator<Item = &'static Rule> {
    let checks = checks::SCC.iter().chain(checks::BASELINE);
    let others = [
        pod_security::RULES,
        start::RULES,
        tenancy::RULES,
        namespaces::RULES,
        ownership::RULES,
        input::RULES,
        request::RULES,
    ];
    checks
        .map(|check| check.rule)
        .chain(others.into_iter().flatten().copied())
}

/// Those, the built-in ownership rules that are data, and one that stands for a user's own.
pub fn documented() -> impl Iterator<Item = &'static Rule> {
    all()
        .chain(data_rules::BUILT_IN)
        .chain([data_rules::CONFIGURED])
}

/// Whether a Grant can admit a pod that breaks a rule.
pub fn is_lifted_by_grants(id: &str) -> bool {
    let checks = checks::SCC.iter().chain(checks::BASELINE);
    let mut rules = checks
        .map(|check| check.rule)
        .chain([pod_security::scc::REQUIRED_SCC]);
    rules.any(|rule| rule.id == id)
}

/// The doc for a finding's rule ID. An ID with no doc of its own comes from a user's config.
pub fn doc_of(id: &str) -> &'static Rule {
    documented()
        .find(|rule| rule.id == id)
        .unwrap_or(data_rules::CONFIGURED)
}
