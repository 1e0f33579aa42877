//! Follows some objects for ever, with kube-runtime's watcher. Their CRD may come and go meanwhile.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use kube::api::{ApiResource, ObjectMeta};
use kube::runtime::watcher::{self, DefaultBackoff};
use serde::{Deserialize, Deserializer};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::api::{CALL_TIMEOUT, Identified, with_item};
use super::pages::Pages;
use super::{Api, Error, Health, Listed, Selection};
use crate::object::ObjectRef;
use crate::raw_json::RawJson;

/// The API server ends each watch after this, so a longer silence is a dead connection.
const WATCH_SECONDS: u32 = 90;
/// Trying a watch again costs the API server little, and facts go stale meanwhile. Only lists wait longer.
const LONGEST_PAUSE_BEFORE_WATCH: Duration = Duration::from_secs(5);
/// For a server or proxy that ends every watch at once, which the watcher would ask in a tight loop.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

pub enum Event<'a> {
    Applied(&'a Listed<'a>),
    /// The UID is empty where the deletion happened between two watches.
    Deleted {
        object: &'a ObjectRef,
        uid: &'a str,
    },
}

pub async fn follow(
    api: &Api,
    selection: &Selection,
    health: &Arc<Health>,
    sink: impl FnMut(Event),
) {
    let mut watch = Watch {
        api,
        selection,
        health,
        sink,
        known: HashSet::new(),
        backoff: DefaultBackoff::default(),
    };
    loop {
        match api.served(&selection.resource).await {
            Ok(Some(resource)) => watch.run(&resource).await,
            Ok(None) => {
                watch.forget(watch.known.clone());
                health.succeeded();
                api.wait_until_served(&selection.resource).await;
            }
            Err(error) => {
                health.failed(selection, &error);
                watch.pause(LONGEST_PAUSE_BEFORE_WATCH).await;
            }
        }
    }
}

struct Watch<'a, F> {
    api: &'a Api,
    selection: &'a Selection,
    health: &'a Arc<Health>,
    sink: F,
    known: HashSet<ObjectRef>,
    /// It starts over only after two minutes without an error, so a list that works doesn't reset it.
    backoff: DefaultBackoff,
}

