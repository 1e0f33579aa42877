//! Reads the paths on a command line into objects, on all cores.

use std::borrow::Cow;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde_json::Value;

use super::walk::{self, Walk};
use super::{Header, Manifest, embedded, pod_settings};
use crate::engine::Offline;
use crate::model::Finding;
use crate::object::{Invalid, Item, Kind, Object};
use crate::rules::catalog;
use crate::settings::{KindRow, Settings};
use crate::yaml::{self, Document, List, Node, Parsed, Problem, SourceFile, secrets};

/// A tree takes many times the memory of its text, so most are dropped, and parsed again only to
/// place a finding. Workloads have most findings, and keep theirs in an input of up to this size.
const MAX_BYTES_WITH_TREES: usize = 4 << 20;
/// Documents are parsed this many at a time, so that the list of objects is never held twice.
const BATCH_SIZE: usize = 1024;

pub struct File {
    pub source: SourceFile,
    pub path: PathBuf,
    /// The user named it, so it is never skipped.
    pub is_named: bool,
}

#[derive(Default)]
pub struct Input<'a> {
    pub objects: Vec<Read<'a>>,
    pub broken: Vec<Broken<'a>>,
    /// How many files in directories were no manifests.
    pub skipped: usize,
}

/// One object, and where it was read.
pub struct Read<'a> {
    pub file: &'a SourceFile,
    /// The document that holds it, or its own item of a List.
    pub document: Document<'a>,
    pub manifest: Header<'a>,
    /// `None` if parsing `document` gives it again.
    tree: Option<Box<Node<'a>>>,
    /// Cut down to its metadata if no rule reads more.
    pub json: String,
    /// Empty outside any namespace.
    pub namespace: String,
    /// A pointer to a string that spells out a pod, which no rule reads.
    pub pod_in_text: Option<Box<str>>,
    /// It has a controller apply manifests that this run judges too.
    pub is_followed: bool,
    /// A pointer to a pod's setting in a custom resource, which no rule reads.
    pub unread_setting: Option<Box<str>>,
    /// What the reader has to say of its text.
    pub warnings: Vec<(Finding, Range<usize>)>,
}

#[derive(Clone)]
pub struct Broken<'a> {
    pub file: &'a SourceFile,
    pub problem: Problem,
    is_meant_as_object: bool,
}

impl Input<'_> {
    fn append(&mut self, part: Self) {
        if self.objects.capacity() == 0 {
            self.objects = part.objects;
        } else {
            self.objects.extend(part.objects);
        }
        self.broken.extend(part.broken);
        self.skipped += part.skipped;
    }
}

impl<'a> Read<'a> {
    /// Its whole tree. This may parse its text again, so don't ask it of every object.
    pub fn node(&self) -> Result<Cow<'_, Node<'a>>, Invalid> {
        if let Some(tree) = &self.tree {
            return Ok(Cow::Borrowed(tree));
        }
        match self.document.parse() {
            Ok(parsed) => Ok(Cow::Owned(parsed.root)),
            Err(problem) => Err(Invalid::new("", problem.message)),
        }
    }

    /// Gives the bytes to point at for each JSON pointer. It parses the text once at most.
    pub fn locator(&self) -> impl Fn(&str) -> Range<usize> {
        let node = std::cell::LazyCell::new(|| self.node());
        move |pointer| match &*node {
            Ok(node) => node.locate(pointer),
            Err(_) => self.manifest.start..self.manifest.start,
        }
    }

    /// Its `json` as a value that can be changed.
    pub fn value(&self) -> serde_json::Result<Value> {
        // A manifest may nest deeper than serde_json parses.
        serde_json::from_str(&self.json).or_else(|error| match self.node() {
            Ok(node) => serde_json::to_value(node),
            Err(_) => Err(error),
        })
    }

    /// Whether the table of kinds says where its pods are.
    pub fn describes_pods(&self, settings: &Settings) -> bool {
        let row = settings.kinds.get(self.manifest.kind());
        row.is_some_and(KindRow::describes_pods)
    }

    /// The namespace that it is in, or that it is.
    pub fn home(&self) -> &str {
        if self.manifest.kind() == Kind::NAMESPACE {
            self.manifest.name.as_deref().unwrap_or_default()
        } else {
            &self.namespace
        }
    }

    /// Views `json`, which is its own or a changed copy.
    pub fn view<T>(
        &self,
        json: &str,
        read: impl FnOnce(Item) -> Result<T, Invalid>,
    ) -> Result<T, Invalid> {
        let kind = self.manifest.kind();
        read(Item {
            kind,
            namespace: &self.namespace,
            object: &Object::parse(kind, json)?,
        })
    }
}

