//! A replica in a cluster: its watches, its answers to the rules' questions, and its reservations.

mod access;
mod answers;
pub mod awaited;
pub mod callers;
mod claims;
mod eck;
mod feeds;
mod fetcher;
mod grants;
pub mod install;
mod ledger_store;
pub mod probe;
mod shared_reads;
pub mod snapshot;
mod survey;
mod tombstones;
mod unlisted;
mod walk;

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::RwLock;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::{Notify, Semaphore};

pub use access::Requester;
pub use answers::Answers;
pub use claims::Reservation;
pub use feeds::{Subscription, subscriptions};
pub use fetcher::Fetcher;
pub use ledger_store::{LedgerStore, StoredLedger};
pub use unlisted::Unlisted;
pub use walk::{Extent, walk};

use crate::facts::Facts;
use crate::k8s::{Api, Health, Task};
use crate::settings::Settings;

/// How long a new replica waits for the right to list what holds keys. An upgrade that failed may have
/// taken that right from the old revision, whose pods must still be able to start.
const PATIENCE_FOR_RIGHTS: Duration = Duration::from_secs(30);

/// A replica's connection to its cluster, and what it has learnt from it.
pub struct Cluster {
    pub api: Api,
    pub settings: Arc<Settings>,
    pub facts: RwLock<Facts>,
    pub watches: Vec<(Subscription, Arc<Health>)>,
    started: Instant,
    /// Rung when an ECK operator changes, as it may now mount another ConfigMap.
    eck_changed: Notify,
    eck_operators: shared_reads::SharedReads<eck::Operators>,
    /// Bounds the memory of the requests that are reserving keys.
    claims_in_flight: Semaphore,
    tombstones: tombstones::Tombstones,
    grant_lists: grants::ListBudget,
}

impl Cluster {
    pub fn new(api: Api, settings: Arc<Settings>, lists: &Counter) -> Arc<Self> {
        Arc::new(Self {
            api,
            facts: RwLock::new(Facts::new(settings.clone(), Timestamp::now)),
            watches: subscriptions(&settings)
                .into_iter()
                .map(|feed| (feed, Arc::new(Health::counting(lists.clone()))))
                .collect(),
            tombstones: tombstones::Tombstones::new(3 * settings.ownership.request_limit),
            grant_lists: grants::ListBudget::default(),
            started: Instant::now(),
            eck_changed: Notify::new(),
            eck_operators: shared_reads::SharedReads::new(),
            claims_in_flight: Semaphore::new(claims::MAX_CLAIMS_IN_FLIGHT),
            settings,
        })
    }

    /// The watches. Once they run, the facts are whole as soon as [`Self::pending`] is empty.
    pub fn tasks(self: &Arc<Self>) -> Vec<Task> {
        let mut tasks: Vec<Task> = vec![
            (
                "discovery".to_owned(),
                Box::pin(self.api.clone().refresh_discovery()),
            ),
            (
                "the reader of ECK's ConfigMaps".to_owned(),
                Box::pin(self.clone().follow_mounted_config_maps()),
            ),
        ];
        for (index, (subscription, _)) in self.watches.iter().enumerate() {
            tasks.push((
                format!("the watch of {}", subscription.selection),
                Box::pin(self.clone().follow(index)),
            ));
        }
        tasks
    }

    /// The probe of this replica's own install.
    pub fn probe(&self) -> probe::Probe {
        probe::Probe::new(&self.api, self.api.own_namespace(), &self.settings.instance)
    }

    /// Why the facts aren't whole yet.
    pub fn pending(&self) -> Vec<String> {
        // A CRD can be broken by a conversion webhook whose pod can't start without us. Then only its keys are refused.
        let is_excused = |feed: &Subscription, health: &Health| {
            let has_waited = health.is_forbidden() && self.started.elapsed() > PATIENCE_FOR_RIGHTS;
            feed.feeds.iter().all(|feed| feed.is_ownership())
                && (health.is_broken_upstream() || has_waited)
        };
        let waiting = self
            .watches
            .iter()
            .filter(|(feed, health)| !health.has_listed() && !is_excused(feed, health));
        waiting
            .map(|(feed, health)| {
                format!(
                    "{}: {}",
                    feed.selection,
                    health.problem().as_deref().unwrap_or("listing")
                )
            })
            .collect()
    }
}
