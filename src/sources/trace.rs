//! Traces a rendered object's field back to the template or the file that its author can edit.
//!
//! Neither Helm nor Kustomize keeps line numbers, so the line is the best match and not a certainty.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use json_patch::jsonptr::{Pointer, Token};
use rayon::prelude::*;
use serde_json::Value;

use super::inputs::Read;
use super::outline::{Outline, Template};
use super::repository::{Parts, Repository, Root};
use super::templates::Templates;
use crate::yaml::{self, Content, Document, List, Node, SourceFile};

/// Some bytes in a file.
#[derive(Clone)]
pub struct Place<'a> {
    pub file: &'a SourceFile,
    pub span: Range<usize>,
}

pub struct Tracer<'a> {
    /// The objects in each file that a Kustomization is built from.
    written: HashMap<&'a Path, Vec<Written<'a>>>,
    /// By the file's name. Each is read when an object first comes from it.
    templates: HashMap<&'a str, OnceLock<Arc<Template<'a>>>>,
}

/// An object, or a patch for one, as its author wrote it.
struct Written<'a> {
    file: &'a SourceFile,
    document: Document<'a>,
    offset: usize,
    kind: String,
    name: String,
}

/// Where one rendered object comes from.
pub struct Trace<'a> {
    /// The start of the object.
    pub start: Place<'a>,
    way: Way<'a>,
}

enum Way<'a> {
    Unknown,
    Template {
        template: Arc<Template<'a>>,
        rendered: Outline<'a>,
        rendered_start: usize,
    },
    /// From the overlay down.
    Bases {
        rendered: Value,
        parts: Vec<(&'a SourceFile, Node<'a>)>,
    },
}

impl<'a> Tracer<'a> {
    pub fn new(repository: &'a Repository) -> Self {
        let bases = repository.bases.par_iter();
        let mut templates = HashMap::new();
        for root in &repository.roots {
            if let Parts::Templates(files) = &root.parts {
                let names = files.files().map(|file| file.name.as_str());
                templates.extend(names.map(|name| (name, OnceLock::new())));
            }
        }
        Self {
            templates,
            written: bases
                .map(|(path, file)| (path.as_path(), objects_in(file)))
                .collect(),
        }
    }

    /// `has_findings` says whether any field will be looked for, which takes more work.
    pub fn trace(&self, root: &'a Root, read: &Read<'a>, has_findings: bool) -> Trace<'a> {
        let found = match &root.parts {
            Parts::Templates(templates) => in_templates(self, templates, read),
            Parts::Bases(paths) => {
                let files = paths.iter().filter_map(|p| self.written.get(p.as_path()));
                in_bases(files.flatten(), read, has_findings)
            }
        };
        found.unwrap_or(Trace {
            start: Place {
                file: &root.marker,
                span: 0..0,
            },
            way: Way::Unknown,
        })
    }
}

impl<'a> Trace<'a> {
    /// The place of the field at a JSON pointer, which the rendered file has at `rendered_offset`.
    pub fn field(&self, pointer: &str, rendered_offset: usize) -> Place<'a> {
        let tokens = || {
            Pointer::parse(pointer)
                .into_iter()
                .flat_map(Pointer::tokens)
        };
        let found = match &self.way {
            Way::Unknown => None,
            _ if pointer.is_empty() => None,
            Way::Template {
                template,
                rendered,
                rendered_start,
            } => {
                let offset = rendered_offset.saturating_sub(*rendered_start);
                let file = self.start.file;
                template
                    .source_of(rendered, offset)
                    .map(|span| Place { file, span })
            }
            Way::Bases { rendered, parts } => parts
                .iter()
                .rev()
                .map(|(file, node)| (file, follow(node, rendered, tokens())))
                .max_by_key(|(_, (likeness, _))| *likeness)
                .map(|(file, (_, span))| Place { file, span }),
        };
        found.unwrap_or_else(|| self.start.clone())
    }
}

