//! Finds the addresses that the API server calls from.
//!
//! The answer to [a probe](crate::live::probe) names that address. It comes back through the API server,
//! so no one else can have given it.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::LOOKUP_TIMEOUT;
use crate::live::Cluster;
use crate::live::probe::{Outcome, Probe};
use crate::model::Phase;

/// Probes that are under way together take new connections, and so reach every API server and replica.
const PROBES_AT_ONCE: usize = 12;
/// However many strangers call, probes go out no more often than this.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(2);
/// A tunnel's agent is a pod, whose address may pass to a tenant's.
const TRUST: Duration = Duration::from_mins(1);

pub(super) struct Prober {
    probe: Probe,
    seen: parking_lot::Mutex<HashMap<IpAddr, Instant>>,
    last_round: Mutex<Option<Instant>>,
}

impl Prober {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            probe: cluster.probe(),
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
        let outcome = timeout(LOOKUP_TIMEOUT, self.probe.create(Phase::Validate)).await;
        if let Ok(Outcome::Answered { caller, .. }) = outcome {
            self.seen.lock().insert(caller, Instant::now());
        }
    }
}
