//! Tells the API server's calls from those of a tenant's pod, by the address that they come from.
//!
//! A caller is refused only if a tenant's pod has its address, and probes through the API server show
//! that the address is not the API server's. A tenant may be able to write any address into a pod's
//! status, so the first alone proves nothing. Whatever can't be found out serves the caller.

mod pods;
mod probe;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use super::Cluster;
use pods::Holder;

/// For each step, so that an API server that is slow to answer still gets its review in time.
const LOOKUP_TIMEOUT: Duration = Duration::from_millis(1_500);
const LOOKUPS_AT_ONCE: usize = 4;
/// A container can run for a moment before its kubelet reports the pod's address.
const STATUS_LAG: Duration = Duration::from_secs(4);
const LAG_POLL: Duration = Duration::from_millis(400);
/// How long a verdict stands. A pod's address goes to another pod once it has gone.
const RECHECK_POD: Duration = Duration::from_secs(2);
const RECHECK_API_SERVER: Duration = Duration::from_secs(15);
/// Past this many, addresses that have gone quiet are forgotten.
const MANY_ADDRESSES: usize = 4_096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    /// An API server, or a pod of an exempt namespace such as a tunnel's agent.
    Trusted,
    /// Served, but asked about again: it may be an API server that no probe has gone through.
    Unknown,
    TenantPod,
}

pub struct Callers {
    cluster: Arc<Cluster>,
    prober: probe::Prober,
    addresses: Mutex<HashMap<IpAddr, Arc<Address>>>,
    lookups: Semaphore,
}

struct Address {
    /// Since when it may have had its present holder.
    since: Mutex<Instant>,
    /// With when to ask again.
    verdict: Mutex<Option<(Caller, Instant)>>,
    /// Held while asking, so that many connections share one answer.
    turn: tokio::sync::Mutex<()>,
}

impl Address {
    fn current(&self) -> Option<Caller> {
        self.verdict
            .lock()
            .filter(|(_, until)| Instant::now() < *until)
            .map(|(caller, _)| caller)
    }

    fn last(&self) -> Option<Caller> {
        self.verdict.lock().map(|(caller, _)| caller)
    }
}

impl Callers {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        let prober = probe::Prober::new(&cluster);
        Self {
            cluster,
            prober,
            addresses: Mutex::default(),
            lookups: Semaphore::new(LOOKUPS_AT_ONCE),
        }
    }

    /// Whether the address was trusted when it was last asked about. This asks nothing.
    pub fn was_trusted(&self, ip: IpAddr) -> bool {
        self.addresses
            .lock()
            .get(&ip)
            .is_some_and(|address| address.last() == Some(Caller::Trusted))
    }

    pub async fn identify(&self, ip: IpAddr) -> Caller {
        let address = self.address(ip);
        if let Some(caller) = address.current() {
            return caller;
        }
        let _turn = address.turn.lock().await;
        if let Some(caller) = address.current() {
            return caller;
        }
        // The pod that had it may have gone, and the next one be starting.
        if address.last() == Some(Caller::TenantPod) {
            *address.since.lock() = Instant::now();
        }
        let caller = Box::pin(self.investigate(ip, &address))
            .await
            .unwrap_or_else(|error| {
                tracing::warn!(%ip, problem = %error.root_cause(), "can't find out who is calling");
                // Making lookups fail must not be a way back in for a pod that was refused.
                if address.last() == Some(Caller::TenantPod) {
                    Caller::TenantPod
                } else {
                    Caller::Unknown
                }
            });
        let lifetime = match caller {
            Caller::Trusted => RECHECK_API_SERVER,
            Caller::Unknown => {
                (address.since.lock().elapsed() / 4).clamp(LAG_POLL, RECHECK_API_SERVER)
            }
            Caller::TenantPod => RECHECK_POD,
        };
        if caller == Caller::TenantPod && address.last() != Some(caller) {
            tracing::warn!(%ip, "refusing reviews from a tenant's pod");
        }
        *address.verdict.lock() = Some((caller, Instant::now() + lifetime));
        caller
    }

    async fn investigate(&self, ip: IpAddr, address: &Address) -> anyhow::Result<Caller> {
        let api_servers = self.prober.addresses(ip).await;
        if api_servers.contains(&ip)
            || self
                .limited(pods::is_api_server_endpoint(&self.cluster, ip))
                .await?
        {
            return Ok(Caller::Trusted);
        }
        anyhow::ensure!(
            !api_servers.is_empty(),
            "no probe was answered, so this may be the API server"
        );
        let is_second_family = api_servers
            .iter()
            .all(|api_server| api_server.is_ipv4() != ip.is_ipv4());
        loop {
            // In this order, or a pod could get its address between the two lookups and escape both.
            let is_new = address.since.lock().elapsed() < STATUS_LAG;
            let may_be_lagging =
                is_new && self.limited(pods::any_is_starting(&self.cluster)).await?;
            match self
                .limited(pods::holder_of(&self.cluster, ip, is_second_family))
                .await?
            {
                Holder::Exempt => return Ok(Caller::Trusted),
                Holder::Tenant => return Ok(Caller::TenantPod),
                Holder::Nobody if may_be_lagging => sleep(LAG_POLL).await,
                Holder::Nobody => return Ok(Caller::Unknown),
            }
        }
    }

    async fn limited<T>(
        &self,
        lookup: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let _place = timeout(STATUS_LAG, self.lookups.acquire()).await??;
        timeout(LOOKUP_TIMEOUT, lookup).await?
    }

    fn address(&self, ip: IpAddr) -> Arc<Address> {
        let mut addresses = self.addresses.lock();
        if addresses.len() >= MANY_ADDRESSES && !addresses.contains_key(&ip) {
            addresses
                .retain(|_, address| address.current().is_some() || Arc::strong_count(address) > 1);
        }
        let new = || Address {
            since: Mutex::new(Instant::now()),
            verdict: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
        };
        addresses
            .entry(ip)
            .or_insert_with(|| Arc::new(new()))
            .clone()
    }
}
