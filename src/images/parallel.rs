//! Threads for work that blocks on the network, which rayon's pool is not for.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

/// Maps the items, at most `threads` at a time, and keeps their order.
pub fn map<T: Sync, R: Send>(items: &[T], threads: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let waiting = Mutex::new(items.iter().enumerate());
    let next = || waiting.lock().next();
    let results = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..threads.min(items.len()) {
            scope.spawn(|| {
                while let Some((index, item)) = next() {
                    let result = work(item);
                    results.lock().push((index, result));
                }
            });
        }
    });
    let mut results = results.into_inner();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// A value for each key, which every thread that asks for that key shares.
#[derive(Default)]
pub struct PerKey<T>(Mutex<HashMap<String, Arc<T>>>);

impl<T: Default> PerKey<T> {
    pub fn get(&self, key: &str) -> Arc<T> {
        self.0.lock().entry(key.to_owned()).or_default().clone()
    }
}
