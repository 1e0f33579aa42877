//! Lists and then watches, for ever. A CRD may come and go meanwhile.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering};
use std::time::Duration;

use anyhow::Context;
use futures_util::{AsyncBufReadExt, TryStreamExt};
use kube::api::WatchParams;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::api::{ListMeta, with_item};
use super::{Api, Selection, status_code};
use crate::facts::ObjectRef;
use crate::policy::Item;

/// The API server ends each watch after this, so a longer silence is a dead connection.
const WATCH_SECONDS: u32 = 90;
const ABSENCE_POLL: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(3);

pub enum Event<'a> {
    Applied(Item<'a>),
    /// The UID is empty where the deletion happened between two watches.
    Deleted {
        object: &'a ObjectRef,
        uid: &'a str,
    },
}

#[derive(Default)]
pub struct Health {
    has_listed: AtomicBool,
    /// The status of the last failure that had one, until something succeeds.
    refusal: AtomicU16,
    problem: Mutex<Option<String>>,
    lists: Counter,
}

impl Health {
    pub fn counting(lists: Counter) -> Self {
        Self { lists, ..Self::default() }
    }

    pub fn has_listed(&self) -> bool {
        self.has_listed.load(Ordering::Acquire)
    }

    pub fn is_forbidden(&self) -> bool {
        self.refusal.load(Ordering::Relaxed) == 403
    }

    /// The API server is up, but can't serve this resource. It says 429 while a watch cache can't fill.
    pub fn is_broken_upstream(&self) -> bool {
        matches!(self.refusal.load(Ordering::Relaxed), 429 | 500..)
    }

    pub fn problem(&self) -> Option<String> {
        self.problem.lock().clone()
    }

    pub(super) fn succeeded(&self) {
        *self.problem.lock() = None;
        self.refusal.store(0, Ordering::Relaxed);
        self.has_listed.store(true, Ordering::Release);
    }

    pub(super) fn failed(&self, selection: &Selection, error: &anyhow::Error) {
        let problem = Some(error.root_cause().to_string());
        if let Some(status) = status_code(error) {
            self.refusal.store(status, Ordering::Relaxed);
        }
        if std::mem::replace(&mut *self.problem.lock(), problem.clone()) != problem {
            tracing::warn!(%selection, problem, "can't watch");
        }
    }
}

pub async fn follow(api: &Api, selection: &Selection, health: &Health, sink: impl FnMut(Event)) {
    let mut watch = Watch { api, selection, health, sink, known: HashSet::new(), version: None };
    let mut pause = FIRST_RETRY;
    loop {
        let Err(error) = watch.step().await else {
            pause = FIRST_RETRY;
            continue;
        };
        health.failed(selection, &error);
        if status_code(&error) == Some(404) {
            api.forget(&selection.resource);
        }
        // Without an answer from the API server, our place in its history is as good as before.
        if status_code(&error).is_some() {
            watch.version = None;
        }
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        pause = (2 * pause).min(SLOWEST_RETRY);
    }
}

struct Watch<'a, F> {
    api: &'a Api,
    selection: &'a Selection,
    health: &'a Health,
    sink: F,
    known: HashSet<ObjectRef>,
    /// Where to watch from. `None` means that a list comes first.
    version: Option<String>,
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Versioned<'a> {
    #[serde(borrow)]
    metadata: ListMeta<'a>,
}

impl<F: FnMut(Event)> Watch<'_, F> {
    async fn step(&mut self) -> anyhow::Result<()> {
        let Some(version) = self.version.clone() else { return self.list().await };
        let limit = Duration::from_secs(u64::from(WATCH_SECONDS) + 10);
        tokio::time::timeout(limit, self.watch(&version)).await.context("the watch went silent")??;
        // A server that ends every watch at once must not be asked in a tight loop.
        tokio::time::sleep(FIRST_RETRY).await;
        Ok(())
    }

    /// Updates the facts in place, so that a relist needs no second copy of them.
    async fn list(&mut self) -> anyhow::Result<()> {
        let mut unseen = self.known.clone();
        if !self.api.was_absent_within(&self.selection.resource, ABSENCE_POLL / 2) {
            let each = |item: Item| {
                let object = item.reference();
                unseen.remove(&object);
                self.known.insert(object);
                (self.sink)(Event::Applied(item));
            };
            self.version = self.api.list(self.selection, each).await?;
            self.health.lists.inc_by(self.version.is_some().into());
        }
        for object in unseen {
            self.known.remove(&object);
            (self.sink)(Event::Deleted { object: &object, uid: "" });
        }
        self.health.succeeded();
        if self.version.is_none() {
            tokio::time::sleep(ABSENCE_POLL).await;
        }
        Ok(())
    }

    async fn watch(&mut self, version: &str) -> anyhow::Result<()> {
        let Selection { resource, namespace, labels, .. } = self.selection;
        let Some(requests) = self.api.requests(resource, namespace.as_deref()).await? else {
            self.version = None;
            return Ok(());
        };
        let parameters = WatchParams {
            label_selector: labels.clone(),
            field_selector: self.selection.field_selector(),
            timeout: Some(WATCH_SECONDS),
            ..WatchParams::default()
        };
        let stream = self.api.client.request_stream(requests.watch(&parameters, version)?).await?;
        self.health.succeeded();
        let mut lines = std::pin::pin!(stream.lines());
        while let Some(text) = lines.try_next().await? {
            let Line { r#type, object } = serde_json::from_str(&text)?;
            match r#type {
                // The usual error is that our version is too old.
                "ERROR" => {
                    self.version = None;
                    break;
                }
                "BOOKMARK" => {
                    self.version =
                        Some(serde_json::from_str::<Versioned>(object.get())?.metadata.resource_version.to_string())
                }
                _ => with_item(resource, object.get(), |item| self.deliver(item, r#type == "DELETED")),
            }
        }
        Ok(())
    }

    fn deliver(&mut self, item: Item, is_deleted: bool) {
        self.version = Some(item.meta().resource_version.to_string());
        let object = item.reference();
        if is_deleted {
            self.known.remove(&object);
            (self.sink)(Event::Deleted { object: &object, uid: &item.meta().uid });
        } else {
            self.known.insert(object);
            (self.sink)(Event::Applied(item));
        }
    }
}
