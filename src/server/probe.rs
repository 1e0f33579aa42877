//! A replica's two parts in [a probe](crate::live::probe): answering one, and sending one for the metrics.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::State;
use super::backend::Backend;
use crate::live::probe::{self, Outcome, Replica};
use crate::model::Phase;
use crate::text::shorten;

/// Anyone may ask for an answer, so it stays small.
const MAX_WATCHES: usize = 10;
const MAX_PROBLEM_CHARACTERS: usize = 400;
/// However often the metrics are read, probes go out no more often than this.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(5);
/// A probe that takes longer shows in the next scrape.
const SCRAPE_PATIENCE: Duration = Duration::from_millis(300);

/// What doesn't change while a replica runs, and when it last sent probes.
pub(super) struct Probing {
    id: u32,
    name: String,
    config_digest: String,
    last_sent: Mutex<Option<Instant>>,
}

impl Probing {
    pub fn new(config_digest: String) -> Self {
        Self {
            id: fastrand::u32(..),
            name: std::env::var("HOSTNAME").unwrap_or_default(),
            config_digest,
            last_sent: Mutex::default(),
        }
    }
}

/// The AdmissionReview that refuses a probe. Clients retry on no 403, so each probe is one call.
pub(super) fn review(state: &State, uid: &str, caller: IpAddr) -> String {
    let status = json!({"code": 403, "message": probe::answer(&describe(state), caller)});
    let response = json!({"uid": uid, "allowed": false, "status": status});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
        .to_string()
}

fn describe(state: &State) -> Replica {
    let short = |problem: String| shorten(&problem, MAX_PROBLEM_CHARACTERS).into_owned();
    let backend = state.backend.get();
    let degraded = backend.into_iter().flat_map(Backend::degraded_watches);
    let (issued, expires) = state.resolver.validity().unwrap_or_default();
    Replica {
        id: state.probing.id,
        name: state.probing.name.clone(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        config: state.probing.config_digest.clone(),
        certificate: (issued.as_secs(), expires.as_secs()),
        certificate_problem: state.resolver.problem().map(short),
        degraded_watches: degraded.take(MAX_WATCHES).map(short).collect(),
        unreadable_objects: backend.map_or(0, |backend| {
            backend.with_facts(|facts| facts.unreadable().count())
        }),
        ledger_problem: backend.and_then(Backend::ledger_problem).map(short),
    }
}

/// Brings the probes' gauges up to date. Only a scrape does this, so a replica that nobody monitors sends none.
pub(super) async fn refresh(state: &Arc<State>) {
    let Some(probe) = state.backend.get().and_then(Backend::probe) else {
        return;
    };
    {
        let mut last_sent = state.probing.last_sent.lock();
        if last_sent.is_some_and(|last| last.elapsed() < SHORTEST_INTERVAL) {
            return;
        }
        *last_sent = Some(Instant::now());
    }
    let state = state.clone();
    let sending = tokio::spawn(async move {
        let send = async |phase| {
            let outcome = probe.create(phase).await;
            if let Outcome::Failed(error) = &outcome {
                tracing::info!(problem = %error, "can't probe the webhooks");
            }
            state.metrics.observe_probe(phase, &outcome);
        };
        tokio::join!(send(Phase::Mutate), send(Phase::Validate));
    });
    drop(timeout(SCRAPE_PATIENCE, sending).await);
}
