//! Reads the paths on a command line into objects, on all cores.

use std::ops::Range;
use std::path::PathBuf;

use globset::GlobSet;
use rayon::prelude::*;

use super::{Manifest, walk};
use crate::engine::Offline;
use crate::model::Finding;
use crate::object::{Invalid, Item, Kind, Object};
use crate::rules::catalog;
use crate::settings::Settings;
use crate::yaml::{self, Content, Document, Problem, SourceFile, secrets};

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
    pub document: Document<'a>,
    /// Cut down to its metadata if no rule reads more.
    pub manifest: Manifest<'a>,
    pub json: String,
    /// Empty outside any namespace.
    pub namespace: String,
    /// What the reader has to say of its text.
    pub warnings: Vec<(Finding, Range<usize>)>,
}

pub struct Broken<'a> {
    pub file: &'a SourceFile,
    pub problem: Problem,
    is_meant_as_object: bool,
}

impl Read<'_> {
    /// The namespace that it is in, or that it is.
    pub fn home(&self) -> &str {
        if self.manifest.kind() == Kind::NAMESPACE {
            self.manifest.metadata("name").unwrap_or_default()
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

pub fn read_files(paths: &[PathBuf], excluded: &GlobSet) -> anyhow::Result<Vec<File>> {
    let read = |found: walk::Found| {
        Ok(File {
            source: crate::sources::read_file(&found.path)?,
            path: found.path,
            is_named: found.is_named,
        })
    };
    walk::find(paths, excluded)?
        .into_par_iter()
        .map(read)
        .collect()
}

pub fn parse<'a>(files: &'a [File], settings: &Settings, namespace: &str) -> Input<'a> {
    let parse_file = |file: &'a File| {
        let text = &file.source.text;
        let mut input = Input::default();
        if file.is_named || !walk::is_tooling(&file.path, &file.source) {
            let parse =
                |document: &Document<'a>| parse_document(file, *document, settings, namespace);
            input = match yaml::split(text) {
                Ok(documents) => join(documents.par_iter().map(parse).collect()),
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
    let mut whole = Input {
        objects: Vec::with_capacity(parts.iter().map(|part| part.objects.len()).sum()),
        ..Input::default()
    };
    for part in parts {
        whole.objects.extend(part.objects);
        whole.broken.extend(part.broken);
        whole.skipped += part.skipped;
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

fn parse_document<'a>(
    file: &'a File,
    document: Document<'a>,
    settings: &Settings,
    namespace: &str,
) -> Input<'a> {
    let parsed = match document.parse() {
        Ok(parsed) if !file.is_named && walk::is_kustomization(&parsed.root) => {
            return Input::default();
        }
        Ok(parsed) => parsed,
        Err(problem) => return broken(file, problem, walk::reads_like_object(document.text)),
    };
    let is_meant_as_object = walk::is_meant_as_object(&parsed.root);
    let manifests = match super::objects(parsed.root) {
        Ok(manifests) => manifests,
        Err(problem) => return broken(file, problem, is_meant_as_object),
    };
    let mut objects: Vec<Read> = manifests
        .into_iter()
        .map(|manifest| prepare(&file.source, document, manifest, settings, namespace))
        .collect();
    let duplicates = parsed
        .duplicates
        .into_iter()
        .map(|problem| (catalog::DUPLICATE_KEY, problem));
    for (rule, Problem { offset, message }) in
        duplicates.chain(parsed.ignored.map(|problem| (catalog::IGNORED, problem)))
    {
        let nearest = objects
            .partition_point(|read| read.manifest.node.span.start <= offset)
            .saturating_sub(1);
        if let Some(read) = objects.get_mut(nearest) {
            read.warnings
                .push((Finding::warning(rule, "", message), offset..offset));
        }
    }
    Input {
        objects,
        ..Input::default()
    }
}

fn prepare<'a>(
    file: &'a SourceFile,
    document: Document<'a>,
    mut manifest: Manifest<'a>,
    settings: &Settings,
    namespace: &str,
) -> Read<'a> {
    let kind = manifest.kind();
    let is_cluster_scoped = settings.kinds.is_cluster_scoped(kind);
    let namespace = if is_cluster_scoped {
        ""
    } else {
        manifest.metadata("namespace").unwrap_or(namespace)
    }
    .to_owned();
    let has =
        |pointer: &str| manifest.node.descend(pointer).count() == pointer.matches('/').count();
    let is_read = settings
        .kinds
        .get(kind)
        .is_some_and(|row| row.is_read_whole() && row.matters_with.is_none_or(has));
    if let (Content::Mapping { entries, .. }, false) = (&mut manifest.node.content, is_read) {
        entries.retain(|entry| matches!(&*entry.key, "apiVersion" | "kind" | "metadata"));
    }
    Read {
        file,
        document,
        json: manifest.node.to_json(),
        manifest,
        namespace,
        warnings: Vec::new(),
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
    let files = read_files(paths, &GlobSet::empty())?;
    let settings = offline.facts.settings.clone();
    let input = parse(&files, &settings, namespace);
    if let Some(Broken { file, problem, .. }) = input.broken.first() {
        return Err(file.locate(problem).into());
    }
    for read in &input.objects {
        let located = |invalid: Invalid| {
            let offset = read.manifest.node.locate(&invalid.path).start;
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
