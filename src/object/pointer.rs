//! JSON pointers, and how a message spells one.

use std::fmt::Write;

use json_patch::jsonptr::Token;

use crate::text::{printable, shorten};

pub fn label_pointer(key: &str) -> String {
    metadata_pointer("labels", key)
}

pub fn annotation_pointer(key: &str) -> String {
    metadata_pointer("annotations", key)
}

pub(super) fn metadata_pointer(map: &str, key: &str) -> String {
    ["/metadata/", map, "/", Token::new(key).encoded()].concat()
}

/// A JSON pointer as Kubernetes spells a field: `spec.containers[0].name`.
pub fn field_name(pointer: &str) -> String {
    let mut name = String::with_capacity(pointer.len());
    for encoded in pointer.split('/').skip(1) {
        if encoded.starts_with(|c: char| c.is_ascii_alphabetic())
            && encoded.bytes().all(|b| b.is_ascii_alphanumeric())
        {
            name.extend([if name.is_empty() { "" } else { "." }, encoded]);
        } else if let Ok(token) = Token::from_encoded(encoded) {
            // Writing to a String can't fail.
            let _ = write!(name, "[{}]", printable(&shorten(&token.decoded(), 320)));
        }
    }
    name
}
