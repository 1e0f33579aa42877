//! The files that a container sees: its image's, with the pod's volumes mounted over them.

use super::pod::{AdmittedContainer, Mount, Volume};
use super::process::{EXECUTE, Process};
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
    container: AdmittedContainer<'a>,
    /// By the paths that they end up at, once the image's symlinks are followed.
    mounts: Vec<(String, &'a Mount)>,
    pub working_dir: &'a str,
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
        let mounts = container.spec.volume_mounts.iter();
        let written = [&container.spec.working_dir, &image.config.working_dir];
        let working_dir = written.into_iter().find(|path| !path.is_empty());
        Self {
            image,
            container,
            mounts: mounts
                .map(|mount| (real_path(image, &mount.mount_path), mount))
                .collect(),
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
        if self.mount_over(path).is_some() {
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
                if self.is_mounted(&first) || self.is_reached_by_link(path, &first) =>
            {
                Lookup::Mounted
            }
            Err(_) => Lookup::Missing,
        }
    }

    /// Whether a link leads into a folder that only a mount below it brings about.
    fn is_reached_by_link(&self, path: &str, missing: &str) -> bool {
        let real = real_path(self.image, &self.absolute(path));
        self.has_mount_below(missing) && (!is_within(&real, missing) || path.contains(".."))
    }

    fn is_mounted(&self, real_path: &str) -> bool {
        let own = self.mounts.iter().map(|(path, _)| path.as_str());
        (own.chain(RUNTIME_MOUNTS)).any(|mount| is_within(real_path, mount))
    }

    pub fn has_mount_below(&self, real_path: &str) -> bool {
        (self.mounts.iter()).any(|(mount, _)| is_within(mount, real_path))
    }

    /// The pod's mount that a path is in, its volume, and whether the path is its top.
    pub fn mount_over(&self, path: &str) -> Option<(&'a Mount, Option<&'a Volume>, bool)> {
        let path = real_path(self.image, &self.absolute(path));
        let over = self.mounts.iter().filter(|(top, _)| is_within(&path, top));
        let (top, mount) = over.max_by_key(|(top, _)| top.len())?;
        Some((mount, self.container.pod.volume(&mount.name), *top == path))
    }

    pub fn has_writable_mount(&self) -> bool {
        self.mounts.iter().any(|(_, mount)| self.is_writable(mount))
    }

    pub fn is_in_writable_mount(&self, path: &str) -> bool {
        self.mount_over(path)
            .is_some_and(|(mount, ..)| self.is_writable(mount))
    }

    fn is_writable(&self, mount: &Mount) -> bool {
        let is_projected = |volume: &Volume| {
            volume.config_map.is_some() || volume.secret.is_some() || volume.projected.is_some()
        };
        !mount.read_only && !(self.container.pod.volume(&mount.name)).is_some_and(is_projected)
    }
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
