//! Traces an object that Kustomize has built to the base or the patch that sets a field.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::inputs::Read;
use super::layers::{Body, Layer, Patch, Stack, Target};
use super::likeness::{self, Likeness};
use super::repository::{Parts, Repository, Root};
use super::trace::Place;
use crate::yaml::{self, Document, List, Node, SourceFile};

/// All the Kustomizations of a repository, ready to be searched.
pub struct Overlays<'a> {
    repository: &'a Repository,
    /// The objects in each file that one is built from.
    written: HashMap<&'a Path, Vec<Written<'a>>>,
    /// By the root's path.
    stacks: HashMap<&'a Path, Vec<Stack<'a>>>,
}

/// An object, or a patch for one, as its author wrote it.
struct Written<'a> {
    file: &'a SourceFile,
    document: Document<'a>,
    offset: usize,
    kind: String,
    name: String,
    namespace: Option<String>,
}

/// What one rendered object is made from.
pub struct Origins<'a> {
    /// The start of the object in its base.
    pub start: Place<'a>,
    /// For a value that nothing here has, as when `images` or `replacements` set it.
    overlay: &'a SourceFile,
    rendered: Option<Node<'a>>,
    /// From the last patch down to the base, and then the other objects of that name.
    parts: Vec<Part<'a>>,
}

struct Part<'a> {
    file: &'a SourceFile,
    node: Node<'a>,
    /// The kustomization and its patch, if that is inline.
    inline: Option<(&'a Layer, &'a Body)>,
    fit: Fit,
}

/// Whether a patch is for an object. Patterns and selectors are not evaluated.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    No,
    Maybe,
    Yes,
}

impl<'a> Overlays<'a> {
    pub fn new(repository: &'a Repository) -> Self {
        let roots = repository.roots.par_iter();
        Self {
            repository,
            written: (repository.bases.par_iter())
                .map(|(path, file)| (path.as_path(), objects_in(file)))
                .collect(),
            stacks: roots
                .filter(|root| matches!(root.parts, Parts::Bases(_)))
                .map(|root| (root.path.as_path(), repository.layers.stacks(&root.path)))
                .collect(),
        }
    }

    /// `files` are all of the root's. `has_findings` says whether any field will be looked for.
    pub fn origins(
        &self,
        root: &'a Root,
        files: &[PathBuf],
        read: &Read<'a>,
        has_findings: bool,
    ) -> Origins<'a> {
        let stacks = self.stacks.get(root.path.as_path());
        let stacks = stacks.map(Vec::as_slice).unwrap_or_default();
        let name = read.manifest.name.as_deref().unwrap_or_default();
        let exact = self.exact_base(stacks, read, name);
        let base = exact.map(|(base, _)| base).or_else(|| {
            // Something else has renamed it, so the longest name within the rendered one counts.
            let all = self.of_kind(files, &read.manifest.kind_name);
            all.filter(|base| name.contains(&base.name))
                .max_by_key(|base| base.name.len())
        });
        let (file, offset) = base.map_or((&root.marker, 0), |base| (base.file, base.offset));
        let mut origins = Origins {
            start: Place {
                file,
                span: offset..offset,
            },
            overlay: &root.marker,
            rendered: None,
            parts: Vec::new(),
        };
        if !has_findings {
            return origins;
        }
        let (layers, names) = if let Some((base, stack)) = exact {
            (stack.layers.clone(), stack.names_of(&base.name))
        } else {
            let names = base
                .map(|base| base.name.as_str())
                .into_iter()
                .chain([name]);
            let layers = stacks.iter().map(|stack| stack.own);
            (layers.collect(), names.map(str::to_owned).collect())
        };
        for layer in layers {
            for patch in layer.patches.iter().rev() {
                let parts = self.parts_of(layer, patch, &read.manifest.kind_name, &names);
                origins.parts.extend(parts.into_iter().flatten().rev());
            }
        }
        origins.parts.extend(base.and_then(Written::part));
        // A patch may also come through a transformer, or through a component that Flux adds.
        let namesakes = self.of_kind(files, &read.manifest.kind_name);
        let namesakes = namesakes.filter(|written| names.contains(&written.name));
        origins
            .parts
            .extend(namesakes.filter_map(Written::part).map(|part| Part {
                fit: Fit::Maybe,
                ..part
            }));
        origins.rendered = read.node().ok().map(Cow::into_owned);
        origins
    }

    /// The resource that the prefixes and suffixes above it give this very name.
    fn exact_base<'s>(
        &'s self,
        stacks: &'s [Stack<'a>],
        read: &Read,
        name: &str,
    ) -> Option<(&'s Written<'a>, &'s Stack<'a>)> {
        let mut found = Vec::new();
        for stack in stacks {
            let rest = name.strip_prefix(&stack.prefix);
            if let Some(written) = rest.and_then(|rest| rest.strip_suffix(&stack.suffix)) {
                let bases = self.of_kind(&stack.own.resources, &read.manifest.kind_name);
                let bases = bases.filter(|base| base.name == written);
                found.extend(bases.map(|base| (base, stack)));
            }
        }
        found.into_iter().max_by_key(|(base, stack)| {
            stack.namespace.or(base.namespace.as_deref()) == read.manifest.namespace.as_deref()
        })
    }

    fn of_kind<'s>(
        &'s self,
        files: &[PathBuf],
        kind: &str,
    ) -> impl Iterator<Item = &'s Written<'a>> {
        let files = files
            .iter()
            .filter_map(|path| self.written.get(path.as_path()));
        files.flatten().filter(move |written| written.kind == kind)
    }

    /// The documents of a patch that may be for the object of this kind, which has had these names.
    fn parts_of(
        &self,
        layer: &'a Layer,
        patch: &'a Patch,
        kind: &str,
        names: &[String],
    ) -> Option<Vec<Part<'a>>> {
        let fit = (patch.target.as_ref()).map_or(Fit::Yes, |target| fit_of(target, kind, names));
        if fit == Fit::No {
            return None;
        }
        let is_named = |name: &str| names.iter().any(|own| own == name);
        let (file, text, inline) = match &patch.body {
            Body::File(name) if patch.target.is_none() => {
                let all = self.of_kind(std::slice::from_ref(name), kind);
                let own = all.filter(|written| is_named(&written.name));
                return Some(own.filter_map(Written::part).collect());
            }
            Body::File(name) => {
                let file = self.repository.bases.get(name)?;
                (file, &file.text, None)
            }
            Body::Inline { text, .. } => (&layer.file, text, Some((layer, &patch.body))),
        };
        let is_for_object = |node: &Node| {
            let name = node
                .get("metadata")
                .and_then(|metadata| metadata.text("name"));
            patch.target.is_some()
                || (node.text("kind").is_some_and(|own| own == kind)
                    && name.is_some_and(|name| is_named(name)))
        };
        let documents = yaml::split(text).ok()?.into_iter();
        let nodes = documents.filter_map(|document| Some(document.parse().ok()?.root));
        let part = |node| Part {
            file,
            node,
            inline,
            fit,
        };
        Some(nodes.filter(is_for_object).map(part).collect())
    }
}

