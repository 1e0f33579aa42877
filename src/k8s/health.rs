//! How a watch is doing, for `/readyz` and the metrics.

use std::sync::atomic::{AtomicBool, AtomicU16, Ordering};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;

use super::{Error, Selection};

#[derive(Default)]
pub struct Health {
    has_listed: AtomicBool,
    /// The status of the last failure that had one, until something succeeds.
    refusal: AtomicU16,
    problem: Mutex<Option<String>>,
    pub lists: Counter,
}

impl Health {
    pub fn counting(lists: Counter) -> Self {
        Self {
            lists,
            ..Self::default()
        }
    }

    pub fn has_listed(&self) -> bool {
        self.has_listed.load(Ordering::Acquire)
    }

    pub fn is_forbidden(&self) -> bool {
        self.refusal.load(Ordering::Relaxed) == 403
    }

    /// The API server is up, but can't serve this resource. It says 429 while a watch cache can't fill.
    pub fn is_broken_upstream(&self) -> bool {
        matches!(self.refusal.load(Ordering::Relaxed), 429 | 500..)
    }

    pub fn problem(&self) -> Option<String> {
        self.problem.lock().clone()
    }

    pub fn succeeded(&self) {
        *self.problem.lock() = None;
        self.refusal.store(0, Ordering::Relaxed);
        self.listed();
    }

    /// The facts are whole, though they won't stay current unless the watch then starts.
    pub fn listed(&self) {
        self.has_listed.store(true, Ordering::Release);
    }

    pub fn failed(&self, selection: &Selection, error: &Error) {
        let problem = Some(error.to_string());
        if let Some(status) = error.status() {
            self.refusal.store(status, Ordering::Relaxed);
        }
        if std::mem::replace(&mut *self.problem.lock(), problem.clone()) != problem {
            tracing::warn!(%selection, problem, "can't watch");
        }
    }
}
