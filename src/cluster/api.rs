//! Reads any resource as JSON text, so that the same borrowed views serve watches and reviews.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use kube::api::{GetParams, ListParams};
use kube::core::Request;
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::config::{Platform, Resource};
use crate::names;
use crate::policy::Item;
use crate::policy::view::{Object, Text, view};

/// For one call. Calls made during admission also share the request's shorter deadline.
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const PAGE_SIZE: u32 = 250;

#[derive(Clone)]
pub struct Api {
    pub client: kube::Client,
    served: Arc<Mutex<HashMap<Resource, Served>>>,
}

#[derive(Clone)]
enum Served {
    /// The path of a group's version.
    At(String),
    NotSince(Instant),
}

/// Some of a resource's objects.
#[derive(Clone, Debug)]
pub struct Selection {
    pub resource: Resource,
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub name: Option<String>,
}

impl Selection {
    pub fn all(resource: Resource) -> Self {
        Self { resource, namespace: None, labels: None, name: None }
    }

    #[must_use]
    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()).filter(|name| !name.is_empty()), ..self }
    }

    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    pub(super) fn field_selector(&self) -> Option<String> {
        self.name.as_ref().map(|name| format!("metadata.name={name}"))
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.resource)?;
        self.name.iter().chain(&self.labels).try_for_each(|narrowing| write!(formatter, " ({narrowing})"))?;
        self.namespace.iter().try_for_each(|namespace| write!(formatter, " in {namespace}"))
    }
}

view! {
    pub(super) struct ListMeta<'a> {
        pub resource_version: Text<'a>,
        r#continue: Text<'a>,
    }
}

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(borrow)]
    metadata: ListMeta<'a>,
    items: Option<Vec<&'a RawValue>>,
}

