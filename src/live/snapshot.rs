//! Reads the facts once, with whatever rights the user has.

use std::collections::BTreeSet;

use anyhow::Context;

use super::{Subscription, subscriptions};
use crate::engine::Offline;
use crate::k8s::{self, Api, Listed, with_item};
use crate::model::eck;
use crate::object::ObjectRef;
use crate::settings::{Feed, Resource};

/// [`load_readable`], but a verdict can't rest on facts that were only half read.
pub async fn load(
    api: &Api,
    offline: &mut Offline,
    namespaces: &BTreeSet<String>,
    progress: impl FnMut(&str),
) -> anyhow::Result<Vec<String>> {
    let unseen = load_readable(api, offline, namespaces, progress).await?;
    match offline.facts.unreadable().next() {
        Some((object, problem)) => anyhow::bail!("can't read {object} in the cluster: {problem}"),
        None => Ok(unseen),
    }
}

/// What a whole-cluster list forbids is tried in each of `namespaces`. Gives what stayed unseen.
pub async fn load_readable(
    api: &Api,
    offline: &mut Offline,
    namespaces: &BTreeSet<String>,
    mut progress: impl FnMut(&str),
) -> anyhow::Result<Vec<String>> {
    let mut unseen = Vec::new();
    for mut whole in subscriptions(&offline.facts.settings) {
        // One pass can afford to look at every workload, and so finds an operator however it is labelled.
        if let [Feed::EckOperators(selector)] = whole.feeds[..] {
            if Some(&selector) != eck::OPERATOR_SELECTORS.first() {
                continue;
            }
            whole.selection.labels = None;
            whole.feeds = vec![Feed::EckOperators("")];
        }
        progress(&whole.selection.to_string());
        if read(api, &whole, offline).await? {
            continue;
        }
        let mut seen = Vec::new();
        for (namespace, part) in namespaces
            .iter()
            .filter_map(|namespace| Some((namespace, whole.within(namespace)?)))
        {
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
    let mounted: Vec<ObjectRef> = offline.facts.eck_config_maps().collect();
    for config_map in mounted {
        let read = read_one(api, &config_map, &[Feed::EckConfigs], offline).await;
        if !is_permitted(read).with_context(|| format!("can't read {config_map}"))? {
            unseen.push(config_map.to_string());
        }
    }
    unseen.dedup();
    Ok(unseen)
}

/// False if it is forbidden.
async fn read(
    api: &Api,
    subscription: &Subscription,
    offline: &mut Offline,
) -> anyhow::Result<bool> {
    let Subscription {
        selection, feeds, ..
    } = subscription;
    let read = match subscription.single_namespace() {
        Some(name) => {
            read_one(
                api,
                &ObjectRef::new(selection.resource.kind(), "", name),
                feeds,
                offline,
            )
            .await
        }
        None => {
            api.list(selection, |listed| add(listed, feeds, offline))
                .await
        }
    };
    is_permitted(read).with_context(|| format!("can't list {selection}"))
}

async fn read_one(
    api: &Api,
    object: &ObjectRef,
    feeds: &[Feed],
    offline: &mut Offline,
) -> k8s::Result<()> {
    let resource = Resource::builtin(object.kind());
    if let Some(json) = api
        .get(&resource, object.namespace(), object.name())
        .await?
    {
        with_item(&resource, &json, |listed| add(listed, feeds, offline));
    }
    Ok(())
}

fn add(listed: Listed, feeds: &[Feed], offline: &mut Offline) {
    let added = listed.and_then(|item| {
        offline.add(item).map_err(|invalid| k8s::Unreadable {
            object: item.reference(),
            invalid,
        })
    });
    if let (Err(unreadable), Some(feed)) = (added, feeds.first()) {
        offline
            .facts
            .mark_unreadable(*feed, unreadable.object, &unreadable.invalid);
    }
}

fn is_permitted(read: k8s::Result<()>) -> k8s::Result<bool> {
    Ok(k8s::permitted(read)?.is_some())
}
