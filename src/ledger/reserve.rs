//! Reserves all of a write's keys, across shards, or none of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::shard::{Edit, Reserve};
use super::verify::Standing;
use super::{Entry, Failure, Ledger, World, Write, shard_of};
use crate::model::{Claim, Conflict, NewClaim};

/// A rival's write usually lands or is released within this, which gives a definite answer.
const PATIENCE: Duration = Duration::from_secs(2);
/// Even for an old entry, the watch may be about to show that its object was deleted.
const LEAST_PATIENCE: Duration = Duration::from_millis(250);
const POLL: Duration = Duration::from_millis(20);
const RELEASE_TIMEOUT: Duration = Duration::from_millis(500);
/// Existing duplicates can be many, and one that stands is enough.
const MAX_RIVALS_PER_KEY: usize = 8;

impl<W: World> Ledger<W> {
    /// Gives the conflicts. Unless one of them denies, the keys are now this write's.
    pub async fn reserve(
        self: &Arc<Self>,
        claims: &[NewClaim],
        write: Write,
        is_dry_run: bool,
        deadline: Instant,
    ) -> Result<Vec<Conflict>, Failure> {
        let mut wanted: BTreeMap<usize, Vec<NewClaim>> = BTreeMap::new();
        for new in claims {
            wanted
                .entry(shard_of(&new.claim))
                .or_default()
                .push(new.clone());
        }
        let mut attempt = Attempt {
            ledger: self,
            wanted,
            write,
            is_dry_run,
            touched: BTreeSet::new(),
            dead: Vec::new(),
            conflicts: BTreeMap::new(),
        };
        let result = timeout_at(deadline, attempt.run())
            .await
            .unwrap_or_else(|_| Err(Failure::Unreachable("out of time".to_owned())));
        if result.is_err() || attempt.is_denied() {
            let _ = timeout(RELEASE_TIMEOUT, attempt.release_from(0)).await;
        }
        result.map(|()| attempt.conflicts.into_values().collect())
    }

    /// Gives up a key of a write that is denied after all. An entry that isn't released lapses by itself.
    pub async fn release(self: &Arc<Self>, claim: &Claim, write: &Write) {
        let _ = timeout(
            RELEASE_TIMEOUT,
            self.submit(shard_of(claim), Edit::Release { id: write.id }),
        )
        .await;
    }

    /// Sets a key aside for a request that has yet to claim it. False if it is spoken for.
    pub async fn offer(self: &Arc<Self>, claim: Claim, is_dry_run: bool) -> Result<bool, Failure> {
        let write = Write {
            offer: true,
            ..Write::new(claim.object.clone(), "", None)
        };
        Ok(self
            .submit(
                shard_of(&claim),
                Edit::Offer {
                    claim,
                    write,
                    is_dry_run,
                },
            )
            .await?
            .is_granted)
    }

    /// Whether some replica has set this key aside for this holder, and that still stands.
    pub async fn was_offered(&self, claim: &Claim) -> anyhow::Result<bool> {
        let shard = self.world.load(shard_of(claim)).await?;
        let is_live = |write: &Write| write.age(self.world.now()) < self.timing.hold();
        Ok(shard
            .entries
            .iter()
            .any(|entry| entry.claim == *claim && entry.write.as_ref().is_some_and(is_live)))
    }
}

struct Attempt<'a, W> {
    ledger: &'a Arc<Ledger<W>>,
    wanted: BTreeMap<usize, Vec<NewClaim>>,
    write: Write,
    is_dry_run: bool,
    /// The shards that may hold entries of this write.
    touched: BTreeSet<usize>,
    dead: Vec<Entry>,
    conflicts: BTreeMap<Claim, Conflict>,
}

