//! Reads any resource as JSON text, so that the same borrowed views serve watches and reviews.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use kube::api::{DynamicObject, GetParams, ListParams};
use kube::core::{Request, Resource as _};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use super::discovery::Discovery;
use super::{Error, Result, Selection};
use crate::object::{Invalid, Item, Kind, Object, ObjectRef, Text, view};
use crate::raw_json::RawJson;
use crate::settings::Resource;

/// For one call. Calls made during admission also share the request's shorter deadline.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// A command runs with no memory limit, and its user is waiting. kubectl asks for as many.
const COMMAND_PAGE_SIZE: u32 = 500;
/// A tenant's objects may be 1.5 MiB each, and any number of requests may want to read them. These
/// keep what a server holds of them at once under 50 MiB, which the client may copy once.
const SERVER_PAGE_SIZE: u32 = 8;
const PAGES_AT_ONCE: usize = 2;
const GETS_AT_ONCE: usize = 16;

#[derive(Clone)]
pub struct Api {
    pub client: kube::Client,
    pub discovery: Arc<Discovery>,
    is_for_command: bool,
    pages: Arc<Semaphore>,
    gets: Arc<Semaphore>,
}

/// A stored object, or why it can't be read. That is never the same as its being absent.
pub type Listed<'a> = Result<Item<'a>, Unreadable>;

#[derive(Debug)]
pub struct Unreadable {
    pub object: ObjectRef,
    pub invalid: Invalid,
}

view! {
    /// The little of an object's or a list's metadata that can always be read.
    pub struct Identity<'a> {
        pub name: Text<'a>,
        pub namespace: Text<'a>,
        pub uid: Text<'a>,
        pub resource_version: Text<'a>,
        r#continue: Text<'a>,
    }
}

view! {
    pub struct Identified<'a> {
        pub metadata: Identity<'a>,
    }
}

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(borrow)]
    metadata: Identity<'a>,
    items: Option<Vec<RawJson<'a>>>,
}

async fn infer_config() -> anyhow::Result<kube::Config> {
    kube::Config::infer().await.map_err(|error| {
        let cause = std::error::Error::source(&error)
            .map_or_else(|| error.to_string(), ToString::to_string);
        anyhow::anyhow!("this needs a cluster, and there is no usable kubeconfig: {cause}")
    })
}

async fn config_of(context: Option<&str>) -> anyhow::Result<kube::Config> {
    let Some(context) = context else {
        return infer_config().await;
    };
    let options = kube::config::KubeConfigOptions {
        context: Some(context.to_owned()),
        ..Default::default()
    };
    kube::Config::from_kubeconfig(&options)
        .await
        .map_err(|error| anyhow::anyhow!("can't use the context {context}: {error}"))
}

impl Api {
    /// Connects by `KUBECONFIG`, or from inside the cluster. Like kubectl, it retries when told to slow down.
    pub async fn connect(context: Option<&str>) -> anyhow::Result<Self> {
        Self::new(config_of(context).await?, true)
    }

    /// For dry runs, whose refusal with status 503 is an answer.
    pub async fn connect_without_retries(context: Option<&str>) -> anyhow::Result<Self> {
        Self::new(config_of(context).await?, false)
    }

    /// Without retries, which would outlast any webhook's timeout.
    pub async fn connect_for_server() -> anyhow::Result<Self> {
        Self::new(infer_config().await?, false)
    }

    fn new(mut config: kube::Config, is_for_command: bool) -> anyhow::Result<Self> {
        config.default_retry = is_for_command;
        config.connect_timeout = Some(Duration::from_secs(5));
        choose_proxy_as_kubectl(&mut config)?;
        Ok(Self {
            client: config.try_into()?,
            discovery: Arc::default(),
            is_for_command,
            pages: Arc::new(Semaphore::new(PAGES_AT_ONCE)),
            gets: Arc::new(Semaphore::new(GETS_AT_ONCE)),
        })
    }

    pub fn own_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// The `34` of Kubernetes 1.34, if the API server tells it. Some providers write `34+`.
    pub async fn minor_version(&self) -> Option<u32> {
        let version = Self::timed(self.client.apiserver_version()).await.ok()?;
        version.minor.trim_end_matches('+').parse().ok()
    }

    /// Gives a call of the client a time limit, which it otherwise lacks.
    pub async fn timed<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T> {
        match tokio::time::timeout(CALL_TIMEOUT, call).await {
            Ok(answer) => Ok(answer?),
            Err(_) => Err(Error::TimedOut),
        }
    }

    /// Builds requests for a resource. `None` if the cluster doesn't serve it.
    pub async fn requests(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
    ) -> Result<Option<Request>> {
        let namespace = namespace.map(segment);
        let served = self.served(resource).await?;
        Ok(served
            .map(|served| Request::new(DynamicObject::url_path(&served, namespace.as_deref()))))
    }

