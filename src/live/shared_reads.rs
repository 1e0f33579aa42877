//! Lets requests that need the same consistent read share one.
//!
//! If each made its own, a burst of them would take turns page by page, and all miss their deadlines together.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

/// One read at a time for each key. Nothing is kept of a key once nobody waits for it.
pub(super) struct SharedReads<T> {
    queues: parking_lot::Mutex<HashMap<String, Weak<Queue<T>>>>,
    /// How many reads have started, which numbers them.
    started: AtomicU64,
}

/// The last read that ended, and its number. The lock's holder has the turn to read.
type Queue<T> = tokio::sync::Mutex<Option<(u64, Arc<T>)>>;

impl<T> SharedReads<T> {
    pub fn new() -> Self {
        Self {
            queues: parking_lot::Mutex::default(),
            started: AtomicU64::new(0),
        }
    }

    /// The result of a read that started after this call did. One that was under way could have missed a write.
    pub async fn read<E>(
        &self,
        key: &str,
        read: impl Future<Output = Result<T, E>>,
    ) -> Result<Arc<T>, E> {
        let started_before = self.started.load(Ordering::SeqCst);
        let queue = self.queue(key);
        let mut last = queue.lock().await;
        if let Some((number, value)) = last.take()
            && number > started_before
        {
            *last = Some((number, value.clone()));
            return Ok(value);
        }
        let number = self.started.fetch_add(1, Ordering::SeqCst) + 1;
        let value = Arc::new(read.await?);
        *last = Some((number, value.clone()));
        Ok(value)
    }

    fn queue(&self, key: &str) -> Arc<Queue<T>> {
        let mut queues = self.queues.lock();
        if let Some(queue) = queues.get(key).and_then(Weak::upgrade) {
            return queue;
        }
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = Arc::default();
        queues.insert(key.to_owned(), Arc::downgrade(&queue));
        queue
    }
}

#[cfg(test)]
mod tests {
    #![allow(clippy::unwrap_used)]

    use std::time::Duration;

    use futures_util::future::{join, join_all};
    use tokio::time::{Instant, sleep, timeout};

    use super::*;

    /// Asks at the second `at` for a read that takes ten, and gives the second at which its read started.
    async fn ask(reads: &SharedReads<u64>, key: &str, at: u64) -> u64 {
        let zero = Instant::now();
        sleep(Duration::from_secs(at)).await;
        let read = async {
            let start = zero.elapsed().as_secs();
            sleep(Duration::from_secs(10)).await;
            Ok::<_, ()>(start)
        };
        *reads.read(key, read).await.unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn those_who_wait_share_the_next_read_and_never_one_that_is_under_way() {
        let reads = SharedReads::new();
        let asked = [("a", 0), ("a", 1), ("a", 9), ("b", 2), ("a", 11), ("a", 40)];
        let starts = join_all(asked.map(|(key, at)| ask(&reads, key, at))).await;
        assert_eq!(starts, [0, 10, 10, 2, 20, 40]);
        assert_eq!(reads.queues.lock().len(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_reader_that_gives_up_passes_the_turn_on() {
        let reads = SharedReads::new();
        let impatient = timeout(Duration::from_secs(5), ask(&reads, "a", 0));
        let (first, second) = join(impatient, ask(&reads, "a", 1)).await;
        assert!(first.is_err());
        assert_eq!(second, 5);
    }
}
