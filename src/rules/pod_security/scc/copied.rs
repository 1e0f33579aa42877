//! Recognises the IDs that a stored pod was given, when it is restored or copied elsewhere.
//!
//! Such a pod still has the annotation `openshift.io/scc`, and that SCC tells which fields came from
//! the old namespace. Anyone can write the annotation, and gains nothing by it: a refused ID is only
//! ever replaced with an allowed one, as if it had been left out.

use super::{Place, Subject, mesh};
use crate::facts::Facts;
use crate::model::scc::{GroupStrategy, Spec, Strategy};
use crate::model::{Block, IdRange, Ranges, names};

/// Which of a pod's fields came from its old namespace.
#[derive(Clone, Copy)]
#[allow(
    clippy::struct_excessive_bools,
    reason = "an SCC has a strategy for each field"
)]
pub struct OldIds {
    /// `None` unless its UIDs did. Otherwise the lowest of them, leaving out a mesh's.
    first_uid: Option<i64>,
    fs_group: bool,
    supplemental_groups: bool,
    pub level: bool,
    /// An administrator chose the old range, so its IDs need not be from the pool.
    is_outside_pool: bool,
}

impl OldIds {
    pub fn of(pod: &Subject, ranges: &Ranges, facts: &Facts) -> Option<Self> {
        // OpenShift refuses such a pod before Tenure sees it.
        if !facts.settings.profile.extends_sccs() || pod.is_running() {
            return None;
        }
        // Of an SCC that this cluster lacks, assume that it took every ID from the namespace.
        let scc = facts
            .sccs
            .get(pod.meta.annotation(names::SCC)?)
            .map(|scc| &scc.spec);
        let mut old = Self {
            first_uid: None,
            fs_group: scc.is_none_or(|scc| takes_groups(&scc.fs_group)),
            supplemental_groups: scc.is_none_or(|scc| takes_groups(&scc.supplemental_groups)),
            level: scc.is_none_or(takes_level),
            is_outside_pool: false,
        };
        // A stored pod has all its defaults. Its level shows that it is from elsewhere, and its
        // `fsGroup` where the range was.
        if let (Some(_), Some(context)) = (scc, pod.context(Place::Pod)) {
            let level = context
                .se_linux_options
                .as_ref()
                .map_or("", |options| options.level.as_str());
            let has_other_level = !level.is_empty() && level != ranges.level;
            let has_own_group = context
                .fs_group
                .is_some_and(|group| Block::containing(group).is_none());
            old.is_outside_pool =
                (has_other_level || !old.level) && (has_own_group || !old.fs_group);
        }
        if scc.is_none_or(takes_uids) {
            let contexts = pod
                .contexts()
                .filter(|(place, _)| !mesh::owns_uid_at(pod, *place));
            let lowest = contexts
                .filter_map(|(_, context)| context.run_as_user)
                .filter(|uid| old.holds(*uid))
                .min();
            old.first_uid = Some(lowest.unwrap_or(0));
        }
        Some(old)
    }

    fn holds(self, id: i64) -> bool {
        id > 0 && (self.is_outside_pool || Block::containing(id).is_some())
    }

    pub fn has_fs_group(self, group: i64) -> bool {
        self.fs_group && self.holds(group)
    }

    pub fn has_supplemental_group(self, group: i64) -> bool {
        self.supplemental_groups && self.holds(group)
    }

    /// The UID in `range` that takes the place of an old one. UIDs keep their distance where it fits.
    pub fn new_uid(self, pod: &Subject, place: Place, uid: i64, range: IdRange) -> Option<i64> {
        if !self.holds(uid) {
            return None;
        }
        let first = self.first_uid?;
        if mesh::owns_uid_at(pod, place) {
            // Istio takes the last UID of whichever namespace it is in. Any other is the mesh's own choice.
            let is_istio = pod
                .container(place)
                .is_none_or(|container| mesh::is_istio(&container.name));
            return (is_istio && uid != mesh::ISTIO_UID && range.min < range.max)
                .then_some(range.max);
        }
        let moved = range.min.saturating_add(uid - first);
        Some(if range.contains(moved) {
            moved
        } else {
            range.min
        })
    }
}

fn takes_uids(scc: &Spec) -> bool {
    let user = &scc.run_as_user;
    user.r#type == Some(Strategy::MustRunAsRange)
        && user.uid_range_min.zip(user.uid_range_max).is_none()
}

fn takes_groups(strategy: &GroupStrategy) -> bool {
    strategy.r#type == Some(Strategy::MustRunAs) && strategy.ranges.is_empty()
}

fn takes_level(scc: &Spec) -> bool {
    let context = &scc.se_linux_context;
    context.r#type == Some(Strategy::MustRunAs) && context.se_linux_options.level.is_empty()
}