/// The HTTP status with which the API server refused a call.
pub fn status_code(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref()? {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

impl Api {
    /// Connects by `KUBECONFIG`, or from inside the cluster.
    pub async fn connect() -> anyhow::Result<Self> {
        let mut config = kube::Config::infer().await.map_err(|error| {
            let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
            anyhow::anyhow!("this is not a pod, and there is no usable kubeconfig: {cause}")
        })?;
        // The client's own retries would outlast any webhook's timeout.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(5));
        Ok(Self { client: config.try_into()?, served: Arc::default() })
    }

    pub fn own_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Gives a call of the client a time limit, which it otherwise lacks.
    pub async fn timed<T>(call: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
        Ok(tokio::time::timeout(CALL_TIMEOUT, call).await.context("the API server didn't answer")??)
    }

    /// Turns `auto` into what the cluster is.
    pub async fn platform(&self, configured: Platform) -> anyhow::Result<Platform> {
        if configured != Platform::Auto {
            return Ok(configured);
        }
        let groups = Self::timed(self.client.list_api_groups()).await.context("can't reach the cluster")?.groups;
        let is_openshift = groups.iter().any(|group| group.name == names::SECURITY_GROUP);
        Ok(if is_openshift { Platform::OpenShift } else { Platform::Kubernetes })
    }

    /// Builds requests for a resource. `None` if the cluster doesn't serve it.
    pub(super) async fn requests(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
    ) -> anyhow::Result<Option<Request>> {
        let known = self.served.lock().get(resource).cloned();
        let served = match known {
            Some(served @ Served::At(_)) => served,
            _ => self.discover(resource).await?,
        };
        self.served.lock().insert(resource.clone(), served.clone());
        let Served::At(version) = served else { return Ok(None) };
        let scope = namespace.map(|namespace| format!("/namespaces/{}", segment(namespace))).unwrap_or_default();
        Ok(Some(Request::new(format!("{version}{scope}/{}", resource.plural))))
    }

    async fn discover(&self, resource: &Resource) -> anyhow::Result<Served> {
        use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
        if resource.group.is_empty() {
            return Ok(Served::At("/api/v1".to_owned()));
        }
        let group: APIGroup = self.optional("/apis", &resource.group).await?.unwrap_or_default();
        let versions = group.preferred_version.into_iter().chain(group.versions).map(|version| version.version);
        let parent = format!("/apis/{}", resource.group);
        for version in versions.filter(|version| resource.version.as_ref().is_none_or(|only| only == version)) {
            let listed: APIResourceList = self.optional(&parent, &version).await?.unwrap_or_default();
            if listed.resources.iter().any(|listed| listed.name == resource.plural) {
                return Ok(Served::At(format!("{parent}/{version}")));
            }
        }
        Ok(Served::NotSince(Instant::now()))
    }

    async fn optional<T: serde::de::DeserializeOwned>(&self, parent: &str, name: &str) -> anyhow::Result<Option<T>> {
        match Self::timed(self.client.request(Request::new(parent).get(name, &GetParams::default())?)).await {
            Err(error) if status_code(&error) == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }

    /// The `apiVersion` under which a resource is read. Empty if the cluster doesn't serve it.
    pub async fn api_version(&self, resource: &Resource) -> anyhow::Result<String> {
        let path = self.requests(resource, None).await?.map(|requests| requests.url_path).unwrap_or_default();
        Ok(path
            .splitn(3, '/')
            .nth(2)
            .and_then(|rest| rest.rsplit_once('/'))
            .map_or("", |(version, _)| version)
            .to_owned())
    }

    /// A CRD may have gone, or stopped serving the version that we used.
    pub(super) fn forget(&self, resource: &Resource) {
        self.served.lock().remove(resource);
    }

    /// Lets many watches of one absent resource share a look.
    pub(super) fn was_absent_within(&self, resource: &Resource, period: Duration) -> bool {
        matches!(self.served.lock().get(resource), Some(Served::NotSince(when)) if when.elapsed() < period)
    }

    /// A consistent read of one object. `None` only if it surely doesn't exist.
    pub async fn get(&self, resource: &Resource, namespace: &str, name: &str) -> anyhow::Result<Option<String>> {
        if matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
            return Ok(None);
        }
        for is_last_try in [false, true] {
            let Some(requests) = self.requests(resource, Some(namespace).filter(|name| !name.is_empty())).await? else {
                break;
            };
            let error =
                match Self::timed(self.client.request_text(requests.get(&segment(name), &GetParams::default())?)).await
                {
                    Ok(json) => return Ok(Some(json)),
                    Err(error) => error,
                };
            match error.downcast_ref() {
                // Without the object's name, it is the path that was not found.
                Some(kube::Error::Api(status))
                    if status.details.as_ref().is_some_and(|d| status.code == 404 && !d.name.is_empty()) =>
                {
                    break;
                }
                _ if status_code(&error) == Some(404) && !is_last_try => self.forget(resource),
                _ => return Err(error),
            }
        }
        Ok(None)
    }

    /// Lists page by page, and gives the version to watch from. `None` if the resource is absent.
    pub async fn list(&self, selection: &Selection, mut each: impl FnMut(Item)) -> anyhow::Result<Option<String>> {
        let Some(requests) = self.requests(&selection.resource, selection.namespace.as_deref()).await? else {
            return Ok(None);
        };
        let mut parameters = ListParams {
            label_selector: selection.labels.clone(),
            field_selector: selection.field_selector(),
            limit: Some(PAGE_SIZE),
            ..ListParams::default()
        };
        loop {
            let text = Self::timed(self.client.request_text(requests.list(&parameters)?)).await?;
            let page: Page = serde_json::from_str(&text)?;
            for json in page.items.into_iter().flatten() {
                with_item(&selection.resource, json.get(), &mut each);
            }
            if page.metadata.r#continue.is_empty() {
                return Ok(Some(page.metadata.resource_version.to_string()));
            }
            parameters.continue_token = Some(page.metadata.r#continue.to_string());
        }
    }
}

/// One object that can't be read must not hide all the others.
pub(super) fn with_item(resource: &Resource, json: &str, each: impl FnOnce(Item)) {
    match Object::parse(resource.kind(), json) {
        Ok(object) => each(Item::new(resource.kind(), &object)),
        Err(invalid) => {
            tracing::warn!(%resource, field = invalid.path, "passing over an object that can't be read")
        }
    }
}

fn segment(name: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(name, RESERVED).to_string()
}
