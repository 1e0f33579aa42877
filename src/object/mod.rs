//! Narrow, borrowed views of Kubernetes objects: only the fields that a rule reads.
//!
//! Nothing is written back through a view, so fields that it doesn't know always survive.

/// Declares a view. Each field is optional, and unlike serde's default, a list is not a mapping.
macro_rules! view {
    ($(#[$doc:meta])* $visibility:vis struct $name:ident<'a> {
        $($(#[$attribute:meta])* $field_visibility:vis $field:ident: $type:ty,)*
    }) => {
        $(#[$doc])*
        #[derive(Debug, Default, serde::Deserialize)]
        #[serde(remote = "Self", default, rename_all = "camelCase", expecting = "a mapping")]
        #[serde(bound(deserialize = "'de: 'a"))]
        $visibility struct $name<'a> {
            $($(#[$attribute])* $field_visibility $field: $type,)*
        }

        impl<'de: 'a, 'a> serde::Deserialize<'de> for $name<'a> {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::object::budget::charge(size_of::<Self>())?;
                Self::deserialize($crate::object::MappingOnly(deserializer))
            }
        }
    };
}
pub(crate) use view;

mod any;
pub(crate) mod budget;
mod embedded;
mod invalid;
mod item;
pub mod json;
mod kind;
mod metadata;
mod patch;
mod pod;
mod pointer;
mod reader;
mod reference;
mod status;
mod template;
mod values;

pub use any::{Object, ObjectSeed};
pub use embedded::{CONTAINER_LISTS, Doubt, Embedding, Layout, PodPlaces, Pods, SCC_ROLE_PREFIXES};
pub use invalid::{Invalid, parse};
pub use item::Item;
pub use kind::Kind;
pub use metadata::Metadata;
pub use patch::Patch;
pub use pod::*;
pub use pointer::{annotation_pointer, field_name, label_pointer};
pub use reference::ObjectRef;
pub use status::{LinuxUser, PodStatus};
pub use template::{Template, find_containers};
pub(crate) use values::MappingOnly;
pub use values::{Fields, List, MAX_LIST_LENGTH, StringMap, Text};
