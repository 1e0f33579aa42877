//! Reads the facts once, with whatever rights the user has.

use std::collections::BTreeSet;

use anyhow::Context;

use super::{Subscription, Unlisted, subscriptions};
use crate::engine::Offline;
use crate::k8s::{self, Api, Listed, Selection, with_item};
use crate::model::eck;
use crate::object::ObjectRef;
use crate::settings::{Feed, Resource};

/// [`load_readable`], but a verdict can't rest on facts that were only half read. Gives what the
/// user may not see.
pub async fn load(
    api: &Api,
    offline: &mut Offline,
    namespaces: &BTreeSet<String>,
    progress: impl FnMut(&str),
) -> anyhow::Result<Vec<String>> {
    let unseen = load_readable(api, offline, namespaces, progress).await?;
    if let Some(failed) = unseen.iter().find(|one| !one.error.is_forbidden()) {
        anyhow::bail!("can't list {}: {}", failed.what, failed.error);
    }
    match offline.facts.unreadable().next() {
        Some((object, problem)) => anyhow::bail!("can't read {object} in the cluster: {problem}"),
        None => Ok(unseen.iter().map(Unlisted::subject).collect()),
    }
}

/// What a whole-cluster list forbids is tried in each of `namespaces`. Gives what stayed unseen.
pub async fn load_readable(
    api: &Api,
    offline: &mut Offline,
    namespaces: &BTreeSet<String>,
    progress: impl FnMut(&str),
) -> anyhow::Result<Vec<Unlisted>> {
    load_feeds(api, offline, namespaces, |_| true, progress).await
}

/// [`load_readable`] for the indexes that `is_wanted` picks.
pub async fn load_feeds(
    api: &Api,
    offline: &mut Offline,
    namespaces: &BTreeSet<String>,
    is_wanted: impl Fn(Feed) -> bool,
    mut progress: impl FnMut(&str),
) -> anyhow::Result<Vec<Unlisted>> {
    let mut unseen = Vec::new();
    let mut wanted = subscriptions(&offline.facts.settings);
    wanted.retain(|subscription| subscription.feeds.iter().copied().any(&is_wanted));
    for mut whole in wanted {
        // One pass can afford to look at every workload, and so finds an operator however it is labelled.
        if let [Feed::EckOperators(selector)] = whole.feeds[..] {
            if Some(&selector) != eck::OPERATOR_SELECTORS.first() {
                continue;
            }
            whole.selection.labels = None;
            whole.feeds = vec![Feed::EckOperators("")];
        }
        progress(&whole.selection.to_string());
        let Err(error) = read(api, &whole, offline).await else {
            continue;
        };
        let mut unlisted = gap(&whole.selection, &whole.feeds, error)?;
        if let Some(name) = whole.single_namespace() {
            unlisted.namespace = Some(name.to_owned());
        }
        unlisted.is_elsewhere = unlisted.error.is_forbidden() && !namespaces.is_empty();
        for namespace in namespaces {
            if let Some(part) = whole.within(namespace)
                && unlisted.error.is_forbidden()
            {
                match read(api, &part, offline).await {
                    Ok(()) => unlisted.seen_in.push(namespace.clone()),
                    Err(error) if error.is_forbidden() => unlisted.is_elsewhere = false,
                    Err(error) => unseen.push(gap(&part.selection, &part.feeds, error)?),
                }
            }
        }
        unseen.push(unlisted);
    }
    let mounted: Vec<ObjectRef> = offline.facts.eck_config_maps().collect();
    for config_map in mounted {
        let feeds = [Feed::EckConfigs];
        if let Err(error) = read_one(api, &config_map, &feeds, offline).await {
            let selection = Selection::all(Resource::builtin(config_map.kind()))
                .within(config_map.namespace())
                .named(config_map.name());
            unseen.push(gap(&selection, &feeds, error)?);
        }
    }
    Ok(unseen)
}

fn gap(selection: &Selection, feeds: &[Feed], error: k8s::Error) -> anyhow::Result<Unlisted> {
    let unlisted =
        Unlisted::new(selection, error).with_context(|| format!("can't list {selection}"))?;
    Ok(Unlisted {
        feeds: feeds.to_vec(),
        ..unlisted
    })
}

async fn read(api: &Api, subscription: &Subscription, offline: &mut Offline) -> k8s::Result<()> {
    let Subscription {
        selection, feeds, ..
    } = subscription;
    if let Some(name) = subscription.single_namespace() {
        let namespace = ObjectRef::new(selection.resource.kind(), "", name);
        return read_one(api, &namespace, feeds, offline).await;
    }
    api.list(selection, |listed| add(listed, feeds, offline))
        .await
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
