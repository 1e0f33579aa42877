//! Keeps secrets out of a values file, which people commit.
//!
//! Helm replaces a list as a whole, so a change to one item takes a copy of every item.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::tree::Settings;
use crate::cli::fix::rendered::Object;

/// The key of a copied list that holds a string which only the render's Secrets have.
pub fn list_with_secret(whole: &Settings, render: &[Object]) -> Option<String> {
    let mut secret = String::new();
    let mut public = String::new();
    for object in render {
        if object.kind() != "Secret" {
            public.extend(strings_in(&object.value));
            continue;
        }
        for (field, value) in object.value.as_object().into_iter().flatten() {
            for text in strings_in(value) {
                match (field.as_str(), BASE64_STANDARD.decode(text)) {
                    ("data", Ok(bytes)) => secret.push_str(&String::from_utf8_lossy(&bytes)),
                    ("data" | "stringData", _) => secret.push_str(text),
                    _ => public.push_str(text),
                }
            }
        }
    }
    // A value may have been encoded before it went into the values.
    let is_secret = |text: &str| {
        let decoded = BASE64_STANDARD.decode(text).unwrap_or_default();
        let decoded = String::from_utf8_lossy(&decoded);
        !public.contains(text)
            && (secret.contains(text) || (!decoded.is_empty() && secret.contains(&*decoded)))
    };
    let (key, _) = whole
        .iter()
        .find(|(_, value)| strings_in(value).into_iter().any(is_secret))?;
    Some(key.join("."))
}

fn strings_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings_in).collect(),
        Value::Object(fields) => fields.values().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}
