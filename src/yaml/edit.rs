//! Removes entries from a document's text, and leaves every other byte as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::{Content, Entry, Node, SourceFile};

pub(super) const SHARED_BY_ANCHOR: &str = "an anchor shares it with other parts of the document";

/// Why a field can't be edited, and which.
#[derive(Debug)]
pub struct Unsafe {
    pub pointer: String,
    pub reason: &'static str,
}

#[derive(Debug, Default)]
pub struct Edits {
    deletions: Vec<Range<usize>>,
    /// Where a block mapping that loses every entry gets `{}`. Left as null, it would tell a merge
    /// to delete the whole field.
    braces: Vec<usize>,
}

impl Edits {
    pub fn extend(&mut self, other: Self) {
        self.deletions.extend(other.deletions);
        self.braces.extend(other.braces);
    }
}

/// What to change so that the fields at `pointers` are gone from `root`.
pub fn remove(
    file: &SourceFile,
    root: &Node,
    shared_anchors: &BTreeSet<usize>,
    pointers: &[String],
) -> Result<Edits, Unsafe> {
    let is_shared = |node: &Node| shared_anchors.contains(&node.anchor);
    let mut by_parent: BTreeMap<&str, (&Entry, BTreeSet<usize>)> = BTreeMap::new();
    for pointer in pointers {
        let refuse = |reason| Unsafe {
            pointer: pointer.clone(),
            reason,
        };
        let steps: Vec<_> = root.descend(pointer).collect();
        let (Some((parent_pointer, _)), [above @ .., (_, Some(parent)), (value, Some(entry))]) =
            (pointer.rsplit_once('/'), steps.as_slice())
        else {
            return Err(refuse("it can't be found in the text"));
        };
        // The value itself may be an alias: only the anchor's own text must stay.
        let defines_anchor = !file.slice(value.span.clone()).starts_with('*')
            && has_shared_anchor(value, file, shared_anchors);
        let is_merged = steps
            .iter()
            .any(|(_, entry)| entry.is_some_and(|entry| entry.is_merged));
        if is_merged
            || defines_anchor
            || is_shared(root)
            || is_shared(&parent.value)
            || above.iter().any(|(node, _)| is_shared(node))
        {
            return Err(refuse(SHARED_BY_ANCHOR));
        }
        by_parent
            .entry(parent_pointer)
            .or_insert((parent, BTreeSet::new()))
            .1
            .insert(entry.key_span.start);
    }
    let mut edits = Edits::default();
    for (
        Entry {
            key_span,
            value: mapping,
            ..
        },
        removed,
    ) in by_parent.values()
    {
        delete_entries(
            file,
            mapping,
            &|entry| removed.contains(&entry.key_span.start),
            &mut edits.deletions,
        );
        if let Content::Mapping {
            entries,
            is_flow: false,
        } = &mapping.content
            && entries.len() == removed.len()
        {
            let after_key = file
                .slice(key_span.end..mapping.span.end)
                .split(['#', '\r', '\n'])
                .next();
            edits
                .braces
                .push(key_span.end + after_key.unwrap_or_default().trim_end().len());
        }
    }
    Ok(edits)
}

fn has_shared_anchor(node: &Node, file: &SourceFile, shared: &BTreeSet<usize>) -> bool {
    !file.slice(node.span.clone()).starts_with('*')
        && (shared.contains(&node.anchor)
            || node
                .entries()
                .iter()
                .any(|entry| !entry.is_merged && has_shared_anchor(&entry.value, file, shared)))
}

fn delete_entries(
    file: &SourceFile,
    mapping: &Node,
    is_removed: &dyn Fn(&Entry) -> bool,
    ranges: &mut Vec<Range<usize>>,
) {
    let is_flow = matches!(mapping.content, Content::Mapping { is_flow: true, .. });
    let mut last_kept = None;
    for entry in mapping.entries().iter().filter(|entry| !entry.is_merged) {
        let comma = if is_flow {
            comma_after(file, entry.value.span.end)
        } else {
            None
        };
        if !is_removed(entry) {
            last_kept = comma;
            continue;
        }
        delete_entry(file, entry, ranges);
        // The last entry has no comma, so the one before it must lose its own.
        ranges.extend(comma.or_else(|| last_kept.take()));
    }
}

