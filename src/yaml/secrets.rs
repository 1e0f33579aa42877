//! Finds the text that belongs to Secrets. CI logs are widely read, so no report may show it.

use std::ops::Range;
use std::sync::OnceLock;

use memchr::memmem;

use super::documents::Syntax;
use super::{Content, Document, List, Node, split};

/// One document of a file. It is searched only if a report shows some of it, as that may take a second parse.
#[derive(Debug)]
pub(super) struct Part {
    range: Range<usize>,
    syntax: Syntax,
    /// In order and without overlap.
    hidden: OnceLock<Vec<Range<usize>>>,
}

impl Part {
    pub fn all(text: &str) -> Vec<Self> {
        let Ok(documents) = split(text) else {
            let hidden = may_hold_secret(text).then_some(0..text.len());
            return vec![Self {
                range: 0..text.len(),
                syntax: Syntax::Json,
                hidden: Vec::from_iter(hidden).into(),
            }];
        };
        let part = |document: Document| Self {
            range: whole(document),
            syntax: document.syntax,
            hidden: OnceLock::new(),
        };
        documents.into_iter().map(part).collect()
    }
}

/// The ranges of a file to hide.
#[derive(Clone, Copy)]
pub struct Secrets<'a> {
    pub(super) text: &'a str,
    pub(super) parts: &'a [Part],
}

impl<'a> Secrets<'a> {
    /// What to hide in the last of `parts`.
    fn in_last(self, parts: &'a [Part]) -> &'a [Range<usize>] {
        let text_of = |part: &Part| self.text.get(part.range.clone()).unwrap_or_default();
        // A stray `---` cuts a Secret in two, and the second half doesn't say what it is.
        let may_be_half = |part: &Part| !text_of(part).contains("kind");
        let stands_alone = |part: &Part| part.hidden.get().is_some() || !may_be_half(part);
        let first = parts.iter().rposition(stands_alone).unwrap_or(0);
        let mut hidden: &[Range<usize>] = &[];
        for part in parts.iter().skip(first) {
            let follows_secret = !hidden.is_empty();
            hidden = part.hidden.get_or_init(|| {
                let document = Document::new(text_of(part), part.range.start, part.syntax);
                if follows_secret && may_be_half(part) {
                    vec![whole(document)]
                } else if may_hold_secret(document.text) {
                    in_document(document)
                } else {
                    Vec::new()
                }
            });
        }
        hidden
    }

    /// The hidden ranges that share a byte with `range`, in order.
    pub fn within(self, range: Range<usize>) -> impl Iterator<Item = &'a Range<usize>> {
        let Range { start, end } = range;
        let first = self.parts.partition_point(|part| part.range.end <= start);
        let after = self.parts.partition_point(|part| part.range.start < end);
        (first..after).flat_map(move |index| {
            let all = self.in_last(self.parts.get(..=index).unwrap_or_default());
            let first = all.partition_point(|hidden| hidden.end <= start);
            (all.iter().skip(first)).take_while(move |hidden| hidden.start < end)
        })
    }

    /// Whether a place is in a Secret or just past its end, where a parser reports what is missing.
    pub fn touches(self, offset: usize) -> bool {
        self.within(offset.saturating_sub(1)..offset + 1)
            .next()
            .is_some()
    }

    /// The widest part of `window` around `mark` that is safe to show. `None` if the mark is hidden.
    pub fn clip(self, window: Range<usize>, mark: usize) -> Option<Range<usize>> {
        let start = self
            .within(window.start..mark + 1)
            .last()
            .map_or(window.start, |hidden| hidden.end);
        let end = self
            .within(mark..window.end)
            .next()
            .map_or(window.end, |hidden| hidden.start);
        (start <= mark).then_some(start..end)
    }
}

fn whole(document: Document) -> Range<usize> {
    document.start..document.start + document.text.len()
}

/// A quick test that spares most documents a second parse.
fn may_hold_secret(text: &str) -> bool {
    // Escapes, base64 and UTF-16 with no byte order mark can each spell the kind without its letters.
    let is_disguised = ["\\u00", "\\U00", "\\x", "!!binary", "\0"]
        .iter()
        .any(|sign| memmem::find(text.as_bytes(), sign.as_bytes()).is_some());
    is_disguised || names_secret(text)
}

