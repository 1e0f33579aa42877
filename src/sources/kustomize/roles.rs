//! Tells which manifests Kustomize will merge with others, so that they don't show the whole pod.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use super::syntax::{field, items, parse_documents, read_documents, resolve, text};
use crate::rules::pod_security::scc::PERSISTENT_VOLUMES;
use crate::sources::walk;
use crate::yaml::{Content, Node};

pub const FLUX_GROUP: &str = "kustomize.toolkit.fluxcd.io";

/// Why a manifest can't be edited alone, with the folder of the kustomization that says so.
#[derive(Clone, Copy, Debug)]
pub enum Role<'a> {
    Patch(&'a Path),
    /// A patch in a component, which only an overlay can build.
    ComponentPatch(&'a Path),
    /// A resource whose overlay has a patch that an edit could clash with.
    PatchedBase(&'a Path),
    /// The same, where the patch is in one of Flux's Kustomizations in this file.
    PatchedByFlux(&'a Path),
    /// It lies under a kustomization that can't be read, and so may be a patch.
    Unknown(&'a Path),
}

/// What the kustomizations around some files say of them. All paths are canonical.
#[derive(Default)]
pub struct Kustomizations {
    /// A file of Flux's Kustomizations counts as an overlay of the folders that they deploy.
    by_folder: BTreeMap<PathBuf, Kustomization>,
    unreadable: HashSet<PathBuf>,
    /// Each patch file, and the folder of a kustomization that applies it.
    patches: HashMap<PathBuf, PathBuf>,
    /// Each resource under a clashing patch, and the folder of the overlay that has the patch.
    patched: HashMap<(PathBuf, Reach), PathBuf>,
    /// The objects that clashing patches name. All overlays share one set, which errs towards not editing.
    patched_names: HashSet<String>,
    /// Each name under `images`, and the folder of a kustomization that has it there.
    replaced_images: HashMap<String, PathBuf>,
}

#[derive(Default)]
struct Kustomization {
    /// Files, and the folders of other kustomizations.
    resources: Vec<PathBuf>,
    components: Vec<PathBuf>,
    is_component: bool,
    is_flux: bool,
    renames: bool,
    /// How far its clashing patches reach, if it has any.
    clash: Option<Reach>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Reach {
    NamedObjects,
    AnyObject,
}

impl Kustomizations {
    /// Reads the kustomizations near the folders `places`, and those that they lead to.
    /// `flux_files` have Flux's Kustomizations, and `files` are those that roles will be asked of.
    pub fn around(places: &[PathBuf], flux_files: &[PathBuf], files: &[&Path]) -> Self {
        let mut found = Self::default();
        let mut folders = walk::kustomizations_near(places);
        let near = folders.iter().map(PathBuf::as_path);
        let deployable: BTreeSet<&Path> = near.chain(files.iter().copied()).collect();
        let mut of_flux = Vec::new();
        for file in flux_files {
            let mut overlay = Kustomization {
                is_flux: true,
                ..Kustomization::default()
            };
            read_documents(file, |root| {
                found.read_flux(file, root, &deployable, &mut overlay)
            });
            of_flux.extend(overlay.resources.iter().chain(&overlay.components).cloned());
            found.by_folder.insert(file.clone(), overlay);
        }
        folders.extend(of_flux);
        while let Some(folder) = folders.pop() {
            let Some(file) = walk::kustomization_in(&folder) else {
                continue;
            };
            if found.by_folder.contains_key(&folder) {
                continue;
            }
            let mut kustomization = Kustomization::default();
            if !read_documents(&file, |root| found.read(&folder, root, &mut kustomization)) {
                found.unreadable.insert(folder.clone());
            }
            folders.extend(
                kustomization
                    .resources
                    .iter()
                    .chain(&kustomization.components)
                    .cloned(),
            );
            found.by_folder.insert(folder, kustomization);
        }
        found.mark_patched_resources();
        found
    }

    /// The role of the object called `name` in `file`. `None` if it stands for itself.
    pub fn role(&self, file: &Path, name: &str) -> Option<Role<'_>> {
        if let Some(folder) = self.patches.get(file) {
            let is_component = self
                .by_folder
                .get(folder)
                .is_some_and(|kustomization| kustomization.is_component);
            return Some(if is_component {
                Role::ComponentPatch(folder)
            } else {
                Role::Patch(folder)
            });
        }
        let overlay = |reach| self.patched.get(&(file.to_owned(), reach));
        let by_name = if self.patched_names.contains(name) {
            overlay(Reach::NamedObjects)
        } else {
            None
        };
        if let Some(folder) = by_name.or_else(|| overlay(Reach::AnyObject)) {
            return Some(match self.by_folder.get(folder) {
                Some(overlay) if overlay.is_flux => Role::PatchedByFlux(folder),
                _ => Role::PatchedBase(folder),
            });
        }
        file.ancestors()
            .find_map(|folder| self.unreadable.get(folder))
            .map(|folder| Role::Unknown(folder))
    }

    /// The folder of a kustomization that gives an image another name, tag or digest.
    pub fn replacing(&self, image: &str) -> Option<&Path> {
        let ends = image.match_indices([':', '@']).map(|(end, _)| end);
        let mut names = ends.filter_map(|end| image.get(..end)).chain([image]);
        names.find_map(|name| Some(self.replaced_images.get(name)?.as_path()))
    }

    fn read(&mut self, folder: &Path, root: &Node, into: &mut Kustomization) {
        let paths = |key| {
            items(root, key)
                .filter_map(text)
                .filter_map(|path| resolve(folder, path))
        };
        into.resources
            .extend(paths("resources").chain(paths("bases")));
        into.components.extend(paths("components"));
        into.is_component |= field(root, "kind").and_then(text) == Some("Component");
        into.renames |= field(root, "namePrefix")
            .or(field(root, "nameSuffix"))
            .is_some();
        for name in items(root, "images").filter_map(|entry| text(field(entry, "name")?)) {
            self.replaced_images
                .insert(name.to_owned(), folder.to_owned());
        }

        for key in [
            "patches",
            "patchesStrategicMerge",
            "patchesJson6902",
            "replacements",
        ] {
            for entry in items(root, key) {
                into.clash = into.clash.max(self.read_patch(folder, entry));
            }
        }
        // The built-in transformers take the same settings as an entry of `patches`.
        for transformer in items(root, "transformers").filter_map(text) {
            let mut read =
                |settings: &Node| into.clash = into.clash.max(self.read_patch(folder, settings));
            match resolve(folder, transformer) {
                Some(file) => read_documents(&file, &mut read),
                None => parse_documents(transformer, &mut read),
            };
        }
    }

    /// `deployable` has the kustomizations and files that Flux would list for a folder with no kustomization.
    fn read_flux(
        &mut self,
        file: &Path,
        root: &Node,
        deployable: &BTreeSet<&Path>,
        into: &mut Kustomization,
    ) {
        let is_flux = (root.text("apiVersion")).is_some_and(|own| own.starts_with(FLUX_GROUP));
        let Some(spec) = root.get("spec").filter(|_| is_flux) else {
            return;
        };
        if spec.get("patches").or(spec.get("components")).is_none() {
            return;
        }
        // The path starts at the top of the repository. In a download, that may be any folder above.
        let mut tops: Vec<&Path> = file.ancestors().skip(1).collect();
        if let Some(top) = tops.iter().find(|above| walk::is_repository(above)) {
            tops = vec![top];
        }
        let path = spec
            .text("path")
            .map_or("", |path| path.trim_start_matches('/'));
        for folder in tops.into_iter().filter_map(|top| resolve(top, path)) {
            for entry in items(spec, "patches") {
                into.clash = into.clash.max(self.read_patch(&folder, entry));
            }
            let components = items(spec, "components").filter_map(text);
            into.components
                .extend(components.filter_map(|own| resolve(&folder, own)));
            if walk::kustomization_in(&folder).is_some() {
                into.resources.push(folder);
            } else {
                let from_folder =
                    deployable.range::<Path, _>((Bound::Included(&*folder), Bound::Unbounded));
                let below = from_folder.take_while(|path| path.starts_with(&folder));
                into.resources.extend(below.map(|path| path.to_path_buf()));
            }
        }
    }

    /// Notes the files of one entry in a list of patches. Says how far it reaches, if it clashes.
    fn read_patch(&mut self, folder: &Path, entry: &Node) -> Option<Reach> {
        let target = field(entry, "target");
        let mut reach = entry
            .get("targets")
            .is_some_and(clashes)
            .then_some(Reach::AnyObject);
        let mut read = |patch: &Node| {
            if !clashes(patch) {
                return;
            }
            // A target's name is a pattern, and a target with none selects by kind or by label.
            let name = target
                .or(patch.get("metadata"))
                .and_then(|holder| holder.text("name"));
            let name = name.filter(|name| {
                name.bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
            });
            reach = reach.max(Some(if name.is_some() {
                Reach::NamedObjects
            } else {
                Reach::AnyObject
            }));
            self.patched_names.extend(name.map(ToString::to_string));
        };
        // Each of these is the path of a patch, or the patch itself.
        let single = [
            Some(entry),
            field(entry, "path"),
            field(entry, "patch"),
            field(entry, "patches"),
        ];
        for written in single
            .into_iter()
            .flatten()
            .chain(items(entry, "paths"))
            .filter_map(text)
        {
            if let Some(file) = resolve(folder, written) {
                read_documents(&file, &mut read);
                self.patches
                    .entry(file)
                    .or_insert_with(|| folder.to_owned());
            } else if written.contains(':') {
                parse_documents(written, &mut read);
            }
        }
        reach
    }

    fn mark_patched_resources(&mut self) {
        let mut users: HashMap<&Path, Vec<&Path>> = HashMap::new();
        for (folder, kustomization) in &self.by_folder {
            for component in &kustomization.components {
                users.entry(component).or_default().push(folder);
            }
        }
        // A component's patches apply to the resources of whoever uses it.
        let clashing = self
            .by_folder
            .iter()
            .filter_map(|(folder, found)| Some((folder.as_path(), found.clash?)));
        let mut pending: Vec<(&Path, Reach)> = clashing.collect();
        let mut seen = HashSet::new();
        let mut below = Vec::new();
        while let Some((folder, reach)) = pending.pop() {
            if seen.insert((folder, reach)) {
                pending.extend(
                    users
                        .get(folder)
                        .into_iter()
                        .flatten()
                        .map(|user| (*user, reach)),
                );
                below.push((folder, reach, folder));
            }
        }
        while let Some((path, mut reach, overlay)) = below.pop() {
            if self
                .patched
                .insert((path.to_owned(), reach), overlay.to_owned())
                .is_some()
            {
                continue;
            }
            let Some(kustomization) = self.by_folder.get(path) else {
                continue;
            };
            // A patch may call an object by the name that a base has given it.
            if kustomization.renames && path != overlay {
                reach = Reach::AnyObject;
            }
            let parts = kustomization
                .resources
                .iter()
                .chain(&kustomization.components);
            below.extend(parts.map(|part| (part.as_path(), reach, overlay)));
        }
    }
}

/// Whether a patch could make an edit of its base harmful: it allows root or asks for it, replaces
/// what the edit writes, adds a persistent volume, or has a path to a field that may be removed.
fn clashes(patch: &Node) -> bool {
    let is_volume = |key: &str| key == "volumeClaimTemplates" || PERSISTENT_VOLUMES.contains(&key);
    let is_path = |text: &str| {
        let has_step = |step| text.split(['/', '.']).skip(1).any(|other| other == step);
        has_step("securityContext") || has_step("volumeClaimTemplates")
    };
    match &patch.content {
        Content::Text(text) => is_path(text),
        Content::List(items) => items.iter().any(clashes),
        Content::Mapping { entries, .. } => {
            entries
                .iter()
                .any(|entry| match (&*entry.key, &entry.value.content) {
                    ("runAsUser", Content::Number(uid)) => uid.as_i64() == Some(0),
                    ("runAsNonRoot", Content::Bool(is_required)) => !is_required,
                    ("runAsNonRoot" | "supplementalGroups", _)
                    | ("securityContext", Content::Null) => true,
                    ("securityContext", _) if entry.value.get("$patch").is_some() => true,
                    (key, _) => is_volume(key) || clashes(&entry.value),
                })
        }
        _ => false,
    }
}
