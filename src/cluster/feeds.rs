//! Which objects the facts need, and the tasks that keep them current.

use std::sync::Arc;
use std::time::Duration;

use super::api::with_item;
use super::watch::{self, Event, Health};
use super::{Cluster, Selection};
use crate::config::{Action, Config, Resource};
use crate::facts::{Feed, ObjectRef};
use crate::policy::ownership::eck;
use crate::policy::view::Kind;

/// A Role can allow reading its own namespace, but not watching it.
const NAMESPACE_POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Subscription {
    pub selection: Selection,
    pub feeds: Vec<Feed>,
    pub is_namespaced: bool,
}

impl Subscription {
    fn new(selection: Selection, feed: Feed, is_namespaced: bool) -> Self {
        Self { selection, feeds: vec![feed], is_namespaced }
    }

    /// The part of it that Roles in one namespace can allow.
    pub fn within(&self, namespace: &str) -> Option<Self> {
        let selection = if self.selection.resource.kind() == Kind::NAMESPACE {
            self.selection.clone().named(namespace)
        } else if self.is_namespaced && self.selection.namespace.as_ref().is_none_or(|only| only == namespace) {
            self.selection.clone().within(namespace)
        } else {
            return None;
        };
        Some(Self { selection, ..self.clone() })
    }

    /// The name of the one namespace that this stands for, which has to be read with a GET.
    pub fn single_namespace(&self) -> Option<&str> {
        self.selection.name.as_deref().filter(|_| self.selection.resource.kind() == Kind::NAMESPACE)
    }
}

pub fn subscriptions(config: &Config) -> Vec<Subscription> {
    let all = |kind| Selection::all(Resource::builtin(kind));
    let mut wanted = vec![
        Subscription {
            selection: all(Kind::NAMESPACE),
            feeds: vec![Feed::Namespaces, Feed::Claims],
            is_namespaced: false,
        },
        Subscription::new(all(Kind::CLUSTER_ROLE), Feed::Roles, false),
        Subscription::new(all(Kind::CLUSTER_ROLE_BINDING), Feed::Bindings, false),
    ];
    if config.is_openshift() {
        wanted.extend([
            Subscription::new(all(Kind::SCC), Feed::Sccs, false),
            Subscription::new(all(Kind::ROLE), Feed::Roles, true),
            Subscription::new(all(Kind::ROLE_BINDING), Feed::Bindings, true),
        ]);
    }
    for (_, source) in config.ownership.sources() {
        let is_watched = |other: &Subscription| {
            other.feeds.contains(&Feed::Claims) && other.selection.resource.kind() == source.kind()
        };
        if !wanted.iter().any(is_watched) {
            let is_alike =
                config.ownership.sources_of(source.kind()).all(|(_, other)| other.namespace == source.namespace);
            let selection = Selection {
                namespace: source.namespace.clone().filter(|_| is_alike),
                ..Selection::all(source.resource())
            };
            wanted.push(Subscription::new(selection, Feed::Claims, !source.cluster_scoped));
        }
    }
    if config.ownership.eck != Action::Off {
        wanted.extend(eck_subscriptions(config));
    }
    if !config.is_scoped() {
        return wanted;
    }
    config.namespaces.iter().flat_map(|namespace| wanted.iter().filter_map(|whole| whole.within(namespace))).collect()
}

pub(super) fn eck_subscriptions(config: &Config) -> impl Iterator<Item = Subscription> {
    let config_map = Selection::all(Resource::builtin(Kind::CONFIG_MAP)).named(&config.ownership.eck_config_map);
    let operators = eck::OPERATOR_KINDS.into_iter().flat_map(|kind| {
        eck::OPERATOR_LABELS.map(|label| {
            let labels = Some(format!("{label}={}", eck::OPERATOR_NAME));
            Subscription::new(
                Selection { labels, ..Selection::all(Resource::builtin(kind)) },
                Feed::EckOperators(label),
                true,
            )
        })
    });
    operators.chain([Subscription::new(config_map, Feed::EckConfigs, true)])
}

impl Cluster {
    pub(super) async fn follow(self: Arc<Self>, index: usize) {
        let Some((subscription, health)) = self.watches.get(index) else { return };
        match subscription.single_namespace() {
            Some(name) => self.poll_namespace(name, subscription, health).await,
            None => {
                watch::follow(&self.api, &subscription.selection, health, |event| self.record(subscription, &event))
                    .await
            }
        }
    }

    async fn poll_namespace(&self, name: &str, subscription: &Subscription, health: &Health) {
        let resource = &subscription.selection.resource;
        loop {
            match self.api.get(resource, "", name).await {
                Ok(found) => {
                    match found {
                        Some(json) => {
                            with_item(resource, &json, |item| self.record(subscription, &Event::Applied(item)))
                        }
                        None => self.record(
                            subscription,
                            &Event::Deleted { object: &ObjectRef::new(Kind::NAMESPACE, "", name), uid: "" },
                        ),
                    }
                    health.succeeded();
                }
                Err(error) => health.failed(&subscription.selection, &error),
            }
            tokio::time::sleep(NAMESPACE_POLL).await;
        }
    }

    fn record(&self, subscription: &Subscription, event: &Event) {
        for &feed in &subscription.feeds {
            match *event {
                Event::Applied(item) => {
                    let applied = self.facts.write().apply(feed, item);
                    if let Err(invalid) = applied {
                        tracing::warn!(object = %item.reference(), field = invalid.path, "passing over an object that can't be read");
                    }
                }
                Event::Deleted { object, uid } => {
                    if feed.is_ownership() {
                        self.tombstones.insert(uid);
                    }
                    self.facts.write().delete(feed, object);
                }
            }
        }
    }
}
