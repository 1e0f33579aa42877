//! The wall clock, which replicas compare through what they store.

/// The time since the Unix epoch.
pub fn now() -> std::time::Duration {
    std::time::SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
}
