//! Compares a field of a rendered object with what a base or a patch says of it.

use std::ops::Range;

use json_patch::jsonptr::Pointer;

use crate::yaml::{Content, Node};

/// From the worst place for a finding to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// It has only this many steps of the way to the field.
    Nearby(usize),
    /// It gives the field another value.
    Contrary,
    /// It has a part of the field's value.
    Partly,
    Same,
}

/// How well a written object, a merge patch or a JSON patch explains a field; and the bytes to point at.
pub fn compare(written: &Node, rendered: &Node, pointer: &str) -> Option<(Likeness, Range<usize>)> {
    let steps = steps_of(pointer);
    let Content::List(operations) = &written.content else {
        return Some(follow(written, written.locate(""), rendered, &steps, 0));
    };
    let each = operations.iter();
    each.filter_map(|operation| of_operation(operation, rendered, &steps))
        .max_by_key(|(likeness, _)| *likeness)
}

fn steps_of(pointer: &str) -> Vec<String> {
    let tokens = Pointer::parse(pointer)
        .into_iter()
        .flat_map(Pointer::tokens);
    tokens.map(|token| token.decoded().into_owned()).collect()
}

fn of_operation(
    operation: &Node,
    mut rendered: &Node,
    steps: &[String],
) -> Option<(Likeness, Range<usize>)> {
    if !matches!(&**operation.text("op")?, "add" | "replace") {
        return None;
    }
    let value = operation.get("value")?;
    let path = steps_of(operation.text("path")?);
    let is_same_step = |(own, wanted): (&String, &String)| own == wanted || own == "-";
    if !path.iter().zip(steps).all(is_same_step) {
        return None;
    }
    for step in steps
        .iter()
        .take(path.len())
        .chain(path.iter().skip(steps.len()))
    {
        rendered = child(rendered, step)?;
    }
    let span = operation.locate("/value");
    let Some(below) = steps.get(path.len()..) else {
        // It sets something inside the field.
        return is_equal(value, rendered).then_some((Likeness::Partly, span));
    };
    // It may have added another container than this one.
    if path.last().is_some_and(|step| step == "-") && value.text("name") != rendered.text("name") {
        return None;
    }
    Some(follow(value, span, rendered, below, path.len()))
}

/// Goes down both at once. `span` is where `written` stands, `depth` steps below the object's top.
fn follow(
    mut written: &Node,
    mut span: Range<usize>,
    mut rendered: &Node,
    steps: &[String],
    mut depth: usize,
) -> (Likeness, Range<usize>) {
    let mut is_item = false;
    for step in steps {
        let Some(inner) = child(rendered, step) else {
            return (Likeness::Nearby(depth), span);
        };
        let next = match &written.content {
            Content::List(items) => match counterpart(items, inner, step) {
                Some(item) => Some((item, item.locate(""))),
                // A list of plain values is replaced as a whole.
                None if inner.entries().is_empty() => return (Likeness::Contrary, span),
                None => None,
            },
            _ => written.entry(step).map(|entry| match entry.value.content {
                Content::Null | Content::List(_) | Content::Mapping { .. } => {
                    (&entry.value, entry.key_span.clone())
                }
                _ => (&entry.value, entry.value.span.clone()),
            }),
        };
        let Some(next) = next else {
            return (Likeness::Nearby(depth), span);
        };
        is_item = matches!(written.content, Content::List(_));
        (written, span) = next;
        rendered = inner;
        depth += 1;
    }
    let likeness = if is_equal(written, rendered) {
        Likeness::Same
    } else if is_item || !contradicts(written, rendered) {
        Likeness::Partly
    } else {
        Likeness::Contrary
    };
    (likeness, span)
}

fn child<'n, 'a>(node: &'n Node<'a>, step: &str) -> Option<&'n Node<'a>> {
    match &node.content {
        Content::List(items) => items.get(step.parse::<usize>().ok()?),
        _ => node.get(step),
    }
}

/// Kustomize merges containers, volumes and ports by a key, and may reorder them.
fn counterpart<'n, 'a>(
    items: &'n [Node<'a>],
    rendered: &Node,
    index: &str,
) -> Option<&'n Node<'a>> {
    let by_key = |key| {
        let wanted = rendered.get(key)?;
        let has_it = |item: &&Node| item.get(key).is_some_and(|own| is_equal(own, wanted));
        Some(items.iter().find(has_it))
    };
    if let Some(found) = ["mountPath", "containerPort", "name"]
        .into_iter()
        .find_map(by_key)
    {
        return found;
    }
    let at_index = index.parse().ok().and_then(|index: usize| items.get(index));
    let mut all = at_index.into_iter().chain(items);
    all.find(|item| is_equal(item, rendered))
        .or(at_index.filter(|item| !item.entries().is_empty()))
}

fn is_equal(written: &Node, rendered: &Node) -> bool {
    match (&written.content, &rendered.content) {
        // A Template's parameter has been filled in.
        (Content::Text(text), _) if text.contains("${") => true,
        (Content::Mapping { .. } | Content::List(_), _) => {
            serde_json::to_value(written).ok() == serde_json::to_value(rendered).ok()
        }
        (_, Content::Mapping { .. } | Content::List(_)) => false,
        _ => written.to_json() == rendered.to_json(),
    }
}

/// Whether the two can't both be true. Mappings and lists of them are merged, so each side may have more.
fn contradicts(written: &Node, rendered: &Node) -> bool {
    match &written.content {
        Content::Mapping { entries, .. } => entries.iter().any(|entry| {
            let is_plain = !matches!(entry.value.content, Content::Mapping { .. });
            let other = rendered.get(&entry.key);
            is_plain && other.is_some_and(|other| contradicts(&entry.value, other))
        }),
        Content::List(items) if items.iter().any(|item| !item.entries().is_empty()) => false,
        _ => !is_equal(written, rendered),
    }
}