impl<F: FnMut(Event)> Watch<'_, F> {
    /// Returns when the resource has to be looked up and listed afresh.
    async fn run(&mut self, resource: &ApiResource) {
        let mut events = std::pin::pin!(watcher::watcher(self.objects(resource), self.settings()));
        // A list updates the facts in place, so that it needs no second copy of them.
        let mut unseen = HashSet::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Init) => unseen.clone_from(&self.known),
                Ok(watcher::Event::InitApply(raw) | watcher::Event::Apply(raw)) => {
                    let object = self.reference(&raw);
                    unseen.remove(&object);
                    self.known.insert(object);
                    with_item(&self.selection.resource, &raw.json, |item| {
                        (self.sink)(Event::Applied(&item))
                    });
                }
                Ok(watcher::Event::InitDone) => {
                    self.forget(std::mem::take(&mut unseen));
                    self.health.lists.inc();
                    self.health.listed();
                }
                Ok(watcher::Event::Delete(raw)) => {
                    let object = self.reference(&raw);
                    self.known.remove(&object);
                    (self.sink)(Event::Deleted {
                        object: &object,
                        uid: raw.meta.uid.as_deref().unwrap_or_default(),
                    });
                }
                Err(error) => {
                    if !self.can_resume_after(error).await {
                        return;
                    }
                }
            }
        }
    }

    /// Records the error, and backs off.
    async fn can_resume_after(&mut self, error: watcher::Error) -> bool {
        let is_list = matches!(error, watcher::Error::InitialListFailed(_));
        let error = match error {
            watcher::Error::InitialListFailed(cause)
            | watcher::Error::WatchStartFailed(cause)
            | watcher::Error::WatchFailed(cause) => cause.into(),
            watcher::Error::WatchError(status) => Error::Refused(status),
            other @ watcher::Error::NoResourceVersion => Error::failed(&other),
        };
        self.health.failed(self.selection, &error);
        let status = error.status();
        if status == Some(404) {
            self.api.forget(&self.selection.resource);
        }
        // The resource has gone, our version is too old, or it is too new as etcd was restored.
        let must_start_over = matches!(status, Some(404 | 410 | 504));
        let is_costly =
            matches!(status, Some(410 | 504)) || (is_list && matches!(status, Some(429 | 500..)));
        self.pause(if is_costly {
            Duration::MAX
        } else {
            LONGEST_PAUSE_BEFORE_WATCH
        })
        .await;
        !must_start_over
    }

    async fn pause(&mut self, longest: Duration) {
        sleep(
            self.backoff
                .next()
                .unwrap_or(LONGEST_PAUSE_BEFORE_WATCH)
                .min(longest),
        )
        .await;
    }

    fn forget(&mut self, objects: HashSet<ObjectRef>) {
        for object in objects {
            self.known.remove(&object);
            (self.sink)(Event::Deleted {
                object: &object,
                uid: "",
            });
        }
    }

    fn reference(&self, raw: &Raw) -> ObjectRef {
        let [namespace, name] =
            [&raw.meta.namespace, &raw.meta.name].map(|text| text.as_deref().unwrap_or_default());
        ObjectRef::new(self.selection.resource.kind(), namespace, name)
    }

    fn settings(&self) -> watcher::Config {
        let mut settings = watcher::Config::default().timeout(WATCH_SECONDS);
        // `Pages` chooses it for each call.
        settings.page_size = None;
        settings.label_selector.clone_from(&self.selection.labels);
        settings.field_selector = self.selection.field_selector();
        settings
    }

    /// The watcher says nothing when a watch starts, and limits neither the time nor the bytes of a
    /// page. So its calls go through a client that sees to those.
    fn objects(&self, resource: &ApiResource) -> kube::Api<Raw> {
        let client = self.api.client.clone();
        let health = self.health.clone();
        let pages = Arc::new(Pages::new());
        let mut next_watch = Instant::now();
        let service = tower::service_fn(move |request: hyper::Request<kube::client::Body>| {
            let client = client.clone();
            let health = health.clone();
            let pages = pages.clone();
            let is_watch = request
                .uri()
                .query()
                .is_some_and(|query| query.contains("watch=true"));
            let mut start = Instant::now();
            if is_watch {
                start = start.max(next_watch);
                next_watch = start + SHORTEST_WATCH;
            }
            async move {
                if !is_watch {
                    return timeout(CALL_TIMEOUT, pages.fetch(&client, request)).await?;
                }
                sleep_until(start).await;
                let response = timeout(CALL_TIMEOUT, client.send(request)).await??;
                if response.status().is_success() {
                    health.succeeded();
                }
                Ok::<_, tower::BoxError>(response)
            }
        });
        let client = kube::Client::new(service, self.api.own_namespace());
        match &self.selection.namespace {
            Some(namespace) => kube::Api::namespaced_with(client, namespace, resource),
            None => kube::Api::all_with(client, resource),
        }
    }
}

/// An object of any kind, as its text and the little metadata that the watcher needs.
#[derive(Clone, Debug)]
struct Raw {
    meta: ObjectMeta,
    json: Box<str>,
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = RawJson::deserialize(deserializer)?.get();
        let Identified { metadata } =
            serde_json::from_str(json).map_err(serde::de::Error::custom)?;
        let meta = ObjectMeta {
            name: Some(metadata.name.to_string()),
            namespace: Some(metadata.namespace.to_string()),
            uid: Some(metadata.uid.to_string()),
            resource_version: Some(metadata.resource_version.to_string()),
            ..ObjectMeta::default()
        };
        Ok(Self {
            meta,
            json: json.into(),
        })
    }
}

impl kube::Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = kube::core::DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
