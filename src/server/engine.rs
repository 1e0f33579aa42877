//! Takes a review to its decision: asks policy, fetches what it asks for, and reserves its claims.

use std::sync::Arc;

use tokio::time::Instant;

use super::metrics::Metrics;
use super::{envelope, reply};
use crate::cluster::ledger::Ledger;
use crate::cluster::watch::Health;
use crate::cluster::{
    Answers, Api, Cluster, Inquiry, LedgerStore, Requester, Reservation, Subscription,
};
use crate::config::Config;
use crate::facts::{Facts, Offline};
use crate::policy::view::Invalid;
use crate::policy::{self, Ask, Decision, Finding, Phase, Request, catalog};
use crate::text::shorten;

/// Far more rounds of questions than any rule needs.
const MOST_ROUNDS: usize = 8;

pub enum Engine {
    Standalone(Box<Offline>),
    Live(Live),
}

pub struct Live {
    cluster: Arc<Cluster>,
    ledger: Arc<Ledger<LedgerStore>>,
}

pub struct Judged {
    pub uid: String,
    pub decision: Decision,
}

/// What one pass of policy leaves to do. It borrows nothing, so no parsed body outlives the pass.
enum Pass {
    Done(Judged),
    Reserve(Judged, Reservation),
    Ask { ask: Ask, requester: Requester, is_dry_run: bool },
}

impl Engine {
    pub fn live(api: Api, config: Config, metrics: &Metrics) -> Self {
        let request_limit = config.ownership.request_limit;
        let cluster = Cluster::start(api, Arc::new(config), &metrics.lists);
        Self::Live(Live {
            ledger: Ledger::new(
                LedgerStore::new(cluster.clone()),
                request_limit,
                metrics.ledger.clone(),
            ),
            cluster,
        })
    }

    pub fn pending(&self) -> Vec<String> {
        if let Self::Live(live) = self { live.cluster.pending() } else { Vec::new() }
    }

    pub fn watches(&self) -> &[(Subscription, Health)] {
        if let Self::Live(live) = self { &live.cluster.watches } else { &[] }
    }

    pub fn start_sweeping(&self) {
        if let Self::Live(live) = self {
            tokio::spawn(live.ledger.clone().sweep_for_ever());
        }
    }

    pub fn with_facts<T>(&self, read: impl FnOnce(&Facts) -> T) -> T {
        match self {
            Self::Standalone(offline) => read(&offline.facts),
            Self::Live(live) => read(&live.cluster.facts.read()),
        }
    }

    pub async fn judge(
        &self,
        phase: Phase,
        body: &[u8],
        deadline: impl FnOnce() -> Instant,
    ) -> Result<Judged, Invalid> {
        let live = match self {
            Self::Live(live) => live,
            Self::Standalone(offline) => {
                let request = envelope::parse(body)?;
                return Ok(conclude(phase, &request, offline.decide(phase, &request)));
            }
        };
        match live.pass(phase, body, &Answers::default())? {
            Pass::Done(judged) => Ok(judged),
            // Boxed, so that the common request doesn't carry this much state around.
            pass => Box::pin(live.finish(phase, body, pass, deadline())).await,
        }
    }
}

impl Live {
    fn pass(&self, phase: Phase, body: &[u8], answers: &Answers) -> Result<Pass, Invalid> {
        let request = envelope::parse(body)?;
        let decided = {
            let facts = self.cluster.facts.read();
            policy::decide(phase, &request, &facts, &answers.with(&facts))
        };
        Ok(match decided {
            Err(ask) => {
                Pass::Ask { ask, requester: (&request.user).into(), is_dry_run: request.is_dry_run }
            }
            Ok(decision) => {
                match (!decision.claims.is_empty()).then(|| Reservation::of(&request)).flatten() {
                    Some(reservation) => Pass::Reserve(
                        Judged { uid: request.uid.to_string(), decision },
                        reservation,
                    ),
                    None => Pass::Done(conclude(phase, &request, decision)),
                }
            }
        })
    }

    async fn finish(
        &self,
        phase: Phase,
        body: &[u8],
        mut pass: Pass,
        deadline: Instant,
    ) -> Result<Judged, Invalid> {
        let (Self { cluster, ledger }, mut answers) = (self, Answers::default());
        for _ in 0..MOST_ROUNDS {
            match pass {
                Pass::Done(judged) => return Ok(judged),
                Pass::Reserve(Judged { mut decision, .. }, reservation) => {
                    cluster.reserve(ledger, reservation, &mut decision, deadline).await;
                    return Ok(conclude(phase, &envelope::parse(body)?, decision));
                }
                Pass::Ask { ask, requester, is_dry_run } => {
                    let inquiry = Inquiry { cluster, ledger, requester, is_dry_run, deadline };
                    if let Err(error) = inquiry.answer(ask, &mut answers).await {
                        tracing::warn!(error = format!("{error:#}"), "a lookup failed");
                        break;
                    }
                }
            }
            pass = self.pass(phase, body, &answers)?;
        }
        let message =
            "Tenure couldn't get an answer from the API server in time; retry in a moment";
        Ok(conclude(
            phase,
            &envelope::parse(body)?,
            Decision::refusal(Finding::error(catalog::UNAVAILABLE, "", message)),
        ))
    }
}

/// Logs who asked for what and the rules that spoke. Messages quote the object, so they stay out.
fn conclude(phase: Phase, request: &Request, decision: Decision) -> Judged {
    macro_rules! log {
        ($level:ident, $message:literal) => {
            tracing::$level!(
                uid = &*shorten(&request.uid, 64),
                phase = phase.as_str(),
                kind = &*shorten(&request.kind, 64),
                namespace = &*shorten(&request.namespace, 64),
                name = request
                    .object
                    .as_ref()
                    .map(|object| shorten(object.meta().display_name(), 253))
                    .as_deref(),
                user = &*shorten(&request.user.username, 253),
                rules = reply::rule_ids(decision.findings.iter()).join(","),
                $message
            )
        };
    }
    if decision.is_allowed() {
        log!(debug, "allowed");
    } else {
        log!(info, "denied");
    }
    Judged { uid: request.uid.to_string(), decision }
}
