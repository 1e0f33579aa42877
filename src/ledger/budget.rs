//! Limits the bytes that one replica writes to the ledger.
//!
//! etcd keeps every version of a shard until it next compacts, which is up to ten minutes later.
//! In ten minutes this allows about 210 MiB, a tenth of etcd's default quota.

use std::time::Duration;

use parking_lot::Mutex;

const BURST_BYTES: u64 = 96 << 20;
const BYTES_PER_SECOND: u64 = 192 << 10;
/// The last part of the burst is kept for writes with few keys, so that a few huge ones can't
/// stop every new namespace.
const KEPT_FOR_SMALL_WRITES: u64 = BURST_BYTES / 3;
const MAX_KEYS_OF_SMALL_WRITE: usize = 64;

#[derive(Default)]
pub(super) struct Budget {
    /// When all that has been written so far is paid off.
    paid_off_at: Mutex<Duration>,
}

impl Budget {
    /// Writes that shrink a shard are always made, and count too.
    pub fn spend(&self, bytes: usize, now: Duration) {
        let mut paid_off_at = self.paid_off_at.lock();
        *paid_off_at = now.max(*paid_off_at) + time_to_pay(bytes as u64);
    }

    /// Whether a write with this many keys may add entries now.
    pub fn allows(&self, keys: usize, now: Duration) -> bool {
        let kept = if keys > MAX_KEYS_OF_SMALL_WRITE {
            KEPT_FOR_SMALL_WRITES
        } else {
            0
        };
        self.paid_off_at.lock().saturating_sub(now) < time_to_pay(BURST_BYTES - kept)
    }
}

fn time_to_pay(bytes: u64) -> Duration {
    Duration::from_micros(bytes * 1_000_000 / BYTES_PER_SECOND)
}
