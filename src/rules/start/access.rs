//! Who owns a path in a container, whether the container can write there, and how to let it.

use super::files::{Lookup, Mounted, describe};
use super::folders::holds_no_files;
use super::launch::{Launch, Scope};
use super::process::{EXECUTE, Process, WRITE, accounts};
use crate::model::image::Located;
use crate::text::{quote, shell_word};

pub(super) const WRITE_ELSEWHERE: &str =
    "have it write to another folder, and mount an emptyDir there";

/// A file or a folder that must be writable, and isn't.
pub(super) struct Closed {
    /// The path at which a mount would mend it.
    pub path: String,
    pub problem: String,
    pub help: String,
}

impl Launch<'_> {
    /// Replaces the variable at the start of a path. `None` if its value isn't known.
    pub fn expand(&self, path: &str) -> Option<String> {
        let Some(reference) = path.strip_prefix('$') else {
            return Some(path.to_owned());
        };
        let (name, rest) = reference.split_at(reference.find('/').unwrap_or(reference.len()));
        // For a UID with no account, runc sets `/`, and CRI-O the working directory.
        let home = || match accounts(Some(self.image))
            .find(|own| i64::from(own.uid) == self.process.uid)
        {
            Some(account) => &*account.home,
            None if self.container.pod.is_on_openshift => self.files.working_dir,
            None => "/",
        };
        let value = match self.container.variable(name) {
            Some(value) => value.is_known.then_some(&*value.text)?,
            None if !self.container.spec.env_from.is_empty() => return None,
            None => (self.image.config.variable(name)).or_else(|| (name == "HOME").then(home))?,
        };
        let value = if rest.is_empty() {
            value
        } else {
            value.trim_end_matches('/')
        };
        Some([value, rest].concat()).filter(|path| path.starts_with('/'))
    }

    /// The top of a new volume is root's, whatever the pod's `fsGroup`.
    pub fn owner_of(&self, path: &str) -> Option<i64> {
        if let Some(volume) = self.volume_over_mount(path) {
            return Some(volume.entry.uid.into());
        }
        if let Some(mounted) = self.files.mount_over(path) {
            let may_be_new = self.scope == Scope::All && mounted.is_claim();
            return (mounted.is_top && (mounted.is_new() || may_be_new)).then_some(0);
        }
        match self.files.look_up(path, self.process) {
            Lookup::Found(file) => Some(file.entry.uid.into()),
            _ => None,
        }
    }

    /// Such as `belongs to UID 0 and not to UID 999`.
    pub fn describe_owner(&self, path: &str, owner: i64) -> String {
        let is_on_claim = self.files.mount_over(path).is_some_and(Mounted::is_claim);
        let is_guess = is_on_claim && self.volume_over_mount(path).is_none();
        let when = if is_guess { "on a new claim " } else { "" };
        format!("{when}belongs to UID {owner} and not to {}", self.process)
    }

    /// containerd leaves out one of the image's volumes only for a mount at that very path.
    pub fn volume_over_mount(&self, path: &str) -> Option<Located<'_>> {
        if self.files.mount_over(path)?.is_top || self.container.pod.is_on_openshift {
            return None;
        }
        let folder = self.image.resolve(path).target.ok()?;
        self.files.is_volume(&folder.path).then_some(folder)
    }

    /// containerd mounts a folder of its own over each of the image's volumes, and CRI-O doesn't.
    pub fn is_read_only(&self, path: &str) -> bool {
        self.container
            .spec
            .security_context
            .read_only_root_filesystem
            && (self.container.pod.is_on_openshift || !self.files.is_in_volume(path))
    }

    /// `None` if the container can write to the target, or if even the image's own user can't.
    /// `new_folder` is what it means to make there.
    pub fn check_access(
        &self,
        own: &Process,
        target: &Located,
        new_folder: Option<&str>,
    ) -> Option<Closed> {
        let process = self.process;
        let wanted = if target.entry.is_directory() {
            WRITE | EXECUTE
        } else {
            WRITE
        };
        // The new folder may be in `$HOME`, which for the image's own user is elsewhere.
        if !own.may(wanted, target.entry) && new_folder.is_none() {
            return None;
        }
        let path = new_folder.unwrap_or(&target.path).to_owned();
        let mount = if new_folder.is_some() || path == "/run" || holds_no_files(target.entry) {
            mount_at(&path)
        } else if is_system_folder(&path) {
            WRITE_ELSEWHERE.to_owned()
        } else if target.entry.is_directory() {
            mount_at(&path) + ", with a copy of any files that it needs there"
        } else {
            format!("mount a writable copy of {}", quote(&path))
        };
        if self.is_read_only(&target.path) {
            let problem = format!(
                "{} is on its read-only root filesystem",
                quote(&target.path)
            );
            return Some(Closed {
                path,
                problem,
                help: mount,
            });
        }
        let word = shell_word(&path);
        let rebuild = match self.files.look_up(&target.path, process) {
            Lookup::Blocked(above) => {
                let help = format!("in the image, run: chmod a+x {}", shell_word(&above.path));
                let problem = format!("{process} may not enter {}", describe(&above));
                return Some(Closed {
                    path,
                    problem,
                    help,
                });
            }
            _ if process.may(wanted, target.entry) => return None,
            _ if new_folder.is_some() => format!("install -d -g 0 -m 775 {word}"),
            _ if is_system_folder(&path) => format!("chgrp 0 {word} && chmod g=u {word}"),
            _ => format!("chgrp -R 0 {word} && chmod -R g=u {word}"),
        };
        let mut in_group = process.clone();
        in_group.groups.push(0);
        let rebuild = match (
            process.groups.contains(&0),
            in_group.may(wanted, target.entry),
        ) {
            (true, _) => format!("in the image, run: {rebuild}"),
            (false, true) => "add 0 to the pod's supplementalGroups".to_owned(),
            (false, false) => {
                format!("add 0 to the pod's supplementalGroups, and in the image, run: {rebuild}")
            }
        };
        Some(Closed {
            problem: format!("{process} may not write to {}", describe(target)),
            help: match &*path {
                "/" => "write to a folder that is meant for it, such as /tmp".to_owned(),
                _ => format!("{mount}; or {rebuild}"),
            },
            path,
        })
    }
}

pub(super) fn mount_at(path: &str) -> String {
    format!("mount an emptyDir or a claim at {}", quote(path))
}

/// No advice should open all that one of these holds.
pub(super) fn is_system_folder(path: &str) -> bool {
    "/bin /etc /opt /run /usr /usr/bin /usr/local /usr/local/bin /var /var/lib"
        .split(' ')
        .any(|own| own == path)
}
