//! Takes a review to its decision: asks the rules, fetches what it asks for, and reserves its claims.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::metrics::Metrics;
use super::tasks::Tasks;
use super::{envelope, reply};
use crate::engine::{Offline, decide};
use crate::facts::Facts;
use crate::k8s::{Api, Health};
use crate::ledger::Ledger;
use crate::live::callers::Callers;
use crate::live::probe::Probe;
use crate::live::{Answers, Cluster, Fetcher, LedgerStore, Requester, Reservation, Subscription};
use crate::model::{Decision, Finding, Phase, Request, Webhook};
use crate::object::Invalid;
use crate::rules::{Ask, Asked, catalog};
use crate::settings::Settings;
use crate::text::shorten;

/// Far more rounds of questions than any rule needs.
const MAX_ROUNDS: usize = 8;
const LONGEST_TIMEOUT: Duration = Duration::from_secs(10);

pub enum Backend {
    Standalone(Box<Offline>),
    Live(Box<Live>),
}

pub struct Live {
    cluster: Arc<Cluster>,
    ledger: Arc<Ledger<LedgerStore>>,
    callers: Callers,
}

pub struct Judged {
    pub uid: String,
    pub decision: Decision,
}

/// How the API server called.
#[derive(Clone, Copy)]
pub struct Call {
    pub phase: Phase,
    pub webhook: Webhook,
    pub started: Instant,
    /// The webhook's timeout, where the caller gave it.
    pub timeout: Option<Duration>,
}

impl Call {
    /// For our own calls. The rest of the timeout is for the answer.
    fn deadline(self) -> Instant {
        self.started + self.timeout.unwrap_or(LONGEST_TIMEOUT).min(LONGEST_TIMEOUT) * 7 / 10
    }

    fn read(self, body: &[u8]) -> Result<Request<'_>, Invalid> {
        let mut request = envelope::parse(body)?;
        request.webhook = Some(self.webhook);
        Ok(request)
    }
}

impl Backend {
    pub fn live(api: Api, settings: Arc<Settings>, metrics: &Metrics, tasks: &Tasks) -> Self {
        let request_limit = settings.ownership.request_limit;
        let cluster = Cluster::new(api, settings, &metrics.lists);
        tasks.spawn_all(cluster.tasks());
        Self::Live(Box::new(Live {
            callers: Callers::new(cluster.clone()),
            ledger: Ledger::new(
                LedgerStore::new(cluster.clone()),
                request_limit,
                metrics.ledger.clone(),
            ),
            cluster,
        }))
    }

    /// `None` with no cluster to ask.
    pub fn callers(&self) -> Option<&Callers> {
        if let Self::Live(live) = self {
            Some(&live.callers)
        } else {
            None
        }
    }

    pub fn pending(&self) -> Vec<String> {
        if let Self::Live(live) = self {
            live.cluster.pending()
        } else {
            Vec::new()
        }
    }

    pub fn watches(&self) -> &[(Subscription, Arc<Health>)] {
        if let Self::Live(live) = self {
            &live.cluster.watches
        } else {
            &[]
        }
    }

    /// Each watch that is failing, with the cause.
    pub fn degraded_watches(&self) -> impl Iterator<Item = String> {
        let watches = self.watches().iter();
        watches
            .filter_map(|(feed, health)| Some(format!("{}: {}", feed.selection, health.problem()?)))
    }

    pub fn ledger_problem(&self) -> Option<String> {
        match self {
            Self::Live(live) => live.ledger.problem(),
            Self::Standalone(_) => None,
        }
    }

    pub fn probe(&self) -> Option<Probe> {
        match self {
            Self::Live(live) => Some(live.cluster.probe()),
            Self::Standalone(_) => None,
        }
    }

    pub fn start_sweeping(&self, tasks: &Tasks) {
        if let Self::Live(live) = self {
            tasks.spawn("the ledger's sweep", live.ledger.clone().sweep_for_ever());
        }
    }

    pub fn with_facts<T>(&self, read: impl FnOnce(&Facts) -> T) -> T {
        match self {
            Self::Standalone(offline) => read(&offline.facts),
            Self::Live(live) => read(&live.cluster.facts.read()),
        }
    }

    pub async fn judge(&self, call: Call, body: &[u8]) -> Result<Judged, Invalid> {
        let (live, decided, requester, reservation) = {
            let request = call.read(body)?;
            let live = match self {
                Self::Standalone(offline) => {
                    return Ok(conclude(
                        call.phase,
                        &request,
                        offline.decide(call.phase, &request),
                    ));
                }
                Self::Live(live) => live,
            };
            match live.decide(call.phase, &request, &Answers::default()) {
                Ok(decision) if decision.claims.is_empty() => {
                    return Ok(conclude(call.phase, &request, decision));
                }
                decided => (
                    live,
                    decided,
                    Requester::from(&request.user),
                    Reservation::of(&request)?,
                ),
            }
        };
        let (
            Live {
                cluster, ledger, ..
            },
            deadline,
        ) = (&**live, call.deadline());
        let fetcher = Fetcher {
            cluster,
            ledger,
            requester,
            reservation,
            deadline,
            answers: Answers::default(),
            turn: None,
        };
        // Boxed, so that the common request doesn't carry this much state around.
        let decision = Box::pin(live.finish(call, body, decided, fetcher)).await?;
        Ok(conclude(call.phase, &call.read(body)?, decision))
    }
}

impl Live {
    fn decide(&self, phase: Phase, request: &Request, answers: &Answers) -> Asked<Decision> {
        let facts = self.cluster.facts.read();
        decide(phase, request, &facts, &answers.with(&facts))
    }

    /// The body is read again after each wait, so that waiting requests hold no parsed copy of it.
    async fn finish(
        &self,
        call: Call,
        body: &[u8],
        mut decided: Asked<Decision>,
        mut fetcher: Fetcher<'_>,
    ) -> Result<Decision, Invalid> {
        for _ in 0..MAX_ROUNDS {
            let Err(ask) = &mut decided else { break };
            if let Err(error) = fetcher.answer(Ask(std::mem::take(&mut ask.0))).await {
                tracing::warn!(error = format!("{error:#}"), "a lookup failed");
                break;
            }
            decided = self.decide(call.phase, &call.read(body)?, &fetcher.answers);
        }
        let message = "Tenure couldn't find out what it needs in time; retry in a moment";
        // A webhook that fails open does so here too.
        let unavailable = Finding::error(catalog::UNAVAILABLE, "", message)
            .error_if(call.webhook == Webhook::Enforcing);
        let mut decision = decided.unwrap_or_else(|_| Decision::refusal(unavailable));
        self.cluster
            .reserve(
                &self.ledger,
                &fetcher.reservation,
                &mut decision,
                fetcher.deadline,
            )
            .await;
        if !decision.is_allowed() {
            fetcher.withdraw().await;
        }
        Ok(decision)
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
    Judged {
        uid: request.uid.to_string(),
        decision,
    }
}
