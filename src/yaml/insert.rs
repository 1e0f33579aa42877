//! Writes values into a document's text, in the style of their neighbours.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::Value;

use super::edit::{SHARED_BY_ANCHOR, Unsafe};
use super::{Content, Entry, Node, SourceFile};

/// A value for a field of a mapping. A list extends the list that is there.
#[derive(Clone, Debug, PartialEq)]
pub struct Addition {
    pub pointer: String,
    pub value: Value,
    /// The removed field that it makes up for. It takes that field's place, if they share a mapping.
    pub replaces: &'static str,
}

/// New text for a range of a file. Where nothing is replaced, the range is empty.
#[derive(Debug)]
pub struct Splice {
    pub range: Range<usize>,
    pub text: String,
}

impl Splice {
    fn at(offset: usize, text: String) -> Self {
        Self {
            range: offset..offset,
            text,
        }
    }
}

/// The part `within` of the file, with the splices made.
pub fn apply(file: &SourceFile, within: Range<usize>, mut splices: Vec<Splice>) -> String {
    splices.sort_by_key(|splice| splice.range.start);
    let added: usize = splices.iter().map(|splice| splice.text.len()).sum();
    let removed: usize = splices.iter().map(|splice| splice.range.len()).sum();
    let mut text = String::with_capacity((within.len() + added).saturating_sub(removed));
    let mut copied = within.start;
    for splice in splices {
        text.extend([file.slice(copied..splice.range.start), &splice.text]);
        copied = copied.max(splice.range.end);
    }
    text + file.slice(copied..within.end)
}

/// What to change so that `root` has the addition. The caller must read the result again, as YAML
/// has rare spellings, such as `? key`, in which this goes wrong.
pub fn add(
    file: &SourceFile,
    root: &Node,
    shared_anchors: &BTreeSet<usize>,
    addition: &Addition,
) -> Result<Splice, Unsafe> {
    let refuse = |reason| Unsafe {
        pointer: addition.pointer.clone(),
        reason,
    };
    let not_found = || refuse("there is no place for it in the text");
    let (parent_pointer, key) = addition.pointer.rsplit_once('/').ok_or_else(not_found)?;
    let steps: Vec<_> = root.descend(parent_pointer).collect();
    let is_shared = |node: &Node| shared_anchors.contains(&node.anchor);
    let is_merged = |entry: Option<&Entry>| entry.is_some_and(|entry| entry.is_merged);
    if is_shared(root)
        || steps
            .iter()
            .any(|(node, entry)| is_shared(node) || is_merged(*entry))
    {
        return Err(refuse(SHARED_BY_ANCHOR));
    }
    let (parent, _) = steps.last().ok_or_else(not_found)?;
    let nearest_entry = steps
        .iter()
        .rev()
        .find_map(|(_, entry)| *entry)
        .ok_or_else(not_found)?;
    let style = Style::of(file, nearest_entry);

    let splice = match parent.entry(key) {
        None => new_entry(file, parent, key, addition, style),
        // An alias may be replaced, as that leaves its anchor as it is.
        Some(entry)
            if entry.is_merged
                || (is_shared(&entry.value) && !is_scalar_alias(file, &entry.value)) =>
        {
            return Err(refuse(SHARED_BY_ANCHOR));
        }
        Some(entry) => match (&entry.value.content, &addition.value) {
            (Content::List(items), Value::Array(added)) => {
                append(file, &entry.value, items, added, style)
            }
            _ => replace_scalar(file, entry, style.value(&addition.value)),
        },
    };
    splice.ok_or_else(not_found)
}

fn is_scalar_alias(file: &SourceFile, node: &Node) -> bool {
    file.slice(node.span.clone()).starts_with('*') && !matches!(node.content, Content::List(_))
}

/// How a document spells its entries, so that JSON stays JSON and minified text stays minified.
#[derive(Clone, Copy)]
struct Style {
    quote: &'static str,
    space: &'static str,
}

impl Style {
    fn of(file: &SourceFile, entry: &Entry) -> Self {
        let is_quoted = file.slice(entry.key_span.clone()).starts_with('"');
        let is_minified =
            is_quoted && file.slice(entry.key_span.end..entry.value.span.start) == ":";
        Self {
            quote: if is_quoted { "\"" } else { "" },
            space: if is_minified { "" } else { " " },
        }
    }

