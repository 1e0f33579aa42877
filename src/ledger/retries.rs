//! Limits what a holder can do by trying the same write again and again.
//!
//! Another webhook may refuse a write that Tenure has admitted, so a holder must be able to retry
//! at once. But each try adds an entry and extends the reservation. Without limits, a client in a
//! loop would fill the shard, and keep a key for good without ever storing it.

use std::time::Duration;

use super::shard::Context;
use super::{Entry, Failure, Write};
use crate::model::{Claim, NewClaim};

/// When a holder has more earlier tries than this, they are merged into one entry.
const MAX_SEPARATE_TRIES: usize = 4;

/// When the holder began to try for this key, which is now if this is its first try. Fails if that
/// is too long ago.
pub(super) fn first_try(
    entries: &[Entry],
    new: &NewClaim,
    write: &Write,
    context: &Context,
) -> Result<Duration, Failure> {
    let Context { now, timing, .. } = *context;
    // Someone who is only warned is granted a key despite rivals, and so could start afresh under
    // each new name. For them, every rival's try counts as their own.
    let is_same_party = |entry: &&Entry| {
        entry.claim == new.claim || (!new.denies && entry.claim.conflicts_with(&new.claim))
    };
    let failed_tries: Vec<&Write> = entries
        .iter()
        .filter(is_same_party)
        .filter(|entry| !(context.is_held)(&entry.claim))
        .filter_map(|entry| entry.write.as_ref())
        .filter(|earlier| !earlier.offer && earlier.base == write.base)
        .filter(|earlier| earlier.age(now) < timing.memory() && !(context.is_gone)(earlier))
        .collect();
    let first = failed_tries.iter().map(|earlier| earlier.since).min();
    let first = first.map_or(now, Duration::from_millis);
    if now.saturating_sub(first) > timing.longest_renewal()
        && let Some(latest) = failed_tries.iter().max_by_key(|earlier| earlier.at)
    {
        // The holder may start again once its latest try is forgotten.
        let wait = timing.memory().saturating_sub(latest.age(now));
        return Err(Failure::Overheld(wait));
    }
    Ok(first)
}

/// Replaces a holder's many earlier tries by one entry, which holds the key at least as long as any
/// of them would have.
pub(super) fn merge_earlier_tries(entries: &mut Vec<Entry>, claim: &Claim, write: &Write) {
    let is_earlier_try = |entry: &Entry| {
        let earlier = entry.write.as_ref();
        entry.claim == *claim && earlier.is_some_and(|earlier| earlier.is_try_at(write))
    };
    if entries.iter().filter(|entry| is_earlier_try(entry)).count() <= MAX_SEPARATE_TRIES {
        return;
    }
    let latest = entries
        .extract_if(.., |entry| is_earlier_try(entry))
        .filter_map(|entry| entry.write)
        .max_by_key(|earlier| earlier.at);
    let Some(mut merged) = latest else {
        return;
    };
    // No write has the ID 0, so none can release the merged entry.
    merged.id = 0;
    // Each try at a creation has a UID of its own. That one of them is over says nothing of the rest.
    if merged.base.is_none() {
        merged.uid.clear();
    }
    entries.push(Entry {
        claim: claim.clone(),
        write: Some(merged),
    });
}
