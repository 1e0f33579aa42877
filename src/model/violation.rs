//! What a pod did wrong, as data. Two findings are compared by this, and never by their words.

use super::RuleId;
use crate::text::stable_digest;

/// Longer values are compared by their digest, so that a huge pod's violations stay small.
const MAX_VALUE_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Violation {
    pub rule: RuleId,
    /// `None` for the pod itself.
    pub container: Option<Box<str>>,
    /// Relative to the pod or container, with no list indexes: moving an item changes nothing.
    pub field: Box<str>,
    pub value: Box<str>,
}

impl Violation {
    pub fn new(rule: RuleId, container: Option<&str>, field: &str, value: &str) -> Self {
        let steps: Vec<&str> = field
            .split('/')
            .filter(|step| step.parse::<usize>().is_err())
            .collect();
        Self {
            rule,
            container: container.map(bounded),
            field: bounded(&steps.join("/")),
            value: bounded(value),
        }
    }
}

fn bounded(text: &str) -> Box<str> {
    if text.len() <= MAX_VALUE_BYTES {
        text.into()
    } else {
        stable_digest(text).into()
    }
}
