//! Reads kustomization files and the files that they name, as leniently as Kustomize does.

use std::path::{Path, PathBuf};

use crate::sources::paths::canonical;
use crate::yaml::{Content, Node, split};

/// Kustomize matches its own keys in any case.
pub fn field<'n, 'a>(node: &'n Node<'a>, key: &str) -> Option<&'n Node<'a>> {
    node.entries()
        .iter()
        .find(|entry| entry.key.eq_ignore_ascii_case(key))
        .map(|entry| &entry.value)
}

pub fn items<'n, 'a>(node: &'n Node<'a>, key: &str) -> std::slice::Iter<'n, Node<'a>> {
    match field(node, key).map(|list| &list.content) {
        Some(Content::List(items)) => items.iter(),
        _ => [].iter(),
    }
}

pub fn text<'n>(node: &'n Node) -> Option<&'n str> {
    if let Content::Text(text) = &node.content {
        Some(text)
    } else {
        None
    }
}

/// `None` for what is not on this disk, such as a URL or an inline patch.
pub fn resolve(folder: &Path, path: &str) -> Option<PathBuf> {
    canonical(&folder.join(path)).ok()
}

/// Says whether all of the file could be read.
pub fn read_documents(file: &Path, read: impl FnMut(&Node)) -> bool {
    // Opening a named pipe would block.
    file.is_file()
        && crate::sources::read_file(file).is_ok_and(|source| parse_documents(&source.text, read))
}

pub fn parse_documents(text: &str, mut read: impl FnMut(&Node)) -> bool {
    let Ok(documents) = split(text) else {
        return false;
    };
    documents
        .into_iter()
        .all(|document| document.parse().map(|parsed| read(&parsed.root)).is_ok())
}
