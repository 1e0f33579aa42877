//! One write's attempt to get all of its keys, which may lie in many shards.
//!
//! Each round asks the shards that are still missing to record the write's keys. A shard refuses if
//! it has a *rival*: another holder's entry for one of them. A consistent read then shows each
//! rival to be one of three things.
//!
//! - **Held.** Its object has the key. That is a conflict.
//! - **Dead.** Its write is over, and its object lacks the key. The next round replaces it.
//! - **In flight.** Its write may still land. The attempt waits a little for that to be settled.
//!
//! Two writes that each had a shard and waited for the other's would both be refused. So before it
//! waits for a shard, an attempt releases all those with a higher index. Waiting then goes in one
//! direction only, and one of the writes wins.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};

use super::shard::{Edit, Reserve};
use super::verify::Standing;
use super::{Entry, Failure, Ledger, World, Write, shard_of};
use crate::model::{Claim, Conflict, NewClaim};

/// A rival's write usually lands or is released within this, which gives a definite answer.
const WAIT_FOR_FRESH_RIVAL: Duration = Duration::from_secs(2);
/// An older write has probably failed, but the watch may be about to show its object as deleted.
const WAIT_FOR_OLD_RIVAL: Duration = Duration::from_millis(250);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// A key may have many holders from before Tenure, and one is enough to refuse it.
const MAX_RIVALS_PER_KEY: usize = 8;

pub(super) struct Attempt<'a, W> {
    ledger: &'a Arc<Ledger<W>>,
    /// The write's claims, by the index of their shard.
    wanted: BTreeMap<usize, Vec<NewClaim>>,
    write: Write,
    is_dry_run: bool,
    /// The shards that have yet to record this write.
    missing: BTreeSet<usize>,
    /// The shards that may have recorded it. A call that failed may have landed all the same.
    touched: BTreeSet<usize>,
    /// The rivals that were found to be dead.
    dead: Vec<Entry>,
    /// At most one for each wanted claim.
    conflicts: BTreeMap<Claim, Conflict>,
}

/// The shard whose rival an attempt is waiting for.
#[derive(Clone, Copy)]
struct Waiting {
    shard: usize,
    since: Instant,
}

impl<'a, W: World> Attempt<'a, W> {
    pub fn new(
        ledger: &'a Arc<Ledger<W>>,
        claims: &[NewClaim],
        write: Write,
        is_dry_run: bool,
    ) -> Self {
        let mut wanted: BTreeMap<usize, Vec<NewClaim>> = BTreeMap::new();
        for new in claims {
            let index = shard_of(&new.claim);
            wanted.entry(index).or_default().push(new.clone());
        }
        Self {
            ledger,
            missing: wanted.keys().copied().collect(),
            wanted,
            write,
            is_dry_run,
            touched: BTreeSet::new(),
            dead: Vec::new(),
            conflicts: BTreeMap::new(),
        }
    }

