//! Keeps the ledger's shards in ConfigMaps in Tenure's namespace.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ListParams, ObjectMeta, PostParams};
use serde::{Deserialize, Serialize};

use super::Cluster;
use super::install::Install;
use crate::facts::Owners;
use crate::k8s::{Api, Selection};
use crate::ledger::{Entry, Page, Shard, Truth, World};
use crate::model::{Action, RANGE_RULE};
use crate::object::{Kind, ObjectRef};
use crate::raw_json::RawJson;
use crate::settings::Resource;

const LABEL: &str = "tenure.dev/ledger";
const KEY: &str = "ledger.json";
const FORMAT: u32 = 1;
const SHARDS_PER_PAGE: u32 = 16;

pub struct LedgerStore {
    cluster: Arc<Cluster>,
    config_maps: kube::Api<ConfigMap>,
}

#[derive(Deserialize, Serialize)]
struct Stored<Entries> {
    format: u32,
    entries: Entries,
}

impl LedgerStore {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self {
            config_maps: kube::Api::default_namespaced(cluster.api.client.clone()),
            cluster,
        }
    }

    fn prefix(&self) -> String {
        format!("{}-ledger-", self.cluster.settings.instance)
    }

    fn name(&self, index: usize) -> String {
        format!("{}{index}", self.prefix())
    }
}

/// An entry or a shard that can't be read is as good as lost, and heals the same way.
fn decode(config_map: ConfigMap) -> anyhow::Result<Shard> {
    let text = config_map
        .data
        .as_ref()
        .and_then(|data| data.get(KEY))
        .map_or("", String::as_str);
    let mut entries = Vec::new();
    if let Ok(stored) = serde_json::from_str::<Stored<Option<RawJson>>>(text) {
        anyhow::ensure!(
            stored.format <= FORMAT,
            "the ledger has format {}, which takes a newer Tenure",
            stored.format
        );
        let listed = stored
            .entries
            .and_then(|entries| serde_json::from_str::<Vec<RawJson>>(entries.get()).ok());
        entries.extend(
            listed
                .into_iter()
                .flatten()
                .filter_map(|entry| serde_json::from_str::<Entry>(entry.get()).ok()),
        );
    }
    Ok(Shard {
        entries,
        version: config_map.metadata.resource_version,
    })
}

/// All of an install's ledger, for a command to show.
#[derive(Default)]
pub struct StoredLedger {
    pub shards: usize,
    pub entries: Vec<Entry>,
    /// Why some shard can't be read.
    pub problem: Option<String>,
}

impl StoredLedger {
    pub async fn read(api: &Api, install: &Install) -> crate::k8s::Result<Self> {
        let selection = Selection::all(Resource::builtin(Kind::CONFIG_MAP))
            .within(&install.namespace)
            .labelled(&format!("{LABEL}={}", install.name));
        let mut ledger = Self::default();
        for config_map in api.list_as(&selection).await? {
            ledger.shards += 1;
            match decode(config_map) {
                Ok(shard) => ledger.entries.extend(shard.entries),
                Err(error) => ledger.problem = Some(error.to_string()),
            }
        }
        Ok(ledger)
    }
}

impl World for LedgerStore {
    async fn load(&self, index: usize) -> anyhow::Result<Shard> {
        Api::timed(self.config_maps.get_opt(&self.name(index)))
            .await?
            .map_or(Ok(Shard::default()), decode)
    }

    async fn load_page(&self, cursor: Option<String>) -> anyhow::Result<Page> {
        let mut parameters = ListParams::default()
            .labels(&format!("{LABEL}={}", self.cluster.settings.instance))
            .limit(SHARDS_PER_PAGE);
        parameters.continue_token = cursor;
        let page = Api::timed(self.config_maps.list(&parameters)).await?;
        let mut shards = Vec::new();
        for config_map in page.items {
            let index = config_map
                .metadata
                .name
                .as_ref()
                .and_then(|name| name.strip_prefix(&self.prefix())?.parse().ok());
            // One of a newer format is left out here, and fails alone when the sweep comes to write it.
            shards.extend(index.zip(decode(config_map).ok()));
        }
        Ok(Page {
            shards,
            next: page.metadata.continue_.filter(|cursor| !cursor.is_empty()),
        })
    }

    async fn store(&self, index: usize, shard: &Shard) -> anyhow::Result<bool> {
        let name = self.name(index);
        let parameters = PostParams::default();
        let config_map = ConfigMap {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                resource_version: shard.version.clone(),
                labels: Some([(LABEL.to_owned(), self.cluster.settings.instance.clone())].into()),
                ..ObjectMeta::default()
            },
            data: Some(
                [(
                    KEY.to_owned(),
                    serde_json::to_string(&Stored {
                        format: FORMAT,
                        entries: &shard.entries,
                    })?,
                )]
                .into(),
            ),
            ..ConfigMap::default()
        };
        let written = match shard.version {
            Some(_) => Api::timed(self.config_maps.replace(&name, &parameters, &config_map)).await,
            None => Api::timed(self.config_maps.create(&parameters, &config_map)).await,
        };
        match written {
            Err(error) if error.is_not_found() || error.is_conflict() => Ok(false),
            other => Ok(other.map(|_| true)?),
        }
    }

    async fn read(&self, object: &ObjectRef) -> anyhow::Result<Truth> {
        self.cluster.read_truth(object).await
    }

    fn with_owners<T>(&self, read: impl FnOnce(&Owners) -> T) -> T {
        read(&self.cluster.facts.read().owners)
    }

    fn is_recorded(&self, name: &str) -> bool {
        name == RANGE_RULE || self.cluster.settings.ownership.action_of(name) == Some(Action::Deny)
    }

    fn saw_deleted(&self, uid: &str) -> bool {
        self.cluster.tombstones.contains(uid)
    }

    fn now(&self) -> Duration {
        crate::k8s::now()
    }
}
