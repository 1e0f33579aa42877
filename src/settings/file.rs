//! Reads a file of settings into a type, with errors that name the line and the key.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::object::{Invalid, parse};
use crate::yaml::{Content, Node, Problem, ReadError, SourceFile, split};

const MAX_REPORTED_MISTAKES: usize = 100;

/// `finish` checks what the type alone can't. An empty file is an empty mapping.
pub fn read_settings<T: DeserializeOwned, U>(
    file: &SourceFile,
    finish: impl FnOnce(T) -> Result<U, Invalid>,
) -> Result<U, ReadError> {
    let read = || {
        let mut root = only_document(&file.text)?;
        drop_nulls(&mut root);
        let json = if root.is_null() {
            "{}".to_owned()
        } else {
            root.to_json()
        };
        let settings = parse(&json, "").and_then(finish);
        settings
            .map_err(|invalid| Problem::new(root.locate(&invalid.path).start, invalid.to_string()))
    };
    read().map_err(|problem| file.locate(&problem))
}

impl SourceFile {
    /// Reads settings, or gives every mistake that `check` finds, in the file's order.
    ///
    /// `check` gets the file's tree as it is written, and again without the keys that are null.
    pub fn read_checked<T: DeserializeOwned>(
        &self,
        check: impl FnOnce(&Value, &Value) -> Vec<Invalid>,
    ) -> Result<T, Vec<ReadError>> {
        let root = only_document(&self.text).map_err(|problem| vec![self.locate(&problem)])?;
        let mut without_nulls = root.clone();
        drop_nulls(&mut without_nulls);
        let read = || {
            if root.is_null() {
                return parse("{}", "").map_err(|invalid| vec![invalid]);
            }
            let tree = |node: &Node| {
                serde_json::to_value(node)
                    .map_err(|error| vec![Invalid::new("", error.to_string())])
            };
            let mistakes = check(&tree(&root)?, &tree(&without_nulls)?);
            if !mistakes.is_empty() {
                return Err(mistakes);
            }
            parse(&without_nulls.to_json(), "").map_err(|invalid| vec![invalid])
        };
        read().map_err(|mistakes| {
            let place = |invalid: &Invalid| {
                Problem::new(root.locate(&invalid.path).start, invalid.to_string())
            };
            let mut problems: Vec<Problem> = mistakes
                .iter()
                .take(MAX_REPORTED_MISTAKES)
                .map(place)
                .collect();
            problems.sort_by_key(|problem| problem.offset);
            problems
                .iter()
                .map(|problem| self.locate(problem))
                .collect()
        })
    }
}

fn only_document(text: &str) -> Result<Node<'_>, Problem> {
    let mut root = Node::new(Content::Null, 0..0);
    for document in split(text)? {
        let parsed = document.parse()?;
        if let Some(duplicate) = parsed.duplicates.first() {
            return Err(Problem::new(duplicate.offset, "this key stands twice"));
        }
        if !parsed.root.is_null() && !std::mem::replace(&mut root, parsed.root).is_null() {
            return Err(Problem::new(document.start, "expected only one document"));
        }
    }
    Ok(root)
}

/// A key with nothing after it, as when its lines are commented out, is not set.
fn drop_nulls(node: &mut Node) {
    match &mut node.content {
        Content::Mapping { entries, .. } => {
            entries.retain(|entry| !entry.value.is_null());
            for entry in entries {
                drop_nulls(&mut entry.value);
            }
        }
        Content::List(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