impl<'a> Origins<'a> {
    /// The place of the field at a JSON pointer. It is never a line that gives the field another value.
    pub fn field(&self, pointer: &str) -> Option<Place<'a>> {
        let rendered = self.rendered.as_ref()?;
        let compared = self.parts.iter().rev().filter_map(|part| {
            let (likeness, span) = likeness::compare(&part.node, rendered, pointer)?;
            // A patch that may be for another object counts only with the very value.
            (part.fit == Fit::Yes || likeness == Likeness::Same).then_some((likeness, part, span))
        });
        // Of equals this takes the last, which is the one that was applied last.
        let (likeness, part, mut span) =
            compared.max_by_key(|(likeness, part, _)| (*likeness, part.fit))?;
        if likeness == Likeness::Contrary {
            return Some(Place {
                file: self.overlay,
                span: 0..0,
            });
        }
        if let Some((layer, Body::Inline { text, span: whole })) = part.inline {
            let offset = layer.offset_of(text, whole, span.start);
            span = offset..offset;
        }
        Some(Place {
            file: part.file,
            span,
        })
    }
}

impl<'a> Written<'a> {
    fn part(&self) -> Option<Part<'a>> {
        let mut nodes = manifests_in(self.document)
            .into_iter()
            .map(|found| found.node);
        Some(Part {
            file: self.file,
            node: nodes.find(|node| node.span.start == self.offset)?,
            inline: None,
            fit: Fit::Yes,
        })
    }
}

fn fit_of(target: &Target, kind: &str, names: &[String]) -> Fit {
    let fit = |wanted: &Option<String>, is_own: &dyn Fn(&String) -> bool| match wanted {
        Some(wanted) if is_own(wanted) => Fit::Yes,
        Some(pattern) if pattern.contains(['*', '+', '?', '|', '[', '(', '^', '$']) => Fit::Maybe,
        Some(_) => Fit::No,
        None => Fit::Yes,
    };
    let by_selector = if target.has_selector {
        Fit::Maybe
    } else {
        Fit::Yes
    };
    fit(&target.kind, &|wanted| wanted == kind)
        .min(fit(&target.name, &|wanted| names.contains(wanted)))
        .min(by_selector)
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
                namespace: manifest.metadata("namespace").map(str::to_owned),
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
