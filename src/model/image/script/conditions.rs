//! The tests in a shell script that a pod's arguments, variables and files decide.

use serde::{Deserialize, Serialize};

use super::is_among;
use super::state::State;

const MAX_NAME_BYTES: usize = 40;
const MAX_PATTERNS: usize = 8;

/// What must hold for a line to run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Condition {
    /// The script's first argument is one of these.
    Argument(Vec<String>),
    /// It is none of these.
    OtherArgument(Vec<String>),
    /// The variable doesn't have this value. With no value, it is empty.
    Unless { name: String, value: Option<String> },
    /// There is something at this absolute path.
    Exists(String),
}

impl Condition {
    /// Of the patterns of a `case`, if all are plain words.
    pub(super) fn argument(values: &[&str]) -> Option<Self> {
        (values.len() <= MAX_PATTERNS && values.iter().all(|value| is_name(value)))
            .then(|| Self::Argument(values.iter().map(|&value| value.into()).collect()))
    }

    /// `None` unless it is about the first argument.
    pub(super) fn opposite(&self) -> Option<Self> {
        match self {
            Self::Argument(values) => Some(Self::OtherArgument(values.clone())),
            Self::OtherArgument(values) => Some(Self::Argument(values.clone())),
            Self::Unless { .. } | Self::Exists(_) => None,
        }
    }
}

/// What one outcome of a test says of the commands that depend on it.
#[derive(Clone, Default)]
pub(super) enum Guard {
    #[default]
    Unknown,
    /// The first argument decides on them.
    Argument(Condition),
    /// A variable of the pod's, or a missing file, can turn them off.
    Provided(Condition),
    /// They run only if a variable asks for it, or the test has shown that they will work.
    Optional,
}

impl Guard {
    /// Of a command such as `[ -z "$SKIP" ]`, if it `succeeds` or else if it fails.
    pub fn of(command: &[&str], succeeds: bool, state: &State) -> Self {
        let (["[" | "[[", test @ .., "]" | "]]"] | ["[[" | "test", test @ ..]) = command else {
            return Self::Unknown;
        };
        let (test, succeeds) = match test {
            ["!", test @ ..] => (test, !succeeds),
            _ => (test, succeeds),
        };
        // An empty word is not kept, so `[ "$A" = "" ]` has no value.
        match *test {
            ["-z", word] | [word, "=" | "=="] => Self::of_emptiness(word, succeeds, state),
            ["-n", word] | [word, "!="] | [word] => Self::of_emptiness(word, !succeeds, state),
            [word, "=" | "==", value] => Self::of_equality(word, value, succeeds, state),
            [word, "!=", value] => Self::of_equality(word, value, !succeeds, state),
            ["-w" | "-O", ..] if succeeds => Self::Optional,
            ["-e" | "-f" | "-d" | "-r" | "-s" | "-x" | "-S", word] if succeeds => {
                let path = state.path(word).filter(|path| path.starts_with('/'));
                path.map_or(Self::Unknown, |path| {
                    Self::Provided(Condition::Exists(path))
                })
            }
            // The first of several, as in `[ -n "$A" -a -d /a ]`.
            ["-n", word, "-a", ..] if succeeds => Self::of_emptiness(word, false, state),
            [word, "=" | "==", _, "-a", ..] if succeeds && is_setting(word) => Self::Optional,
            _ => Self::Unknown,
        }
    }

    fn of_emptiness(word: &str, is_empty: bool, state: &State) -> Self {
        let is_argument = state.is_first_argument(word) || is_among(word, "$1 $@ $*");
        if is_empty {
            Self::unless(word, None, state)
        } else if word.starts_with('$') && !is_argument {
            Self::Optional
        } else {
            Self::Unknown
        }
    }

    fn of_equality(word: &str, value: &str, is_equal: bool, state: &State) -> Self {
        if state.is_first_argument(word) {
            let equal = Condition::argument(&[value]);
            let condition = if is_equal {
                equal
            } else {
                equal.and_then(|equal| equal.opposite())
            };
            condition.map_or(Self::Unknown, Self::Argument)
        } else if is_equal && is_setting(word) {
            Self::Optional
        } else if !is_equal && is_name(value) {
            Self::unless(word, Some(value), state)
        } else {
            Self::Unknown
        }
    }

    /// A variable that the script sets is not the pod's to decide.
    fn unless(word: &str, value: Option<&str>, state: &State) -> Self {
        match variable(word) {
            Some(name) if !state.sets(name) => Self::Provided(Condition::Unless {
                name: name.to_owned(),
                value: value.map(str::to_owned),
            }),
            _ => Self::Unknown,
        }
    }
}

fn is_name(word: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    (1..=MAX_NAME_BYTES).contains(&word.len()) && word.bytes().all(is_plain)
}

/// The name in `$NAME`, `${NAME}` or `${NAME:-}`.
pub(super) fn variable(word: &str) -> Option<&str> {
    let name = word.strip_prefix('$')?.trim_matches(['{', '}']);
    Some(name.trim_end_matches([':', '-'])).filter(|name| is_name(name) && !name.contains('-'))
}

/// Whether a word is a variable in capitals, other than the shell's own for the user.
fn is_setting(word: &str) -> bool {
    let name = word.strip_prefix('$').unwrap_or_default();
    let name = name.trim_matches(['{', '}']);
    name.starts_with(|first: char| first.is_ascii_uppercase()) && !is_among(name, "UID EUID")
}
