//! The pods that `fix` leaves alone, because it can't see enough to know that an edit is harmless.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::engine::{self, Offline, Repair};
use crate::model::{Finding, Strip};
use crate::object::field_name;
use crate::report::Reported;
use crate::rules::catalog;
use crate::rules::start::Images;
use crate::sources::inputs::{File, Read};
use crate::sources::kustomize::{Kustomizations, Role};
use crate::sources::paths;
use crate::text::shell_word;
use crate::yaml::SourceFile;

/// Why an object keeps a field that its SCC refuses, and what to do about it.
#[derive(Clone)]
pub struct Left {
    pub pointer: String,
    pub reason: Cow<'static, str>,
    pub help: String,
}

impl Left {
    /// About the first field that a repair removes.
    pub fn of(repair: &Repair, reason: String, help: String) -> Option<Self> {
        Some(Self {
            pointer: repair.removals.first()?.clone(),
            reason: reason.into(),
            help,
        })
    }

    pub fn reported(self, file: Option<&SourceFile>, span: Range<usize>) -> Reported<'_> {
        let field = field_name(&self.pointer);
        let message = format!("{field} was left as it is: {}", self.reason);
        Reported {
            finding: Finding::error(catalog::UNSAFE_EDIT, self.pointer, message).help(self.help),
            file,
            span,
        }
    }
}

/// The namespaces that the user has vouched for, with whatever they grant.
#[derive(Clone, Copy)]
pub enum KnownNamespaces<'a> {
    None,
    Named(&'a str),
    /// They were read from the cluster.
    All,
}

impl KnownNamespaces<'_> {
    /// A pod with a persistent volume is repaired only in a known namespace.
    pub fn objection(self, read: &Read, repair: &Repair) -> Option<Left> {
        let is_known = match self {
            Self::None => false,
            Self::Named(name) => name == read.namespace,
            Self::All => true,
        };
        if is_known || !repair.has_persistent_volume {
            return None;
        }
        let reason = "the pod has a persistent volume whose files these IDs may own, and its namespace may allow them";
        let namespace = read.manifest.namespace.as_deref();
        let namespace = namespace.map_or("NAMESPACE".into(), shell_word);
        Some(Left {
            pointer: repair.removals.first()?.clone(),
            reason: reason.into(),
            help: format!(
                "to have it fixed, pass --cluster, or name its namespace with --namespace={namespace}"
            ),
        })
    }
}

/// With `--images`, a UID stays if its image needs it, or can't be read.
pub fn for_image(
    read: &Read,
    offline: &Offline,
    strip: Strip,
    images: Option<&Images>,
) -> Option<Left> {
    let (images, namespace) = (images?, offline.namespace(&read.namespace));
    let needed = read.view(&read.json, |item| {
        engine::needed_uids(item, &namespace, &offline.facts, strip, images)
    });
    let needed = needed.ok()?.into_iter().next()?;
    let help = if needed.is_certain {
        "keep it with the Grant that `tenure grant --images` prints, or mend the image as `tenure check --images` says"
    } else {
        "make the image readable, or leave out --images"
    };
    Some(Left {
        pointer: needed.pointer,
        reason: needed.reason.into(),
        help: help.to_owned(),
    })
}

pub struct Caution<'a> {
    known_namespaces: KnownNamespaces<'a>,
    files: &'a [File],
    /// The canonical files with Flux's Kustomizations.
    flux_files: Vec<PathBuf>,
    images: Option<&'a Images>,
    /// Only a run that has something to edit pays for the search.
    surroundings: OnceLock<Surroundings<'a>>,
}

struct Surroundings<'a> {
    /// By the file's name on the command line.
    canonical_paths: HashMap<&'a str, PathBuf>,
    kustomizations: Kustomizations,
}

impl<'a> Caution<'a> {
    pub fn new(
        files: &'a [File],
        flux_files: Vec<PathBuf>,
        known_namespaces: KnownNamespaces<'a>,
        images: Option<&'a Images>,
    ) -> Self {
        Self {
            known_namespaces,
            files,
            flux_files,
            images,
            surroundings: OnceLock::new(),
        }
    }

    /// What speaks against a repair of the object that reaches the cluster.
    pub fn as_deployed(
        &self,
        read: &Read,
        repair: &Repair,
        offline: &Offline,
        strip: Strip,
    ) -> Option<Left> {
        for_image(read, offline, strip, self.images)
            .or_else(|| self.known_namespaces.objection(read, repair))
    }

