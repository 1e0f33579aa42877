//! Writes values as YAML that kubectl reads back as they were.

use serde_json::Value;

use crate::text::is_invisible;

/// A mapping as a document, with a line for each key. Lists stand on one line.
pub fn document(value: &Value) -> String {
    let mut text = String::new();
    write_block(value, 0, &mut text);
    text
}

fn write_block(mapping: &Value, depth: usize, text: &mut String) {
    for (key, value) in mapping.as_object().into_iter().flatten() {
        text.extend([&"  ".repeat(depth), &word(key), ":"]);
        if value.as_object().is_some_and(|inner| !inner.is_empty()) {
            text.push('\n');
            write_block(value, depth + 1, text);
        } else {
            text.extend([" ", &inline(value), "\n"]);
        }
    }
}

/// A value on one line.
pub fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => word(text),
        Value::Array(items) => {
            let items: Vec<String> = items.iter().map(inline).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(entries) => {
            let entry = |(key, value): (&String, _)| format!("{}: {}", word(key), inline(value));
            let entries: Vec<String> = entries.iter().map(entry).collect();
            format!("{{{}}}", entries.join(", "))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

/// A value as JSON, which is YAML too once it has no bare character that YAML takes for a line break.
pub fn json(value: &Value) -> String {
    let escape = |character: char| {
        if is_invisible(character) {
            format!("\\u{:04x}", u32::from(character))
        } else {
            character.to_string()
        }
    };
    let text = value.to_string();
    if text.contains(is_invisible) {
        text.chars().map(escape).collect()
    } else {
        text
    }
}

/// A string, in quotes only if it could be read as anything else.
pub fn word(text: &str) -> String {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && (text.bytes()).all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte))
        && !KEYWORDS.contains(&text.to_ascii_lowercase().as_str());
    if is_plain {
        text.to_owned()
    } else {
        json(&text.into())
    }
}
