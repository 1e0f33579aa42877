//! What each kustomization in a build does to the objects below it: their names, and its patches.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::kustomize::syntax::{field, items, parse_documents, resolve, text};
use super::paths::{self, canonical};
use super::walk::{from_here, kustomization_in};
use crate::yaml::{Node, SourceFile};

/// One base can be reached in very many ways. Past these limits, findings are placed by names alone.
const MAX_STACKS: usize = 10_000;
const MAX_LAYERS_IN_STACK: usize = 256;
/// In the order in which Kustomize applies them.
const PATCH_LISTS: [&str; 3] = ["patchesStrategicMerge", "patches", "patchesJson6902"];

/// By canonical folder.
#[derive(Default)]
pub struct Layers(HashMap<PathBuf, Layer>);

/// One kustomization file.
pub struct Layer {
    /// With its lines blanked. Its generators may hold a Secret's values, so no report gets to quote it.
    pub file: SourceFile,
    text: String,
    prefix: String,
    suffix: String,
    namespace: Option<String>,
    /// The files of objects that it names.
    pub resources: Vec<PathBuf>,
    bases: Vec<PathBuf>,
    components: Vec<PathBuf>,
    pub patches: Vec<Patch>,
}

pub struct Patch {
    pub body: Body,
    /// Without one, each document names its own object.
    pub target: Option<Target>,
}

pub enum Body {
    File(PathBuf),
    Inline {
        text: String,
        /// Of the string in the kustomization file.
        span: Range<usize>,
    },
}

pub struct Target {
    pub kind: Option<String>,
    pub name: Option<String>,
    /// It also goes by labels, annotations or a namespace.
    pub has_selector: bool,
}

/// A kustomization, and all that change its resources in one build.
pub struct Stack<'a> {
    pub own: &'a Layer,
    /// From the last to be applied to the first.
    pub layers: Vec<&'a Layer>,
    /// All that these add to a name.
    pub prefix: String,
    pub suffix: String,
    pub namespace: Option<&'a str>,
}

impl Layers {
    /// Reads the kustomizations in these canonical folders, and those that they lead to.
    pub fn read(mut pending: Vec<PathBuf>) -> Self {
        let mut layers = HashMap::new();
        while let Some(folder) = pending.pop() {
            if !layers.contains_key(&folder)
                && let Some(layer) = Layer::read(&folder)
            {
                pending.extend(layer.bases.iter().chain(&layer.components).cloned());
                layers.insert(folder, layer);
            }
        }
        Self(layers)
    }

    /// One for each way in which a folder's build reaches a kustomization.
    pub fn stacks(&self, folder: &Path) -> Vec<Stack<'_>> {
        let mut stacks = Vec::new();
        if let Ok(folder) = canonical(folder) {
            self.descend(&folder, &mut Vec::new(), &mut stacks);
        }
        stacks
    }

    fn descend<'a>(
        &'a self,
        folder: &Path,
        above: &mut Vec<&'a Layer>,
        stacks: &mut Vec<Stack<'a>>,
    ) {
        let Some(own) = self.0.get(folder) else {
            return;
        };
        if stacks.len() >= MAX_STACKS || above.len() >= MAX_LAYERS_IN_STACK {
            return;
        }
        above.push(own);
        // A component changes all that was gathered before it, so it stays on the stack.
        for component in own.components.iter().rev() {
            self.descend(component, above, stacks);
        }
        stacks.push(Stack {
            own,
            layers: above.clone(),
            prefix: above.iter().map(|layer| layer.prefix.as_str()).collect(),
            suffix: above
                .iter()
                .rev()
                .map(|layer| layer.suffix.as_str())
                .collect(),
            namespace: above.iter().find_map(|layer| layer.namespace.as_deref()),
        });
        let height = above.len();
        for base in &own.bases {
            self.descend(base, above, stacks);
            above.truncate(height);
        }
    }
}

impl Stack<'_> {
    /// Every name that an object has on its way up. A patch may use any of them.
    pub fn names_of(&self, written: &str) -> Vec<String> {
        let mut names = vec![written.to_owned()];
        let mut name = written.to_owned();
        for layer in self.layers.iter().rev() {
            name = format!("{}{name}{}", layer.prefix, layer.suffix);
            names.push(name.clone());
        }
        names.dedup();
        names
    }
}

impl Layer {
    fn read(folder: &Path) -> Option<Self> {
        let path = from_here(&kustomization_in(folder)?);
        let source = super::read_file(&path).ok()?;
        let blank = |byte| match byte {
            b'\n' | b'\r' => char::from(byte),
            _ => ' ',
        };
        let mut layer = Self {
            file: SourceFile::new(
                &paths::name(&path),
                source.text.bytes().map(blank).collect(),
            ),
            text: source.text.clone(),
            prefix: String::new(),
            suffix: String::new(),
            namespace: None,
            resources: Vec::new(),
            bases: Vec::new(),
            components: Vec::new(),
            patches: Vec::new(),
        };
        parse_documents(&source.text, |root| layer.add(folder, root));
        Some(layer)
    }

    fn add(&mut self, folder: &Path, root: &Node) {
        self.prefix.extend(string_at(root, "namePrefix"));
        self.suffix.extend(string_at(root, "nameSuffix"));
        self.namespace = self.namespace.take().or(string_at(root, "namespace"));
        let paths_at = |key| items(root, key).filter_map(|item| resolve(folder, text(item)?));
        for path in paths_at("resources").chain(paths_at("bases")) {
            if path.is_dir() {
                self.bases.push(path);
            } else {
                self.resources.push(path);
            }
        }
        self.components.extend(paths_at("components"));
        let entries = PATCH_LISTS.into_iter().flat_map(|key| items(root, key));
        self.patches
            .extend(entries.filter_map(|entry| Patch::read(folder, entry)));
    }

    /// Where an offset in an inline patch is in this file. The patch's lines stand there with more
    /// indentation; if they don't, as in a quoted string, it is the start of the patch.
    pub fn offset_of(&self, patch: &str, span: &Range<usize>, offset: usize) -> usize {
        let find = || {
            let mut found = span.start;
            let before = patch.get(..patch.ceil_char_boundary(offset + 1))?;
            let mut last_length = 0;
            for line in before.lines().map(str::trim) {
                found += self.text.get(found..span.end)?.find(line)? + line.len();
                last_length = line.len().min(1);
            }
            Some(found - last_length)
        };
        find().unwrap_or(span.start)
    }
}

impl Patch {
    fn read(folder: &Path, entry: &Node) -> Option<Self> {
        let mut given = ["path", "patch"]
            .into_iter()
            .filter_map(|key| field(entry, key));
        let string = given.find(|node| text(node).is_some_and(|text| !text.is_empty()));
        let string = string.unwrap_or(entry);
        let body = match resolve(folder, text(string)?) {
            Some(file) => Body::File(file),
            None => Body::Inline {
                text: text(string)?.to_owned(),
                span: string.span.clone(),
            },
        };
        let target = field(entry, "target").map(|target| Target {
            kind: string_at(target, "kind"),
            name: string_at(target, "name"),
            has_selector: ["annotationSelector", "labelSelector", "namespace"]
                .into_iter()
                .any(|key| string_at(target, key).is_some()),
        });
        Some(Self { body, target })
    }
}

fn string_at(node: &Node, key: &str) -> Option<String> {
    let string = field(node, key).and_then(text)?;
    (!string.is_empty()).then(|| string.to_owned())
}
