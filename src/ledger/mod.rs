//! The ledger: of any concurrent writes to any replicas, at most one gets a key.
//!
//! Before a write is admitted, each key that it adds is recorded by compare-and-swap. An entry
//! gives way only once a consistent read shows that its object lacks the key, and its write can
//! no longer land. `docs/ledger.md` explains the protocol.
//!
//! A request goes through `reserve`, `attempt`, `batch` and `shard`, in that order. `verify` reads
//! the objects behind entries, and `sweep` tidies up in the background.

mod attempt;
mod batch;
mod budget;
mod entry;
mod reserve;
mod retries;
mod shard;
mod sweep;
mod verify;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;

pub use entry::{Entry, Write};
pub use shard::Shard;

use crate::facts::Owners;
use crate::model::Claim;
use crate::object::ObjectRef;

/// Part of the stored format: a key's shard follows from it.
pub const SHARDS: usize = 256;

/// All that the protocol touches, so that a simulation can stand in for the cluster.
pub trait World: Send + Sync + 'static {
    fn load(&self, index: usize) -> impl Future<Output = anyhow::Result<Shard>> + Send;

    fn load_page(
        &self,
        cursor: Option<String>,
    ) -> impl Future<Output = anyhow::Result<Page>> + Send;

    /// False if the shard is no longer at the version that was loaded.
    fn store(
        &self,
        index: usize,
        shard: &Shard,
    ) -> impl Future<Output = anyhow::Result<bool>> + Send;

    /// A consistent read of what an object is and holds.
    fn read(&self, object: &ObjectRef) -> impl Future<Output = anyhow::Result<Truth>> + Send;

    /// The watched index, which may lag by any amount.
    fn with_owners<T>(&self, read: impl FnOnce(&Owners) -> T) -> T;

    /// Whether a rule's keys belong in the ledger.
    fn is_recorded(&self, rule: &str) -> bool;

    fn saw_deleted(&self, uid: &str) -> bool;

    /// The time since the Unix epoch.
    fn now(&self) -> Duration;
}

pub struct Page {
    pub shards: Vec<(usize, Shard)>,
    pub next: Option<String>,
}

#[derive(Debug, Default)]
pub struct Truth {
    /// `None` if the object doesn't exist.
    pub revision: Option<Revision>,
    pub claims: BTreeSet<Claim>,
}

#[derive(Debug)]
pub struct Revision {
    pub uid: String,
    pub version: String,
}

/// Why no verdict could be reached. Each one passes, so each says to retry.
#[derive(Clone, Debug)]
pub enum Failure {
    /// A call to the API server failed, for this cause.
    Unreachable(String),
    /// This resource may hold the key too, and its watch has yet to list it.
    Unlisted(String),
    /// The write is to a resource or a namespace that the cluster doesn't have.
    Absent(String),
    /// A shard, or the replica's budget for writes, has no room.
    Full,
    /// The holder has retried for too long, and must wait this long.
    Overheld(Duration),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Unreachable(error.root_cause().to_string())
    }
}

impl From<crate::k8s::Error> for Failure {
    fn from(error: crate::k8s::Error) -> Self {
        Self::Unreachable(error.to_string())
    }
}

impl fmt::Display for Failure {
    // The cause goes only to the log: Hive backs off for 1,000 s on text that holds 401 or 403.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unreachable(_) => {
                write!(
                    formatter,
                    "Tenure couldn't record the claim with the API server in time; retry in a moment"
                )
            }
            Self::Unlisted(resource) => {
                write!(
                    formatter,
                    "Tenure can't list {resource}, and its /readyz says why; retry once it can"
                )
            }
            Self::Absent(what) => write!(
                formatter,
                "Tenure can't find {what} in this cluster; retry once it exists"
            ),
            Self::Full => write!(
                formatter,
                "too many claims are in flight; retry in a minute"
            ),
            Self::Overheld(wait) => {
                write!(
                    formatter,
                    "this key has been reserved again and again, and never stored; retry in {} s",
                    wait.as_secs() + 1
                )
            }
        }
    }
}

impl std::error::Error for Failure {}

#[derive(Clone, Default)]
pub struct Statistics {
    pub writes: Counter,
    pub retries: Counter,
    pub failures: Counter,
    pub sweeps: Counter,
    /// As of the last sweep.
    pub entries: Gauge,
}

/// The periods that follow from the API server's request limit.
#[derive(Clone, Copy)]
struct Timing {
    limit: Duration,
}

impl Timing {
    /// How long an admitted write may be in flight, with a margin for replicas' clocks.
    fn hold(self) -> Duration {
        self.limit + self.limit / 12
    }

    /// How long a write is remembered: past its hold, so that others get a turn after renewals.
    fn memory(self) -> Duration {
        self.hold() + self.limit / 2
    }

    /// How long a holder may keep renewing a key that it never stores.
    fn longest_renewal(self) -> Duration {
        2 * self.limit
    }
}

pub struct Ledger<W> {
    world: W,
    timing: Timing,
    lanes: batch::Lanes,
    budget: budget::Budget,
    statistics: Statistics,
    /// When something last failed, and why. A write that works clears it.
    last_failure: Mutex<Option<(Duration, String)>>,
}

impl<W: World> Ledger<W> {
    pub fn new(world: W, request_limit: Duration, statistics: Statistics) -> Arc<Self> {
        Arc::new(Self {
            world,
            timing: Timing {
                limit: request_limit,
            },
            lanes: batch::Lanes::new(),
            budget: budget::Budget::default(),
            statistics,
            last_failure: Mutex::default(),
        })
    }

    /// Why the ledger is failing. A failure that two sweeps didn't repeat is over.
    pub fn problem(&self) -> Option<String> {
        let (when, cause) = self.last_failure.lock().clone()?;
        (self.world.now() < when + 2 * self.timing.limit).then_some(cause)
    }

    fn record_failure(&self, cause: String) {
        self.statistics.failures.inc();
        *self.last_failure.lock() = Some((self.world.now(), cause));
    }

    /// False if another replica changed the shard first.
    async fn store(&self, index: usize, shard: &Shard) -> anyhow::Result<bool> {
        self.statistics.writes.inc();
        let stored = self.world.store(index, shard).await;
        // A write whose answer was lost may have landed.
        if !matches!(stored, Ok(false)) {
            self.budget.spend(shard.bytes(), self.world.now());
        }
        if matches!(stored, Ok(true)) {
            *self.last_failure.lock() = None;
        }
        stored
    }
}

/// Keys that can conflict share a shard.
pub fn shard_of(claim: &Claim) -> usize {
    let key = if claim.rule.has_wildcards() {
        ""
    } else {
        &claim.key
    };
    crate::text::stable_hash(&[&*claim.rule, "/", key].concat()) as usize % SHARDS
}
