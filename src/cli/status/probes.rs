//! Probes the webhooks until every replica has answered, and checks what the replicas say of themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use super::certificates;
use crate::k8s::Api;
use crate::live::install::Install;
use crate::live::probe::{Outcome, Probe, Replica};
use crate::model::Phase;
use crate::report::status::{Check, Level, Topic};
use crate::text::{count, list};

/// The Service picks a replica at random for each probe. With this many for each ready replica, the
/// chance of missing a given one is less than one in a million.
const PROBES_FOR_EACH_REPLICA: usize = 16;
/// Each round has a probe of each phase this many times.
const PAIRS_IN_ROUND: usize = 4;
/// Where the number of replicas isn't known.
const ASSUMED_REPLICAS: usize = 2;
/// Finds a broken replica that the Service routes to, though the others have all answered.
const MIN_ROUNDS: usize = 2;
/// The first watch of a new CRD fails while the API server fills its cache, as it does just after an install.
const PATIENCE_FOR_WATCHES: Duration = Duration::from_secs(8);

#[derive(Default)]
pub(super) struct Answers {
    /// By their IDs.
    replicas: BTreeMap<u32, Replica>,
    answered: usize,
    /// The causes of failed calls, with how many had each.
    unreachable: BTreeMap<String, usize>,
    missing: BTreeSet<&'static str>,
    failure: Option<Check>,
}

impl Answers {
    pub async fn gather(api: &Api, install: &Install, ready: Option<usize>) -> Self {
        let probe = Probe::new(api, &install.namespace, &install.name);
        let started = Instant::now();
        loop {
            let answers = Self::hear_all(&probe, ready).await;
            let may_pass = |watch: &String| !watch.contains("forbidden");
            let is_unsettled = answers
                .replicas()
                .any(|own| own.degraded_watches.iter().any(may_pass));
            if !is_unsettled || started.elapsed() > PATIENCE_FOR_WATCHES {
                return answers;
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn hear_all(probe: &Probe, ready: Option<usize>) -> Self {
        let expected = ready.filter(|ready| *ready > 0);
        let probes = PROBES_FOR_EACH_REPLICA * expected.unwrap_or(ASSUMED_REPLICAS);
        let mut answers = Self::default();
        for round in 1..=probes / (2 * PAIRS_IN_ROUND) {
            let phases = [Phase::Mutate, Phase::Validate].repeat(PAIRS_IN_ROUND);
            let outcomes = join_all(phases.iter().map(|phase| probe.apply(*phase))).await;
            for (phase, outcome) in phases.into_iter().zip(outcomes) {
                answers.add(phase, outcome);
            }
            let has_heard_all = expected.is_some_and(|ready| answers.replicas.len() >= ready);
            if answers.answered == 0 || answers.is_unreachable() {
                break;
            }
            if has_heard_all && round >= MIN_ROUNDS {
                break;
            }
        }
        answers
    }

    fn add(&mut self, phase: Phase, outcome: Outcome) {
        match outcome {
            Outcome::Answered { replica, .. } => {
                self.answered += 1;
                self.replicas.insert(replica.id, *replica);
            }
            Outcome::Unreachable(cause) => *self.unreachable.entry(cause).or_default() += 1,
            Outcome::Missing => {
                self.missing.insert(match phase {
                    Phase::Mutate => "mutating",
                    Phase::Validate => "validating",
                });
            }
            Outcome::Failed(error) => {
                let message = format!("the dry run didn't get as far as Tenure: {error}");
                self.failure = Some(Topic::Probe.unknown(message));
            }
        }
    }

    /// For configurations that have no webhook for the probes, so that their passing shows no fault.
    pub fn excuse_missing(&mut self, install: &Install) {
        self.missing.clear();
        let message = "the webhook configurations are older than this command, and lack its probes";
        self.failure = Some(Topic::Probe.unknown(message).fix(install.how_to_register()));
    }

    pub fn is_unreachable(&self) -> bool {
        !self.unreachable.is_empty()
    }

    pub fn replicas(&self) -> impl ExactSizeIterator<Item = &Replica> {
        self.replicas.values()
    }

    /// Whether every probe was answered.
    pub fn is_whole(&self) -> bool {
        !self.is_unreachable() && self.missing.is_empty() && self.failure.is_none()
    }

    pub fn checks(&self) -> Vec<Check> {
        let mut checks = self.check_calls();
        if self.replicas.is_empty() {
            return checks;
        }
        checks.extend(self.check_watches());
        let ledger = self
            .replicas()
            .filter_map(|own| own.ledger_problem.as_ref());
        let problems: BTreeSet<_> = ledger.collect();
        checks.extend(problems.into_iter().map(|problem| {
            Topic::Ledger.failed(format!(
                "a replica's calls fail, so new keys are refused: {problem}"
            ))
        }));
        let soonest = self.replicas().min_by_key(|own| own.certificate.1);
        checks.extend(soonest.map(|replica| {
            let (issued, expires) = replica.certificate;
            let [issued, expires] = [issued, expires].map(Duration::from_secs);
            let mut check = certificates::check("the serving certificate", issued, expires);
            if let Some(problem) = &replica.certificate_problem
                && check.level != Level::Ok
            {
                check.message = format!("{}; a try to update it failed: {problem}", check.message);
            }
            check
        }));
        checks
    }

    fn check_calls(&self) -> Vec<Check> {
        let mut checks = Vec::new();
        if self.is_whole() {
            let replicas = count(self.replicas.len(), "replica");
            let message =
                format!("the API server reaches {replicas} through both webhook configurations");
            checks.push(Topic::Probe.ok(message));
        }
        if let Some((cause, _)) = self.unreachable.iter().max_by_key(|(_, calls)| **calls) {
            let failed: usize = self.unreachable.values().sum();
            let calls = failed + self.answered;
            checks.push(Topic::Probe.failed(format!(
                "Tenure is unreachable: {failed} of the API server's {calls} calls failed: {cause}"
            )));
        }
        if !self.missing.is_empty() {
            let phases = self
                .missing
                .iter()
                .copied()
                .collect::<Vec<_>>()
                .join(" or ");
            checks.push(Topic::Probe.failed(format!(
                "the API server called no {phases} webhook of Tenure's: its webhook configuration is missing or out of date"
            )));
        }
        checks.extend(self.failure.clone());
        checks
    }

    fn check_watches(&self) -> Vec<Check> {
        let degraded = self.replicas().flat_map(|own| &own.degraded_watches);
        let mut checks: Vec<Check> = degraded
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(|watch| Topic::Watches.failed(format!("a replica can't watch {watch}")))
            .collect();
        if checks.is_empty() {
            checks.push(Topic::Watches.ok("no replica that answered has a failing watch"));
        }
        let unreadable = self.replicas().map(|own| own.unreadable_objects).max();
        if let Some(number @ 1..) = unreadable {
            let message = format!("{} can't be read", count(number, "watched object"));
            checks.push(
                Topic::Watches
                    .warning(message)
                    .fix("`tenure audit` names them"),
            );
        }
        checks
    }

    /// The versions that answered.
    pub fn versions(&self) -> String {
        list(
            self.replicas()
                .map(|own| &own.version)
                .collect::<BTreeSet<_>>(),
        )
    }
}
