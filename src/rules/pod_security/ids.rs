//! The IDs that a pod has today, against those that an SCC would give it.

use std::collections::{BTreeMap, BTreeSet};

use super::scc::{FieldDefault, Outcome, Place, Subject};
use crate::model::{Class, Example, Input, Rule};
use crate::object::{Container, LinuxUser, PodStatus, SecurityContext};
use crate::text::{list, quote, shorten, stable_digest};

pub const ID_CHANGE: &Rule = &Rule {
    id: "scc/id-change",
    class: Class::PodSecurity,
    what: "A stored workload whose IDs would change under `enforce`, or aren't known (warning)",
    why: "An image may work only as its own user. The pod is admitted, and then crashes or can't \
          write. Today's IDs come from the pod's status, which the kubelet fills in.",
    fix: "Run `tenure adopt -n NAMESPACE`, which makes a Grant that keeps them. Or make the image \
          work under any UID, and set one from the namespace's range.",
    example: Example {
        input: Input::Audit,
        config: &[],
        diff: &[
            "- status: {containerStatuses: [{name: app, user: {linux: {uid: 999, gid: 999}}}]}",
            "+ spec: {securityContext: {runAsUser: 1000650000}}",
        ],
    },
    upstream: None,
};

/// The fields of a security context in which an SCC may give IDs.
pub const ID_FIELDS: [&str; 4] = ["runAsUser", "runAsGroup", "fsGroup", "supplementalGroups"];

/// One container of a workload. With another image it may have another user.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ContainerKey {
    name: Box<str>,
    image_digest: Box<str>,
}

impl ContainerKey {
    fn of(container: &Container) -> Self {
        Self {
            name: shorten(&container.name, 63).into(),
            image_digest: stable_digest(&container.image).into(),
        }
    }
}

/// What the containers of one workload's pods run as.
#[derive(Default)]
pub struct Users {
    uids: BTreeMap<ContainerKey, BTreeSet<i64>>,
    gids: BTreeMap<ContainerKey, BTreeSet<i64>>,
    fs_groups: BTreeSet<Option<i64>>,
    /// The UIDs in the specs of the pods that Tenure admitted, by the container's name. `None` if it has none there.
    admitted_uids: BTreeMap<Box<str>, BTreeSet<Option<i64>>>,
}

impl Users {
    /// `is_settled` if Tenure admitted the pod, and would give it nothing more.
    pub fn add(&mut self, pod: &Subject, status: &PodStatus, is_settled: bool) {
        let is_running = !status.is_finished();
        if is_running {
            self.fs_groups.insert(written_fs_group(pod));
        }
        let reported: BTreeMap<&str, LinuxUser> = status.users().collect();
        for &(place, container) in &pod.containers {
            let user = reported.get(container.name.as_str());
            let uid = user.map(|user| user.uid).or(written_uid(pod, place));
            let gid = user.map(|user| user.gid).or(written_gid(pod, place));
            let key = ContainerKey::of(container);
            if is_settled && is_running {
                let admitted = self.admitted_uids.entry(key.name.clone()).or_default();
                admitted.insert(written_uid(pod, place));
            }
            self.uids.entry(key.clone()).or_default().extend(uid);
            self.gids.entry(key).or_default().extend(gid);
        }
    }

    /// Empty if it isn't known.
    pub fn uids(&self, container: &Container) -> Vec<i64> {
        ids_of(&self.uids, &ContainerKey::of(container))
    }

    pub fn gids(&self, container: &Container) -> Vec<i64> {
        ids_of(&self.gids, &ContainerKey::of(container))
    }

    /// Whether an admission gave or left it a UID, so that it doesn't run as its image's user.
    pub fn has_given_uid(&self, container: &Container) -> bool {
        !self.given_uids(&ContainerKey::of(container)).is_empty()
    }

    fn given_uids(&self, container: &ContainerKey) -> Vec<i64> {
        let uids = self.admitted_uids.get(&container.name).into_iter();
        uids.flatten().flatten().copied().collect()
    }
}

