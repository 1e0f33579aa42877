//! The tests in a shell script that a pod's arguments and variables decide.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::script::is_among;

const MAX_NAME_BYTES: usize = 40;
const MAX_PATTERNS: usize = 8;

/// What must hold for a line to run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Condition {
    /// The script's first argument is one of these.
    Argument(Vec<String>),
    /// The variable doesn't have this value. With no value, it is empty.
    Unless { name: String, value: Option<String> },
}

impl Condition {
    /// Of the patterns of a `case`, if all are plain words.
    pub(super) fn argument(values: &[&str]) -> Option<Self> {
        (values.len() <= MAX_PATTERNS && values.iter().all(|value| is_name(value)))
            .then(|| Self::Argument(values.iter().map(|&value| value.into()).collect()))
    }

    /// Of a test such as `[ -z "$SKIP" ]` or `[ "$SKIP" != true ]`.
    pub(super) fn unless(test: &[&str]) -> Option<Self> {
        let (word, value) = match test {
            [_, "-z", word] | [_, "-z", word, "]" | "]]"] => (word, None),
            [_, word, "!=", value, "]" | "]]"] if is_name(value) => (word, Some(*value)),
            _ => return None,
        };
        Some(Self::Unless {
            name: variable(word)?.to_owned(),
            value: value.map(str::to_owned),
        })
    }
}

/// Follows which words stand for a script's first argument.
#[derive(Default)]
pub(super) struct FirstArgument {
    /// `shift` or `set --` may have changed `$1`.
    pub has_changed: bool,
    copies: BTreeSet<String>,
}

impl FirstArgument {
    pub fn is(&self, word: &str) -> bool {
        variable(word)
            .is_some_and(|name| (name == "1" && !self.has_changed) || self.copies.contains(name))
    }

    pub fn assign(&mut self, name: &str, value: &str, is_sure: bool) {
        if is_sure && self.is(value) {
            self.copies.insert(name.to_owned());
        } else {
            self.copies.remove(name);
        }
    }

    /// Of a test such as `[ "$1" = web ]`.
    pub fn tested_by(&self, test: &[&str]) -> Option<Condition> {
        match test {
            ["[" | "[[", word, "=" | "==", value, "]" | "]]"] | ["test", word, "=", value]
                if self.is(word) =>
            {
                Condition::argument(&[value])
            }
            _ => None,
        }
    }
}

fn is_name(word: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    (1..=MAX_NAME_BYTES).contains(&word.len()) && word.bytes().all(is_plain)
}

/// The name in `$NAME`, `${NAME}` or `${NAME:-}`.
fn variable(word: &str) -> Option<&str> {
    let name = word.strip_prefix('$')?.trim_matches(['{', '}']);
    Some(name.trim_end_matches([':', '-'])).filter(|name| is_name(name) && !name.contains('-'))
}

/// Whether a test is like `[ -n "$PUID" ]`, `[ "$FIX" = true ]` or `[ -w /data ]`.
pub(super) fn is_setting(test: &[&str]) -> bool {
    let is_variable = |word: &str| {
        let name = word.strip_prefix('$').unwrap_or_default();
        (name.trim_start_matches('{')).starts_with(|c: char| c.is_ascii_uppercase())
            && !name.contains("UID}")
            && !is_among(name, "UID EUID")
    };
    match test.get(1..).unwrap_or_default() {
        ["-n", word, ..] | ["!", "-z", word, ..] => {
            word.starts_with('$') && !word.contains(['1', '@'])
        }
        [word, "=" | "==", ..] | [word, "]" | "]]"] => is_variable(word),
        ["-w" | "-O", ..] => true,
        _ => false,
    }
}
