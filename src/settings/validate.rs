//! Finds every place where a config departs from its schema. serde alone would stop at the first.
//!
//! This knows only the keywords that the config's types produce. For a string it calls the
//! function of its format, where Helm evaluates the patterns.

use json_patch::jsonptr::Token;
use serde_json::{Map, Value};

use crate::model::formats;
use crate::object::Invalid;
use crate::text::{quote, shorten};

/// How alike a wrong word and a known one must be, from 0 to 1, for the latter to be suggested.
const MIN_SIMILARITY: f32 = 0.7;
const MAX_WORD_LENGTH: usize = 64;

/// Adds the mistakes in `value`, which stands at the JSON pointer `path`.
pub fn check(schema: &Value, value: &Value, path: &str, mistakes: &mut Vec<Invalid>) {
    if let Err(problem) = check_choice(schema, value).and_then(|()| check_type(schema, value)) {
        return mistakes.push(Invalid::new(path, problem));
    }
    match value {
        Value::Object(mapping) => check_mapping(schema, mapping, path, mistakes),
        Value::Array(list) => {
            if let Some(max) = schema["maxItems"].as_u64()
                && list.len() as u64 > max
            {
                return mistakes.push(Invalid::new(path, format!("may have at most {max} items")));
            }
            for (index, item) in list.iter().enumerate() {
                check(&schema["items"], item, &format!("{path}/{index}"), mistakes);
            }
        }
        Value::String(text) => {
            if let Some(Err(problem)) = schema[formats::KEYWORD]
                .as_str()
                .map(|format| formats::check(format, text))
            {
                mistakes.push(Invalid::new(path, problem));
            }
        }
        Value::Number(number) => {
            if let (Some(min), Some(max)) = (schema["minimum"].as_i64(), schema["maximum"].as_i64())
                && !number
                    .as_i64()
                    .is_some_and(|number| (min..=max).contains(&number))
            {
                mistakes.push(Invalid::new(path, format!("must be from {min} to {max}")));
            }
        }
        Value::Bool(_) | Value::Null => {}
    }
}

fn check_mapping(
    schema: &Value,
    mapping: &Map<String, Value>,
    path: &str,
    mistakes: &mut Vec<Invalid>,
) {
    let properties = &schema["properties"];
    for (key, value) in mapping {
        let path = [path, "/", Token::new(key).encoded()].concat();
        let property = properties
            .get(key)
            .unwrap_or(&schema["additionalProperties"]);
        if property == false {
            let known: Vec<&str> = properties
                .as_object()
                .into_iter()
                .flat_map(Map::keys)
                .map(String::as_str)
                .collect();
            let problem = match closest(key, &known) {
                Some(word) => format!("unknown field; did you mean {word}?"),
                None => format!("unknown field; expected {}", alternatives(&known)),
            };
            mistakes.push(Invalid::new(path, problem));
        } else {
            check(property, value, &path, mistakes);
        }
    }
    for key in listed(&schema["required"]).iter().filter_map(Value::as_str) {
        if !mapping.contains_key(key) {
            mistakes.push(Invalid::new(path, format!("{key} is required")));
        }
    }
}

fn listed(keyword: &Value) -> &[Value] {
    keyword.as_array().map_or(&[], Vec::as_slice)
}

fn check_choice(schema: &Value, value: &Value) -> Result<(), String> {
    let choices = listed(&schema["enum"]);
    if choices.is_empty() || choices.contains(value) {
        return Ok(());
    }
    let words: Vec<&str> = choices.iter().filter_map(Value::as_str).collect();
    Err(
        match value.as_str().and_then(|written| closest(written, &words)) {
            Some(word) => format!("unknown value {}; did you mean {word}?", describe(value)),
            None => format!("expected {}, not {}", alternatives(&words), describe(value)),
        },
    )
}

fn check_type(schema: &Value, value: &Value) -> Result<(), String> {
    let allowed: Vec<&str> = match &schema["type"] {
        Value::String(name) => vec![name],
        Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
        _ => return Ok(()),
    };
    let actual = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    if allowed.contains(&actual) {
        return Ok(());
    }
    let in_yaml_terms = |name: &str| match name {
        "boolean" => Some("true or false"),
        "integer" => Some("an integer"),
        "string" => Some("a string"),
        "array" => Some("a list"),
        "object" => Some("a mapping"),
        _ => None,
    };
    let allowed: Vec<&str> = allowed.into_iter().filter_map(in_yaml_terms).collect();
    Err(format!(
        "expected {}, not {}",
        alternatives(&allowed),
        describe(value)
    ))
}

/// The known word that was probably meant.
fn closest<'a>(written: &str, known: &[&'a str]) -> Option<&'a str> {
    let written = shorten(written, MAX_WORD_LENGTH);
    let same_but_for_case = known
        .iter()
        .copied()
        .find(|word| word.eq_ignore_ascii_case(&written));
    same_but_for_case
        .or_else(|| similar::get_close_matches(&*written, known, 1, MIN_SIMILARITY).pop())
}

fn alternatives(words: &[&str]) -> String {
    match words {
        [first @ .., last] if !first.is_empty() => format!("{} or {last}", first.join(", ")),
        _ => words.concat(),
    }
}

fn describe(value: &Value) -> String {
    match value {
        Value::String(text) => quote(text),
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "a mapping".to_owned(),
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}
