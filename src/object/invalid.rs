//! Parsing, with errors that name the field.

use json_patch::jsonptr::Token;
use serde::Deserialize;
use serde_path_to_error::Segment;

use super::budget;
use crate::text::without_position;

/// A value that is not what its field must hold.
#[derive(Clone, Debug)]
pub struct Invalid {
    /// A JSON pointer to the value.
    pub path: String,
    pub problem: String,
}

impl Invalid {
    pub fn new(path: impl Into<String>, problem: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            problem: problem.into(),
        }
    }

    pub(super) fn under(self, parent: &str) -> Self {
        Self {
            path: [parent, &self.path].concat(),
            ..self
        }
    }
}

impl std::fmt::Display for Invalid {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.path.is_empty() {
            return formatter.write_str(&self.problem);
        }
        write!(
            formatter,
            "{}: {}",
            super::field_name(&self.path),
            self.problem
        )
    }
}

impl std::error::Error for Invalid {}

impl From<serde_path_to_error::Error<serde_json::Error>> for Invalid {
    fn from(error: serde_path_to_error::Error<serde_json::Error>) -> Self {
        let step = |segment: &Segment| match segment {
            Segment::Seq { index } => format!("/{index}"),
            Segment::Map { key } => format!("/{}", Token::new(key).encoded()),
            Segment::Enum { .. } | Segment::Unknown => String::new(),
        };
        Self::new(
            error.path().iter().map(step).collect::<String>(),
            without_position(error.inner()),
        )
    }
}

/// Parses `json`, which stands at the pointer `path`. Only a failure pays for tracking the place.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a str, path: &str) -> Result<T, Invalid> {
    budget::within_limit(|| serde_json::from_str(json)).map_err(|error| {
        let again = budget::within_limit(|| {
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
        });
        again
            .map_or_else(Invalid::from, |_: T| {
                Invalid::new("", without_position(&error))
            })
            .under(path)
    })
}
