//! Keeps users' text inert and short in messages, reports and suggested commands.

use std::borrow::Cow;
use std::fmt::Display;

const MAX_VALUE_CHARACTERS: usize = 253;
const MAX_LIST_ITEMS: usize = 10;

/// A user's value, cut short, escaped and in quotes.
pub fn quote(value: &str) -> String {
    format!("{:?}", shorten(value, MAX_VALUE_CHARACTERS))
}

pub fn shorten(text: &str, characters: usize) -> Cow<'_, str> {
    if text.len() <= characters {
        return text.into();
    }
    match text
        .char_indices()
        .nth(characters)
        .and_then(|(end, _)| text.get(..end))
    {
        Some(start) => format!("{start}...").into(),
        None => text.into(),
    }
}

/// Whether a terminal would act on this character instead of showing it.
pub fn is_invisible(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// One line that can't move a cursor or start another line.
pub fn printable(text: &str) -> Cow<'_, str> {
    // The first test has no early exit, so it takes many bytes at a time.
    let is_plain = (text.bytes()).fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    if is_plain || !text.contains(is_invisible) {
        return text.into();
    }
    let escape = |character: char| {
        if is_invisible(character) {
            character.escape_default().to_string()
        } else {
            character.into()
        }
    };
    text.chars().map(escape).collect()
}

/// One word of a POSIX shell command.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    if !word.is_empty()
        && word
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"-_.:/=,".contains(&b))
    {
        return word.into();
    }
    shell_quote(&shorten(word, 4 * MAX_VALUE_CHARACTERS)).into()
}

/// The same for text that must stay whole.
pub fn shell_quote(text: &str) -> String {
    format!("'{}'", printable(text).replace('\'', r"'\''"))
}

/// The first few items, and a count of the rest.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items
        .by_ref()
        .take(MAX_LIST_ITEMS)
        .map(|item| item.to_string())
        .collect();
    match items.count() {
        0 if shown.is_empty() => "none".to_owned(),
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Matches a pattern that is either a name or a prefix followed by `*`.
pub fn matches_prefix_pattern(pattern: &str, name: &str) -> bool {
    pattern
        .strip_suffix('*')
        .map_or(pattern == name, |prefix| name.starts_with(prefix))
}

/// A hash that is the same in every process and release, as stored data depends on it.
pub fn stable_hash(text: &str) -> u32 {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text.as_bytes());
    digest
        .as_ref()
        .first_chunk()
        .copied()
        .map_or(0, u32::from_be_bytes)
}

/// SHA-256, in hexadecimal.
pub fn stable_digest(text: &str) -> String {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text.as_bytes());
    digest
        .as_ref()
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

/// serde_json counts lines from the start of a fragment, which means nothing to the reader.
pub fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let problem = message
        .rsplit_once(" at line ")
        .map_or(&*message, |(problem, _)| problem);
    shorten(
        &problem.replace("expected i64", "expected an integer"),
        2 * MAX_VALUE_CHARACTERS,
    )
    .into_owned()
}
