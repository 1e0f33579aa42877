//! Lists the objects that a command surveys, and goes on past a resource that it can't list.

use std::collections::BTreeSet;

use super::Unlisted;
use crate::k8s::{self, Api, Listed, Selection};
use crate::object::Kind;
use crate::settings::{KindRow, Kinds};

/// Progress is told once for this many objects.
const PROGRESS_STEP: usize = 250;

/// Which objects [`walk`] visits.
#[derive(Clone, Copy)]
pub struct Extent<'a> {
    pub kinds: &'a Kinds,
    /// Empty means the whole cluster, exempt namespaces included.
    pub namespaces: &'a BTreeSet<String>,
    /// Also the kinds that have no pods but take tenant labels, such as Services.
    pub with_labelled: bool,
}

/// Calls `each` with every operator's object, workload and pod, and with its `apiVersion`. Owners come
/// before what they own, and the objects that are only labelled come last.
///
/// Gives what it couldn't list, of which `each` may have seen a part. It fails only if the cluster
/// can't be reached at all.
pub async fn walk(
    api: &Api,
    extent: Extent<'_>,
    mut progress: impl FnMut(&str),
    mut each: impl FnMut(Listed, &str),
) -> k8s::Result<Vec<Unlisted>> {
    let kinds = extent.kinds;
    let mut rows = api.installed(kinds.of_operators()).await?;
    rows.extend(kinds.with_pods());
    rows.sort_by_key(|row| depth(row));
    if extent.with_labelled {
        let is_only_labelled = |row: &&KindRow| row.is_labelled && !row.describes_pods();
        rows.extend(kinds.rows().filter(is_only_labelled));
    }

    let mut unlisted = Vec::new();
    for KindRow { resource, .. } in rows {
        let whole = Selection::all(resource.clone());
        let api_version = match api.api_version(resource).await {
            Ok(api_version) if api_version.is_empty() => continue,
            Ok(api_version) => api_version,
            Err(error) => {
                unlisted.push(Unlisted::new(&whole, error)?);
                continue;
            }
        };
        let mut read = 0_usize;
        for selection in whole.in_each(extent.namespaces) {
            let visit = |listed: Listed| {
                if read.is_multiple_of(PROGRESS_STEP) {
                    progress(&format!("reading {resource}: {read}"));
                }
                read += 1;
                each(listed, &api_version);
            };
            if let Err(error) = api.list(&selection, visit).await {
                unlisted.push(Unlisted::new(&selection, error)?);
            }
        }
    }
    Ok(unlisted)
}

/// How far down a chain of owners a kind can be.
fn depth(row: &KindRow) -> u8 {
    match row.resource.kind() {
        Kind::POD => 4,
        Kind::REPLICA_SET | Kind::REPLICATION_CONTROLLER | Kind::JOB => 3,
        _ if !row.is_workload() => 0,
        // A kind from the config may own a Deployment, but no built-in kind owns one of those.
        _ if row.has_unproven_paths => 1,
        _ => 2,
    }
}
