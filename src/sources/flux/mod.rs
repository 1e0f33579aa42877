//! Builds the folders that Flux's Kustomizations lead to as Flux would, in place of their plain builds.

mod copy;
mod folders;
mod spec;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde_json::Value;

use self::copy::Bounds;
use self::folders::Folders;
use self::spec::Spec;
use super::inputs::{File, Read};
use super::kustomize::Graph;
use super::paths::{self, canonical};
use super::render::Error;
use super::repository::{self, Parts, Repository, Root};
use super::walk;
use crate::text::{list, printable};
use crate::yaml::SourceFile;

/// A build may hold more of Flux's Kustomizations. Those past either limit are reported as not judged.
const MAX_DEPTH: usize = 8;
const MAX_BUILDS: usize = 5_000;

/// What came of following Flux's Kustomizations.
#[derive(Default)]
pub struct Followed {
    /// The JSON of those whose manifests are known to be in the input.
    judged: HashSet<String>,
    /// The folders that were built with a Kustomization's changes, each with that one's name.
    changed: BTreeSet<String>,
}

/// A folder with some changes. Kustomizations that agree on these share one build.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Target {
    folder: PathBuf,
    /// As JSON. `None` if there are none.
    changes: Option<String>,
    bounds: Bounds,
}

/// A Kustomization that leads to a folder of the input.
struct Lead {
    spec: Spec,
    target: Target,
}

struct Build {
    root: Root,
    /// The canonical files and folders that went into it.
    covers: Vec<PathBuf>,
    leads: Vec<Lead>,
}

impl Followed {
    /// Whether an object is one of Flux's Kustomizations, and what it deploys is judged in this run.
    pub fn has_judged(&self, read: &Read) -> bool {
        read.manifest.kind() == spec::KIND
            && (read.node()).is_ok_and(|node| self.judged.contains(&node.to_json()))
    }

    pub fn note(&self) -> Option<String> {
        const NOTE: &str = "these folders were judged with the changes of Flux's Kustomizations";
        (!self.changed.is_empty()).then(|| format!("{NOTE}: {}", list(&self.changed)))
    }
}

/// `named` are the paths that `repository` was read from.
pub fn follow(repository: &mut Repository, named: &[PathBuf]) {
    let written = written_in(repository);
    if written.is_empty() {
        return;
    }
    let folders = Folders::of(repository, named);
    let leads_from = |(origin, specs): (PathBuf, _)| (leads(specs, &origin, &folders), origin);
    let written: Vec<(Vec<Lead>, PathBuf)> = written.into_iter().map(leads_from).collect();

    // One Kustomization may patch others, so each round starts again from the latest builds.
    // `None` stands for a folder that is judged well as it is.
    let mut builds: BTreeMap<Target, Option<Build>> = BTreeMap::new();
    let mut wanted: BTreeMap<Target, String> = BTreeMap::new();
    for _ in 0..MAX_DEPTH {
        let mut next = BTreeMap::new();
        for Lead { spec, target } in in_effect(&written, &builds, &wanted) {
            let name = || spec.name.clone();
            next.entry(target.clone()).or_insert_with(name);
        }
        let missing = next.iter().filter(|(new, _)| !builds.contains_key(new));
        let missing: Vec<_> = missing.take(MAX_BUILDS - builds.len()).collect();
        let built: Vec<_> = (missing.into_par_iter().with_max_len(1))
            .map(|(target, name)| (target.clone(), build(target, name, &folders, repository)))
            .collect();
        builds.extend(built);
        next.retain(|target, _| builds.contains_key(target));
        if next == wanted {
            break;
        }
        wanted = next;
    }

    let is_judged = |lead: &&Lead| lead.spec.has_own_source && wanted.contains_key(&lead.target);
    let judged = in_effect(&written, &builds, &wanted).filter(is_judged);
    repository.flux.judged = judged.map(|lead| lead.spec.json.clone()).collect();
    let mut kept = Vec::new();
    for (target, name) in wanted {
        let Some(build) = builds.remove(&target).flatten() else {
            continue;
        };
        if target.changes.is_some() {
            let both = format!("{} by {name}", paths::name(&build.root.path));
            repository
                .flux
                .changed
                .insert(printable(&both).into_owned());
        }
        kept.push(build);
    }
    replace(repository, kept);
}

/// The Kustomizations in the plain files and the roots, with the canonical path of each one's file or root.
fn written_in(repository: &Repository) -> Vec<(PathBuf, Vec<Spec>)> {
    let of_root = |root: &Root| match (&root.rendered, &root.parts) {
        (Ok(file), _) => Spec::all_in(&file.source.text),
        // It may hold the Kustomization that deploys it, and build only as Flux does it.
        (Err(_), Parts::Bases(paths)) => {
            let files = paths.iter().filter_map(|path| repository.bases.get(path));
            files.flat_map(|file| Spec::all_in(&file.text)).collect()
        }
        (Err(_), Parts::Templates(_)) => Vec::new(),
    };
    let roots = repository.roots.par_iter();
    let plain = repository.plain.par_iter();
    plain
        .map(|file| (&file.path, Spec::all_in(&file.source.text)))
        .chain(roots.map(|root| (&root.path, of_root(root))))
        .filter(|(_, specs)| !specs.is_empty())
        .filter_map(|(path, specs)| Some((canonical(path).ok()?, specs)))
        .collect()
}

