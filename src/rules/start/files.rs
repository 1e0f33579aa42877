//! The files that a container sees: its image's, with the pod's volumes mounted over them.

use std::collections::{BTreeMap, BTreeSet};

use super::pod::AdmittedContainer;
use super::process::{EXECUTE, Process};
use super::spec::{Mount, Volume};
use crate::model::image::{Image, Located, Unresolved};
use crate::text::quote;

/// What every runtime mounts.
const RUNTIME_MOUNTS: [&str; 8] = [
    "/dev",
    "/proc",
    "/sys",
    "/etc/hosts",
    "/etc/hostname",
    "/etc/resolv.conf",
    "/run/secrets",
    "/var/run/secrets",
];
/// Linux looks up no longer path.
const MAX_PATH_BYTES: usize = 4096;

pub(super) struct Files<'a> {
    image: &'a Image,
    /// By the paths that they end up at, once the image's symlinks are followed.
    mounts: BTreeMap<String, Mounted<'a>>,
    /// The image's volumes, by such paths too.
    volumes: BTreeSet<String>,
    /// The kubelet mounts a file there.
    message_path: String,
    pub working_dir: &'a str,
    pub has_writable_mount: bool,
}

/// One of the pod's mounts.
#[derive(Clone, Copy)]
pub(super) struct Mounted<'a> {
    pub mount: &'a Mount,
    /// `None` for one of a StatefulSet's claims.
    pub volume: Option<&'a Volume>,
    /// Whether the path that was asked about is the mount's own, and not one below it.
    pub is_top: bool,
}

impl Mounted<'_> {
    pub fn is_projected(self) -> bool {
        self.volume.and_then(Volume::projection).is_some()
    }

    pub fn is_writable(self) -> bool {
        !self.mount.read_only && !self.is_projected()
    }

    pub fn is_claim(self) -> bool {
        (self.volume).is_none_or(|volume| volume.persistent_volume_claim.is_some())
    }

    /// Whether each pod gets an empty one.
    pub fn is_new(self) -> bool {
        (self.volume).is_some_and(|volume| volume.empty_dir.is_some() || volume.ephemeral.is_some())
    }
}