fn ids_of(ids: &BTreeMap<ContainerKey, BTreeSet<i64>>, key: &ContainerKey) -> Vec<i64> {
    ids.get(key).into_iter().flatten().copied().collect()
}

/// A container's own value, or else its pod's.
pub fn inherited<T>(
    pod: &Subject,
    place: Place,
    field: impl Fn(&SecurityContext) -> Option<T>,
) -> Option<T> {
    [place, Place::Pod]
        .into_iter()
        .find_map(|place| field(pod.context(place)?))
}

pub fn written_uid(pod: &Subject, place: Place) -> Option<i64> {
    inherited(pod, place, |context| context.run_as_user)
}

pub fn written_gid(pod: &Subject, place: Place) -> Option<i64> {
    inherited(pod, place, |context| context.run_as_group)
}

fn written_fs_group(pod: &Subject) -> Option<i64> {
    pod.context(Place::Pod)?.fs_group
}

/// What an SCC does to a pod's identity. Whether that changes anything depends on its [`Users`].
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    User {
        container: ContainerKey,
        written: Option<i64>,
        new: i64,
    },
    Group {
        container: ContainerKey,
        new: i64,
    },
    /// A template's container gets no UID, though its pods may have got one.
    ImageUser(ContainerKey),
    /// It keeps its image's user, and gets `runAsNonRoot`.
    NonRoot(ContainerKey),
    /// It loses all capabilities, and has the UID 0 or else its image's user.
    NoCapabilities {
        container: ContainerKey,
        is_root: bool,
    },
    /// A template has this even if it keeps what it has written, as its pods may have got another.
    FsGroup {
        written: Option<i64>,
        new: Option<i64>,
    },
}

impl Effect {
    pub fn all(pod: &Subject, outcome: &Outcome) -> Vec<Self> {
        let defaults: BTreeMap<(Place, &str), &FieldDefault> = (outcome.defaults.iter())
            .map(|default| ((default.place, default.field), default))
            .collect();
        let default = |place, field| defaults.get(&(place, field))?.value.as_i64();
        let removed: BTreeSet<(Place, &str)> = (outcome.removals.iter())
            .map(|removal| (removal.place, removal.field.field()))
            .collect();
        let uid_at = |place| {
            if removed.contains(&(place, "runAsUser")) {
                return default(place, "runAsUser");
            }
            default(place, "runAsUser").or_else(|| pod.context(place)?.run_as_user)
        };
        let dropping: BTreeSet<Place> = (outcome.defaults.iter())
            .filter(|default| drops_all_capabilities(default))
            .map(|default| default.place)
            .collect();

        let is_template = !pod.path.is_empty();
        let mut effects = Vec::new();
        for &(place, container) in &pod.containers {
            let key = || ContainerKey::of(container);
            let written = written_uid(pod, place);
            let uid = uid_at(place).or_else(|| uid_at(Place::Pod));
            if is_template && uid.is_none() {
                effects.push(Self::ImageUser(key()));
            }
            match uid {
                Some(new) if uid != written => effects.push(Self::User {
                    container: key(),
                    written,
                    new,
                }),
                None if defaults.contains_key(&(place, "runAsNonRoot")) => {
                    effects.push(Self::NonRoot(key()));
                }
                None | Some(0) if dropping.contains(&place) => effects.push(Self::NoCapabilities {
                    container: key(),
                    is_root: uid.is_some(),
                }),
                _ => {}
            }
            if let Some(new) = default(place, "runAsGroup") {
                let container = key();
                effects.push(Self::Group { container, new });
            }
        }
        let written = written_fs_group(pod);
        let new = default(Place::Pod, "fsGroup").or(written);
        if (is_template || new != written) && (written.is_some() || has_own_volume(pod)) {
            effects.push(Self::FsGroup { written, new });
        }
        effects
    }

    /// Whether it replaces an ID that the pod has written.
    pub fn overwrites(&self) -> bool {
        match self {
            Self::User { written, .. } => written.is_some(),
            Self::FsGroup { written, new } => written.is_some() && written != new,
            _ => false,
        }
    }