fn leads(specs: Vec<Spec>, origin: &Path, folders: &Folders) -> Vec<Lead> {
    let lead = |spec: Spec| {
        let (folder, bounds) = folders.find(&spec, origin)?;
        let has_changes = !spec.changes.is_empty();
        let target = Target {
            folder,
            changes: has_changes.then(|| Value::from(spec.changes.clone()).to_string()),
            bounds,
        };
        Some(Lead { spec, target })
    };
    specs.into_iter().filter_map(lead).collect()
}

/// The leads in the wanted builds, and in whatever those don't take the place of.
fn in_effect<'a>(
    written: &'a [(Vec<Lead>, PathBuf)],
    builds: &'a BTreeMap<Target, Option<Build>>,
    wanted: &BTreeMap<Target, String>,
) -> impl Iterator<Item = &'a Lead> + use<'a> {
    let built = wanted.keys().filter_map(|key| builds.get(key)?.as_ref());
    let built: Vec<&Build> = built.filter(|one| one.root.rendered.is_ok()).collect();
    let covered: HashSet<&PathBuf> = built.iter().flat_map(|build| &build.covers).collect();
    written
        .iter()
        .filter(move |(_, origin)| !covered.contains(origin))
        .flat_map(|(leads, _)| leads)
        .chain(built.into_iter().flat_map(|build| &build.leads))
}

/// `None` for plain files that Flux doesn't change. `name` is that of Flux's Kustomization.
fn build(target: &Target, name: &str, folders: &Folders, repository: &Repository) -> Option<Build> {
    let Target { folder, bounds, .. } = target;
    let file = folders.kustomizations.get(folder);
    if file.is_none() && target.changes.is_none() {
        return None;
    }
    let path = match file {
        Some(file) => walk::folder_of(file).to_owned(),
        None => Path::new(".").join(walk::from_here(folder)),
    };
    let kustomization = folders.kustomization(folder).map(|mut fields| {
        if let Some(Ok(changes)) = target.changes.as_deref().map(serde_json::from_str) {
            spec::apply(&changes, folder, &mut fields);
        }
        Value::Object(fields)
    });
    let graph = Graph::with(folder, kustomization.clone().unwrap_or_default());
    let mut files = graph.files_of(folder);
    files.retain(|file| bounds.contains(file));

    let is_same = |root: &&Root| matches!(root.parts, Parts::Bases(_)) && root.path == path;
    let plain_build = repository.roots.iter().find(is_same);
    let text = match (plain_build.map(|root| &root.rendered), kustomization) {
        (Some(Ok(file)), _) if target.changes.is_none() => Ok(file.source.text.clone()),
        (_, Some(changed)) => copy::build(folder, changed, bounds).map(|source| source.text),
        (_, None) => Err(Error::Unreadable(paths::name(&path))),
    };
    let specs = text.as_deref().map(Spec::all_in).unwrap_or_default();
    let rendered = match text {
        Ok(text) => Ok(File::named(
            SourceFile::new(&paths::name(&path), text),
            &path,
        )),
        Err(error) => Err(Error::AsFlux(printable(name).into_owned(), error.into())),
    };
    let others = graph.folders().chain(graph.data_files());
    Some(Build {
        covers: others.chain(&files).cloned().collect(),
        leads: leads(specs, folder, folders),
        root: Root {
            marker: repository::empty(file.unwrap_or(&path)),
            parts: Parts::Bases(files),
            path,
            rendered,
        },
    })
}

/// Puts the builds in the place of the roots and the plain files that went into them.
fn replace(repository: &mut Repository, builds: Vec<Build>) {
    let covered: HashSet<&PathBuf> = builds.iter().flat_map(|build| &build.covers).collect();
    let is_covered = |path: &Path| canonical(path).is_ok_and(|real| covered.contains(&real));
    let is_chart = |root: &Root| matches!(root.parts, Parts::Templates(_));
    (repository.roots).retain(|root| is_chart(root) || !is_covered(&root.path));
    (repository.plain).retain(|file| file.is_named || !is_covered(&file.path));
    (repository.unbuilt).retain(|file| !is_covered(Path::new(&file.name)));
    for Build { root, .. } in builds {
        if let Parts::Bases(files) = &root.parts {
            for path in files {
                let read = || repository::read_or_empty(&walk::from_here(path));
                repository.bases.entry(path.clone()).or_insert_with(read);
            }
        }
        repository.roots.push(root);
    }
    (repository.roots).sort_by(|one, other| one.path.cmp(&other.path));
}
