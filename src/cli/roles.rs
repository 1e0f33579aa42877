//! Tells a team which of the chart's roles would give it a sure answer.

use crate::live::Unlisted;
use crate::settings::{KindRow, Settings};

const GRANTS: &str = "a grant that you can't see may change these verdicts; ask an administrator to \
    bind you to the ClusterRole tenure:grant-reader, or read Tenure's own with: \
    kubectl get events -l tenure.dev/audit";
const WORKLOADS: &str = "to list all that Tenure judges in a namespace, ask for RoleBindings there \
    of the ClusterRoles view and tenure:workload-reader";

pub fn advice(unlisted: &[Unlisted], settings: &Settings) -> Vec<String> {
    // A scoped install makes no ClusterRoles.
    if settings.profile.is_scoped() {
        return Vec::new();
    }
    let row = |gap: &Unlisted| settings.kinds.get(gap.resource.kind());
    let is_cluster_scoped = |gap: &Unlisted| row(gap).is_some_and(|row| row.is_cluster_scoped);
    let forbidden = || unlisted.iter().filter(|gap| gap.error.is_forbidden());
    let mut notes = Vec::new();
    if forbidden().any(|gap| gap.may_grant() && is_cluster_scoped(gap)) {
        notes.push(GRANTS.to_owned());
    }
    let is_read_by_role =
        |gap: &Unlisted| !gap.feeds.is_empty() || row(gap).is_some_and(KindRow::describes_pods);
    if forbidden().any(|gap| !gap.is_elsewhere && !is_cluster_scoped(gap) && is_read_by_role(gap)) {
        notes.push(WORKLOADS.to_owned());
    }
    notes
}
