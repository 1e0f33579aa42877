//! Which kustomizations use which others, and which files.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::names::{self, Usage};
use super::syntax::{entry, read_kustomization, resolve};

/// All paths are canonical, and a kustomization goes by its folder.
#[derive(Default)]
pub struct Graph {
    by_folder: BTreeMap<PathBuf, Uses>,
}

#[derive(Default)]
struct Uses {
    folders: Vec<PathBuf>,
    resources: Vec<PathBuf>,
    changes: Vec<PathBuf>,
    data: Vec<PathBuf>,
    is_component: bool,
}

impl Graph {
    /// Reads the kustomizations in these folders, and those that they lead to. One that can't be
    /// read uses nothing, and its build will say what is wrong.
    pub fn of(folders: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut graph = Self::default();
        graph.read(folders.into_iter().collect());
        graph
    }

    /// As if `folder` had this kustomization.
    pub fn with(folder: &Path, kustomization: Value) -> Self {
        let uses = Uses::of(folder, kustomization);
        let bases = uses.folders.clone();
        let mut graph = Self::default();
        graph.by_folder.insert(folder.to_owned(), uses);
        graph.read(bases);
        graph
    }

    fn read(&mut self, mut pending: Vec<PathBuf>) {
        while let Some(folder) = pending.pop() {
            if self.by_folder.contains_key(&folder) {
                continue;
            }
            let uses = Uses::of(&folder, read_kustomization(&folder).unwrap_or_default());
            pending.extend(uses.folders.iter().cloned());
            self.by_folder.insert(folder, uses);
        }
    }

    pub fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.by_folder.keys()
    }

    /// Those of `folders` to build: the ones that no other build covers. A component can't be built alone.
    pub fn roots<'a>(&self, folders: &[&'a Path]) -> BTreeSet<&'a Path> {
        let is_component = |folder: &Path| {
            let uses = self.by_folder.get(folder);
            uses.is_some_and(|uses| uses.is_component)
        };
        let used: BTreeSet<&PathBuf> = self.by_folder.values().flat_map(|u| &u.folders).collect();
        let mut candidates: Vec<&Path> = folders.to_vec();
        candidates.retain(|folder| !is_component(folder));
        // The used ones come last. They are roots only in a cycle, or below a component that nothing uses.
        candidates.sort_by_key(|folder| used.contains(&folder.to_path_buf()));
        let mut covered = BTreeSet::new();
        let mut roots = BTreeSet::new();
        for folder in candidates {
            if !covered.contains(folder) {
                covered.extend(self.below(folder).map(|(folder, _)| folder));
                roots.insert(folder);
            }
        }
        roots
    }

    /// The files that go into a folder's build, from its own down: first the patches, and then the resources.
    pub fn files_of(&self, folder: &Path) -> Vec<PathBuf> {
        let changes = self.below(folder).flat_map(|(_, uses)| &uses.changes);
        let resources = self.below(folder).flat_map(|(_, uses)| &uses.resources);
        changes.chain(resources).cloned().collect()
    }

    /// The resources and patches that any of the kustomizations names.
    pub fn all_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.by_folder
            .values()
            .flat_map(|uses| uses.changes.iter().chain(&uses.resources))
    }

    /// The files that any of them takes as data or configuration, and so not as objects.
    pub fn data_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.by_folder.values().flat_map(|uses| &uses.data)
    }

    /// A kustomization and all that it leads to, nearest first.
    fn below(&self, top: &Path) -> impl Iterator<Item = (&Path, &Uses)> {
        let mut queue = VecDeque::from_iter(self.by_folder.get_key_value(top));
        let mut seen = BTreeSet::new();
        std::iter::from_fn(move || {
            loop {
                let (folder, uses) = queue.pop_front()?;
                if seen.insert(folder) {
                    let bases = uses.folders.iter();
                    queue.extend(bases.filter_map(|base| self.by_folder.get_key_value(base)));
                    return Some((folder.as_path(), uses));
                }
            }
        })
    }
}

impl Uses {
    fn of(folder: &Path, mut kustomization: Value) -> Self {
        let mut uses = Self::default();
        if let Value::Object(fields) = &mut kustomization {
            uses.is_component = *entry(fields, "kind") == "Component";
        }
        names::visit(&mut kustomization, &mut |usage, written| {
            uses.add(usage, resolve(folder, written)?);
            None
        });
        for (usage, written) in names::in_settings(folder, &mut kustomization) {
            if let Some(file) = resolve(folder, &written).filter(|path| path.is_file()) {
                uses.add(usage, file);
            }
        }
        uses
    }

    fn add(&mut self, usage: Usage, path: PathBuf) {
        let list = match usage {
            Usage::Data | Usage::KeyedData => &mut self.data,
            _ if path.is_dir() => &mut self.folders,
            Usage::Resource => &mut self.resources,
            Usage::Change | Usage::Settings => &mut self.changes,
        };
        list.push(path);
    }
}
