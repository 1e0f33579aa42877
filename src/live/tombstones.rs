//! The UIDs of objects lately seen to be deleted, which prove that their creation had landed.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub struct Tombstones {
    lifetime: Duration,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    uids: HashSet<Arc<str>>,
    oldest_first: VecDeque<(Instant, Arc<str>)>,
}

impl Tombstones {
    pub fn new(lifetime: Duration) -> Self {
        Self {
            lifetime,
            seen: Mutex::default(),
        }
    }

    pub fn insert(&self, uid: &str) {
        let mut seen = self.seen.lock();
        while let Some((_, old)) = seen
            .oldest_first
            .pop_front_if(|(when, _)| when.elapsed() > self.lifetime)
        {
            seen.uids.remove(&old);
        }
        let uid: Arc<str> = uid.into();
        if !uid.is_empty() && seen.uids.insert(uid.clone()) {
            seen.oldest_first.push_back((Instant::now(), uid));
        }
    }

    pub fn contains(&self, uid: &str) -> bool {
        self.seen.lock().uids.contains(uid)
    }
}