fn objects_in(file: &SourceFile) -> Vec<Written<'_>> {
    let mut found = Vec::new();
    // An object with findings is parsed again, which must not take its whole List.
    let items = |document| List::cut(document).map_or(vec![document], |list| list.items);
    let documents = yaml::split(&file.text).unwrap_or_default();
    for document in documents.into_iter().flat_map(items) {
        for manifest in manifests_in(document) {
            found.push(Written {
                file,
                document,
                offset: manifest.node.span.start,
                kind: manifest.kind_name.to_string(),
                name: manifest.metadata("name").unwrap_or_default().to_owned(),
            });
        }
    }
    found
}

/// Empty for a document that holds none, such as a JSON patch.
fn manifests_in(document: Document<'_>) -> Vec<super::Manifest<'_>> {
    let parsed = document.parse();
    let manifests = parsed.and_then(|parsed| super::objects(parsed.root));
    manifests.unwrap_or_default()
}

fn in_templates<'a>(
    tracer: &Tracer<'a>,
    templates: &'a Templates,
    read: &Read<'a>,
) -> Option<Trace<'a>> {
    let file = templates.named(read.document.helm_source()?)?;
    let template = tracer.templates.get(file.name.as_str())?;
    let template = Arc::clone(template.get_or_init(|| Arc::new(Template::of(&file.text))));
    let rendered = Outline::of(read.document.text);
    let first_line = template.source_of(&rendered, 0);
    Some(Trace {
        start: Place {
            file,
            span: first_line.unwrap_or(0..0),
        },
        way: Way::Template {
            template,
            rendered,
            rendered_start: read.document.start,
        },
    })
}

fn in_bases<'w, 'a: 'w>(
    written: impl Iterator<Item = &'w Written<'a>>,
    read: &Read<'a>,
    has_findings: bool,
) -> Option<Trace<'a>> {
    // An overlay may add a prefix and a suffix, so the longest name within the rendered one counts.
    let name = read.manifest.name.as_deref()?;
    let mut parts: Vec<&Written> = written
        .filter(|part| part.kind == read.manifest.kind_name && name.contains(&part.name))
        .collect();
    let longest = parts.iter().map(|part| part.name.len()).max()?;
    parts.retain(|part| part.name.len() == longest);
    let base = parts.last()?;
    let start = Place {
        file: base.file,
        span: base.offset..base.offset,
    };
    if !has_findings {
        let way = Way::Unknown;
        return Some(Trace { start, way });
    }
    let node_of = |part: &Written<'a>| {
        let mut nodes = manifests_in(part.document)
            .into_iter()
            .map(|found| found.node);
        Some((
            part.file,
            nodes.find(|node| node.span.start == part.offset)?,
        ))
    };
    let way = Way::Bases {
        rendered: serde_json::from_str(&read.json).ok()?,
        parts: parts.into_iter().filter_map(node_of).collect(),
    };
    Some(Trace { start, way })
}

/// Follows a pointer into a rendered object and a written one at once. Gives how many steps the
/// written one has, and whether it has the same value at the end; and the bytes to point at.
fn follow<'t>(
    top: &Node,
    mut rendered: &Value,
    steps: impl Iterator<Item = Token<'t>>,
) -> ((usize, bool), Range<usize>) {
    let mut node = top;
    let mut pointer = String::new();
    let mut depth = 0;
    for step in steps {
        let next = match (&node.content, step.encoded().parse::<usize>()) {
            (Content::List(items), Ok(index)) => rendered.get(index).and_then(|value| {
                // Kustomize merges containers and volumes by name, and may reorder them.
                let index = match value.get("name").and_then(Value::as_str) {
                    Some(name) => items
                        .iter()
                        .position(|item| item.text("name").is_some_and(|own| own == name))?,
                    None => index,
                };
                Some((items.get(index)?, value, index.to_string()))
            }),
            _ => (node
                .get(&step.decoded())
                .zip(rendered.get(&*step.decoded())))
            .map(|(inner, value)| (inner, value, step.encoded().to_owned())),
        };
        let Some((inner, value, step)) = next else {
            return ((depth, false), top.locate(&pointer));
        };
        node = inner;
        rendered = value;
        pointer.extend(["/", &step]);
        depth += 1;
    }
    let is_same = serde_json::to_value(node).is_ok_and(|value| value == *rendered);
    ((depth, is_same), top.locate(&pointer))
}
