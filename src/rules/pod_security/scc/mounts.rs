//! How a pod's containers mount its volumes.

use std::collections::BTreeMap;

use super::Subject;
use crate::object::{List, Text, VolumeMount, parse};

pub struct Mounts<'a> {
    /// By volume, whether every mount of it is read-only. `None` if some can't be read.
    read_only: Option<BTreeMap<Text<'a>, bool>>,
    /// An operator may mount a volume that its object only declares.
    may_get_more: bool,
}

impl<'a> Mounts<'a> {
    pub fn of(pod: &Subject<'a>) -> Self {
        let read = || {
            let mut read_only = BTreeMap::new();
            for json in pod
                .containers
                .iter()
                .filter_map(|(_, own)| own.volume_mounts)
            {
                for mount in parse::<List<VolumeMount>>(json.get(), "").ok()?.iter() {
                    *read_only.entry(mount.name.clone()).or_insert(true) &=
                        mount.read_only == Some(true);
                }
            }
            Some(read_only)
        };
        Self {
            read_only: read(),
            may_get_more: pod.is_embedded(),
        }
    }

    pub fn is_read_only(&self, volume: &str) -> bool {
        let of_volume = |all: &BTreeMap<Text, bool>| all.get(volume).copied();
        let known = self.read_only.as_ref();
        known.is_some_and(|all| of_volume(all).unwrap_or(!self.may_get_more))
    }
}
