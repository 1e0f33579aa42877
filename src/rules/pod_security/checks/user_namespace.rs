//! A pod with `hostUsers: false` can only use the IDs that its user namespace maps.
//!
//! OpenShift overlooks that, and gives such a pod IDs from the namespace's range, with which it never
//! starts. On Kubernetes that SCC is passed over, so the pod gets `restricted-v3`.

use super::{Check, Evaluation, Explanation, Place, groups, host_namespaces, run_as_user};
use crate::model::scc::Spec;
use crate::model::{IdRange, Ranges};
use crate::rules::pod_security::scc::Subject;

/// The kubelet maps 65,536 IDs for each pod.
pub const MAX_MAPPED_ID: i64 = 65_535;

pub const CHECK: Check = Check {
    apply,
    ..host_namespaces::USERS
};

fn apply(evaluation: &mut Evaluation) {
    if !evaluation.settings.profile.extends_sccs() {
        return;
    }
    if let Some((field, id)) = unmappable_id(evaluation.pod, evaluation.scc, evaluation.ranges) {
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
    ranges: &Ranges,
) -> Option<(&'static str, IdRange)> {
    if pod.spec.host_users != Some(false) {
        return None;
    }
    let first = |allowed: Option<&[IdRange]>| allowed?.first().copied();
    let defaults = [
        ("runAsUser", run_as_user::range(scc, ranges)),
        (
            "fsGroup",
            first(groups::allowed(&scc.fs_group, &ranges.groups)),
        ),
        (
            "supplementalGroups",
            first(groups::allowed(&scc.supplemental_groups, &ranges.groups)),
        ),
    ];
    defaults
        .into_iter()
        .filter_map(|(field, range)| Some((field, IdRange::only(range?.min))))
        .find(|(_, id)| id.min > MAX_MAPPED_ID)
}
