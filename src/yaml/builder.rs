//! Builds the tree of one YAML document from the parser's events.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, StructureStyle, Tag};

use super::documents::Parsed;
use super::{Content, Entry, MAX_DEPTH, Node, Problem, scalar};

/// Aliases may add `expansion` bytes to the tree. Its root stands `depth` levels deep in the file.
pub fn parse(
    text: &str,
    start: usize,
    expansion: usize,
    depth: usize,
) -> Result<Parsed<'_>, Problem> {
    let options = granit_parser::options! {
        bom_inside_document_as_content: true,
        block_scalar_eof_without_line_feed: true,
        flow_nesting_limit: 2 * MAX_DEPTH,
        block_nesting_limit: 2 * MAX_DEPTH,
    };
    let mut builder = Builder {
        parser: Parser::new_from_str_with_options(text, options),
        text,
        start,
        anchors: HashMap::new(),
        open_entries: Vec::new(),
        expansion_left: expansion,
        odd_breaks: odd_breaks(text).map(|at| start + at).collect(),
        parsed: Parsed::empty(start),
    };
    loop {
        match builder.next()? {
            (Event::StreamEnd { .. }, _) => return builder.finish(),
            (Event::StreamStart { .. } | Event::DocumentStart { .. }, _) => {}
            (event, span) => break builder.parsed.root = builder.node(event, span, depth)?,
        }
    }
    let end = builder.next()?.1.end;
    if !matches!(builder.next(), Ok((Event::StreamEnd { .. }, _))) {
        let message = "kubectl ignores all that follows, up to the next line of ---";
        builder.parsed.ignored = Some(Problem::new(end, message));
    }
    builder.finish()
}

/// The line breaks of YAML 1.1 that later versions dropped, where more text follows on the line.
/// Taken for no break, one could hide a field in a comment.
fn odd_breaks(text: &str) -> impl Iterator<Item = usize> {
    let searched = if text.is_ascii() { "" } else { text };
    let is_followed = |end: usize| {
        !text
            .get(end..)
            .unwrap_or_default()
            .trim_start_matches([' ', '\t'])
            .starts_with(['\r', '\n'])
    };
    searched
        .match_indices(['\u{85}', '\u{2028}', '\u{2029}'])
        .filter(move |(at, found)| is_followed(at + found.len()))
        .map(|(at, _)| at)
}

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    text: &'a str,
    /// Where the document starts in its file.
    start: usize,
    anchors: HashMap<usize, Anchored<'a>>,
    /// The entries of the mappings that have yet to end. Each then takes its own, with no spare room.
    open_entries: Vec<Entry<'a>>,
    expansion_left: usize,
    /// Those of [`odd_breaks`] that aren't yet known to stand in quotes.
    odd_breaks: BTreeSet<usize>,
    parsed: Parsed<'a>,
}

struct Anchored<'a> {
    node: Node<'a>,
    size: Size,
}

#[derive(Clone, Copy)]
struct Size {
    bytes: usize,
    depth: usize,
}

