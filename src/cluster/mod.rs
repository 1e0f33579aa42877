//! Everything that talks to the API server: watches, lookups and the claim ledger.

mod access;
mod answers;
mod api;
mod claims;
mod feeds;
mod inquiry;
pub mod ledger;
mod ledger_store;
pub mod snapshot;
mod survey;
mod tombstones;
pub mod watch;
mod webhooks;

use std::sync::Arc;

use parking_lot::RwLock;
use prometheus_client::metrics::counter::Counter;

pub use access::Requester;
pub use answers::Answers;
pub use api::{Api, Selection, status_code};
pub use claims::Reservation;
pub use feeds::{Subscription, subscriptions};
pub use inquiry::Inquiry;
pub use ledger_store::LedgerStore;
pub use webhooks::WebhookConfiguration;

use crate::config::Config;
use crate::facts::{Facts, Feed, Origin};

/// A replica's connection to its cluster, and what it has learnt from it.
pub struct Cluster {
    pub api: Api,
    pub config: Arc<Config>,
    pub facts: RwLock<Facts>,
    pub watches: Vec<(Subscription, watch::Health)>,
    tombstones: tombstones::Tombstones,
}

impl Cluster {
    /// Starts the watches. The facts are whole once [`Self::pending`] is empty.
    pub fn start(api: Api, config: Arc<Config>, lists: &Counter) -> Arc<Self> {
        let cluster = Arc::new(Self {
            api,
            facts: RwLock::new(Facts::new(config.clone(), Origin::Cluster.into())),
            watches: subscriptions(&config)
                .into_iter()
                .map(|feed| (feed, watch::Health::counting(lists.clone())))
                .collect(),
            tombstones: tombstones::Tombstones::new(3 * config.ownership.request_limit),
            config,
        });
        for index in 0..cluster.watches.len() {
            tokio::spawn(cluster.clone().follow(index));
        }
        cluster
    }

    /// Why the facts aren't whole yet.
    pub fn pending(&self) -> Vec<String> {
        // A CRD can be broken by a conversion webhook whose pod can't start without us. Then only its keys are refused.
        let is_excused =
            |feed: &Subscription, health: &watch::Health| feed.feeds == [Feed::Claims] && health.is_broken_upstream();
        let waiting = self.watches.iter().filter(|(feed, health)| !health.has_listed() && !is_excused(feed, health));
        waiting
            .map(|(feed, health)| format!("{}: {}", feed.selection, health.problem().as_deref().unwrap_or("listing")))
            .collect()
    }
}
