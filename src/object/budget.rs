//! Bounds the memory that reading one JSON text can take.
//!
//! Three bytes of JSON can become hundreds in memory, so a limit on the text alone is not enough.
//! Each view, list and map charges its size as it is built. Fields that no rule reads cost nothing.

use std::cell::Cell;

use serde::de::Error;

/// The most memory that the values read from one text may take. It holds as many labels as fit in etcd,
/// so that nobody can hide a stored object by padding its metadata.
pub const MAX_PARSED_BYTES: usize = 16 << 20;

thread_local! {
    /// `None` outside [`within_limit`]. serde has no other way to carry state down to a field's type.
    static BYTES_LEFT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Runs a parser with a full budget. A parser that starts another shares its own.
pub(super) fn within_limit<T>(parse: impl FnOnce() -> T) -> T {
    if BYTES_LEFT.get().is_some() {
        return parse();
    }
    BYTES_LEFT.set(Some(MAX_PARSED_BYTES));
    let parsed = parse();
    BYTES_LEFT.set(None);
    parsed
}

#[inline]
pub fn charge<E: Error>(bytes: usize) -> Result<(), E> {
    let Some(left) = BYTES_LEFT.get() else {
        return Ok(());
    };
    BYTES_LEFT.set(Some(left.saturating_sub(bytes)));
    if left < bytes {
        Err(E::custom(past_the_limit()))
    } else {
        Ok(())
    }
}

pub(super) fn past_the_limit() -> String {
    format!(
        "what the rules read of it is past the limit of {} MiB in memory",
        MAX_PARSED_BYTES >> 20
    )
}
