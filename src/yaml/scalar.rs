//! What an unquoted scalar means to kubectl, which reads YAML 1.1: `yes` is true, `010` is eight.

use std::borrow::Cow;

use base64::Engine;
use serde_json::Number;

use super::Content;
use crate::text::quote;

/// `tag` is the name of a standard tag, such as `int` for `!!int`.
pub fn resolve<'a>(
    text: Cow<'a, str>,
    is_plain: bool,
    tag: Option<&str>,
) -> Result<Content<'a>, String> {
    let wrong = |text: &str, tag: &str| format!("{} is not a !!{tag}", quote(text));
    match tag {
        None if is_plain => Ok(guess(&text)?.unwrap_or(Content::Text(text))),
        Some(tag @ ("int" | "float" | "bool" | "null")) => match (tag, guess(&text)?) {
            ("int" | "float", Some(found @ Content::Number(_)))
            | ("bool", Some(found @ Content::Bool(_)))
            | ("null", Some(found @ Content::Null)) => Ok(found),
            _ => Err(wrong(&text, tag)),
        },
        Some("binary") => {
            let bytes = base64::prelude::BASE64_STANDARD.decode(text.replace(['\n', '\r'], ""));
            Ok(Content::Text(
                String::from_utf8_lossy(&bytes.map_err(|_| wrong(&text, "binary"))?)
                    .into_owned()
                    .into(),
            ))
        }
        _ => Ok(Content::Text(text)),
    }
}

/// `None` for a string.
fn guess(text: &str) -> Result<Option<Content<'static>>, String> {
    if text.len() > 5 && !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return Ok(None);
    }
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Content::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Some(Content::Bool(true))
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Some(Content::Bool(false))
        }
        _ if matches!(text, ".nan" | ".NaN" | ".NAN")
            || matches!(
                text.strip_prefix(['+', '-']).unwrap_or(text),
                ".inf" | ".Inf" | ".INF"
            ) =>
        {
            return Err(format!(
                "{text} is not a number that JSON can hold; put it in quotes"
            ));
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            number(&text.replace('_', "")).map(Content::Number)
        }
        _ => None,
    })
}

fn number(text: &str) -> Option<Number> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match digits.split_at_checked(2) {
        Some(("0x" | "0X", rest)) => (16, rest),
        Some(("0o" | "0O", rest)) => (8, rest),
        Some(("0b" | "0B", rest)) => (2, rest),
        _ => (if digits.starts_with('0') { 8 } else { 10 }, digits),
    };
    // Rust would take a second sign here.
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok().map(i128::from);
    let integer = magnitude
        .and_then(|value| Number::from_i128(if text.starts_with('-') { -value } else { value }));
    // Rust also reads words such as `-inf` as floats.
    let is_numeral = text
        .bytes()
        .all(|b| b.is_ascii_digit() || b"+-.eE".contains(&b));
    if integer.is_some() || !is_numeral {
        return integer;
    }
    float(text.parse().ok()?)
}

/// kubectl sends a whole float as an integer, which is how Helm's `1.00065e+09` works as a UID.
pub fn float(value: f64) -> Option<Number> {
    let whole = (value.fract() == 0.0)
        .then(|| format!("{value:.0}").parse::<i64>().ok())
        .flatten();
    whole.map(Number::from).or_else(|| Number::from_f64(value))
}
