//! The IDs and capabilities of a container's first process, as containerd and CRI-O set them.

use std::fmt;

use super::pod::AdmittedContainer;
use crate::model::IdRange;
use crate::model::image::{Account, Entry, Image};

/// In the order of their numbers.
const CAPABILITIES: &str = "CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID \
    SETPCAP LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER \
    SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE \
    SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN \
    SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE";
/// What both runtimes give a container by default, and what containerd adds to that.
const DEFAULTS: &str =
    "CHOWN DAC_OVERRIDE FOWNER FSETID KILL SETGID SETUID SETPCAP NET_BIND_SERVICE";
const CONTAINERD_DEFAULTS: &str = "NET_RAW SYS_CHROOT MKNOD AUDIT_WRITE SETFCAP";

/// What root needs to hand its files and its work over to another user.
pub(super) const HANDOVER: [&str; 3] = ["CHOWN", "SETGID", "SETUID"];

pub(super) const READ: u16 = 4;
pub(super) const WRITE: u16 = 2;
pub(super) const EXECUTE: u16 = 1;

/// A container's bounding set: the capabilities that any of its processes can have.
#[derive(Clone, Copy)]
pub(super) struct Bounding(u64);

impl Bounding {
    const ALL: Self = Self(u64::MAX);

    pub fn of(container: AdmittedContainer) -> Self {
        let context = &container.spec.security_context;
        if context.privileged {
            return Self::ALL;
        }
        let (add, drop) = (&context.capabilities.add, &context.capabilities.drop);
        let has_all = |names: &[String]| names.iter().any(|name| name.eq_ignore_ascii_case("ALL"));
        let start = if has_all(drop) {
            0
        } else if has_all(add) {
            Self::ALL.0
        } else if container.pod.is_on_openshift {
            bits(DEFAULTS.split(' '))
        } else {
            bits(DEFAULTS.split(' ').chain(CONTAINERD_DEFAULTS.split(' ')))
        };
        // containerd doesn't know a name that starts with `CAP_`, and so doesn't drop it.
        let dropped = drop
            .iter()
            .filter(|name| container.pod.is_on_openshift || !name.starts_with("CAP_"));
        Self((start | bits(add.iter().map(String::as_str))) & !bits(dropped.map(String::as_str)))
    }

    pub fn has(self, name: &str) -> bool {
        self.0 & bits([name]) != 0
    }

    pub fn lacks_for_handover(self) -> Vec<&'static str> {
        self.lacks(bits(HANDOVER))
    }

    /// The names of those in a set that it doesn't have.
    pub fn lacks(self, set: u64) -> Vec<&'static str> {
        let numbered = CAPABILITIES.split(' ').zip(0..);
        let missing = numbered.filter(|(_, number)| set & !self.0 & (1 << number) != 0);
        missing.map(|(name, _)| name).collect()
    }
}

fn bits<'a>(names: impl IntoIterator<Item = &'a str>) -> u64 {
    let bit = |name: &str| {
        let name = name.strip_prefix("CAP_").unwrap_or(name);
        let number = (CAPABILITIES.split(' ')).position(|known| known.eq_ignore_ascii_case(name));
        number.map_or(0, |number| 1 << number)
    };
    names.into_iter().fold(0, |set, name| set | bit(name))
}

#[derive(Clone)]
pub(super) struct Process {
    pub uid: i64,
    /// The first is its primary group.
    pub groups: Vec<i64>,
    pub bounding: Bounding,
    /// Whether it has the capabilities of its bounding set. Only root keeps them when it runs a program.
    is_capable: bool,
}

impl Process {
    /// `None` if the image decides on the UID, and doesn't tell it.
    pub fn of(container: AdmittedContainer, image: Option<&Image>) -> Option<Self> {
        let mut process = match container.uid() {
            Some(uid) => Self::with_uid(uid, image),
            None => Self::of_image(image?)?,
        };
        let pod = container.pod.context();
        if pod.supplemental_groups_policy == "Strict" {
            process.groups.truncate(1);
        }
        if let Some(group) = container.inherited(|context| context.run_as_group) {
            process.groups.splice(..1, [group]);
        }
        process.groups.extend(pod.fs_group);
        process.groups.extend(&pod.supplemental_groups);
        process.bounding = Bounding::of(container);
        Some(process)
    }

    /// The one that the image was built for.
    pub fn of_image(image: &Image) -> Option<Self> {
        let written = &image.config.user;
        let (user, group) = written.split_once(':').unwrap_or((written, ""));
        let mut process = Self::with_uid(uid_of(user, Some(image))?, Some(image));
        if let Some(group) = gid_of(group, Some(image)) {
            // The kubelet passes on only the user, so a runtime may take either group.
            process.groups.push(group);
        }
        Some(process)
    }

    /// A UID that `/etc/passwd` doesn't list is in group 0.
    pub fn with_uid(uid: i64, image: Option<&Image>) -> Self {
        let mut groups = vec![0];
        if let Some(account) = accounts(image).find(|account| i64::from(account.uid) == uid) {
            let all = image.and_then(Image::groups).unwrap_or_default().iter();
            let others = all.filter(|group| group.members.contains(&account.name));
            let gids = [account.gid]
                .into_iter()
                .chain(others.map(|group| group.gid));
            groups = gids.map(i64::from).collect();
        }
        Self {
            uid,
            groups,
            bounding: Bounding::ALL,
            is_capable: uid == 0,
        }
    }

    /// The runtime, as it runs the command. It has the container's IDs, and still its capabilities.
    pub fn as_runtime(&self) -> Self {
        Self {
            is_capable: true,
            ..self.clone()
        }
    }

    pub fn can(&self, capability: &str) -> bool {
        self.is_capable && self.bounding.has(capability)
    }

    /// Whether it has all of these permissions. A file with an ACL may give more than its mode shows.
    pub fn may(&self, wanted: u16, entry: &Entry) -> bool {
        let shift = if self.uid == i64::from(entry.uid) {
            6
        } else if self.groups.contains(&entry.gid.into()) {
            3
        } else {
            0
        };
        if (entry.mode >> shift) & wanted == wanted {
            return true;
        }
        let runs_file = wanted & EXECUTE != 0 && !entry.is_directory();
        if runs_file && entry.mode & 0o111 == 0 {
            return false;
        }
        entry.facts().is_some_and(|facts| facts.has_acl)
            || self.can("DAC_OVERRIDE")
            || (self.can("DAC_READ_SEARCH") && wanted & WRITE == 0 && !runs_file)
    }
}

impl fmt::Display for Process {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.uid {
            0 => formatter.write_str("root"),
            uid if IdRange::UNKNOWN.contains(uid) => formatter.write_str("the namespace's UID"),
            uid => write!(formatter, "UID {uid}"),
        }
    }
}

pub(super) fn accounts(image: Option<&Image>) -> impl Iterator<Item = &Account> {
    image.and_then(Image::users).unwrap_or_default().iter()
}

/// Of a number or a name. No name at all stands for root.
pub(super) fn uid_of(user: &str, image: Option<&Image>) -> Option<i64> {
    let listed = || accounts(image).find(|account| account.name == user);
    let uid = user.parse().ok().or_else(|| Some(listed()?.uid.into()));
    uid.or(matches!(user, "" | "root").then_some(0))
}

pub(super) fn gid_of(group: &str, image: Option<&Image>) -> Option<i64> {
    let listed = || image?.groups()?.iter().find(|listed| listed.name == group);
    let gid = group.parse().ok().or_else(|| Some(listed()?.gid.into()));
    gid.or((group == "root").then_some(0))
}
