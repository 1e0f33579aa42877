//! An object's metadata.

use serde::de::{Deserialize, Deserializer, SeqAccess, Visitor};

use super::{Kind, StringMap, Text};

view! {
    pub struct Metadata<'a> {
        pub name: Text<'a>,
        pub generate_name: Text<'a>,
        pub namespace: Text<'a>,
        pub uid: Text<'a>,
        pub resource_version: Text<'a>,
        pub creation_timestamp: Text<'a>,
        pub labels: Option<StringMap<'a>>,
        pub annotations: Option<StringMap<'a>>,
        #[serde(rename = "ownerReferences")]
        controller: Controller<'a>,
    }
}

#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct OwnerReference<'a> {
    api_version: Text<'a>,
    kind: Text<'a>,
    name: Text<'a>,
    controller: Option<bool>,
}

/// The one of `ownerReferences` that is the controller. The others aren't kept, so they need no limit.
#[derive(Debug, Default)]
struct Controller<'a>(Option<OwnerReference<'a>>);

impl<'de: 'a, 'a> Deserialize<'de> for Controller<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Controller(None))
    }
}

impl<'de> Visitor<'de> for Controller<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut owners: A) -> Result<Self, A::Error> {
        while let Some(owner) = owners.next_element::<OwnerReference>()? {
            if owner.controller == Some(true) {
                self.0.get_or_insert(owner);
            }
        }
        Ok(self)
    }
}

static NO_METADATA: Metadata = Metadata {
    name: Text::EMPTY,
    generate_name: Text::EMPTY,
    namespace: Text::EMPTY,
    uid: Text::EMPTY,
    resource_version: Text::EMPTY,
    creation_timestamp: Text::EMPTY,
    labels: None,
    annotations: None,
    controller: Controller(None),
};

impl<'a> Metadata<'a> {
    pub fn named(name: &'a str) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    pub fn label_entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels
            .iter()
            .flat_map(|labels| labels.iter())
            .map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn or_empty(metadata: Option<&Self>) -> &Self {
        metadata.unwrap_or(&NO_METADATA)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.as_ref()?.get(key).map(Text::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(key).map(Text::as_str)
    }

    pub fn label_keys(&self) -> impl Iterator<Item = &str> {
        self.label_entries().map(|(key, _)| key)
    }

    pub fn annotation_keys(&self) -> impl Iterator<Item = &str> {
        self.annotations
            .iter()
            .flat_map(|annotations| annotations.keys())
            .map(Text::as_str)
    }

    /// The annotation `prefix` + `name`. Most pods have none, and then no key is built.
    pub fn container_annotation(&self, prefix: &str, name: &str) -> Option<&str> {
        use std::ops::Bound::{Included, Unbounded};
        let annotations = self.annotations.as_ref()?;
        let (first, _) = annotations
            .range::<str, _>((Included(prefix), Unbounded))
            .next()?;
        first
            .starts_with(prefix)
            .then(|| self.annotation(&[prefix, name].concat()))?
    }

    pub fn controller(&self) -> Option<Kind<'_>> {
        let owner = self.controller.0.as_ref()?;
        Some(Kind::of(&owner.api_version, &owner.kind))
    }

    pub fn controller_name(&self) -> Option<&str> {
        self.controller.0.as_ref().map(|owner| owner.name.as_str())
    }

    /// The name, or its prefix while the API server has yet to generate it.
    pub fn display_name(&self) -> &Text<'a> {
        if self.name.is_empty() {
            &self.generate_name
        } else {
            &self.name
        }
    }
}
