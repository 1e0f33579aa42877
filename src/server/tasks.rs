//! The server's background tasks. Each runs for ever, so one that ends has crashed.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::task::JoinHandle;

#[derive(Clone, Default)]
pub struct Tasks(Arc<Mutex<Vec<Task>>>);

struct Task {
    name: String,
    handle: JoinHandle<()>,
}

impl Tasks {
    pub fn spawn(&self, name: impl Into<String>, work: impl Future<Output = ()> + Send + 'static) {
        self.0.lock().push(Task {
            name: name.into(),
            handle: tokio::spawn(work),
        });
    }

    pub fn spawn_all(&self, tasks: Vec<crate::k8s::Task>) {
        for (name, work) in tasks {
            self.spawn(name, work);
        }
    }

    /// The names of those that have ended.
    pub fn dead(&self) -> Vec<String> {
        self.0
            .lock()
            .iter()
            .filter(|task| task.handle.is_finished())
            .map(|task| task.name.clone())
            .collect()
    }
}
