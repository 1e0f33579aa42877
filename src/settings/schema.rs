//! The config's JSON schema, derived from its types. The binary and Helm both check against it.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::Config;
use crate::model::grant::GrantSpec;

pub fn of_config() -> Value {
    generate::<Config>(allow_null_where_optional)
}

pub(super) fn of_grant() -> Value {
    generate::<GrantSpec>(allow_null_where_optional)
}

/// A type's schema in one piece, in which no mapping takes an unknown key. `adjust` sees each part.
pub fn generate<T: JsonSchema>(adjust: fn(&mut Schema)) -> Value {
    let mut settings = SchemaSettings::draft07();
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let finish = RecursiveTransform(move |schema: &mut Schema| {
        // These describe the Rust types, and not the file.
        for keyword in ["title", "description", "default", "format"] {
            schema.remove(keyword);
        }
        if schema.get("properties").is_some() {
            schema.insert("additionalProperties".to_owned(), false.into());
        }
        adjust(schema);
    });
    settings
        .with_transform(finish)
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// A key with nothing after it, as when its lines are commented out, is not set.
fn allow_null_where_optional(schema: &mut Schema) {
    let required = schema
        .get("required")
        .and_then(Value::as_array)
        .cloned()
        .unwrap_or_default();
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for (key, property) in properties.into_iter().flatten() {
        if !required.iter().any(|required| required == key) {
            add_choice(property.get_mut("type"), json!("null"));
            add_choice(property.get_mut("enum"), Value::Null);
        }
    }
}

fn add_choice(choices: Option<&mut Value>, choice: Value) {
    match choices {
        Some(Value::Array(choices)) if choices.contains(&choice) => {}
        Some(Value::Array(choices)) => choices.push(choice),
        Some(only) => *only = json!([only, choice]),
        None => {}
    }
}