    /// Keys are Kubernetes' field names, which need no escaping.
    fn entry(self, key: &str, value: &Value) -> String {
        let Self { quote, space } = self;
        format!("{quote}{key}{quote}:{space}{}", self.value(value))
    }

    fn value(self, value: &Value) -> String {
        let Value::Object(fields) = value else {
            return value.to_string();
        };
        let entries: Vec<String> = fields
            .iter()
            .map(|(key, value)| self.entry(key, value))
            .collect();
        format!("{{{}}}", entries.join(", "))
    }

    /// The comma between a new item and the one at `neighbour`, in a flow list or mapping.
    fn comma(self, file: &SourceFile, neighbour: usize) -> String {
        let before = before_on_line(file, neighbour);
        if before.trim_end().is_empty() {
            format!(",{}{before}", line_break(file, neighbour))
        } else {
            format!(",{}", self.space)
        }
    }
}

fn new_entry(
    file: &SourceFile,
    mapping: &Node,
    key: &str,
    addition: &Addition,
    style: Style,
) -> Option<Splice> {
    let Content::Mapping { entries, is_flow } = &mapping.content else {
        return None;
    };
    let text = style.entry(key, &addition.value);
    if entries.is_empty() {
        return Some(Splice::at(mapping.span.start + 1, text));
    }
    let own_entries = || entries.iter().filter(|entry| !entry.is_merged);
    let neighbour = own_entries()
        .find(|entry| entry.key == addition.replaces)
        .or_else(|| own_entries().next())?;
    let start = neighbour.key_span.start;
    let separator = if *is_flow {
        style.comma(file, start)
    } else {
        // The neighbour may follow the dash of a list, so its column counts and not the line's indent.
        [
            line_break(file, start),
            &" ".repeat(before_on_line(file, start).len()),
        ]
        .concat()
    };
    Some(Splice::at(start, text + &separator))
}

fn append(
    file: &SourceFile,
    list: &Node,
    items: &[Node],
    added: &[Value],
    style: Style,
) -> Option<Splice> {
    let [added] = added else { return None };
    let added = style.value(added);
    let Some(last_item) = items.last() else {
        return Some(Splice::at(list.span.start + 1, added));
    };
    if file.slice(list.span.clone()).starts_with('[') {
        return Some(Splice::at(
            last_item.span.end,
            style.comma(file, last_item.span.start) + &added,
        ));
    }
    // The new line goes after any comment on the last item's.
    let (indent, _) = before_on_line(file, last_item.span.start).split_once('-')?;
    let line = file.line(last_item.span.end).1;
    let line_end = line.start + file.slice(line).trim_end_matches(['\r', '\n']).len();
    Some(Splice::at(
        line_end,
        format!("{}{indent}- {added}", line_break(file, line_end)),
    ))
}

fn replace_scalar(
    file: &SourceFile,
    Entry {
        key_span, value, ..
    }: &Entry,
    text: String,
) -> Option<Splice> {
    let written = file.slice(value.span.clone());
    let is_spelt_out =
        matches!(written, "~" | "null" | "Null" | "NULL") || written.starts_with('*');
    if is_spelt_out || !value.is_null() {
        return Some(Splice {
            range: value.span.clone(),
            text,
        });
    }
    // A null can be no text at all, as in `key:`.
    let after_colon = file
        .slice(key_span.end..file.text.len())
        .trim_start()
        .strip_prefix(':')?;
    Some(Splice::at(
        file.text.len() - after_colon.len(),
        format!(" {text}"),
    ))
}

fn before_on_line(file: &SourceFile, offset: usize) -> &str {
    file.slice(file.line(offset).1.start..offset)
}

/// The line break in use at a place. The last line may have none, so the line above is asked.
fn line_break(file: &SourceFile, offset: usize) -> &'static str {
    let above = file.slice(0..file.line(offset).1.start);
    ["\r\n", "\r"]
        .into_iter()
        .find(|ending| above.ends_with(ending))
        .unwrap_or("\n")
}