/// Whether the text has a Secret's own words. `secretName` and the key `secret:` only refer to one.
fn names_secret(text: &str) -> bool {
    let lowered = text.to_ascii_lowercase();
    let is_in_word =
        |character: char| character.is_ascii_alphanumeric() || "-_/".contains(character);
    let has_word = |word: &str| {
        memmem::find_iter(lowered.as_bytes(), word).any(|start| {
            let before = lowered.get(..start).unwrap_or_default();
            let after = lowered.get(start + word.len()..).unwrap_or_default();
            !before.ends_with(is_in_word)
                && !after.starts_with(is_in_word)
                && !after.starts_with(':')
        })
    };
    ["secret", "secretlist", "opaque"].into_iter().any(has_word) || lowered.contains("stringdata")
}

/// What parsing a document shows about its Secrets.
#[derive(Default)]
struct Survey {
    spans: Vec<Range<usize>>,
    is_secret: bool,
    is_unclear: bool,
    has_aliases: bool,
}

impl Survey {
    /// `None` if the text can't be parsed.
    fn add(&mut self, document: Document<'_>) -> Option<()> {
        let parsed = document.parse().ok()?;
        collect(&parsed.root, &mut self.spans);
        // The tree lacks what a duplicate key overrides, as when the `---` after a Secret is missing.
        self.is_unclear |= !parsed.duplicates.is_empty() || parsed.ignored.is_some();
        self.has_aliases |= !parsed.shared_anchors.is_empty();
        if !document.is_item {
            self.is_secret = is_secret(&parsed.root);
            self.is_unclear |= parsed.root.text("kind").is_none();
        }
        Some(())
    }

    fn of(documents: &[Document]) -> Option<Self> {
        let mut survey = Self::default();
        for document in documents {
            survey.add(*document)?;
        }
        Some(survey)
    }
}

fn in_document(document: Document) -> Vec<Range<usize>> {
    let survey = List::cut(document)
        .filter(|list| !may_hold_secret(&list.envelope))
        .and_then(|list| Survey::of(&list.items))
        .or_else(|| Survey::of(&[document]));
    let Some(survey) = survey else {
        return vec![whole(document)];
    };
    // Through an alias, a Secret's value can be written anywhere in its document.
    let has_aliases = !survey.spans.is_empty() && survey.has_aliases;
    if survey.is_secret || has_aliases || (survey.is_unclear && names_secret(document.text)) {
        return vec![whole(document)];
    }
    survey
        .spans
        .into_iter()
        .map(|span| span.start..end_of_comments(document, span.end))
        .collect()
}

/// A misspelt kind is no reason to show its data.
fn is_secret(node: &Node) -> bool {
    let is_named = |kind: &str| {
        ["Secret", "SecretList"]
            .iter()
            .any(|name| kind.trim_end().eq_ignore_ascii_case(name))
    };
    node.get("stringData").is_some() || node.text("kind").is_some_and(|kind| is_named(kind))
}

/// At any depth, as Lists nest, and other kinds embed objects too.
fn collect(node: &Node, spans: &mut Vec<Range<usize>>) {
    // A reference to a Secret has its kind, and nothing to hide.
    let has_contents = || {
        ["metadata", "data", "stringData", "items"]
            .iter()
            .any(|key| node.get(key).is_some())
    };
    match &node.content {
        Content::Mapping { .. } if is_secret(node) && has_contents() => {
            spans.push(node.span.clone())
        }
        Content::Mapping { entries, .. } => entries
            .iter()
            .for_each(|entry| collect(&entry.value, spans)),
        Content::List(items) => items.iter().for_each(|item| collect(item, spans)),
        _ => {}
    }
}

/// The comments that follow a Secret's last value may hold an older one.
fn end_of_comments(document: Document, mut end: usize) -> usize {
    loop {
        let rest = document
            .text
            .get(end - document.start..)
            .unwrap_or_default();
        let comment = rest.trim_start();
        if !comment.starts_with('#') {
            return end;
        }
        end += rest.len() - comment.len() + comment.find(['\r', '\n']).unwrap_or(comment.len());
    }
}

/// A message about a Secret, less the keys and values that it quotes.
pub fn without_quotations(message: &str) -> String {
    let is_quote = |character: char| character == '"' || character == '`';
    let Some((before, rest)) = message.split_once(is_quote) else {
        return message.to_owned();
    };
    // A message that was cut short ends inside its quotation, after any escaped quote.
    let after = rest.rsplit_once(is_quote).map_or("", |(_, after)| after);
    let is_whole = !message.ends_with("...") && !after.ends_with('\'');
    format!("{before}{HIDDEN}{}", if is_whole { after } else { "" })
}

/// What stands in a report in place of a Secret's text.
pub const HIDDEN: &str = "(hidden)";
