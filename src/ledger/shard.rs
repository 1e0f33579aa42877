//! One shard of the ledger, and the edits that requests make to it. Nothing here does I/O.

use std::time::Duration;

use super::budget::Budget;
use super::{Entry, Failure, Timing, Write};
use crate::model::{Claim, NewClaim};

/// Under a ConfigMap's 1 MiB, with room for escapes.
pub const MAX_SHARD_BYTES: usize = 768 << 10;
/// A holder's earlier tries beyond this many are kept as one.
const SEPARATE_TRIES: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct Shard {
    pub entries: Vec<Entry>,
    /// `None` while it has never been stored.
    pub version: Option<String>,
}

pub(super) enum Edit {
    Reserve(Reserve),
    Offer {
        claim: Claim,
        write: Write,
        is_dry_run: bool,
    },
    Release {
        id: u64,
    },
}

/// Records all of the claims or, if a rival is in the way of one that denies, none.
pub(super) struct Reserve {
    pub claims: Vec<NewClaim>,
    /// How many keys the write has in all shards together.
    pub total_keys: usize,
    pub write: Write,
    /// Entries that are known to be in nobody's way.
    pub dead: Vec<Entry>,
    pub is_dry_run: bool,
}

#[derive(Debug, Default)]
pub(super) struct Outcome {
    pub is_granted: bool,
    pub rivals: Vec<Entry>,
}

/// What an edit needs to know of the replica that makes it.
pub(super) struct Context<'a> {
    pub now: Duration,
    pub timing: Timing,
    pub budget: &'a Budget,
    /// Whether the watch shows the claim as stored.
    pub is_held: &'a dyn Fn(&Claim) -> bool,
    /// Whether the watch shows that a write's object has come and gone.
    pub is_gone: &'a dyn Fn(&Write) -> bool,
}

impl Shard {
    /// Applying an edit twice is the same as once, as the answer to a store may be lost.
    pub(super) fn apply(&mut self, edit: &Edit, context: &Context) -> Result<Outcome, Failure> {
        match edit {
            Edit::Reserve(reserve) => self.reserve(reserve, context),
            Edit::Offer {
                claim,
                write,
                is_dry_run,
            } => self.offer(claim, write, *is_dry_run, context),
            Edit::Release { id } => {
                self.entries.retain(|entry| !entry.is_from(*id));
                Ok(Outcome::default())
            }
        }
    }

    fn reserve(&mut self, reserve: &Reserve, context: &Context) -> Result<Outcome, Failure> {
        let Reserve {
            claims,
            total_keys,
            write,
            dead,
            is_dry_run,
        } = reserve;
        let blocks = |entry: &Entry, new: &NewClaim| {
            !entry.is_offer() && new.claim.conflicts_with(&entry.claim)
        };
        let is_rival =
            |entry: &&Entry| claims.iter().any(|new| blocks(entry, new)) && !dead.contains(entry);
        let rivals: Vec<Entry> = self.entries.iter().filter(is_rival).cloned().collect();
        let is_granted = !rivals
            .iter()
            .any(|rival| claims.iter().any(|new| new.denies && blocks(rival, new)));
        if !is_granted || *is_dry_run || self.entries.iter().any(|entry| entry.is_from(write.id)) {
            return Ok(Outcome { is_granted, rivals });
        }

        let entries = claims
            .iter()
            .map(|new| self.renewal(new, write, context))
            .collect::<Result<Vec<_>, _>>()?;
        self.has_room_for(&entries, *total_keys, context)?;
        let is_superseded = |entry: &Entry| {
            entry.write.as_ref().is_some_and(|earlier| {
                let is_replaced = |new: &NewClaim| {
                    if earlier.offer {
                        new.claim.key == entry.claim.key
                    } else {
                        new.claim == entry.claim
                    }
                };
                (earlier.offer || (context.is_gone)(earlier)) && claims.iter().any(is_replaced)
            })
        };
        self.entries
            .retain(|entry| !dead.contains(entry) && !is_superseded(entry));
        for entry in entries {
            self.fold_earlier_tries(&entry.claim, write);
            self.entries.push(entry);
        }
        Ok(Outcome { is_granted, rivals })
    }