fn delete_entry(
    file: &SourceFile,
    Entry {
        key_span, value, ..
    }: &Entry,
    ranges: &mut Vec<Range<usize>>,
) {
    let is_alias = file.slice(value.span.clone()).starts_with('*');
    let has_own_entries = !is_alias
        && !value.entries().is_empty()
        && !value.entries().iter().any(|entry| entry.is_merged);
    let (inner_start, inner_end) = match (value.entries().first(), value.entries().last()) {
        (Some(first), Some(last)) if has_own_entries => (first.key_span.start, last.value.span.end),
        _ => (value.span.start, value.span.end),
    };
    delete_but_comments(file, key_span.end..inner_start, ranges);
    ranges.push(key_span.clone());
    if has_own_entries {
        delete_entries(file, value, &|_| true, ranges);
        delete_but_comments(file, inner_end..value.span.end, ranges);
    } else {
        ranges.push(value.span.clone());
    }
}

/// Between tokens, a `#` can only start a comment.
fn delete_but_comments(file: &SourceFile, range: Range<usize>, ranges: &mut Vec<Range<usize>>) {
    let mut start = range.start;
    for line in file.slice(range).split_inclusive('\n') {
        let code = line.split(['#', '\r', '\n']).next().unwrap_or_default();
        let indent = if start == file.line(start).1.start {
            code.len() - code.trim_start().len()
        } else {
            0
        };
        if !code.trim().is_empty() || code.len() == line.len() {
            ranges.push(start + indent..start + code.len());
        }
        start += line.len();
    }
}

/// The comma after a value, past any comments, with the spaces that follow it.
fn comma_after(file: &SourceFile, end: usize) -> Option<Range<usize>> {
    let mut rest = file.text.get(end..)?.trim_start();
    while rest.starts_with('#') {
        rest = rest.split_once('\n')?.1.trim_start();
    }
    let after = rest.strip_prefix(',')?;
    let spaced = after.trim_start_matches([' ', '\t']);
    let length = file.text.len();
    Some(
        length - rest.len()
            ..length
                - if spaced.starts_with('#') {
                    after.len()
                } else {
                    spaced.len()
                },
    )
}

/// The part `within` of the file, edited, and less the lines that the edits leave blank.
pub fn apply(file: &SourceFile, within: Range<usize>, edits: &Edits) -> String {
    let mut ranges: Vec<Range<usize>> = edits
        .deletions
        .iter()
        .filter(|range| !range.is_empty())
        .cloned()
        .collect();
    ranges.sort_by_key(|range| range.start);
    let mut merged: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        match merged.last_mut() {
            Some(last) if file.slice(last.end..range.start).bytes().all(is_blank) => {
                last.end = last.end.max(range.end)
            }
            _ => merged.push(range),
        }
    }
    let mut text = String::with_capacity(within.len());
    let mut copied = within.start;
    let mut braces = edits.braces.clone();
    braces.sort_unstable();
    let mut braces = braces.into_iter().peekable();
    for range in merged {
        while let Some(at) = braces.next_if(|at| *at <= range.start) {
            text.extend([file.slice(copied..at), " {}"]);
            copied = copied.max(at);
        }
        let line_start = file.line(range.start).1.start;
        let line_end = file.line(range.end).1.end;
        let before = file.slice(line_start..range.start);
        let after = file.slice(range.end..line_end);
        let rest = after.trim_start_matches([' ', '\t']);
        let range = match (
            before.bytes().all(is_blank),
            rest.trim_start_matches(['\r', '\n']).is_empty(),
        ) {
            (true, true) => line_start..line_end,
            // What remains, such as a comment, moves up to where the entry stood.
            (true, false) => range.start..line_end - rest.len(),
            _ => range,
        };
        text.push_str(file.slice(copied..range.start));
        copied = copied.max(range.end);
    }
    text + file.slice(copied..within.end)
}

fn is_blank(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}
