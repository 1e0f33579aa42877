//! A Grant's `podSelector`, which is Kubernetes' label selector.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::formats::{LabelKey, LabelValue};

/// A cluster may have thousands, so this has a list where its document has a map.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "Document", into = "Document")]
pub struct PodSelector {
    /// In the order of their keys.
    pub labels: Vec<(String, String)>,
    pub expressions: Vec<Expression>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expression {
    #[schemars(with = "LabelKey")]
    pub key: String,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<LabelValue>")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Document {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, LabelValue>")]
    match_labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    match_expressions: Vec<Expression>,
}

impl PodSelector {
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.expressions.is_empty()
    }

    /// `label` gives a pod's value for a key.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        let has = |(key, value): &(String, String)| label(key) == Some(value);
        let meets = |expression: &Expression| expression.is_met_by(label(&expression.key));
        self.labels.iter().all(has) && self.expressions.iter().all(meets)
    }
}

impl Expression {
    fn is_met_by(&self, value: Option<&str>) -> bool {
        let is_listed = value.is_some_and(|value| self.values.iter().any(|own| own == value));
        match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

impl TryFrom<Document> for PodSelector {
    type Error = &'static str;

    fn try_from(document: Document) -> Result<Self, Self::Error> {
        let is_valid = |expression: &Expression| {
            matches!(expression.operator, Operator::In | Operator::NotIn)
                != expression.values.is_empty()
        };
        if !document.match_expressions.iter().all(is_valid) {
            return Err("In and NotIn need values, and the other operators take none");
        }
        let mut labels: Vec<_> = document.match_labels.into_iter().collect();
        labels.shrink_to_fit();
        Ok(Self {
            labels,
            expressions: document.match_expressions,
        })
    }
}

impl From<PodSelector> for Document {
    fn from(selector: PodSelector) -> Self {
        Self {
            match_labels: selector.labels.into_iter().collect(),
            match_expressions: selector.expressions,
        }
    }
}
