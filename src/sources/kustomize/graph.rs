//! Which kustomizations use which others, and which files.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use super::syntax::{field, items, read_documents, resolve, text};
use crate::sources::walk::kustomization_in;
use crate::yaml::Node;

/// The lists whose items are a file of objects, or the folder of another kustomization.
const RESOURCES: [&str; 3] = ["components", "resources", "bases"];
/// The lists whose items are, or have under `path`, a file or a folder that changes those objects.
const CHANGES: [&str; 9] = [
    "patches",
    "patchesStrategicMerge",
    "patchesJson6902",
    "replacements",
    "transformers",
    "generators",
    "validators",
    "configurations",
    "crds",
];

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
    is_component: bool,
}

impl Graph {
    /// Reads the kustomizations in these folders, and those that they lead to. One that can't be
    /// read uses nothing, and its build will say what is wrong.
    pub fn of(folders: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut graph = Self::default();
        let mut pending: Vec<PathBuf> = folders.into_iter().collect();
        while let Some(folder) = pending.pop() {
            if graph.by_folder.contains_key(&folder) {
                continue;
            }
            let mut uses = Uses::default();
            if let Some(file) = kustomization_in(&folder) {
                read_documents(&file, |root| uses.read(&folder, root));
            }
            pending.extend(uses.folders.iter().cloned());
            graph.by_folder.insert(folder, uses);
        }
        graph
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

    /// The files that any of the kustomizations names.
    pub fn all_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.by_folder
            .values()
            .flat_map(|uses| uses.changes.iter().chain(&uses.resources))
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
    fn read(&mut self, folder: &Path, kustomization: &Node) {
        self.is_component |= field(kustomization, "kind").and_then(text) == Some("Component");
        for key in RESOURCES.into_iter().chain(CHANGES) {
            let paths = items(kustomization, key)
                .filter_map(|entry| text(field(entry, "path").unwrap_or(entry)))
                .filter_map(|path| resolve(folder, path));
            for path in paths {
                if path.is_dir() {
                    self.folders.push(path);
                } else if RESOURCES.contains(&key) {
                    self.resources.push(path);
                } else {
                    self.changes.push(path);
                }
            }
        }
    }
}