    /// Goes on until every shard has recorded the write, or a conflict denies it.
    pub async fn run(&mut self) -> Result<(), Failure> {
        self.classify(self.watched_rivals()).await?;
        let mut waiting: Option<Waiting> = None;
        while !self.is_denied() && !self.missing.is_empty() {
            let shards = match waiting {
                Some(waiting) => vec![waiting.shard],
                None => self.missing.iter().copied().collect(),
            };
            let rivals = self.try_shards(&shards).await?;
            let in_flight = self.classify(rivals).await?;
            if self.is_denied() {
                break;
            }
            let blocked = in_flight.iter().map(|conflict| shard_of(&conflict.rival));
            let Some(shard) = blocked.min() else {
                waiting = None;
                continue;
            };
            let since = match waiting {
                Some(waiting) if waiting.shard == shard => waiting.since,
                _ => Instant::now(),
            };
            if since.elapsed() > self.longest_wait(&in_flight) {
                for conflict in in_flight {
                    self.record_conflict(conflict);
                }
                break;
            }
            // Stop if this fails: the release may still land, and undo a later reservation.
            self.release_from(shard + 1).await?;
            let given_up = self.wanted.range(shard..).map(|(index, _)| index);
            self.missing.extend(given_up);
            waiting = Some(Waiting { shard, since });
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    pub fn is_denied(&self) -> bool {
        self.conflicts
            .values()
            .any(|conflict| conflict.wanted.denies)
    }

    pub fn into_conflicts(self) -> Vec<Conflict> {
        self.conflicts.into_values().collect()
    }

    /// Takes this write's entries out of the shard `first` and all later ones.
    pub async fn release_from(&mut self, first: usize) -> Result<(), Failure> {
        let id = self.write.id;
        let releases: Vec<_> = self
            .touched
            .range(first..)
            .map(|&index| self.ledger.submit(index, Edit::Release { id }))
            .collect();
        try_join_all(releases).await?;
        self.touched.retain(|&index| index < first);
        Ok(())
    }

    /// The rivals that the watches know. They cover objects that the ledger never saw, such as
    /// those from before the install.
    fn watched_rivals(&self) -> Vec<Entry> {
        self.ledger.world.with_owners(|owners| {
            let mut entries = Vec::new();
            for new in self.wanted.values().flatten() {
                // A wildcard's rivals hold different keys, so each one counts.
                let limit = if new.claim.is_wildcard() {
                    usize::MAX
                } else {
                    MAX_RIVALS_PER_KEY
                };
                entries.extend(owners.rivals(&new.claim).take(limit).map(Entry::settled));
            }
            entries
        })
    }

    /// Asks these shards, all at once, to record the write. Gives the rivals that they have.
    async fn try_shards(&mut self, shards: &[usize]) -> Result<Vec<Entry>, Failure> {
        if !self.is_dry_run {
            self.touched.extend(shards);
        }
        let total_keys = self.wanted.values().map(Vec::len).sum();
        let edits: Vec<_> = shards
            .iter()
            .map(|&index| self.ledger.submit(index, self.edit(index, total_keys)))
            .collect();
        let outcomes = try_join_all(edits).await?;
        let mut rivals = Vec::new();
        for (index, outcome) in shards.iter().zip(outcomes) {
            if outcome.is_granted {
                self.missing.remove(index);
            }
            rivals.extend(outcome.rivals);
        }
        Ok(rivals)
    }

    fn edit(&self, index: usize, total_keys: usize) -> Edit {
        let claims = self.claims_in(index);
        let is_in_the_way = |entry: &&Entry| {
            claims
                .iter()
                .any(|new| new.claim.conflicts_with(&entry.claim))
        };
        Edit::Reserve(Reserve {
            claims: claims.to_vec(),
            total_keys,
            write: self.write.clone(),
            dead: self.dead.iter().filter(is_in_the_way).cloned().collect(),
            is_dry_run: self.is_dry_run,
        })
    }

    fn claims_in(&self, index: usize) -> &[NewClaim] {
        self.wanted.get(&index).map_or(&[], Vec::as_slice)
    }

    /// Reads each rival's object, and remembers the rival as dead or as a conflict. Gives the
    /// conflicts that are worth waiting for: those that would deny, and whose write is in flight.
    async fn classify(&mut self, rivals: Vec<Entry>) -> Result<Vec<Conflict>, Failure> {
        let standings = self.ledger.verify(&rivals).await?;
        let mut in_flight = Vec::new();
        for (rival, standing) in rivals.into_iter().zip(standings) {
            let retry_in = match standing {
                Standing::Held => None,
                Standing::InFlight { age } => Some(self.ledger.timing.hold().saturating_sub(age)),
                Standing::Dead => {
                    self.dead.push(rival);
                    continue;
                }
            };
            for conflict in self.conflicts_with(&rival.claim, retry_in) {
                if retry_in.is_some() && conflict.wanted.denies {
                    in_flight.push(conflict);
                } else {
                    self.record_conflict(conflict);
                }
            }
        }
        Ok(in_flight)
    }

    fn conflicts_with(&self, rival: &Claim, retry_in: Option<Duration>) -> Vec<Conflict> {
        self.claims_in(shard_of(rival))
            .iter()
            .filter(|new| new.claim.conflicts_with(rival))
            .map(|new| Conflict {
                wanted: new.clone(),
                rival: rival.clone(),
                retry_in,
            })
            .collect()
    }

    fn longest_wait(&self, in_flight: &[Conflict]) -> Duration {
        let hold = self.ledger.timing.hold();
        let has_fresh_rival = in_flight
            .iter()
            .filter_map(|conflict| conflict.retry_in)
            .any(|time_left| hold.saturating_sub(time_left) < WAIT_FOR_FRESH_RIVAL);
        if has_fresh_rival {
            WAIT_FOR_FRESH_RIVAL
        } else {
            WAIT_FOR_OLD_RIVAL
        }
    }

    /// Of a claim's conflicts, keeps the one that lasts longest, as no retry can work before then.
    fn record_conflict(&mut self, conflict: Conflict) {
        let lasts = |conflict: &Conflict| conflict.retry_in.unwrap_or(Duration::MAX);
        let claim = conflict.wanted.claim.clone();
        let known = self.conflicts.get(&claim);
        if known.is_none_or(|known| lasts(known) < lasts(&conflict)) {
            self.conflicts.insert(claim, conflict);
        }
    }
}