impl<'a> Builder<'a> {
    fn finish(self) -> Result<Parsed<'a>, Problem> {
        let message = "kubectl reads this invisible character as a line break; remove it, or put the text in quotes";
        self.odd_breaks
            .first()
            .map_or(Ok(self.parsed), |at| Err(Problem::new(*at, message)))
    }

    fn next(&mut self) -> Result<(Event<'a>, Range<usize>), Problem> {
        let bytes = |span: Span| {
            span.byte_range().map_or(self.start..self.start, |at| {
                self.start + at.start..self.start + at.end
            })
        };
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, bytes(span))),
            Some(Err(error)) => {
                let offset = error.marker().byte_offset().unwrap_or(0);
                Err(Problem::new(
                    self.start + self.text.floor_char_boundary(offset),
                    error.info(),
                ))
            }
            None => Err(Problem::new(
                self.start + self.text.len(),
                "the document ends too early",
            )),
        }
    }

    fn node(
        &mut self,
        event: Event<'a>,
        span: Range<usize>,
        depth: usize,
    ) -> Result<Node<'a>, Problem> {
        check_depth(depth, span.start)?;
        let (mut node, anchor) = match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                if matches!(
                    style,
                    ScalarStyle::SingleQuoted { .. } | ScalarStyle::DoubleQuoted { .. }
                ) {
                    self.odd_breaks
                        .extract_if(span.clone(), |_| true)
                        .for_each(drop);
                }
                let content = scalar::resolve(
                    value,
                    matches!(style, ScalarStyle::Plain { .. }),
                    tag.as_deref().map(tag_name),
                );
                (
                    Node::new(
                        content.map_err(|message| Problem::new(span.start, message))?,
                        span,
                    ),
                    anchor_id,
                )
            }
            Event::SequenceStart {
                anchor_id, style, ..
            } => (self.list(span.start, style, depth)?, anchor_id),
            Event::MappingStart {
                anchor_id, style, ..
            } => (self.mapping(span.start, style, depth)?, anchor_id),
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, span, depth),
            _ => return Err(Problem::new(span.start, "expected a value")),
        };
        if anchor != 0 {
            node.anchor = anchor;
            let size = size(&node);
            self.expand(size, node.span.start)?;
            self.anchors.insert(
                anchor,
                Anchored {
                    node: node.clone(),
                    size,
                },
            );
        }
        Ok(node)
    }

    fn alias(
        &mut self,
        anchor: usize,
        span: Range<usize>,
        depth: usize,
    ) -> Result<Node<'a>, Problem> {
        let inside = || Problem::new(span.start, "an alias can't stand inside its own anchor");
        let size = self.anchors.get(&anchor).ok_or_else(inside)?.size;
        check_depth(depth + size.depth, span.start)?;
        self.expand(size, span.start)?;
        self.parsed.shared_anchors.insert(anchor);
        let node = self.anchors.get(&anchor).ok_or_else(inside)?.node.clone();
        Ok(Node { span, ..node })
    }

    fn expand(&mut self, size: Size, offset: usize) -> Result<(), Problem> {
        let left = self.expansion_left.checked_sub(size.bytes);
        self.expansion_left =
            left.ok_or_else(|| Problem::new(offset, "aliases expand the document past the limit"))?;
        Ok(())
    }

    fn list(
        &mut self,
        start: usize,
        style: StructureStyle,
        depth: usize,
    ) -> Result<Node<'a>, Problem> {
        let mut items: Vec<Node> = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, close) => {
                    let end = self.end_of(style, close, items.last().map(|last| last.span.end));
                    return Ok(Node::new(Content::List(items), start..end));
                }
                (event, span) => items.push(self.node(event, span, depth + 1)?),
            }
        }
    }

    fn mapping(
        &mut self,
        start: usize,
        style: StructureStyle,
        depth: usize,
    ) -> Result<Node<'a>, Problem> {
        let first = self.open_entries.len();
        let mut last = None;
        loop {
            let (event, key_span) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                let span = start..self.end_of(style, key_span, last);
                return Ok(Node::mapping(
                    self.open_entries.split_off(first),
                    style == StructureStyle::Flow,
                    span,
                    &mut self.parsed.duplicates,
                ));
            }
            let is_merge = event.scalar().is_some_and(|(text, style)| {
                // A tag of only `!` leaves the text to speak for itself.
                let is_merge_tag = |tag: &Tag| {
                    tag_name(tag) == "merge" || [tag.handle(), tag.suffix()].concat() == "!"
                };
                text == "<<"
                    && event
                        .tag()
                        .map_or(matches!(style, ScalarStyle::Plain { .. }), is_merge_tag)
            });
            let key = key_text(self.node(event, key_span.clone(), depth + 1)?)?;
            let (event, span) = self.next()?;
            let value = self.node(event, span, depth + 1)?;
            last = Some(value.span.end);
            if is_merge {
                merge(value, &mut self.open_entries)?;
            } else {
                self.open_entries.push(Entry {
                    key,
                    key_span,
                    value,
                    is_merged: false,
                });
            }
        }
    }

    /// A block ends with its last value, and not with the comments that follow.
    fn end_of(&self, style: StructureStyle, close: Range<usize>, last: Option<usize>) -> usize {
        let has_bracket = || {
            self.text
                .get(close.start - self.start..)
                .is_some_and(|rest| rest.starts_with([']', '}']))
        };
        if style == StructureStyle::Flow && has_bracket() {
            close.start + 1
        } else {
            last.unwrap_or(close.start)
        }
    }
}

pub fn check_depth(depth: usize, offset: usize) -> Result<(), Problem> {
    if depth > MAX_DEPTH {
        return Err(Problem::new(
            offset,
            format!("the nesting is past the limit of {MAX_DEPTH} levels"),
        ));
    }
    Ok(())
}

/// Any tag of one's own makes a string.
fn tag_name(tag: &Tag) -> &str {
    if tag.handle() == "tag:yaml.org,2002:" {
        tag.suffix()
    } else {
        "str"
    }
}

fn key_text(key: Node<'_>) -> Result<Cow<'_, str>, Problem> {
    match key.content {
        Content::Text(text) => Ok(text),
        Content::Bool(value) => Ok(value.to_string().into()),
        Content::Number(number) => Ok(number.to_string().into()),
        Content::Mapping { is_flow: true, .. } => Err(Problem::new(
            key.span.start,
            "this looks like a template that was never rendered",
        )),
        _ => Err(Problem::new(key.span.start, "a key must be a string")),
    }
}

/// Merged keys replace those before them, and in a list the earlier mapping wins.
fn merge<'a>(value: Node<'a>, into: &mut Vec<Entry<'a>>) -> Result<(), Problem> {
    let sources = match value.content {
        Content::List(items) => items,
        _ => vec![value],
    };
    for source in sources.into_iter().rev() {
        let Content::Mapping { entries, .. } = source.content else {
            return Err(Problem::new(
                source.span.start,
                "<< takes a mapping or a list of mappings",
            ));
        };
        into.extend(entries.into_iter().map(|entry| Entry {
            is_merged: true,
            ..entry
        }));
    }
    Ok(())
}

fn size(node: &Node) -> Size {
    let own = Size {
        bytes: size_of::<Entry>(),
        depth: 0,
    };
    let add = |total: Size, key: usize, child: &Node| {
        let child = size(child);
        Size {
            bytes: total.bytes + key + child.bytes,
            depth: total.depth.max(child.depth + 1),
        }
    };
    match &node.content {
        Content::Text(text) => Size {
            bytes: own.bytes + text.len(),
            ..own
        },
        Content::List(items) => items.iter().fold(own, |total, item| add(total, 0, item)),
        Content::Mapping { entries, .. } => entries.iter().fold(own, |total, entry| {
            add(total, entry.key.len(), &entry.value)
        }),
        _ => own,
    }
}
