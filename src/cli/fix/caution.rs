//! The pods that `fix` leaves alone, because it can't see enough to know that an edit is harmless.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::engine::Repair;
use crate::sources::inputs::{File, Read};
use crate::sources::kustomize::{Kustomizations, Role};
use crate::text::shell_word;

/// Why an object keeps a field that its SCC refuses, and what to do about it.
pub struct Left {
    pub pointer: String,
    pub reason: &'static str,
    pub help: String,
}

/// The namespaces that the user has vouched for, with whatever they grant.
#[derive(Clone, Copy)]
pub enum KnownNamespaces<'a> {
    None,
    Named(&'a str),
    /// They were read from the cluster.
    All,
}

pub struct Caution<'a> {
    known_namespaces: KnownNamespaces<'a>,
    files: &'a [File],
    /// Only a run that has something to edit pays for the search.
    surroundings: OnceLock<Surroundings<'a>>,
}

struct Surroundings<'a> {
    /// By the file's name on the command line.
    canonical_paths: HashMap<&'a str, PathBuf>,
    kustomizations: Kustomizations,
}

impl<'a> Caution<'a> {
    pub fn new(files: &'a [File], known_namespaces: KnownNamespaces<'a>) -> Self {
        Self {
            known_namespaces,
            files,
            surroundings: OnceLock::new(),
        }
    }

    /// `None` if the repair may be made.
    pub fn objection(&self, read: &Read, repair: &Repair) -> Option<Left> {
        let pointer = repair.removals.first()?;
        let (reason, help) = self
            .role(read)
            .map(about_kustomize)
            .or_else(|| self.about_volumes(read, repair))?;
        Some(Left {
            pointer: pointer.clone(),
            reason,
            help,
        })
    }

    /// In a patch, a pod's UID that seems unused goes to the base's containers, and may be refused there.
    pub fn unjudged_in_patch(&self, read: &Read, pointer: &str) -> Option<Left> {
        let role = self
            .role(read)
            .filter(|role| matches!(role, Role::Patch(_) | Role::ComponentPatch(_)))?;
        let (reason, help) = about_kustomize(role);
        Some(Left {
            pointer: pointer.to_owned(),
            reason,
            help,
        })
    }

    fn about_volumes(&self, read: &Read, repair: &Repair) -> Option<(&'static str, String)> {
        let is_known = match self.known_namespaces {
            KnownNamespaces::None => false,
            KnownNamespaces::Named(name) => name == read.namespace,
            KnownNamespaces::All => true,
        };
        if is_known || !repair.has_persistent_volume {
            return None;
        }
        let reason = "the pod has a persistent volume whose files these IDs may own, and its namespace may allow them";
        let namespace = read
            .manifest
            .namespace
            .as_deref()
            .map_or("NAMESPACE".into(), shell_word);
        Some((
            reason,
            format!(
                "to have it fixed, pass --cluster, or name its namespace with --namespace={namespace}"
            ),
        ))
    }

    fn role(&self, read: &Read) -> Option<Role<'_>> {
        let surroundings = self
            .surroundings
            .get_or_init(|| Surroundings::of(self.files));
        let path = surroundings.canonical_paths.get(read.file.name.as_str())?;
        surroundings
            .kustomizations
            .role(path, read.manifest.name.as_deref().unwrap_or_default())
    }
}

fn about_kustomize(role: Role) -> (&'static str, String) {
    const PATCH: &str =
        "this is a Kustomize patch, and removing a field could uncover the base's value";
    let (reason, folder) = match role {
        Role::Patch(folder) => (PATCH, as_argument(folder)),
        Role::ComponentPatch(_) => (PATCH, "OVERLAY".to_owned()),
        Role::PatchedBase(folder) => (
            "a Kustomize overlay patches its security context or its volumes",
            as_argument(folder),
        ),
        Role::Unknown(folder) => (
            "it may be a patch, as the kustomization above it can't be read",
            as_argument(folder),
        ),
    };
    (
        reason,
        format!("fix the build instead: kubectl kustomize {folder} | tenure fix -"),
    )
}

impl<'a> Surroundings<'a> {
    fn of(files: &'a [File]) -> Self {
        let mut canonical_paths = HashMap::new();
        let mut places = Vec::new();
        for file in files.iter().filter(|file| file.source.name != "-") {
            let Ok(path) = file.path.canonicalize() else {
                continue;
            };
            // A symbolic link may be a patch where it lies, or where it leads.
            let absolute = std::path::absolute(&file.path).ok();
            places.extend(absolute.and_then(|link| link.parent()?.canonicalize().ok()));
            places.extend(path.parent().map(Path::to_owned));
            canonical_paths.insert(file.source.name.as_str(), path);
        }
        Self {
            canonical_paths,
            kustomizations: Kustomizations::around(&places),
        }
    }
}

/// A folder as one word of a command, relative to the working directory if it lies below that.
fn as_argument(folder: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let path = folder
        .strip_prefix(here)
        .map_or_else(|_| folder.to_owned(), |below| Path::new(".").join(below));
    shell_word(&path.to_string_lossy()).into_owned()
}
