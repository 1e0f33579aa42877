//! The entries of `operators.yaml`: operators' kinds that hold pods.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Resource;
use crate::object::{Kind, PodPlaces};

#[derive(Deserialize)]
pub(super) struct Operators {
    pub operators: Vec<OperatorKinds>,
}

/// The kinds of one API group that keep their pods in the same places.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OperatorKinds {
    group: String,
    /// Each kind's resource.
    kinds: BTreeMap<String, String>,
    #[serde(flatten)]
    pub places: PodPlaces,
    #[serde(default)]
    pub files_only: bool,
}

impl OperatorKinds {
    pub fn resources(&self) -> impl Iterator<Item = Resource> {
        self.kinds
            .iter()
            .map(|(kind, plural)| Resource::new(Kind::new(&self.group, kind), plural))
    }
}
