//! Reads the scope in an operator's `eck.yaml`, as ECK does with viper and go-yaml v3.

use crate::model::eck::{CONFIG_FILE, CONFIG_POINTER, Scope};
use crate::object::{Fields, Invalid, Item, Kind, Text, parse};
use crate::yaml::{self, Content, Node};

/// ECK's own is under 1 KiB. A YAML tree takes up to a hundred times its text.
const MAX_FILE_BYTES: usize = 64 << 10;
const MAX_ALIAS_BYTES: usize = 4 << 20;

/// `None` unless this is a ConfigMap with an `eck.yaml`.
pub fn scope_in(item: Item) -> Result<Option<Scope>, Invalid> {
    if item.kind != Kind::CONFIG_MAP {
        return Ok(None);
    }
    let Some(file) = item
        .object
        .field::<Fields>("data")?
        .get(CONFIG_FILE)
        .copied()
    else {
        return Ok(None);
    };
    let text: Text = parse(file.get(), CONFIG_POINTER)?;
    if text.len() > MAX_FILE_BYTES {
        return Err(Invalid::new(
            CONFIG_POINTER,
            format!("it is past the limit of {} KiB", MAX_FILE_BYTES >> 10),
        ));
    }
    Ok(Some(
        read(&text).unwrap_or(Scope::Unknown("its eck.yaml is not YAML")),
    ))
}

fn read(text: &str) -> Option<Scope> {
    // Only the first document counts.
    let mut documents = yaml::split(text)
        .ok()?
        .into_iter()
        .map(|one| one.with_expansion(MAX_ALIAS_BYTES).parse());
    let Some(parsed) =
        documents.find(|parsed| !parsed.as_ref().is_ok_and(|parsed| parsed.root.is_null()))
    else {
        return Some(Scope::ALL);
    };
    let root = parsed.ok()?.root;
    let setting = |name: &str| {
        let matching = root
            .entries()
            .iter()
            .filter(|entry| entry.key.eq_ignore_ascii_case(name));
        // viper folds keys to lower case, and so overwrites the one that was.
        matching
            .max_by_key(|entry| entry.key != name)
            .map(|entry| &entry.value)
            .filter(|value| !value.is_null())
    };
    let selects = |selector: &Node| {
        !selector.entries().is_empty() || word(selector, text).is_some_and(|w| !w.is_empty())
    };
    if setting("namespace-selector").is_some_and(selects) {
        return Some(Scope::SELECTOR);
    }
    let names: Option<Vec<String>> = match setting("namespaces") {
        None => Some(Vec::new()),
        Some(Node {
            content: Content::List(items),
            ..
        }) => items.iter().map(|item| word(item, text)).collect(),
        Some(single) => word(single, text).map(|names| vec![names]),
    };
    Some(names.map_or(Scope::NO_LIST, Scope::listed))
}

/// A scalar as the string that ECK makes of it.
fn word(node: &Node, text: &str) -> Option<String> {
    match &node.content {
        Content::Text(word) => Some(word.to_string()),
        Content::Number(number) => Some(number.to_string()),
        Content::Null => Some(String::new()),
        // Our parser reads YAML 1.1, as kubectl does. In ECK's 1.2, `no`, `on` and `y` are strings.
        Content::Bool(value) => match text.get(node.span.clone())? {
            written if written.starts_with('*') => None,
            "true" | "True" | "TRUE" | "false" | "False" | "FALSE" => {
                Some(u8::from(*value).to_string())
            }
            written => Some(written.to_owned()),
        },
        Content::List(_) | Content::Mapping { .. } => None,
    }
}
