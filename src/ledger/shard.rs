//! One shard of the ledger, and the edits that requests make to it. Nothing here does I/O.
//!
//! `batch` loads a shard, applies the edits that wait for it, and stores it by compare-and-swap. If
//! another replica got in first, or the answer was lost, it loads and applies them again. So
//! applying an edit twice must be the same as applying it once.

use std::time::Duration;

use super::budget::Budget;
use super::{Entry, Failure, Timing, Write, retries};
use crate::model::{Claim, NewClaim};

/// Under a ConfigMap's 1 MiB, with room for escapes.
pub const MAX_SHARD_BYTES: usize = 768 << 10;

#[derive(Clone, Debug, Default)]
pub struct Shard {
    pub entries: Vec<Entry>,
    /// The resourceVersion that it was loaded at. `None` while it has never been stored.
    pub version: Option<String>,
}

pub(super) enum Edit {
    Reserve(Reserve),
    Offer(Offer),
    /// Removes the entries of the write with this ID.
    Release {
        id: u64,
    },
}

/// Records all of the claims or, if a rival is in the way of one that denies, none.
pub(super) struct Reserve {
    /// Those of the write's claims that belong in this shard.
    pub claims: Vec<NewClaim>,
    /// How many keys the write has in all shards together.
    pub total_keys: usize,
    pub write: Write,
    /// Rivals that a consistent read has shown to be dead. They make way.
    pub dead: Vec<Entry>,
    pub is_dry_run: bool,
}

/// Sets a key aside. An offer keeps off other offers, but never a reservation.
pub(super) struct Offer {
    pub claim: Claim,
    pub write: Write,
    pub is_dry_run: bool,
}

#[derive(Debug, Default)]
pub(super) struct Outcome {
    pub is_granted: bool,
    /// Other holders' entries for the keys. A claim that only warns is granted despite them.
    pub rivals: Vec<Entry>,
}

/// What an edit needs to know of the replica that makes it.
pub(super) struct Context<'a> {
    pub now: Duration,
    pub timing: Timing,
    pub budget: &'a Budget,
    /// Whether the watch shows the claim as stored.
    pub is_held: &'a dyn Fn(&Claim) -> bool,
    /// Whether the watch shows that a write's object was created and then deleted.
    pub is_gone: &'a dyn Fn(&Write) -> bool,
}

impl Reserve {
    /// The claims that another holder's entry is in the way of.
    fn blocked_by<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a NewClaim> {
        self.claims
            .iter()
            .filter(|new| !entry.is_offer() && new.claim.conflicts_with(&entry.claim))
    }

    fn has_rival_in(&self, entry: &Entry) -> bool {
        self.blocked_by(entry).next().is_some() && !self.dead.contains(entry)
    }

    /// Whether an entry has no purpose once this write is recorded.
    fn replaces(&self, entry: &Entry, context: &Context) -> bool {
        if self.dead.contains(entry) {
            return true;
        }
        let mut claims = self.claims.iter().map(|new| &new.claim);
        match &entry.write {
            // Whoever was offered the key, it is taken now.
            Some(earlier) if earlier.offer => claims.any(|claim| claim.key == entry.claim.key),
            // The holder was deleted, and is being created again.
            Some(earlier) if (context.is_gone)(earlier) => {
                claims.any(|claim| *claim == entry.claim)
            }
            _ => false,
        }
    }
}

impl Shard {
    pub(super) fn apply(&mut self, edit: &Edit, context: &Context) -> Result<Outcome, Failure> {
        match edit {
            Edit::Reserve(reserve) => self.reserve(reserve, context),
            Edit::Offer(offer) => self.offer(offer, context),
            Edit::Release { id } => {
                self.entries.retain(|entry| !entry.is_from(*id));
                Ok(Outcome::default())
            }
        }
    }

    /// A little more than it takes up when stored.
    pub(super) fn bytes(&self) -> usize {
        self.entries.iter().map(Entry::bytes).sum()
    }

    fn reserve(&mut self, reserve: &Reserve, context: &Context) -> Result<Outcome, Failure> {
        let rivals: Vec<Entry> = self
            .entries
            .iter()
            .filter(|entry| reserve.has_rival_in(entry))
            .cloned()
            .collect();
        let is_denied = rivals
            .iter()
            .any(|rival| reserve.blocked_by(rival).any(|new| new.denies));
        let id = reserve.write.id;
        let is_recorded_already = self.entries.iter().any(|entry| entry.is_from(id));
        if !is_denied && !reserve.is_dry_run && !is_recorded_already {
            self.record(reserve, context)?;
        }
        Ok(Outcome {
            is_granted: !is_denied,
            rivals,
        })
    }

    /// Adds an entry for each claim. On a failure, the shard stays as it was.
    fn record(&mut self, reserve: &Reserve, context: &Context) -> Result<(), Failure> {
        let write = &reserve.write;
        let mut new_entries = Vec::new();
        for new in &reserve.claims {
            let first_try = retries::first_try(&self.entries, new, write, context)?;
            new_entries.push(Entry::pending(&new.claim, write, first_try, context.now));
        }
        self.ensure_room_for(&new_entries, reserve.total_keys, context)?;
        self.entries
            .retain(|entry| !reserve.replaces(entry, context));
        for entry in new_entries {
            retries::merge_earlier_tries(&mut self.entries, &entry.claim, write);
            self.entries.push(entry);
        }
        Ok(())
    }

    fn offer(&mut self, offer: &Offer, context: &Context) -> Result<Outcome, Failure> {
        let Offer { claim, write, .. } = offer;
        let has_lapsed =
            |write: &Write| write.offer && write.age(context.now) > context.timing.hold();
        let is_in_the_way = |entry: &Entry| {
            claim.conflicts_with(&entry.claim) && !entry.write.as_ref().is_some_and(has_lapsed)
        };
        let is_granted = !self.entries.iter().any(is_in_the_way);
        if is_granted && !offer.is_dry_run {
            let new_entries = [Entry::pending(claim, write, context.now, context.now)];
            self.ensure_room_for(&new_entries, 1, context)?;
            self.entries
                .retain(|entry| !(entry.is_offer() && entry.claim.key == claim.key));
            self.entries.extend(new_entries);
        }
        Ok(Outcome {
            is_granted,
            rivals: Vec::new(),
        })
    }

    fn ensure_room_for(
        &self,
        new_entries: &[Entry],
        total_keys: usize,
        context: &Context,
    ) -> Result<(), Failure> {
        let bytes = self.bytes() + new_entries.iter().map(Entry::bytes).sum::<usize>();
        if bytes > MAX_SHARD_BYTES || !context.budget.allows(total_keys, context.now) {
            return Err(Failure::Full);
        }
        Ok(())
    }
}
