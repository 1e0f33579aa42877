//! Finds the addresses that the API server calls from.
//!
//! A replica asks for a dry run that only the chart's `probe` webhook matches. Whichever replica is
//! called refuses it, and names its caller's address. That answer comes back through the API server,
//! so no one else can have given it.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use futures_util::future::join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ObjectMeta, PostParams};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::LOOKUP_TIMEOUT;
use crate::live::Cluster;

const LABEL: &str = "tenure.dev/probe";
const ANSWER: &str = "the probe came from ";
/// Probes that are under way together take new connections, and so reach every API server and replica.
const PROBES_AT_ONCE: usize = 12;
/// However many strangers call, probes go out no more often than this.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(2);
/// A tunnel's agent is a pod, whose address may pass to a tenant's.
const TRUST: Duration = Duration::from_mins(1);

/// The message with which a replica refuses a probe.
pub fn answer(caller: IpAddr) -> String {
    format!("{ANSWER}{caller}")
}

pub(super) struct Prober {
    config_maps: kube::Api<ConfigMap>,
    probe: ConfigMap,
    seen: parking_lot::Mutex<HashMap<IpAddr, Instant>>,
    last_round: Mutex<Option<Instant>>,
}

impl Prober {
    pub fn new(cluster: &Cluster) -> Self {
        let instance = &cluster.settings.instance;
        let metadata = ObjectMeta {
            name: Some(format!("{instance}-probe")),
            labels: Some([(LABEL.to_owned(), instance.clone())].into()),
            ..ObjectMeta::default()
        };
        Self {
            config_maps: kube::Api::default_namespaced(cluster.api.client.clone()),
            probe: ConfigMap {
                metadata,
                ..ConfigMap::default()
            },
            seen: parking_lot::Mutex::default(),
            last_round: Mutex::default(),
        }
    }

    /// The addresses that have lately carried a probe. Probes go out unless `wanted` is one of them.
    pub async fn addresses(&self, wanted: IpAddr) -> Vec<IpAddr> {
        if !self.lately_seen().contains(&wanted) {
            let mut last_round = self.last_round.lock().await;
            if last_round.is_none_or(|last| last.elapsed() > SHORTEST_INTERVAL) {
                join_all((0..PROBES_AT_ONCE).map(|_| self.send())).await;
                *last_round = Some(Instant::now());
            }
        }
        self.lately_seen()
    }

    fn lately_seen(&self) -> Vec<IpAddr> {
        let mut seen = self.seen.lock();
        seen.retain(|_, when| when.elapsed() < TRUST);
        seen.keys().copied().collect()
    }

    async fn send(&self) {
        let dry_run = PostParams {
            dry_run: true,
            ..PostParams::default()
        };
        let refusal = timeout(
            LOOKUP_TIMEOUT,
            self.config_maps.create(&dry_run, &self.probe),
        )
        .await;
        if let Ok(Err(kube::Error::Api(status))) = refusal
            && let Some(address) = status
                .message
                .rsplit_once(ANSWER)
                .and_then(|(_, address)| address.parse().ok())
        {
            self.seen.lock().insert(address, Instant::now());
        }
    }
}