pub(super) enum Lookup<'a> {
    Found(Located<'a>),
    /// A mount decides what is there.
    Mounted,
    Missing,
    /// The process may not search this folder on the way.
    Blocked(Located<'a>),
}

impl<'a> Files<'a> {
    pub fn new(container: AdmittedContainer<'a>, image: &'a Image) -> Self {
        let spec = container.spec;
        let mounts = spec.volume_mounts.iter().map(|mount| {
            let mounted = Mounted {
                mount,
                volume: container.pod.volume(&mount.name),
                is_top: true,
            };
            (real_path(image, &mount.mount_path), mounted)
        });
        let mounts: BTreeMap<String, Mounted> = mounts.collect();
        let volumes = image.config.volumes.iter();
        let written = [&spec.working_dir, &image.config.working_dir];
        let working_dir = written.into_iter().find(|path| !path.is_empty());
        Self {
            image,
            has_writable_mount: mounts.values().any(|mounted| mounted.is_writable()),
            mounts,
            volumes: volumes.map(|path| real_path(image, path)).collect(),
            message_path: real_path(image, &spec.termination_message_path),
            working_dir: working_dir.map_or("/", String::as_str),
        }
    }

    pub fn absolute(&self, path: &str) -> String {
        if path.starts_with('/') {
            return path.to_owned();
        }
        let path = path.strip_prefix("./").unwrap_or(path);
        format!("{}/{path}", self.working_dir.trim_end_matches('/'))
    }

    pub fn look_up(&self, path: &str, process: &Process) -> Lookup<'a> {
        let resolution = self.image.resolve(&self.absolute(path));
        // The runtime enters the working directory as root, so the folders above it don't count.
        let start = (!path.starts_with('/')).then(|| real_path(self.image, self.working_dir));
        let is_above_start = |folder: &str| {
            (start.as_deref()).is_some_and(|start| start != folder && is_within(start, folder))
        };
        let real = real_path(self.image, &self.absolute(path));
        if self.is_mounted(&real) {
            return Lookup::Mounted;
        }
        for folder in resolution.passed {
            if self.is_mounted(&folder.path) {
                return Lookup::Mounted;
            }
            if !process.may(EXECUTE, folder.entry) && !is_above_start(&folder.path) {
                return Lookup::Blocked(folder);
            }
        }
        match resolution.target {
            Ok(found) if self.is_mounted(&found.path) => Lookup::Mounted,
            Ok(found) => Lookup::Found(found),
            // The runtime makes the folders that lead to a mount.
            Err(Unresolved::Missing(first))
                if self.is_mounted(&first) || self.is_reached_by_link(path, &real, &first) =>
            {
                Lookup::Mounted
            }
            Err(_) => Lookup::Missing,
        }
    }

    /// Whether a link leads into a folder that only a mount below it brings about.
    fn is_reached_by_link(&self, path: &str, real_path: &str, missing: &str) -> bool {
        self.has_mount_below(missing) && (!is_within(real_path, missing) || path.contains(".."))
    }

    fn is_mounted(&self, real_path: &str) -> bool {
        self.is_from_runtime(real_path)
            || upwards(real_path).any(|top| self.mounts.contains_key(top))
    }

    /// Whether a path is in a mount that is not among the pod's own.
    pub fn is_from_runtime(&self, real_path: &str) -> bool {
        (real_path == self.message_path && real_path != "/")
            || upwards(real_path).any(|top| RUNTIME_MOUNTS.contains(&top))
    }

    /// Whether the pod has a mount at a folder, or in it.
    pub fn has_mount_below(&self, real_path: &str) -> bool {
        let next = self.mounts.range(as_folder(real_path)..).next();
        self.mounts.contains_key(real_path)
            || next.is_some_and(|(top, _)| is_within(top, real_path))
    }

    /// The same for the image's volumes.
    pub fn has_volume_below(&self, real_path: &str) -> bool {
        let next = self.volumes.range(as_folder(real_path)..).next();
        self.is_volume(real_path) || next.is_some_and(|top| is_within(top, real_path))
    }

    pub fn is_volume(&self, real_path: &str) -> bool {
        self.volumes.contains(real_path)
    }

    pub fn is_in_volume(&self, real_path: &str) -> bool {
        upwards(real_path).any(|path| self.is_volume(path))
    }

    /// The pod's mount that a path is in.
    pub fn mount_over(&self, path: &str) -> Option<Mounted<'a>> {
        let path = real_path(self.image, &self.absolute(path));
        let (top, mounted) = upwards(&path).find_map(|top| self.mounts.get_key_value(top))?;
        Some(Mounted {
            is_top: *top == path,
            ..*mounted
        })
    }

    pub fn has_writable_claim(&self) -> bool {
        (self.mounts.values()).any(|mounted| mounted.is_claim() && mounted.is_writable())
    }
}

/// An absolute path, and then each folder above it.
pub(super) fn upwards(path: &str) -> impl Iterator<Item = &str> {
    let above = path.rmatch_indices('/');
    let above = above.filter_map(|(index, _)| path.get(..index.max(1)));
    [path].into_iter().chain(above)
}

/// With a last `/`. In order, all that a folder holds comes right after that.
fn as_folder(path: &str) -> String {
    format!("{}/", path.trim_end_matches('/'))
}

pub(super) fn is_within(path: &str, folder: &str) -> bool {
    let rest = path.strip_prefix(folder.trim_end_matches('/'));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The path without symlinks, as far as the image has it.
pub(super) fn real_path(image: &Image, path: &str) -> String {
    if path.len() > MAX_PATH_BYTES {
        return path.to_owned();
    }
    let mut real = String::new();
    let mut is_there = true;
    for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
        real.truncate(real.trim_end_matches('/').len());
        real.extend(["/", name]);
        match is_there.then(|| image.resolve(&real).target) {
            Some(Ok(found)) => real = found.path,
            _ => is_there = false,
        }
    }
    if real.is_empty() {
        "/".to_owned()
    } else {
        real
    }
}

/// The evidence, such as `"/data" (owner 999:999, mode 755)`.
pub(super) fn describe(Located { path, entry }: &Located) -> String {
    let (uid, gid, mode) = (entry.uid, entry.gid, entry.mode);
    format!("{} (owner {uid}:{gid}, mode {mode:o})", quote(path))
}
