//! One shard of the ledger, and the edits that requests make to it. Nothing here does I/O.

use std::time::Duration;

use super::{Entry, Failure, Timing, Write};
use crate::policy::ownership::{Claim, NewClaim};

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
    /// Records all of the claims or, if a rival is in the way of one that denies, none.
    Reserve {
        claims: Vec<NewClaim>,
        write: Write,
        dead: Vec<Entry>,
        is_dry_run: bool,
    },
    Offer {
        claim: Claim,
        write: Write,
        is_dry_run: bool,
    },
    Release {
        id: u64,
    },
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
    /// Whether the watch shows that an entry's write came to something.
    pub has_landed: &'a dyn Fn(&Claim, &Write) -> bool,
}

impl Shard {
    /// Applying an edit twice is the same as once, as the answer to a store may be lost.
    pub(super) fn apply(&mut self, edit: &Edit, context: &Context) -> Result<Outcome, Failure> {
        match edit {
            Edit::Reserve { claims, write, dead, is_dry_run } => {
                let in_the_way = |entry: &Entry, only_denying: bool| {
                    claims.iter().any(|new| {
                        (new.denies || !only_denying) && new.claim.conflicts_with(&entry.claim)
                    })
                };
                let standing = self
                    .entries
                    .iter()
                    .filter(|entry| !entry.is_offer() && in_the_way(entry, false));
                let rivals: Vec<Entry> =
                    standing.filter(|entry| !dead.contains(entry)).cloned().collect();
                let is_granted = !rivals.iter().any(|entry| in_the_way(entry, true));
                if is_granted
                    && !is_dry_run
                    && !self.entries.iter().any(|entry| entry.is_from(write.id))
                {
                    let entries: Result<Vec<Entry>, Failure> =
                        claims.iter().map(|new| self.renewal(&new.claim, write, context)).collect();
                    self.add(entries?, context)?;
                    let is_taken_up =
                        |entry: &Entry| claims.iter().any(|new| new.claim.key == entry.claim.key);
                    self.entries.retain(|entry| {
                        !(dead.contains(entry) || (entry.is_offer() && is_taken_up(entry)))
                    });
                }
                Ok(Outcome { is_granted, rivals })
            }
            Edit::Offer { claim, write, is_dry_run } => {
                let has_lapsed = |entry: &Entry| {
                    entry
                        .write
                        .as_ref()
                        .is_some_and(|w| w.offer && w.age(context.now) > context.timing.hold())
                };
                let is_granted = !self
                    .entries
                    .iter()
                    .any(|entry| claim.conflicts_with(&entry.claim) && !has_lapsed(entry));
                if is_granted && !is_dry_run {
                    self.entries
                        .retain(|entry| !(entry.is_offer() && entry.claim.key == claim.key));
                    let at = milliseconds(context.now);
                    self.add(
                        vec![Entry {
                            claim: claim.clone(),
                            write: Some(Write { at, since: at, ..write.clone() }),
                        }],
                        context,
                    )?;
                }
                Ok(Outcome { is_granted, rivals: Vec::new() })
            }
            Edit::Release { id } => {
                self.entries.retain(|entry| !entry.is_from(*id));
                Ok(Outcome::default())
            }
        }
    }

    fn add(&mut self, entries: Vec<Entry>, context: &Context) -> Result<(), Failure> {
        if self.entries.iter().chain(&entries).map(Entry::bytes).sum::<usize>() > MAX_SHARD_BYTES {
            return Err(Failure::Full);
        }
        for entry in entries {
            self.fold_earlier_tries(&entry, context);
            self.entries.push(entry);
        }
        Ok(())
    }

    /// A holder can retry at once, but can't keep a key for good without ever storing it.
    fn renewal(&self, claim: &Claim, write: &Write, context: &Context) -> Result<Entry, Failure> {
        let (now, timing) = (milliseconds(context.now), context.timing);
        let earlier =
            || self.entries.iter().filter_map(|entry| earlier_try(entry, claim, write, context));
        let since = earlier().map(|earlier| earlier.since).min().unwrap_or(now);
        if Duration::from_millis(now.saturating_sub(since)) > timing.longest_renewal() {
            let youngest =
                earlier().map(|earlier| earlier.age(context.now)).min().unwrap_or_default();
            return Err(Failure::Overheld(timing.memory().saturating_sub(youngest)));
        }
        Ok(Entry { claim: claim.clone(), write: Some(Write { at: now, since, ..write.clone() }) })
    }

    /// Keeps a client that retries in a loop from filling the shard. The entry that stands for
    /// them all can't be released or seen to land, so it holds the key at least as long.
    fn fold_earlier_tries(&mut self, new: &Entry, context: &Context) {
        let Some(write) = &new.write else { return };
        let is_earlier = |entry: &Entry| earlier_try(entry, &new.claim, write, context).is_some();
        if write.offer
            || self.entries.iter().filter(|entry| is_earlier(entry)).count() <= SEPARATE_TRIES
        {
            return;
        }
        let latest = self
            .entries
            .extract_if(.., |entry| is_earlier(entry))
            .filter_map(|entry| entry.write)
            .max_by_key(|write| write.at);
        self.entries.extend(latest.map(|latest| {
            let uid = if latest.base.is_some() { latest.uid.clone() } else { String::new() };
            Entry { claim: new.claim.clone(), write: Some(Write { id: 0, uid, ..latest }) }
        }));
    }
}

/// The entry's write, if it tried the same thing as `write` lately and came to nothing.
fn earlier_try<'e>(
    entry: &'e Entry,
    claim: &Claim,
    write: &Write,
    context: &Context,
) -> Option<&'e Write> {
    entry.write.as_ref().filter(|earlier| {
        entry.claim == *claim
            && !earlier.offer
            && (&earlier.target, &earlier.base) == (&write.target, &write.base)
            && (write.base.is_none() || earlier.uid == write.uid)
            && earlier.age(context.now) < context.timing.memory()
            && !(context.has_landed)(claim, earlier)
    })
}

fn milliseconds(time: Duration) -> u64 {
    u64::try_from(time.as_millis()).unwrap_or(u64::MAX)
}
