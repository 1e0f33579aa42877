//! Names some of a resource's objects, to list or to watch.

use std::collections::BTreeSet;
use std::fmt;

use crate::settings::Resource;

#[derive(Clone, Debug)]
pub struct Selection {
    pub resource: Resource,
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub name: Option<String>,
    /// A field selector beside the name.
    pub fields: Option<String>,
}

impl Selection {
    pub fn all(resource: Resource) -> Self {
        Self {
            resource,
            namespace: None,
            labels: None,
            name: None,
            fields: None,
        }
    }

    #[must_use]
    pub fn within(self, namespace: &str) -> Self {
        Self {
            namespace: Some(namespace.to_owned()).filter(|name| !name.is_empty()),
            ..self
        }
    }

    /// One for each of these namespaces. With none, it is the whole cluster's.
    pub fn in_each(&self, namespaces: &BTreeSet<String>) -> Vec<Self> {
        if namespaces.is_empty() {
            return vec![self.clone()];
        }
        let within = |namespace: &String| self.clone().within(namespace);
        namespaces.iter().map(within).collect()
    }

    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self {
            name: Some(name.to_owned()),
            ..self
        }
    }

    #[must_use]
    pub fn labelled(self, selector: &str) -> Self {
        Self {
            labels: Some(selector.to_owned()),
            ..self
        }
    }

    pub fn field_selector(&self) -> Option<String> {
        self.name
            .as_ref()
            .map(|name| format!("metadata.name={name}"))
            .or_else(|| self.fields.clone())
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.resource)?;
        self.name
            .iter()
            .chain(&self.labels)
            .try_for_each(|narrowing| write!(formatter, " ({narrowing})"))?;
        self.namespace
            .iter()
            .try_for_each(|namespace| write!(formatter, " in {namespace}"))
    }
}