impl File {
    pub fn named(source: SourceFile, path: &Path) -> Self {
        Self {
            source,
            path: path.to_owned(),
            is_named: true,
        }
    }
}

impl<'a> Broken<'a> {
    /// For a file that can't be used at all.
    pub fn whole(file: &'a SourceFile, message: impl Into<String>) -> Self {
        Self {
            file,
            problem: Problem::new(0, message),
            is_meant_as_object: true,
        }
    }
}

/// Reads the manifests at some paths as they are, rendering nothing.
pub fn read_files(paths: &[PathBuf], walk: &Walk) -> anyhow::Result<Vec<File>> {
    let mut found = walk.find(paths)?.found;
    found.retain(|file| file.is_named || walk::is_manifest(&file.path));
    read_found(found)
}

pub(super) fn read_found(found: Vec<walk::Found>) -> anyhow::Result<Vec<File>> {
    let read = |found: walk::Found| {
        Ok(File {
            source: crate::sources::read_file(&found.path)?,
            path: found.path,
            is_named: found.is_named,
        })
    };
    found.into_par_iter().map(read).collect()
}

pub fn parse<'a>(files: &'a [File], settings: &Settings, namespace: &str) -> Input<'a> {
    let bytes: usize = files.iter().map(|file| file.source.text.len()).sum();
    let reader = Reader {
        settings,
        namespace,
        keeps_trees: bytes <= MAX_BYTES_WITH_TREES,
    };
    let parse_file = |file: &'a File| {
        let text = &file.source.text;
        let mut input = Input::default();
        if file.is_named || !walk::is_tooling(&file.path, &file.source) {
            input = match yaml::split(text) {
                Ok(documents) => reader.documents(file, &documents),
                Err(problem) => broken(file, problem, walk::reads_like_object(text)),
            };
        }
        // In a file that holds a manifest, or that was named, whatever can't be read is an error.
        if !file.is_named
            && input.objects.is_empty()
            && !input.broken.iter().any(|broken| broken.is_meant_as_object)
        {
            input = Input {
                skipped: 1,
                ..Input::default()
            };
        }
        input
    };
    join(files.par_iter().map(parse_file).collect())
}

fn join(parts: Vec<Input<'_>>) -> Input<'_> {
    let mut whole = Input::default();
    for part in parts {
        whole.append(part);
    }
    whole
}

fn broken(file: &File, mut problem: Problem, is_meant_as_object: bool) -> Input<'_> {
    if file.source.secrets().touches(problem.offset) {
        problem.message = secrets::without_quotations(&problem.message);
    }
    let broken = Broken {
        file: &file.source,
        problem,
        is_meant_as_object,
    };
    Input {
        broken: vec![broken],
        ..Input::default()
    }
}

/// Turns documents into objects.
struct Reader<'s> {
    settings: &'s Settings,
    /// For objects that name none.
    namespace: &'s str,
    keeps_trees: bool,
}

