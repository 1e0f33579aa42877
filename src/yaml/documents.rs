//! Cuts a file into documents as kubectl does, before any YAML is parsed.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{Content, Node, Problem, builder, json};
use crate::raw_json::RawJson;
use crate::text::without_position;

/// A file's aliases may take up this much memory, which its documents share by their sizes; or
/// more in a large file, and less in a small one, as the two ratios to its size say.
const EXPANSION_BYTES: usize = 64 << 20;
const MIN_EXPANSION_RATIO: usize = 30;
const MAX_EXPANSION_RATIO: usize = 1_000;

/// The most text that is parsed into one tree. An API server takes objects of up to 3 MiB, and
/// indentation can make their text several times that.
const MAX_DOCUMENT_BYTES: usize = 16 << 20;

/// The text of one document, or of one item of a [`List`](super::List). Each is parsed alone, so anchors don't carry over.
#[derive(Clone, Copy, Debug)]
pub struct Document<'a> {
    pub text: &'a str,
    /// Where it starts in its file.
    pub start: usize,
    pub(super) syntax: Syntax,
    pub(super) is_item: bool,
    helm_source: Option<&'a str>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Syntax {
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
    pub(super) fn new(text: &'a str, start: usize, syntax: Syntax) -> Self {
        let helm_source = match syntax {
            Syntax::Json => None,
            Syntax::Yaml { .. } => helm_source(text),
        };
        Self {
            text,
            start,
            syntax,
            is_item: false,
            helm_source,
        }
    }

    /// The item at `range` of this List's text. In YAML, that includes the item's dash.
    pub(super) fn item(self, range: Range<usize>) -> Self {
        let syntax = match self.syntax {
            Syntax::Json => Syntax::Json,
            Syntax::Yaml { expansion } => Syntax::Yaml {
                expansion: expansion / self.text.len().max(1) * range.len(),
            },
        };
        Self {
            start: self.start + range.start,
            text: self.text.get(range).unwrap_or_default(),
            syntax,
            is_item: true,
            helm_source: self.helm_source,
        }
    }

    pub fn is_too_large(self) -> bool {
        self.text.len() > MAX_DOCUMENT_BYTES
    }

    pub fn parse(self) -> Result<Parsed<'a>, Problem> {
        if self.is_too_large() {
            let message = format!(
                "the document is past the limit of {} MiB; only a List as kubectl writes it may be larger",
                MAX_DOCUMENT_BYTES >> 20
            );
            return Err(Problem::new(self.start, message));
        }
        match (self.syntax, self.is_item) {
            (Syntax::Json, false) => json::parse(self.text, self.start, 0),
            (Syntax::Json, true) => json::parse(self.text, self.start, 2),
            (Syntax::Yaml { expansion }, false) => {
                builder::parse(self.text, self.start, expansion, 0)
            }
            (Syntax::Yaml { expansion }, true) => {
                only_item(builder::parse(self.text, self.start, expansion, 1)?)
            }
        }
    }

    /// An edited copy, to be read the same way.
    pub fn with_text(self, text: &str) -> Document<'_> {
        Document {
            text,
            start: 0,
            syntax: self.syntax,
            is_item: self.is_item,
            helm_source: None,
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
        self.helm_source
    }

    /// Whether it has nothing but comments.
    pub fn is_blank(self) -> bool {
        let mut lines = self.text.lines().map(str::trim_start);
        lines.all(|line| line.is_empty() || line.starts_with('#'))
    }

    /// Helm names a source only once for a whole file of CRDs, and before any `---` that an object starts with.
    fn source_of_next(self) -> Option<&'a str> {
        self.helm_source
            .filter(|source| source.contains("/crds/") || self.is_blank())
    }

    /// Whether it is only what Helm prints before a chart that it pulled from an OCI registry.
    pub fn is_helm_preamble(self) -> bool {
        self.text.lines().all(|line| {
            line.strip_prefix("Pulled: ")
                .or_else(|| line.strip_prefix("Digest: "))
                .is_some_and(|value| !value.contains(char::is_whitespace))
        })
    }
}

fn helm_source(text: &str) -> Option<&str> {
    text.lines()
        .take_while(|line| line.starts_with('#') || line.trim().is_empty())
        .find_map(|line| line.strip_prefix("# Source: "))
        .map(str::trim)
}

/// With its dash, an item's text reads as a list of one.
fn only_item(parsed: Parsed<'_>) -> Result<Parsed<'_>, Problem> {
    if let Content::List(items) = parsed.root.content
        && let Ok([root]) = <[Node; 1]>::try_from(items)
        && parsed.ignored.is_none()
    {
        return Ok(Parsed { root, ..parsed });
    }
    Err(Problem::new(
        parsed.root.span.start,
        "expected one item of a list",
    ))
}

pub fn split(text: &str) -> Result<Vec<Document<'_>>, Problem> {
    if !text.trim_start().starts_with('{') {
        return split_yaml(text);
    }
    let mut documents = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<RawJson>() {
        match value.map(RawJson::get) {
            Ok(json) => {
                let start = json.as_ptr().addr() - text.as_ptr().addr();
                documents.push(Document::new(json, start, Syntax::Json));
            }
            // YAML can start with a brace too, and can have JSON as its first document.
            Err(_)
                if (documents.is_empty() && text.len() <= MAX_DOCUMENT_BYTES)
                    || (documents.len() <= 1 && text.contains("\n---")) =>
            {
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
    let mut inherited_source = None;
    let mut document = |start: usize, end: usize| {
        let expansion = (end - start) * ratio;
        let mut document = Document::new(
            text.get(start..end).unwrap_or_default(),
            start,
            Syntax::Yaml { expansion },
        );
        document.helm_source = document.helm_source.or(inherited_source);
        inherited_source = document.source_of_next();
        document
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
