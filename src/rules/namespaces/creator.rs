//! Who is really behind a new namespace: a tenant, the cluster's provider, or a restore.

use crate::model::names;
use crate::object::Kind;
use crate::rules::Review;

/// The annotations with which a controller says that a tenant asked for the namespace: HNC,
/// `oc new-project` and kiosk. The chart's `tenure.cel.isForTenant` has the same marks.
pub const TENANT_ANNOTATIONS: [&str; 3] = [
    names::HNC_PARENT,
    "openshift.io/requester",
    "kiosk.sh/account",
];
/// The labels that say the same: Capsule, Accurate and kiosk.
pub const TENANT_LABELS: [&str; 3] = [
    names::CAPSULE_TENANT,
    "accurate.cybozu.com/parent",
    "kiosk.sh/account",
];
/// It creates projects for those who ask, and a project template need not say for whom.
pub const PROJECT_CREATOR: &str =
    "system:serviceaccount:openshift-apiserver:openshift-apiserver-sa";
pub const KUBEFLOW_PROFILE: Kind = Kind::new("kubeflow.org", "Profile");

/// Labels or annotations, each with the value that it must have, if any: GKE's, AKS's and Rancher's.
const PROVIDER_MARKS: [(&str, Option<&str>); 4] = [
    ("addonmanager.kubernetes.io/mode", None),
    ("components.gke.io/layer", None),
    ("kubernetes.azure.com/managedby", Some("aks")),
    ("management.cattle.io/system-namespace", Some("true")),
];
/// EKS's add-ons have no label in common.
const EKS_ADDON_MANAGER: &str = "eks:addon-manager";

/// What shows that the requester acts for a tenant, whose rights are then the ones that count.
pub(super) fn acts_for_tenant(review: &Review) -> Option<String> {
    let meta = review.new.meta();
    // A backup keeps the marks of whoever first made the namespace.
    if is_restore_user(review) {
        None
    } else if let Some(key) = TENANT_ANNOTATIONS
        .iter()
        .find(|key| meta.annotation(key).is_some())
    {
        Some(format!("the annotation {key}"))
    } else if let Some(key) = TENANT_LABELS.iter().find(|key| meta.label(key).is_some()) {
        Some(format!("the label {key}"))
    } else if meta.controller() == Some(KUBEFLOW_PROFILE) {
        Some("its Kubeflow Profile".to_owned())
    } else {
        (review.request.user.username == PROJECT_CREATOR).then(|| "the project request".to_owned())
    }
}

/// Velero labels what it restores, but not the namespaces that it makes for that.
pub(super) fn is_restore(review: &Review) -> bool {
    is_restore_user(review) || review.new.meta().label(names::VELERO_RESTORE).is_some()
}

fn is_restore_user(review: &Review) -> bool {
    review
        .settings
        .restore_users
        .iter()
        .any(|user| review.request.user.username == **user)
}

pub(super) fn is_provider(review: &Review) -> bool {
    let meta = review.new.meta();
    let has_mark = |(key, wanted): (&str, Option<&str>)| {
        meta.label(key)
            .or(meta.annotation(key))
            .is_some_and(|value| wanted.is_none_or(|wanted| value == wanted))
    };
    PROVIDER_MARKS.into_iter().any(has_mark) || review.request.user.username == EKS_ADDON_MANAGER
}
