//! Cuts a `kind: List` into its items, so that each can be parsed alone.
//!
//! A tree takes about 25 times the memory of its text, and one List can hold a whole cluster.

use std::ops::Range;

use super::documents::Syntax;
use super::{Content, Document, json};

/// A List, cut up but with its items not yet parsed.
///
/// YAML is cut by its indentation alone. The cut is right only if every item then parses: one that
/// ends inside quotes or brackets doesn't, and nor does one that uses another's anchor. If any
/// fails, parse the whole document instead.
#[derive(Debug)]
pub struct List<'a> {
    pub api_version: String,
    pub kind: String,
    pub items: Vec<Document<'a>>,
    /// The List's text with `items` left empty.
    pub(super) envelope: String,
}

/// Where a List's parts stand in its text.
pub(super) struct Layout {
    /// The start of the key `items`.
    pub key: usize,
    /// All that the key's value takes up.
    pub value: Range<usize>,
    pub items: Vec<Range<usize>>,
}

impl<'a> List<'a> {
    /// `None` if the document is no List, or has to be parsed whole.
    pub fn cut(document: Document<'a>) -> Option<Self> {
        let text = document.text;
        let layout = match document.syntax {
            Syntax::Json => json::layout(text)?,
            Syntax::Yaml { .. } => block_layout(text)?,
        };
        let before = text.get(..layout.value.start)?;
        let envelope = [before, " []\n", text.get(layout.value.end..)?].concat();
        let parsed = document.with_text(&envelope).parse().ok()?;
        let entry = parsed.root.entry("items")?;
        let is_plain = entry.key_span.start == layout.key
            && matches!(&entry.value.content, Content::List(items) if items.is_empty())
            && parsed.duplicates.is_empty()
            && parsed.ignored.is_none()
            && parsed.shared_anchors.is_empty();
        let kind = parsed.root.text("kind")?;
        if !is_plain || !kind.ends_with("List") {
            return None;
        }
        let items = layout.items.into_iter().map(|range| document.item(range));
        Some(Self {
            api_version: parsed.root.text("apiVersion")?.to_string(),
            kind: kind.to_string(),
            items: items.collect(),
            envelope,
        })
    }
}

/// Finds the lines that start with a dash under `items:`. Each item runs up to the next.
fn block_layout(text: &str) -> Option<Layout> {
    const KEY: &str = "items:";
    let key = memchr::memmem::find_iter(text.as_bytes(), KEY)
        .find(|at| *at == 0 || text.as_bytes().get(at - 1) == Some(&b'\n'))?;
    let mut lines = text.get(key..)?.split_inclusive('\n');
    let key_line = lines.next()?;
    if key_line.trim_ascii_end() != KEY {
        return None;
    }
    let mut items: Vec<Range<usize>> = Vec::new();
    let mut dash_indent = None;
    let mut start = key + key_line.len();
    let mut end = start;
    for line in lines {
        let content = line.trim_ascii_start();
        if !content.is_empty() && !content.starts_with('#') {
            let unindented = line.trim_start_matches(' ');
            let indent = line.len() - unindented.len();
            let has_dash = matches!(unindented.as_bytes(), [b'-', b' ' | b'\r' | b'\n', ..]);
            match dash_indent {
                None if has_dash => dash_indent = Some(indent),
                Some(expected) if has_dash && indent == expected => {
                    items.push(start..end);
                    start = end;
                }
                Some(expected) if indent > expected => {}
                Some(_) if indent == 0 => break,
                _ => return None,
            }
        }
        end += line.len();
    }
    items.push(start..end);
    Some(Layout {
        key,
        value: key + KEY.len()..end,
        items,
    })
}