    /// The `apiVersion` under which a resource is read. Empty if the cluster doesn't serve it.
    pub async fn api_version(&self, resource: &Resource) -> Result<String> {
        Ok(self
            .served(resource)
            .await?
            .map(|served| served.api_version)
            .unwrap_or_default())
    }

    /// A consistent read of one object. `None` only if it surely doesn't exist.
    pub async fn get(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<String>> {
        if matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
            return Ok(None);
        }
        let _turn = self.gets.acquire().await;
        for is_last_try in [false, true] {
            let Some(requests) = self
                .requests(resource, Some(namespace).filter(|name| !name.is_empty()))
                .await?
            else {
                break;
            };
            let request = requests.get(&segment(name), &GetParams::default())?;
            match Self::timed(self.client.request_text(request)).await {
                Ok(json) => return Ok(Some(json)),
                Err(error) if error.is_object_not_found() => break,
                // The CRD may have gone, or stopped serving the version that we used.
                Err(error) if error.is_not_found() && !is_last_try => self.forget(resource),
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// [`Self::get`] for a built-in kind, into a type of its own.
    pub async fn get_as<T: DeserializeOwned>(
        &self,
        kind: Kind<'_>,
        namespace: &str,
        name: &str,
    ) -> Result<Option<T>> {
        let json = self.get(&Resource::builtin(kind), namespace, name).await?;
        Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    /// A whole list in memory, for the few objects of a command's selection.
    pub async fn list_as<T: DeserializeOwned>(&self, selection: &Selection) -> Result<Vec<T>> {
        let mut items = Vec::new();
        self.list_json(selection, |json| items.push(serde_json::from_str(json)))
            .await?;
        Ok(items.into_iter().collect::<Result<_, _>>()?)
    }

    /// Lists page by page. A resource that the cluster doesn't serve has no objects.
    pub async fn list(&self, selection: &Selection, mut each: impl FnMut(Listed)) -> Result<()> {
        self.list_json(selection, |json| {
            with_item(&selection.resource, json, &mut each)
        })
        .await
    }

    pub async fn list_json(&self, selection: &Selection, mut each: impl FnMut(&str)) -> Result<()> {
        let Some(requests) = self
            .requests(&selection.resource, selection.namespace.as_deref())
            .await?
        else {
            return Ok(());
        };
        let mut parameters = ListParams {
            label_selector: selection.labels.clone(),
            field_selector: selection.field_selector(),
            limit: Some(if self.is_for_command {
                COMMAND_PAGE_SIZE
            } else {
                SERVER_PAGE_SIZE
            }),
            ..ListParams::default()
        };
        loop {
            let _turn = self.pages.acquire().await;
            let text = Self::timed(self.client.request_text(requests.list(&parameters)?)).await?;
            let page: Page = serde_json::from_str(&text)?;
            for json in page.items.into_iter().flatten() {
                each(json.get());
            }
            if page.metadata.r#continue.is_empty() {
                return Ok(());
            }
            parameters.continue_token = Some(page.metadata.r#continue.to_string());
        }
    }
}

/// One object that can't be read must not hide all the others.
pub fn with_item(resource: &Resource, json: &str, each: impl FnOnce(Listed)) {
    match Object::parse(resource.kind(), json) {
        Ok(object) => each(Ok(Item::new(resource.kind(), &object))),
        Err(invalid) => {
            let Identified { metadata } = serde_json::from_str(json).unwrap_or_default();
            let object = ObjectRef::new(resource.kind(), &metadata.namespace, &metadata.name);
            each(Err(Unreadable { object, invalid }));
        }
    }
}

/// Go takes a proxy with no scheme for an HTTP one, and never uses `HTTPS_PROXY` for this machine.
fn choose_proxy_as_kubectl(config: &mut kube::Config) -> anyhow::Result<()> {
    let Some(proxy) = config.proxy_url.take() else {
        return Ok(());
    };
    let mut variables = ["HTTPS_PROXY", "https_proxy"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok());
    let is_from_variable = variables.any(|value| {
        value
            .parse::<hyper::Uri>()
            .is_ok_and(|value| value == proxy)
    });
    let host = config
        .cluster_url
        .host()
        .unwrap_or_default()
        .trim_matches(['[', ']']);
    let is_local = host == "localhost"
        || host
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback());
    if !(is_from_variable && is_local) {
        config.proxy_url = Some(if proxy.scheme().is_some() {
            proxy
        } else {
            format!("http://{proxy}").parse()?
        });
    }
    Ok(())
}

/// A name as one step of a URL's path.
pub fn segment(name: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(name, RESERVED).to_string()
}
