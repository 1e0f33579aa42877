//! Finds the folder in the input that one of Flux's Kustomizations leads to, and what it holds.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::copy::Bounds;
use super::spec::Spec;
use crate::sources::kustomize::syntax::{read_kustomization, resolve};
use crate::sources::paths::{self, canonical};
use crate::sources::repository::Repository;
use crate::sources::walk;

/// All paths are canonical.
pub struct Folders {
    named: Bounds,
    /// Each kustomization's file as the user would call it, by its folder.
    pub kustomizations: BTreeMap<PathBuf, PathBuf>,
    /// Those folders, and the YAML files that hold objects.
    resources: BTreeSet<PathBuf>,
}

impl Folders {
    pub fn of(repository: &Repository, named: &[PathBuf]) -> Self {
        let plain = repository.plain.iter();
        let plain = plain.filter(|file| walk::reads_like_object(&file.source.text));
        let files = plain
            .filter_map(|file| canonical(&file.path).ok())
            .chain(repository.bases.keys().cloned())
            .filter(|file| file.extension().is_some_and(|e| e == "yaml" || e == "yml"));
        let kustomizations = repository.kustomizations.clone();
        Self {
            named: Bounds(named.iter().flat_map(|path| canonical(path)).collect()),
            resources: files.chain(kustomizations.keys().cloned()).collect(),
            kustomizations,
        }
    }

    /// Where `spec.path` leads, for a Kustomization that was read at `origin`, and what its build may read.
    pub fn find(&self, spec: &Spec, origin: &Path) -> Option<(PathBuf, Bounds)> {
        let (tops, bounds) = match walk::repository_of(origin) {
            Some(top) => (vec![top], Bounds(vec![top.to_owned()])),
            // A download has nothing that marks its top.
            None => (origin.ancestors().collect(), self.named.clone()),
        };
        let folder = tops.into_iter().rev().find_map(|top| {
            let folder = resolve(top, &spec.path)?;
            // Every other repository has a top too.
            let may_be_here = spec.has_own_source || folder != top;
            (may_be_here && bounds.contains(&folder) && self.has(&folder)).then_some(folder)
        })?;
        Some((folder, bounds))
    }

    fn has(&self, folder: &Path) -> bool {
        if self.kustomizations.contains_key(folder) {
            return true;
        }
        // A kustomization that is not in the input has been left out, or can't be one.
        folder.is_dir()
            && self.named.contains(folder)
            && walk::kustomization_in(folder).is_none()
            && self.below(folder).next().is_some()
    }

    /// The folder's kustomization, or else the one that Flux makes for it. `None` if it can't be read.
    pub fn kustomization(&self, folder: &Path) -> Option<Map<String, Value>> {
        if self.kustomizations.contains_key(folder) {
            return match read_kustomization(folder)? {
                Value::Object(fields) => Some(fields),
                Value::Null => Some(Map::from_iter([("resources".to_owned(), json!([]))])),
                _ => None,
            };
        }
        // Flux lists every manifest, but a folder with a kustomization as a whole.
        let mut listed: Vec<&Path> = Vec::new();
        for path in self.below(folder) {
            if !listed.last().is_some_and(|last| path.starts_with(last)) {
                listed.push(path);
            }
        }
        let relative = |path: &Path| Some(paths::name(path.strip_prefix(folder).ok()?));
        let resources = listed.into_iter().filter_map(relative).collect();
        Some(Map::from_iter([("resources".to_owned(), resources)]))
    }

    fn below<'s>(&'s self, folder: &'s Path) -> impl Iterator<Item = &'s PathBuf> {
        let from_folder = self.resources.range(folder.to_owned()..);
        from_folder.take_while(move |path| path.starts_with(folder))
    }
}
