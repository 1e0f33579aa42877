//! Counts what has been read, for a line on the terminal.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use super::limits::MIB;

const INTERVAL: Duration = Duration::from_millis(150);

#[derive(Default)]
pub struct Progress {
    images: usize,
    finished: AtomicUsize,
    received: AtomicU64,
    waiting: AtomicUsize,
}

impl Progress {
    pub fn new(images: usize) -> Self {
        Self {
            images,
            ..Self::default()
        }
    }

    pub fn finish_image(&self) {
        self.finished.fetch_add(1, Relaxed);
    }

    pub fn receive(&self, bytes: u64) {
        self.received.fetch_add(bytes, Relaxed);
    }

    /// Sleeps, and has the line say why nothing moves.
    pub fn wait(&self, duration: Duration) {
        self.waiting.fetch_add(1, Relaxed);
        std::thread::sleep(duration);
        self.waiting.fetch_sub(1, Relaxed);
    }

    pub fn show_during<T: Send>(&self, work: impl FnOnce() -> T + Send, show: impl Fn(&str)) -> T {
        let (running, ended) = channel::<()>();
        std::thread::scope(|scope| {
            let worker = scope.spawn(move || {
                let _running = running;
                work()
            });
            while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                show(&self.line());
            }
            worker
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn line(&self) -> String {
        let is_waiting = self.waiting.load(Relaxed) > 0;
        format!(
            "Read {} of {} images, {} MiB{}",
            self.finished.load(Relaxed),
            self.images,
            self.received.load(Relaxed) / MIB,
            if is_waiting {
                "; a registry is busy"
            } else {
                ""
            }
        )
    }
}