    /// What the kustomizations around its file say against it.
    pub fn as_written(&self, read: &Read, repair: &Repair) -> Option<Left> {
        match self.role(read) {
            Some(role) => Some(about_kustomize(role, repair.removals.first()?)),
            None => self.for_replaced_image(read, repair),
        }
    }

    /// With `--images`, a UID stays if the image that was read is not the one that will run.
    fn for_replaced_image(&self, read: &Read, repair: &Repair) -> Option<Left> {
        self.images?;
        let pointer = (repair.removals.iter()).find(|pointer| pointer.ends_with("/runAsUser"))?;
        let kustomizations = &self.surroundings().kustomizations;
        let mut images =
            (read.json.split("\"image\":\"").skip(1)).filter_map(|rest| rest.split('"').next());
        let folder = images.find_map(|image| kustomizations.replacing(image))?;
        Some(Left {
            pointer: pointer.clone(),
            reason: "a kustomization replaces its image with one that may need it".into(),
            help: format!(
                "write a component instead: tenure fix --images {} --component-out DIR",
                as_argument(folder)
            ),
        })
    }

    fn surroundings(&self) -> &Surroundings<'a> {
        self.surroundings
            .get_or_init(|| Surroundings::of(self.files, &self.flux_files))
    }

    /// In a patch, a pod's UID that seems unused goes to the base's containers, and may be refused there.
    pub fn unjudged_in_patch(&self, read: &Read, pointer: &str) -> Option<Left> {
        let role = self
            .role(read)
            .filter(|role| matches!(role, Role::Patch(_) | Role::ComponentPatch(_)))?;
        Some(about_kustomize(role, pointer))
    }

    fn role(&self, read: &Read) -> Option<Role<'_>> {
        let surroundings = self.surroundings();
        let path = surroundings.canonical_paths.get(read.file.name.as_str())?;
        surroundings
            .kustomizations
            .role(path, read.manifest.name.as_deref().unwrap_or_default())
    }
}

fn about_kustomize(role: Role, pointer: &str) -> Left {
    const PATCH: &str =
        "this is a Kustomize patch, and removing a field could uncover the base's value";
    let (reason, folder) = match role {
        Role::Patch(folder) => (PATCH, folder),
        Role::ComponentPatch(_) => (PATCH, Path::new("OVERLAY")),
        Role::PatchedBase(folder) => (
            "a Kustomize overlay patches its security context or its volumes",
            folder,
        ),
        Role::PatchedByFlux(file) => {
            return Left {
                pointer: pointer.to_owned(),
                reason: "a Flux Kustomization patches its security context or its volumes".into(),
                help: format!(
                    "edit it by hand, together with the patch in {}",
                    as_argument(file)
                ),
            };
        }
        Role::Unknown(folder) => (
            "it may be a patch, as the kustomization above it can't be read",
            folder,
        ),
    };
    Left {
        pointer: pointer.to_owned(),
        reason: reason.into(),
        help: component_instead(folder),
    }
}

pub fn component_instead(folder: &Path) -> String {
    let folder = as_argument(folder);
    format!("write a component instead: tenure fix {folder} --component-out DIR")
}

impl<'a> Surroundings<'a> {
    fn of(files: &'a [File], flux_files: &[PathBuf]) -> Self {
        let mut canonical_paths = HashMap::new();
        let mut places = Vec::new();
        for file in files.iter().filter(|file| file.source.name != "-") {
            let Ok(path) = paths::canonical(&file.path) else {
                continue;
            };
            // A symbolic link may be a patch where it lies, or where it leads.
            let absolute = std::path::absolute(&file.path).ok();
            places.extend(absolute.and_then(|link| paths::canonical(link.parent()?).ok()));
            places.extend(path.parent().map(Path::to_owned));
            canonical_paths.insert(file.source.name.as_str(), path);
        }
        let files: Vec<&Path> = canonical_paths.values().map(PathBuf::as_path).collect();
        Self {
            kustomizations: Kustomizations::around(&places, flux_files, &files),
            canonical_paths,
        }
    }
}

/// A folder as one word of a command, relative to the working directory if it lies below that.
pub fn as_argument(folder: &Path) -> String {
    let here = paths::here().unwrap_or_default();
    let path = folder
        .strip_prefix(here)
        .map_or_else(|_| folder.to_owned(), |below| Path::new(".").join(below));
    shell_word(&paths::name(&path)).into_owned()
}