    /// Whether a template's next pods get other IDs than Tenure gave its last, as when a grant has come or gone.
    pub fn drifts(&self, users: &Users) -> bool {
        match self {
            Self::User { container, new, .. } => {
                let mut admitted = users
                    .admitted_uids
                    .get(&container.name)
                    .into_iter()
                    .flatten();
                admitted.any(|uid| *uid != Some(*new)) && ids_of(&users.uids, container) != [*new]
            }
            Self::ImageUser(_) => self.change(users).is_some(),
            Self::FsGroup { .. } => !users.admitted_uids.is_empty() && self.change(users).is_some(),
            _ => false,
        }
    }

    /// In words. `None` if it is sure to leave the pod as it is.
    pub fn change(&self, users: &Users) -> Option<String> {
        let of = |key: &ContainerKey, text| Some(format!("container {} {text}", quote(&key.name)));
        let today = |ids: &[i64], prefix: &str, noun: &str| match ids {
            [] => format!("runs as its image's {noun}, which isn't known"),
            _ => format!("runs as {prefix}{} today", list(ids)),
        };
        match self {
            Self::User {
                container,
                written,
                new,
            } => {
                let mut uids = ids_of(&users.uids, container);
                if uids.is_empty() {
                    uids = users.given_uids(container);
                }
                if uids.is_empty() {
                    uids.extend(written);
                }
                if uids == [*new] {
                    return None;
                }
                let today = today(&uids, "", "user");
                of(container, format!("{today}, and would run as {new}"))
            }
            Self::Group { container, new } => {
                let gids = ids_of(&users.gids, container);
                if gids == [*new] {
                    return None;
                }
                let today = today(&gids, "group ", "group");
                of(container, format!("{today}, and would run as group {new}"))
            }
            Self::ImageUser(container) => {
                let uids = users.given_uids(container);
                if uids.is_empty() {
                    return None;
                }
                let today = today(&uids, "", "user");
                of(
                    container,
                    format!("{today}, and would run as its image's user"),
                )
            }
            Self::NonRoot(container) => {
                let today = today(&ids_of(&users.uids, container), "", "user");
                let fate = "would get runAsNonRoot, which refuses root and a USER that is a name";
                of(container, format!("{today}, and {fate}"))
            }
            Self::NoCapabilities { container, is_root } => {
                let uids = if *is_root {
                    vec![0]
                } else {
                    ids_of(&users.uids, container)
                };
                if !uids.is_empty() && !uids.contains(&0) {
                    return None;
                }
                let today = today(&uids, "", "user");
                of(
                    container,
                    format!("{today}, and would lose root's capabilities"),
                )
            }
            Self::FsGroup { written, new } => {
                let other = if users.fs_groups.is_empty() {
                    Some(written).filter(|own| *own != new)
                } else {
                    users.fs_groups.iter().find(|own| *own != new)
                };
                let new = new.map_or_else(|| "none".to_owned(), |group| group.to_string());
                Some(match other? {
                    Some(group) => format!("its fsGroup is {group} today, and would be {new}"),
                    None => format!("it has no fsGroup today, and would get {new}"),
                })
            }
        }
    }
}

pub fn drops_all_capabilities(default: &FieldDefault) -> bool {
    let dropped = match default.field {
        "capabilities" => default.value.get("drop"),
        "capabilities/drop" | "capabilities/drop/-" => Some(&default.value),
        _ => None,
    };
    dropped.is_some_and(|names| match names.as_array() {
        Some(names) => names.iter().any(|name| name == "ALL"),
        None => names == "ALL",
    })
}

/// An `fsGroup` changes the group and the mode of volumes' files. The account's token doesn't mind.
fn has_own_volume(pod: &Subject) -> bool {
    pod.has_persistent_volume()
        || pod.spec.volumes.iter().any(|volume| {
            let name = volume.get("name").map_or("", |name| name.get());
            !name.starts_with("\"kube-api-access-")
        })
}
