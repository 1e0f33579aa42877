//! What makes a finding the same in another run, however its file has been edited around it.

use serde::{Deserialize, Serialize};

use super::Verdict;
use crate::model::Finding;
use crate::text::stable_digest;

/// It has no line, no list index and, where the rule gives its violation as data, no words.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Identity {
    /// The chart or the Kustomization. Plain files have none, so an object may move between them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<String>,
    object: String,
    rule: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    container: Option<String>,
    field: String,
    value: String,
}

impl Identity {
    pub fn of(verdict: &Verdict, finding: &Finding) -> Self {
        let root = verdict.origin.and_then(|origin| origin.root);
        // A chart may give an object and its containers new random names at each rendering.
        let template = verdict.origin.and_then(|origin| origin.helm_source);
        let mut identity = Self {
            root: root.map(|root| root.name.trim_start_matches("./").to_owned()),
            object: match template {
                Some(template) => format!("{} in {template}", verdict.kind),
                None => verdict.title(),
            },
            rule: finding.rule.to_string(),
            container: None,
            field: String::new(),
            value: String::new(),
        };
        let Some(violation) = &finding.violation else {
            let is_key = |step: &&str| step.parse::<usize>().is_err();
            let keys: Vec<&str> = finding.path.split('/').filter(is_key).collect();
            identity.field = keys.join("/");
            identity.value = stable_digest(&finding.message);
            return identity;
        };
        if template.is_none() {
            identity.container = violation.container.as_deref().map(str::to_owned);
        }
        identity.field = violation.field.to_string();
        identity.value = violation.value.to_string();
        identity
    }

    pub(super) fn digest(&self) -> String {
        let root = self.root.as_deref().unwrap_or_default();
        let container = self.container.as_deref().unwrap_or_default();
        let parts = [
            root,
            &self.object,
            &self.rule,
            container,
            &self.field,
            &self.value,
        ];
        stable_digest(&parts.join("\0"))
    }
}
