//! Applies all the edits that wait for a shard in one compare-and-swap.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};

use super::shard::{Context, Edit, Outcome};
use super::{Failure, Ledger, SHARDS, World, Write};
use crate::model::Claim;

/// Each shard in flight takes a connection to the API server.
const SHARDS_AT_ONCE: usize = 24;
const MAX_TRIES: u32 = 40;
const MAX_ERRORS: u32 = 3;

pub(super) struct Lanes {
    lanes: Vec<Lane>,
    connections: Semaphore,
}

#[derive(Default)]
struct Lane {
    waiting: Mutex<Vec<Job>>,
    turn: tokio::sync::Mutex<()>,
}

struct Job {
    edit: Edit,
    reply: oneshot::Sender<Result<Outcome, Failure>>,
}

impl Lanes {
    pub fn new() -> Self {
        Self {
            lanes: (0..SHARDS).map(|_| Lane::default()).collect(),
            connections: Semaphore::new(SHARDS_AT_ONCE),
        }
    }
}

impl<W: World> Ledger<W> {
    /// Queues the edit at once. It is carried out by a task of its own, so that a request that
    /// gives up takes no other request's edit with it.
    pub(super) fn submit(
        self: &Arc<Self>,
        index: usize,
        edit: Edit,
    ) -> impl Future<Output = Result<Outcome, Failure>> + use<W> {
        let (reply, outcome) = oneshot::channel();
        if let Some(lane) = self.lanes.lanes.get(index) {
            lane.waiting.lock().push(Job { edit, reply });
            tokio::spawn(self.clone().flush(index));
        }
        async {
            outcome
                .await
                .unwrap_or_else(|_| Err(Failure::Unreachable("the edit was dropped".to_owned())))
        }
    }

    async fn flush(self: Arc<Self>, index: usize) {
        let Some(lane) = self.lanes.lanes.get(index) else {
            return;
        };
        let _turn = lane.turn.lock().await;
        if lane.waiting.lock().is_empty() {
            return;
        }
        let _connection = self.lanes.connections.acquire().await;
        let mut jobs = Vec::new();
        let mut errors = 0;
        let mut failure = Failure::Unreachable("other replicas kept changing the shard".to_owned());
        for tries in 1..=MAX_TRIES {
            jobs.append(&mut lane.waiting.lock());
            // A request that has given up must reserve nothing, but its release is still wanted.
            jobs.retain(|job| !job.reply.is_closed() || matches!(job.edit, Edit::Release { .. }));
            if jobs.is_empty() {
                return;
            }
            match self.commit(index, &jobs).await {
                Ok(Some(outcomes)) => {
                    for (job, outcome) in jobs.into_iter().zip(outcomes) {
                        let _ = job.reply.send(outcome);
                    }
                    return;
                }
                Ok(None) => {
                    self.statistics.retries.inc();
                }
                Err(error) => {
                    failure = error.into();
                    errors += 1;
                }
            }
            if errors == MAX_ERRORS {
                break;
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..2 * u64::from(tries)))).await;
        }
        self.record_failure(match &failure {
            Failure::Unreachable(cause) => cause.clone(),
            other => other.to_string(),
        });
        for job in jobs {
            drop(job.reply.send(Err(failure.clone())));
        }
    }

    /// `None` if another replica changed the shard first.
    async fn commit(
        &self,
        index: usize,
        jobs: &[Job],
    ) -> anyhow::Result<Option<Vec<Result<Outcome, Failure>>>> {
        let mut shard = self.world.load(index).await?;
        let before = shard.entries.clone();
        let outcomes = {
            let is_held = |claim: &Claim| self.world.with_owners(|owners| owners.holds(claim));
            let is_gone = |write: &Write| self.saw_come_and_go(write);
            let context = Context {
                now: self.world.now(),
                timing: self.timing,
                budget: &self.budget,
                is_held: &is_held,
                is_gone: &is_gone,
            };
            jobs.iter()
                .map(|job| shard.apply(&job.edit, &context))
                .collect()
        };
        if shard.entries == before {
            return Ok(Some(outcomes));
        }
        Ok(self.store(index, &shard).await?.then_some(outcomes))
    }
}
