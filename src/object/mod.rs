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
pub mod json;
mod patch;
mod pod;
mod reference;
mod template;
mod values;

pub use any::{Invalid, Kind, Metadata, Object, ObjectSeed, parse};
pub use patch::{Patch, annotation_pointer, label_pointer};
pub use pod::*;
pub use reference::ObjectRef;
pub use template::Template;
pub(crate) use values::MappingOnly;
pub use values::{Fields, List, MAX_LIST_LENGTH, StringMap, Text};
