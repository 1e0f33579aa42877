//! How the config names a type of object.

use json_patch::jsonptr::PointerBuf;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::formats::{ApiGroup, KindName, ResourceName, TemplatePointer};
use crate::object::{Invalid, Kind};
use crate::text::quote;

/// Files know an object by its kind and the API by its resource, so both are given.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resource {
    #[serde(default)]
    #[schemars(with = "ApiGroup")]
    pub group: String,
    #[schemars(with = "KindName")]
    pub kind: String,
    #[serde(rename = "resource")]
    #[schemars(with = "ResourceName")]
    pub plural: String,
    /// The version to read, where an ownership rule names one.
    #[serde(skip)]
    pub version: Option<String>,
}

impl Resource {
    pub fn new(kind: Kind, plural: &str) -> Self {
        Self {
            group: kind.group.into(),
            kind: kind.name.into(),
            plural: plural.into(),
            version: None,
        }
    }

    /// The resource of a kind that the code names, all of which have regular plurals.
    pub fn builtin(kind: Kind) -> Self {
        let singular = kind.name.to_lowercase();
        Self::new(
            kind,
            &if singular.ends_with('s') {
                singular
            } else {
                singular + "s"
            },
        )
    }

    pub fn kind(&self) -> Kind<'_> {
        Kind::new(&self.group, &self.kind)
    }
}

impl std::fmt::Display for Resource {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let separator = if self.group.is_empty() { "" } else { "." };
        write!(formatter, "{}{separator}{}", self.plural, self.group)
    }
}

/// One place where a kind keeps its pods. A kind may have several.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    #[serde(default)]
    #[schemars(with = "ApiGroup")]
    group: String,
    #[schemars(with = "KindName")]
    kind: String,
    #[schemars(with = "ResourceName")]
    resource: String,
    #[schemars(with = "TemplatePointer")]
    pub template: PointerBuf,
}

impl Workload {
    pub fn kind(&self) -> Kind<'_> {
        Kind::new(&self.group, &self.kind)
    }

    pub fn resource(&self) -> Resource {
        Resource::new(self.kind(), &self.resource)
    }
}

/// The mistakes in `workloads` that the schema can't see. The chart's `_checks.tpl` finds them too.
pub(super) fn check_workloads(configured: &[Workload], built_in: &[Workload]) -> Vec<Invalid> {
    let mut mistakes = Vec::new();
    for (index, workload) in configured.iter().enumerate() {
        let mut entries = built_in.iter().chain(configured);
        if let Some(first) = entries.find(|other| other.kind() == workload.kind())
            && first.resource != workload.resource
        {
            let resource = quote(&first.resource);
            mistakes.push(Invalid::new(
                format!("/workloads/{index}/resource"),
                format!("another entry for this kind has the resource {resource}"),
            ));
        }
        if workload.kind() == Kind::POD {
            mistakes.push(Invalid::new(
                format!("/workloads/{index}/kind"),
                "a pod is not a workload; pods are judged without an entry",
            ));
        }
    }
    mistakes
}
