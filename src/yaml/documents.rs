//! Cuts a file into documents as kubectl does, before any YAML is parsed.

use std::collections::BTreeSet;

use serde_json::value::RawValue;

use super::{Content, Node, Problem, builder, json};
use crate::text::without_position;

/// A file's aliases may take up this much memory, which its documents share by their sizes; or
/// more in a large file, and less in a small one, as the two ratios to its size say.
const EXPANSION_BYTES: usize = 64 << 20;
const MIN_EXPANSION_RATIO: usize = 30;
const MAX_EXPANSION_RATIO: usize = 1_000;

/// The text of one document. Each is parsed alone, so anchors don't carry over.
#[derive(Clone, Copy, Debug)]
pub struct Document<'a> {
    pub text: &'a str,
    /// Where it starts in its file.
    pub start: usize,
    syntax: Syntax,
}

#[derive(Clone, Copy, Debug)]
enum Syntax {
    Json,
    /// With the bytes that its aliases may take up in memory.
    Yaml {
        expansion: usize,
    },
}

#[derive(Debug)]
pub struct Parsed<'a> {
    pub root: Node<'a>,
    pub duplicates: Vec<Problem>,
    /// Where text starts that kubectl would pass over.
    pub ignored: Option<Problem>,
    /// The anchors that some alias uses.
    pub shared_anchors: BTreeSet<usize>,
}

impl Parsed<'_> {
    pub(super) fn empty(start: usize) -> Self {
        Self {
            root: Node::new(Content::Null, start..start),
            duplicates: Vec::new(),
            ignored: None,
            shared_anchors: BTreeSet::new(),
        }
    }
}

impl<'a> Document<'a> {
    pub fn parse(self) -> Result<Parsed<'a>, Problem> {
        match self.syntax {
            Syntax::Json => json::parse(self.text, self.start),
            Syntax::Yaml { expansion } => builder::parse(self.text, self.start, expansion),
        }
    }

    /// An edited copy, to be read the same way.
    pub fn with_text(self, text: &str) -> Document<'_> {
        Document {
            text,
            start: 0,
            syntax: self.syntax,
        }
    }

    /// With another limit on the bytes that its aliases may take up.
    #[must_use]
    pub fn with_expansion(self, expansion: usize) -> Self {
        match self.syntax {
            Syntax::Json => self,
            Syntax::Yaml { .. } => Self {
                syntax: Syntax::Yaml { expansion },
                ..self
            },
        }
    }

    /// The template that Helm rendered it from.
    pub fn helm_source(self) -> Option<&'a str> {
        let mut header = self
            .text
            .lines()
            .take_while(|line| line.starts_with('#') || line.trim().is_empty());
        header
            .find_map(|line| line.strip_prefix("# Source: "))
            .map(str::trim)
    }
}

pub fn split(text: &str) -> Result<Vec<Document<'_>>, Problem> {
    if !text.trim_start().starts_with('{') {
        return split_yaml(text);
    }
    let mut documents = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        match value.map(RawValue::get) {
            Ok(json) => documents.push(Document {
                text: json,
                start: json.as_ptr().addr() - text.as_ptr().addr(),
                syntax: Syntax::Json,
            }),
            // YAML can start with a brace too, and can have JSON as its first document.
            Err(_) if documents.is_empty() || (documents.len() == 1 && text.contains("\n---")) => {
                return split_yaml(text);
            }
            Err(error) => {
                let line: usize = text
                    .split_inclusive('\n')
                    .take(error.line().saturating_sub(1))
                    .map(str::len)
                    .sum();
                let offset = text.floor_char_boundary(line + error.column().saturating_sub(1));
                return Err(Problem::new(offset, without_position(&error)));
            }
        }
    }
    Ok(documents)
}

fn split_yaml(text: &str) -> Result<Vec<Document<'_>>, Problem> {
    let ratio =
        (EXPANSION_BYTES / text.len().max(1)).clamp(MIN_EXPANSION_RATIO, MAX_EXPANSION_RATIO);
    let document = |start: usize, end: usize| Document {
        text: text.get(start..end).unwrap_or_default(),
        start,
        syntax: Syntax::Yaml {
            expansion: (end - start) * ratio,
        },
    };
    let later = memchr::memmem::find_iter(text.as_bytes(), "\n---").map(|at| at + 1);
    let mut documents = Vec::new();
    let mut start = 0;
    for separator in text
        .starts_with("---")
        .then_some(0)
        .into_iter()
        .chain(later)
    {
        let rest = text
            .get(separator + 3..)
            .and_then(|rest| rest.split_inclusive('\n').next())
            .unwrap_or_default();
        if !rest.trim().is_empty() && !rest.trim_start().starts_with('#') {
            return Err(Problem::new(
                separator,
                "kubectl allows only a comment after ---",
            ));
        }
        documents.push(document(start, separator));
        start = separator + 3 + rest.len();
    }
    documents.push(document(start, text.len()));
    documents.retain(|document| !document.text.is_empty());
    Ok(documents)
}
