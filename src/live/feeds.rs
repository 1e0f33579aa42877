//! Which objects the facts need, and the tasks that keep them current.

use std::sync::Arc;
use std::time::Duration;

use super::Cluster;
use crate::engine::read_fact;
use crate::facts::Fact;
use crate::k8s::watch::{self, Event};
use crate::k8s::{Health, Selection, Unreadable, with_item};
use crate::object::{Kind, ObjectRef};
use crate::settings::{Feed, Resource, Settings, Watch};

/// A Role can allow reading its own namespace, but not watching it.
const NAMESPACE_POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Subscription {
    pub selection: Selection,
    pub feeds: Vec<Feed>,
    pub is_namespaced: bool,
}

impl Subscription {
    /// The part of it that Roles in one namespace can allow.
    pub fn within(&self, namespace: &str) -> Option<Self> {
        let selection = if self.selection.resource.kind() == Kind::NAMESPACE {
            self.selection.clone().named(namespace)
        } else if self.is_namespaced
            && self
                .selection
                .namespace
                .as_ref()
                .is_none_or(|only| only == namespace)
        {
            self.selection.clone().within(namespace)
        } else {
            return None;
        };
        Some(Self {
            selection,
            ..self.clone()
        })
    }

    /// The name of the one namespace that this stands for, which has to be read with a GET.
    pub fn single_namespace(&self) -> Option<&str> {
        if self.selection.resource.kind() != Kind::NAMESPACE {
            return None;
        }
        self.selection.name.as_deref()
    }
}

pub fn subscriptions(settings: &Settings) -> Vec<Subscription> {
    let mut wanted = Vec::new();
    for row in settings.kinds.rows() {
        wanted.extend(row.watches.iter().cloned().map(
            |Watch {
                 feeds,
                 namespace,
                 labels,
                 name,
             }| {
                let labels = labels.map(str::to_owned);
                let selection = Selection {
                    namespace,
                    labels,
                    name,
                    ..Selection::all(row.resource.clone())
                };
                Subscription {
                    selection,
                    feeds,
                    is_namespaced: !row.is_cluster_scoped,
                }
            },
        ));
    }
    if !settings.profile.is_scoped() {
        return wanted;
    }
    settings
        .namespaces
        .iter()
        .flat_map(|namespace| wanted.iter().filter_map(|whole| whole.within(namespace)))
        .collect()
}

impl Cluster {
    pub(super) async fn follow(self: Arc<Self>, index: usize) {
        let Some((subscription, health)) = self.watches.get(index) else {
            return;
        };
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
    pub(super) async fn refresh(
        &self,
        object: &ObjectRef,
        feeds: &[Feed],
    ) -> crate::k8s::Result<()> {
        let resource = Resource::builtin(object.kind());
        match self
            .api
            .get(&resource, object.namespace(), object.name())
            .await?
        {
            Some(json) => with_item(&resource, &json, |item| {
                self.record(feeds, &Event::Applied(&item))
            }),
            None => self.record(feeds, &Event::Deleted { object, uid: "" }),
        }
        Ok(())
    }

    fn record(&self, feeds: &[Feed], event: &Event) {
        for &feed in feeds {
            match *event {
                // Reading comes first, so that no review waits for the lock meanwhile.
                Event::Applied(Ok(item)) => match read_fact(&self.settings, feed, *item) {
                    Ok(fact) => {
                        let is_operator = matches!(fact, Fact::EckOperator(..));
                        self.facts.write().insert(feed, item.reference(), fact);
                        if is_operator {
                            self.eck_changed.notify_one();
                        }
                    }
                    Err(invalid) => self.record_unreadable(
                        feed,
                        &Unreadable {
                            object: item.reference(),
                            invalid,
                        },
                    ),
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
        self.facts
            .write()
            .mark_unreadable(feed, object.clone(), invalid);
    }
}
