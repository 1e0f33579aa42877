//! Finds the text that belongs to Secrets. CI logs are widely read, so no report may show it.

use std::ops::Range;

use memchr::memmem;

use super::{Content, Document, List, Node, split};

/// The ranges of a file to hide, in order and without overlap.
#[derive(Debug)]
pub struct Secrets(Vec<Range<usize>>);

impl Secrets {
    pub(super) fn find(text: &str) -> Self {
        let mut ranges = Vec::new();
        let Ok(documents) = split(text) else {
            ranges.extend(may_hold_secret(text).then_some(0..text.len()));
            return Self(ranges);
        };
        let mut follows_secret = false;
        for document in documents {
            let known = ranges.len();
            // A stray `---` cuts a Secret in two, and the second half doesn't say what it is.
            if follows_secret && !document.text.contains("kind") {
                ranges.push(whole(document));
            } else if may_hold_secret(document.text) {
                ranges.extend(in_document(document));
            }
            follows_secret = ranges.len() > known;
        }
        Self(ranges)
    }

    /// The hidden ranges that share a byte with `range`.
    pub fn within(&self, range: Range<usize>) -> impl Iterator<Item = &Range<usize>> {
        let first = self.0.partition_point(|hidden| hidden.end <= range.start);
        self.0
            .iter()
            .skip(first)
            .take_while(move |hidden| hidden.start < range.end)
    }

    /// Whether a place is in a Secret or just past its end, where a parser reports what is missing.
    pub fn touches(&self, offset: usize) -> bool {
        self.within(offset.saturating_sub(1)..offset + 1)
            .next()
            .is_some()
    }

    /// The widest part of `window` around `mark` that is safe to show. `None` if the mark is hidden.
    pub fn clip(&self, window: Range<usize>, mark: usize) -> Option<Range<usize>> {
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
