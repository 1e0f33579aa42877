//! A pod with `hostUsers: false` can only use the IDs that its user namespace maps.
//!
//! OpenShift overlooks that, and gives such a pod IDs from the namespace's range, with which it never
//! starts. On Kubernetes that SCC is passed over, so the pod gets `restricted-v3`.

use super::{Check, Evaluation, Explanation, Place, groups, host_namespaces, run_as_user};
use crate::model::grant::{Allow, Allowance};
use crate::model::scc::Spec;
use crate::model::{IdRange, Ranges};
use crate::rules::pod_security::scc::Subject;

/// The kubelet maps 65,536 IDs for each pod.
pub const MAX_MAPPED_ID: i64 = 65_535;

/// The lowest ID of `restricted-v3`, and what a suggested Grant gives in place of an unmappable one.
const FIRST_USER_ID: i64 = 1_000;

pub const CHECK: Check = Check {
    apply,
    ..host_namespaces::USERS
};

fn apply(evaluation: &mut Evaluation) {
    if !evaluation.settings.profile.extends_sccs() {
        return;
    }
    let Evaluation {
        pod,
        scc,
        allow,
        ranges,
        ..
    } = *evaluation;
    if let Some(needed) = evaluation.needed() {
        for (list, ..) in unmappable_ids(pod, scc, needed, ranges) {
            evaluation.is_granted(list(FIRST_USER_ID));
        }
    } else if let Some((field, id)) = unmappable_id(pod, scc, allow, ranges) {
        evaluation.refuse(Place::Pod, || {
            let does = format!("has a user namespace, which maps IDs up to {MAX_MAPPED_ID}");
            let fix = "use an SCC with low IDs, such as restricted-v3, or remove hostUsers";
            Explanation::new(
                "hostUsers",
                false,
                does,
                format!("gives {field}: {id}"),
                fix,
            )
        });
    }
}

/// A field, with its default, in which the SCC gives an ID that the pod's user namespace can't map.
pub fn unmappable_id(
    pod: &Subject,
    scc: &Spec,
    allow: &Allow,
    ranges: &Ranges,
) -> Option<(&'static str, IdRange)> {
    let (_, field, id) = unmappable_ids(pod, scc, allow, ranges).into_iter().next()?;
    Some((field, IdRange::only(id)))
}

/// An ID that the pod itself names, and that its user namespace can't map.
pub fn unmappable_written_id(pod: &Subject) -> Option<i64> {
    let mut ids = pod.contexts().flat_map(|(_, context)| {
        let single = [context.run_as_user, context.run_as_group, context.fs_group];
        single
            .into_iter()
            .flatten()
            .chain(context.supplemental_groups.iter().copied())
    });
    ids.find(|id| !can_map(pod, *id))
}

/// The IDs in one of a Grant's lists that can be the pod's default, the best first.
pub(super) fn granted_ids(pod: &Subject, allow: &Allow, list: IdList) -> impl Iterator<Item = i64> {
    allow.ids(list).filter(move |id| can_map(pod, *id))
}

pub(super) fn can_map(pod: &Subject, id: i64) -> bool {
    pod.spec.host_users != Some(false) || id <= MAX_MAPPED_ID
}

/// A list of IDs in a Grant's `allow`.
type IdList = fn(i64) -> Allowance;

fn unmappable_ids(
    pod: &Subject,
    scc: &Spec,
    allow: &Allow,
    ranges: &Ranges,
) -> Vec<(IdList, &'static str, i64)> {
    if pod.spec.host_users != Some(false) {
        return Vec::new();
    }
    let first_group = |strategy| groups::allowed(strategy, &ranges.groups)?.first().copied();
    let defaults: [(IdList, _, _); 3] = [
        (
            Allowance::RunAsUser,
            "runAsUser",
            run_as_user::range(scc, ranges),
        ),
        (Allowance::FsGroup, "fsGroup", first_group(&scc.fs_group)),
        (
            Allowance::SupplementalGroup,
            "supplementalGroups",
            first_group(&scc.supplemental_groups),
        ),
    ];
    defaults
        .into_iter()
        .filter(|(_, field, _)| !allow.leaves_unset(field))
        .filter_map(|(list, field, range)| {
            // Root is not every container's default.
            let granted = granted_ids(pod, allow, list).find(|id| *id != 0 || field != "runAsUser");
            Some((list, field, granted.unwrap_or(range?.min)))
        })
        .filter(|(.., id)| *id > MAX_MAPPED_ID)
        .collect()
}
