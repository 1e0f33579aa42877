//! Which objects the facts need, and the tasks that keep them current.

use std::sync::Arc;
use std::time::Duration;

use super::Cluster;
use crate::facts::{Fact, Feed};
use crate::k8s::watch::{self, Event};
use crate::k8s::with_item;
use crate::k8s::{Health, Selection, Unreadable};
use crate::model::Action;
use crate::object::{Kind, ObjectRef};
use crate::rules::ownership::eck;
use crate::settings::{Config, Resource};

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

fn eck_subscriptions(config: &Config) -> impl Iterator<Item = Subscription> {
    let config_map = Selection::all(Resource::builtin(Kind::CONFIG_MAP)).named(&config.ownership.eck_config_map);
    let operators = eck::OPERATOR_KINDS.into_iter().flat_map(|kind| {
        eck::OPERATOR_SELECTORS.map(|selector| {
            let labels = Some(selector.to_owned());
            Subscription::new(
                Selection { labels, ..Selection::all(Resource::builtin(kind)) },
                Feed::EckOperators(selector),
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
                watch::follow(&self.api, &subscription.selection, health, |event| {
                    self.record(&subscription.feeds, &event)
                })
                .await
            }
        }
    }

    async fn poll_namespace(&self, name: &str, subscription: &Subscription, health: &Health) {
        let namespace = ObjectRef::new(Kind::NAMESPACE, "", name);
        loop {
            match self.refresh(&namespace, &subscription.feeds).await {
                Ok(()) => health.succeeded(),
                Err(error) => health.failed(&subscription.selection, &error),
            }
            tokio::time::sleep(NAMESPACE_POLL).await;
        }
    }

    /// Reads one object of a built-in kind into the facts, where no watch can.
    pub(super) async fn refresh(&self, object: &ObjectRef, feeds: &[Feed]) -> anyhow::Result<()> {
        let resource = Resource::builtin(object.kind());
        match self.api.get(&resource, object.namespace(), object.name()).await? {
            Some(json) => with_item(&resource, &json, |item| self.record(feeds, &Event::Applied(&item))),
            None => self.record(feeds, &Event::Deleted { object, uid: "" }),
        }
        Ok(())
    }

    fn record(&self, feeds: &[Feed], event: &Event) {
        for &feed in feeds {
            match *event {
                // Reading comes first, so that no review waits for the lock meanwhile.
                Event::Applied(Ok(item)) => match Fact::read(&self.config, feed, *item) {
                    Ok(fact) => {
                        let is_operator = matches!(fact, Fact::EckOperator(..));
                        self.facts.write().insert(feed, item.reference(), fact);
                        if is_operator {
                            self.eck_changed.notify_one();
                        }
                    }
                    Err(invalid) => self.record_unreadable(feed, &Unreadable { object: item.reference(), invalid }),
                },
                Event::Applied(Err(unreadable)) => self.record_unreadable(feed, unreadable),
                Event::Deleted { object, uid } => {
                    if feed.is_ownership() {
                        self.tombstones.insert(uid);
                    }
                    self.facts.write().delete(feed, object);
                }
            }
        }
    }

    fn record_unreadable(&self, feed: Feed, Unreadable { object, invalid }: &Unreadable) {
        tracing::warn!(%object, field = invalid.path, "can't read an object");
        self.facts.write().mark_unreadable(feed, object.clone(), invalid);
    }
}
