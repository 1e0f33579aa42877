//! Finds the Kubernetes objects in a document: itself, or the items of a list.

use std::borrow::Cow;

use crate::object::Kind;
use crate::yaml::{Content, Node, Problem};

#[derive(Debug)]
pub struct Manifest<'a> {
    pub api_version: Cow<'a, str>,
    pub kind_name: Cow<'a, str>,
    pub node: Node<'a>,
}

impl Manifest<'_> {
    pub fn kind(&self) -> Kind<'_> {
        Kind::of(&self.api_version, &self.kind_name)
    }

    /// A string in `metadata`.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.node.get("metadata")?.text(key).map(|text| &**text)
    }
}

/// What names an object, which is kept when its tree is dropped.
#[derive(Debug)]
pub struct Header<'a> {
    pub api_version: Cow<'a, str>,
    pub kind_name: Cow<'a, str>,
    pub name: Option<Cow<'a, str>>,
    pub generate_name: Option<Cow<'a, str>>,
    /// As written, with no default.
    pub namespace: Option<Cow<'a, str>>,
    /// Where the object starts in its file.
    pub start: usize,
}

impl<'a> Header<'a> {
    pub fn of(manifest: &Manifest<'a>) -> Self {
        let metadata = |key| manifest.node.get("metadata")?.text(key).cloned();
        Self {
            api_version: manifest.api_version.clone(),
            kind_name: manifest.kind_name.clone(),
            name: metadata("name"),
            generate_name: metadata("generateName"),
            namespace: metadata("namespace"),
            start: manifest.node.span.start,
        }
    }

    pub fn kind(&self) -> Kind<'_> {
        Kind::of(&self.api_version, &self.kind_name)
    }
}

/// The objects in one item of a list. If the item doesn't say what it is, it is a `kind`.
pub fn objects_in_item<'a>(
    item: Node<'a>,
    api_version: &str,
    kind: &str,
) -> Result<Vec<Manifest<'a>>, Problem> {
    let mut found = Vec::new();
    collect(item, Some((api_version, kind)), &mut found)?;
    Ok(found)
}

pub fn objects(root: Node<'_>) -> Result<Vec<Manifest<'_>>, Problem> {
    let mut found = Vec::new();
    if !root.is_null() {
        collect(root, None, &mut found)?;
    }
    Ok(found)
}

/// The items of a `PodList` need not say what they are; `implied` does.
fn collect<'a>(
    node: Node<'a>,
    implied: Option<(&str, &str)>,
    found: &mut Vec<Manifest<'a>>,
) -> Result<(), Problem> {
    let problem = |message: &str| Problem::new(node.span.start, message);
    let (api_version, kind_name) = match (node.text("apiVersion"), node.text("kind"), implied) {
        _ if !matches!(node.content, Content::Mapping { .. }) => {
            return Err(problem("expected a Kubernetes object, which is a mapping"));
        }
        (Some(version), Some(kind), _) => (version.clone(), kind.clone()),
        (None, None, Some((version, kind))) if !kind.is_empty() => {
            (version.to_owned().into(), kind.to_owned().into())
        }
        (_, None, _) => return Err(problem("the object has no kind")),
        (None, ..) => return Err(problem("the object has no apiVersion")),
    };
    let has_items = node.get("items").is_some_and(|items| match items.content {
        Content::List(_) => true,
        Content::Null => kind_name.ends_with("List"),
        _ => false,
    });
    if !has_items {
        found.push(Manifest {
            api_version,
            kind_name,
            node,
        });
        return Ok(());
    }
    let Content::Mapping { entries, .. } = node.content else {
        return Ok(());
    };
    let items = entries
        .into_iter()
        .find(|entry| entry.key == "items")
        .map(|entry| entry.value.content);
    let Some(Content::List(items)) = items else {
        return Ok(());
    };
    let implied = (
        &*api_version,
        kind_name.strip_suffix("List").unwrap_or(&kind_name),
    );
    items
        .into_iter()
        .try_for_each(|item| collect(item, Some(implied), found))
}