impl Reader<'_> {
    fn documents<'a>(&self, file: &'a File, documents: &[Document<'a>]) -> Input<'a> {
        let mut input = Input::default();
        for batch in documents.chunks(BATCH_SIZE) {
            let parts = batch
                .par_iter()
                .map(|document| self.document(file, *document));
            input.append(join(parts.collect()));
        }
        input
    }

    fn document<'a>(&self, file: &'a File, document: Document<'a>) -> Input<'a> {
        if document.is_helm_preamble() {
            return Input::default();
        }
        match List::cut(document).map(|list| self.list(&file.source, &list)) {
            Some(Ok(input)) => return input,
            Some(Err(mut problem)) if document.is_too_large() => {
                problem.message += " (a List this large is read one item at a time)";
                return broken(file, problem, true);
            }
            // Items that fail alone may be sound together, as when they share an anchor.
            Some(Err(_)) | None => {}
        }
        let parsed = match document.parse() {
            Ok(parsed) if !file.is_named && walk::is_kustomization(&parsed.root) => {
                return Input::default();
            }
            Ok(parsed) => parsed,
            Err(problem) => return broken(file, problem, walk::reads_like_object(document.text)),
        };
        let is_meant_as_object = walk::is_meant_as_object(&parsed.root);
        self.objects(&file.source, document, parsed, super::objects)
            .unwrap_or_else(|problem| broken(file, problem, is_meant_as_object))
    }

    fn list<'a>(&self, file: &'a SourceFile, list: &List<'a>) -> Result<Input<'a>, Problem> {
        let kind = list.kind.strip_suffix("List").unwrap_or(&list.kind);
        let read = |item: &Document<'a>| {
            self.objects(file, *item, item.parse()?, |root| {
                super::objects_in_item(root, &list.api_version, kind)
            })
        };
        let mut input = Input::default();
        input.objects.reserve(list.items.len());
        for batch in list.items.chunks(BATCH_SIZE) {
            for part in batch.par_iter().map(read).collect::<Vec<_>>() {
                input.append(part?);
            }
        }
        Ok(input)
    }

    fn objects<'a>(
        &self,
        file: &'a SourceFile,
        document: Document<'a>,
        parsed: Parsed<'a>,
        find: impl FnOnce(Node<'a>) -> Result<Vec<Manifest<'a>>, Problem>,
    ) -> Result<Input<'a>, Problem> {
        let root = parsed.root.span.clone();
        let manifests = find(parsed.root)?;
        let mut objects = Vec::with_capacity(manifests.len());
        for manifest in manifests {
            let is_root = manifest.node.span == root;
            objects.push(self.prepare(file, document, manifest, is_root));
        }
        let duplicates = parsed
            .duplicates
            .into_iter()
            .map(|problem| (catalog::DUPLICATE_KEY, problem));
        for (rule, Problem { offset, message }) in
            duplicates.chain(parsed.ignored.map(|problem| (catalog::IGNORED, problem)))
        {
            let nearest = objects
                .partition_point(|read| read.manifest.start <= offset)
                .saturating_sub(1);
            if let Some(read) = objects.get_mut(nearest) {
                read.warnings
                    .push((Finding::warning(rule, "", message), offset..offset));
            }
        }
        Ok(Input {
            objects,
            ..Input::default()
        })
    }

    fn prepare<'a>(
        &self,
        file: &'a SourceFile,
        document: Document<'a>,
        mut manifest: Manifest<'a>,
        is_root: bool,
    ) -> Read<'a> {
        embedded::fill_in_parameters(&mut manifest);
        let kind = manifest.kind();
        let namespace = if self.settings.kinds.is_cluster_scoped(kind) {
            ""
        } else {
            manifest.metadata("namespace").unwrap_or(self.namespace)
        }
        .to_owned();
        let has =
            |pointer: &str| manifest.node.descend(pointer).count() == pointer.matches('/').count();
        let row = self.settings.kinds.get(kind);
        let is_read =
            row.is_some_and(|row| row.is_read_whole() && row.matters_with.is_none_or(has));
        let json = if is_read || embedded::has_containers(&manifest) {
            manifest.node.to_json()
        } else {
            manifest
                .node
                .with_only(&["apiVersion", "kind", "metadata"])
                .to_json()
        };
        // For an object that shares its document, parsing again would parse all the others too.
        let keeps_tree = !is_root || (row.is_some_and(KindRow::has_pods) && self.keeps_trees);
        Read {
            file,
            document,
            manifest: Header::of(&manifest),
            pod_in_text: embedded::pod_in_text(&manifest).map(Box::from),
            unread_setting: pod_settings::unread(&manifest, row).map(Box::from),
            tree: keeps_tree.then(|| Box::new(manifest.node)),
            // The copy has no spare capacity.
            json: json.as_str().to_owned(),
            namespace,
            is_followed: false,
            warnings: Vec::new(),
        }
    }
}

/// Adds the objects of `--facts`, and counts them. A verdict can't rest on facts that were only half read.
pub fn load_facts(
    paths: &[PathBuf],
    namespace: &str,
    offline: &mut Offline,
) -> anyhow::Result<usize> {
    if paths.is_empty() {
        return Ok(0);
    }
    let files = read_files(paths, &Walk::default())?;
    let settings = offline.facts.settings.clone();
    let input = parse(&files, &settings, namespace);
    if let Some(Broken { file, problem, .. }) = input.broken.first() {
        return Err(file.locate(problem).into());
    }
    for read in &input.objects {
        let located = |invalid: Invalid| {
            let offset = read.locator()(&invalid.path).start;
            let is_secret = read.file.secrets().touches(offset);
            let message = if is_secret {
                secrets::without_quotations(&invalid.problem)
            } else {
                invalid.to_string()
            };
            read.file.locate(&Problem::new(offset, message))
        };
        read.view(&read.json, |item| offline.add(item))
            .map_err(located)?;
    }
    Ok(input.objects.len())
}