impl<W: World> Attempt<'_, W> {
    /// All shards are tried at once. To wait for one, a write gives up those after it, so that
    /// writers with overlapping keys never wait for each other in a circle.
    async fn run(&mut self) -> Result<(), Failure> {
        self.judge(self.indexed_rivals()).await?;
        let mut missing: BTreeSet<usize> = self.wanted.keys().copied().collect();
        let mut awaited: Option<(usize, Instant)> = None;
        while !self.is_denied() && !missing.is_empty() {
            let shards: Vec<usize> = awaited.map_or_else(
                || missing.iter().copied().collect(),
                |(index, _)| vec![index],
            );
            let rivals = self.try_shards(&shards, &mut missing).await?;
            let in_flight = self.judge(rivals).await?;
            let Some(first) = in_flight
                .iter()
                .map(|conflict| shard_of(&conflict.rival))
                .min()
                .filter(|_| !self.is_denied())
            else {
                awaited = None;
                continue;
            };
            let since = awaited
                .filter(|(index, _)| *index == first)
                .map_or_else(Instant::now, |(_, since)| since);
            let hold = self.ledger.timing.hold();
            let is_fresh = |conflict: &Conflict| {
                conflict
                    .retry_in
                    .is_some_and(|left| hold.saturating_sub(left) < PATIENCE)
            };
            if since.elapsed()
                > if in_flight.iter().any(is_fresh) {
                    PATIENCE
                } else {
                    LEAST_PATIENCE
                }
            {
                for conflict in in_flight {
                    self.note(conflict);
                }
                break;
            }
            // A release that failed may still land, and would undo a later reservation of that shard.
            self.release_from(first + 1).await?;
            missing.extend(self.wanted.range(first..).map(|(index, _)| index));
            awaited = Some((first, since));
            sleep(POLL).await;
        }
        Ok(())
    }

    /// The watched index covers objects that the ledger never saw.
    fn indexed_rivals(&self) -> Vec<Entry> {
        self.ledger.world.with_owners(|owners| {
            let claims = self.wanted.values().flatten();
            let most = |new: &NewClaim| {
                if new.claim.is_wildcard() {
                    usize::MAX
                } else {
                    MAX_RIVALS_PER_KEY
                }
            };
            let rivals = claims.flat_map(|new| owners.rivals(&new.claim).take(most(new)));
            rivals
                .map(|claim| Entry {
                    claim: claim.clone(),
                    write: None,
                })
                .collect()
        })
    }

    async fn try_shards(
        &mut self,
        shards: &[usize],
        missing: &mut BTreeSet<usize>,
    ) -> Result<Vec<Entry>, Failure> {
        let total_keys = self.wanted.values().map(Vec::len).sum();
        let mut edits = Vec::new();
        for (index, claims) in shards
            .iter()
            .filter_map(|index| self.wanted.get_key_value(index))
        {
            let dead = self
                .dead
                .iter()
                .filter(|entry| {
                    claims
                        .iter()
                        .any(|new| new.claim.conflicts_with(&entry.claim))
                })
                .cloned()
                .collect();
            let edit = Edit::Reserve(Reserve {
                claims: claims.clone(),
                total_keys,
                write: self.write.clone(),
                dead,
                is_dry_run: self.is_dry_run,
            });
            self.touched.extend((!self.is_dry_run).then_some(index));
            edits.push(self.ledger.submit(*index, edit));
        }
        let mut rivals = Vec::new();
        for (index, outcome) in shards.iter().zip(try_join_all(edits).await?) {
            if outcome.is_granted {
                missing.remove(index);
            }
            rivals.extend(outcome.rivals);
        }
        Ok(rivals)
    }

    /// Sorts rivals into the dead and the conflicts, and gives those that are worth waiting for.
    async fn judge(&mut self, rivals: Vec<Entry>) -> Result<Vec<Conflict>, Failure> {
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
            let claims = self
                .wanted
                .get(&shard_of(&rival.claim))
                .into_iter()
                .flatten();
            let lost: Vec<NewClaim> = claims
                .filter(|new| new.claim.conflicts_with(&rival.claim))
                .cloned()
                .collect();
            for wanted in lost {
                let conflict = Conflict {
                    wanted,
                    rival: rival.claim.clone(),
                    retry_in,
                };
                if retry_in.is_some() && conflict.wanted.denies {
                    in_flight.push(conflict)
                } else {
                    self.note(conflict)
                }
            }
        }
        Ok(in_flight)
    }

    /// Keeps one conflict for each key: the one that lasts longest.
    fn note(&mut self, conflict: Conflict) {
        let lasts = |conflict: &Conflict| conflict.retry_in.unwrap_or(Duration::MAX);
        if self
            .conflicts
            .get(&conflict.wanted.claim)
            .is_none_or(|known| lasts(known) < lasts(&conflict))
        {
            self.conflicts
                .insert(conflict.wanted.claim.clone(), conflict);
        }
    }

    fn is_denied(&self) -> bool {
        self.conflicts
            .values()
            .any(|conflict| conflict.wanted.denies)
    }

    async fn release_from(&mut self, first: usize) -> Result<(), Failure> {
        let release = |index: &usize| {
            self.ledger
                .submit(*index, Edit::Release { id: self.write.id })
        };
        try_join_all(self.touched.range(first..).map(release).collect::<Vec<_>>()).await?;
        self.touched.retain(|index| *index < first);
        Ok(())
    }
}
