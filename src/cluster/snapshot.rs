//! Reads the facts once, with whatever rights the user has.

use std::collections::BTreeSet;

use anyhow::Context;

use super::api::with_item;
use super::{Api, Subscription, status_code, subscriptions};
use crate::facts::Offline;
use crate::policy::Item;

/// What a whole-cluster list forbids is tried in each of `namespaces`. Gives what stayed unseen.
pub async fn load(
    api: &Api,
    offline: &mut Offline,
    namespaces: &BTreeSet<String>,
    mut progress: impl FnMut(&str),
) -> anyhow::Result<Vec<String>> {
    let mut unseen = Vec::new();
    for whole in subscriptions(&offline.facts.config) {
        progress(&whole.selection.to_string());
        if read(api, &whole, offline).await? {
            continue;
        }
        let mut seen = Vec::new();
        for (namespace, part) in namespaces.iter().filter_map(|namespace| Some((namespace, whole.within(namespace)?))) {
            if read(api, &part, offline).await? {
                seen.push(namespace);
            }
        }
        let resource = &whole.selection.resource;
        unseen.push(if seen.is_empty() {
            resource.to_string()
        } else {
            format!("{resource} beyond {}", crate::text::list(seen))
        });
    }
    unseen.dedup();
    Ok(unseen)
}

/// False if it is forbidden.
async fn read(api: &Api, subscription: &Subscription, offline: &mut Offline) -> anyhow::Result<bool> {
    let selection = &subscription.selection;
    // As in a watch, an object that can't be read counts as absent.
    let mut each = |item: Item| drop(offline.add(item));
    let read = match subscription.single_namespace() {
        Some(name) => api.get(&selection.resource, "", name).await.map(|found| {
            if let Some(json) = found {
                with_item(&selection.resource, &json, &mut each);
            }
        }),
        None => api.list(selection, each).await.map(drop),
    };
    match read {
        Err(error) if status_code(&error) == Some(403) => Ok(false),
        other => other.map(|()| true).with_context(|| format!("can't list {selection}")),
    }
}