    fn offer(
        &mut self,
        claim: &Claim,
        write: &Write,
        is_dry_run: bool,
        context: &Context,
    ) -> Result<Outcome, Failure> {
        let has_lapsed =
            |write: &Write| write.offer && write.age(context.now) > context.timing.hold();
        let is_in_the_way = |entry: &Entry| {
            claim.conflicts_with(&entry.claim) && !entry.write.as_ref().is_some_and(has_lapsed)
        };
        let is_granted = !self.entries.iter().any(is_in_the_way);
        if is_granted && !is_dry_run {
            let at = milliseconds(context.now);
            let entry = [Entry {
                claim: claim.clone(),
                write: Some(Write {
                    at,
                    since: at,
                    ..write.clone()
                }),
            }];
            self.has_room_for(&entry, 1, context)?;
            self.entries
                .retain(|entry| !(entry.is_offer() && entry.claim.key == claim.key));
            self.entries.extend(entry);
        }
        Ok(Outcome {
            is_granted,
            rivals: Vec::new(),
        })
    }

    fn has_room_for(
        &self,
        entries: &[Entry],
        total_keys: usize,
        context: &Context,
    ) -> Result<(), Failure> {
        let bytes = self.bytes() + entries.iter().map(Entry::bytes).sum::<usize>();
        if bytes > MAX_SHARD_BYTES || !context.budget.allows(total_keys, context.now) {
            return Err(Failure::Full);
        }
        Ok(())
    }

    pub(super) fn bytes(&self) -> usize {
        self.entries.iter().map(Entry::bytes).sum()
    }

    /// A holder can retry at once, but can't keep a key for good without ever storing it. Nor can
    /// someone who is only warned, and whose reservations may therefore overlap, by changing names.
    fn renewal(&self, new: &NewClaim, write: &Write, context: &Context) -> Result<Entry, Failure> {
        let (now, timing) = (milliseconds(context.now), context.timing);
        let came_to_nothing = |entry: &&Entry| {
            let is_same_party =
                entry.claim == new.claim || (!new.denies && entry.claim.conflicts_with(&new.claim));
            is_same_party && !(context.is_held)(&entry.claim)
        };
        let earlier = || {
            self.entries
                .iter()
                .filter(came_to_nothing)
                .filter_map(|entry| entry.write.as_ref())
                .filter(|earlier| {
                    !earlier.offer
                        && earlier.base == write.base
                        && earlier.age(context.now) < timing.memory()
                        && !(context.is_gone)(earlier)
                })
        };
        let since = earlier().map(|earlier| earlier.since).min().unwrap_or(now);
        if Duration::from_millis(now.saturating_sub(since)) > timing.longest_renewal() {
            let youngest = earlier()
                .map(|earlier| earlier.age(context.now))
                .min()
                .unwrap_or_default();
            return Err(Failure::Overheld(timing.memory().saturating_sub(youngest)));
        }
        Ok(Entry {
            claim: new.claim.clone(),
            write: Some(Write {
                at: now,
                since,
                ..write.clone()
            }),
        })
    }

    /// Keeps a client that retries in a loop from filling the shard. The entry that stands for
    /// them all can't be released or seen to land, so it holds the key at least as long.
    fn fold_earlier_tries(&mut self, claim: &Claim, write: &Write) {
        let is_earlier = |entry: &Entry| {
            entry.claim == *claim
                && entry
                    .write
                    .as_ref()
                    .is_some_and(|earlier| earlier.is_try_at(write))
        };
        if self
            .entries
            .iter()
            .filter(|entry| is_earlier(entry))
            .count()
            <= SEPARATE_TRIES
        {
            return;
        }
        let tries = self
            .entries
            .extract_if(.., |entry| is_earlier(entry))
            .filter_map(|entry| entry.write);
        if let Some(latest) = tries.max_by_key(|earlier| earlier.at) {
            let uid = if latest.base.is_some() {
                latest.uid.clone()
            } else {
                String::new()
            };
            self.entries.push(Entry {
                claim: claim.clone(),
                write: Some(Write {
                    id: 0,
                    uid,
                    ..latest
                }),
            });
        }
    }
}

fn milliseconds(time: Duration) -> u64 {
    u64::try_from(time.as_millis()).unwrap_or(u64::MAX)
}
