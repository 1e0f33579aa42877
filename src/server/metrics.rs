//! Prometheus metrics. Every label's values come from the code or the config, never from a request.

use std::collections::BTreeMap;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::backend::Backend;
use super::reply::rule_ids;
use crate::certs::Resolver;
use crate::facts::Facts;
use crate::ledger::Statistics;
use crate::live::probe::Outcome;
use crate::model::eck;
use crate::model::grant::Validity;
use crate::model::{Decision, Mode, Phase, RANGE_RULE};
use crate::rules::catalog;
use crate::rules::ownership::rule_id;

type Label = [(&'static str, String); 1];
type Latencies = Family<[(&'static str, &'static str); 1], Histogram, fn() -> Histogram>;

const BUCKETS: [f64; 11] = [
    0.000_1, 0.000_25, 0.001, 0.002_5, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0,
];

pub struct Metrics {
    registry: Registry,
    mutate: Endpoint,
    validate: Endpoint,
    denials: Family<Label, Counter>,
    warnings: Family<Label, Counter>,
    strips: Counter,
    certificate_expiry: Gauge,
    watches: Family<Label, Gauge>,
    duplicates: Family<Label, Gauge>,
    unreadable: Gauge,
    namespaces: Family<Label, Gauge>,
    grants: Family<Label, Gauge>,
    probes: Family<[(&'static str, &'static str); 2], Gauge>,
    pub ready: Gauge,
    pub refused_callers: Counter,
    pub lists: Counter,
    pub ledger: Statistics,
}

/// Looked up once, so that a request only adds.
struct Endpoint {
    allowed: Counter,
    denied: Counter,
    unreadable: Counter,
    latency: Histogram,
}

impl Metrics {
    pub fn new() -> Self {
        let requests = Family::<[(&str, &str); 2], Counter>::default();
        let latencies = Latencies::new_with_constructor(|| Histogram::new(BUCKETS));
        let endpoint = |phase: Phase| {
            let counter = |result| {
                requests
                    .get_or_create(&[("phase", phase.as_str()), ("result", result)])
                    .clone()
            };
            let latency = latencies
                .get_or_create(&[("phase", phase.as_str())])
                .clone();
            Endpoint {
                allowed: counter("allowed"),
                denied: counter("denied"),
                unreadable: counter("unreadable"),
                latency,
            }
        };
        let mut metrics = Self {
            registry: Registry::with_prefix("tenure"),
            mutate: endpoint(Phase::Mutate),
            validate: endpoint(Phase::Validate),
            denials: Family::default(),
            warnings: Family::default(),
            strips: Counter::default(),
            certificate_expiry: Gauge::default(),
            watches: Family::default(),
            duplicates: Family::default(),
            unreadable: Gauge::default(),
            namespaces: Family::default(),
            grants: Family::default(),
            probes: Family::default(),
            ready: Gauge::default(),
            refused_callers: Counter::default(),
            lists: Counter::default(),
            ledger: Statistics::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("requests", "Admission requests", requests);
        registry.register(
            "request_duration_seconds",
            "Time from a request's headers to its decision",
            latencies,
        );
        registry.register(
            "denials",
            "Denied requests, by rule",
            metrics.denials.clone(),
        );
        registry.register(
            "warnings",
            "Requests with a warning, by rule",
            metrics.warnings.clone(),
        );
        registry.register("strips", "Fields stripped", metrics.strips.clone());
        registry.register(
            "certificate_expiry_timestamp_seconds",
            "When the serving certificate expires",
            metrics.certificate_expiry.clone(),
        );
        registry.register(
            "watch_healthy",
            "Whether every watch of a resource works",
            metrics.watches.clone(),
        );
        registry.register(
            "watch_lists",
            "Full lists that watches have made",
            metrics.lists.clone(),
        );
        registry.register(
            "duplicate_owners",
            "Claims whose key has another holder too, by rule",
            metrics.duplicates.clone(),
        );
        registry.register(
            "unreadable_objects",
            "Watched objects that can't be read",
            metrics.unreadable.clone(),
        );
        registry.register(
            "refused_callers",
            "Reviews refused as they came from a tenant's pod",
            metrics.refused_callers.clone(),
        );
        register_ledger(registry, &metrics.ledger);
        metrics.register_protection();
        // A counter that appears only with its first event hides that event from `rate`.
        for rule in catalog::all() {
            for family in [&metrics.denials, &metrics.warnings] {
                family
                    .get_or_create(&[("rule", rule.id.to_owned())])
                    .inc_by(0);
            }
        }
        metrics
    }

    fn register_protection(&mut self) {
        let registry = &mut self.registry;
        registry.register("ready", "Whether this replica is ready", self.ready.clone());
        registry.register(
            "namespaces",
            "Namespaces that Tenure serves, by mode",
            self.namespaces.clone(),
        );
        registry.register(
            "grants",
            "Grants that are valid, expiring within 14 days, or expired",
            self.grants.clone(),
        );
        registry.register(
            "webhook_probe",
            "Whether the last probe of a phase had this result",
            self.probes.clone(),
        );
    }

    pub fn observe_probe(&self, phase: Phase, outcome: &Outcome) {
        for (result, is_last) in [
            ("answered", matches!(outcome, Outcome::Answered { .. })),
            ("unreachable", matches!(outcome, Outcome::Unreachable(_))),
            ("missing", matches!(outcome, Outcome::Missing)),
            ("failed", matches!(outcome, Outcome::Failed(_))),
        ] {
            let labels = [("phase", phase.as_str()), ("result", result)];
            self.probes.get_or_create(&labels).set(is_last.into());
        }
    }

    /// `None` stands for a request that got no review back.
    pub fn observe(&self, phase: Phase, decision: Option<&Decision>, elapsed: Duration) {
        let endpoint = if phase == Phase::Mutate {
            &self.mutate
        } else {
            &self.validate
        };
        endpoint.latency.observe(elapsed.as_secs_f64());
        let Some(decision) = decision else {
            endpoint.unreadable.inc();
            return;
        };
        if decision.is_allowed() {
            &endpoint.allowed
        } else {
            &endpoint.denied
        }
        .inc();
        for (family, rules) in [
            (&self.denials, rule_ids(decision.errors())),
            (&self.warnings, rule_ids(decision.warnings())),
        ] {
            for rule in rules {
                family.get_or_create(&[("rule", rule.to_owned())]).inc();
            }
        }
        self.strips.inc_by(decision.stripped as u64);
    }

    pub fn render(&self, resolver: &Resolver, backend: Option<&Backend>) -> String {
        let expiry = resolver
            .expires()
            .and_then(|time| time.as_secs().try_into().ok());
        self.certificate_expiry.set(expiry.unwrap_or(0));
        if let Some(backend) = backend {
            set_all(&self.watches, "resource", watch_health(backend));
            set_all(&self.namespaces, "mode", backend.with_facts(modes));
            set_all(&self.grants, "state", backend.with_facts(grant_states));
            set_all(
                &self.duplicates,
                "rule",
                backend.with_facts(duplicate_owners),
            );
            self.unreadable.set(
                backend
                    .with_facts(|facts| facts.unreadable().count())
                    .try_into()
                    .unwrap_or(i64::MAX),
            );
        }
        let mut text = String::new();
        // Writing to a String can't fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}

fn set_all(family: &Family<Label, Gauge>, label: &'static str, values: BTreeMap<String, i64>) {
    for (name, value) in values {
        family.get_or_create(&[(label, name)]).set(value);
    }
}

fn watch_health(backend: &Backend) -> BTreeMap<String, i64> {
    let mut by_resource = BTreeMap::new();
    for (feed, health) in backend.watches() {
        let is_healthy = health.has_listed() && health.problem().is_none();
        *by_resource
            .entry(feed.selection.resource.to_string())
            .or_insert(1) &= i64::from(is_healthy);
    }
    by_resource
}

fn grant_states(facts: &Facts) -> BTreeMap<String, i64> {
    let mut by_state = BTreeMap::from([("valid", 0), ("expiring", 0), ("expired", 0)]);
    for grant in facts.grants.iter() {
        let state = match grant.validity(facts.clock) {
            Validity::Valid => "valid",
            Validity::Expiring(_) => "expiring",
            Validity::Expired(_) => "expired",
        };
        *by_state.entry(state).or_default() += 1;
    }
    let owned = by_state.into_iter();
    owned
        .map(|(state, count)| (state.to_owned(), count))
        .collect()
}

fn modes(facts: &Facts) -> BTreeMap<String, i64> {
    let mut by_mode = [Mode::Enforce, Mode::Warn, Mode::Off].map(|mode| (mode, 0));
    for namespace in facts.namespaces() {
        if !facts.is_exempt(&namespace.name) {
            for (mode, count) in &mut by_mode {
                *count += i64::from(*mode == namespace.mode);
            }
        }
    }
    by_mode
        .map(|(mode, count)| (mode.as_str().to_owned(), count))
        .into()
}

fn duplicate_owners(facts: &Facts) -> BTreeMap<String, i64> {
    let configured = facts
        .settings
        .ownership
        .rules
        .iter()
        .map(|rule| &*rule.name);
    let mut by_rule: BTreeMap<&str, i64> = configured
        .chain([eck::RULE, RANGE_RULE])
        .map(|rule| (rule, 0))
        .collect();
    for (claim, _) in facts.owners.duplicates() {
        *by_rule.entry(&claim.rule).or_default() += 1;
    }
    by_rule
        .into_iter()
        .map(|(rule, count)| (rule_id(rule).to_string(), count))
        .collect()
}

fn register_ledger(registry: &mut Registry, ledger: &Statistics) {
    registry.register(
        "ledger_writes",
        "Writes to the ledger's shards",
        ledger.writes.clone(),
    );
    registry.register(
        "ledger_retries",
        "Such writes that another replica got in ahead of",
        ledger.retries.clone(),
    );
    registry.register(
        "ledger_failures",
        "Batches of edits, sweeps and reads of a holder that failed",
        ledger.failures.clone(),
    );
    registry.register(
        "ledger_sweeps",
        "Sweeps of the ledger",
        ledger.sweeps.clone(),
    );
    registry.register(
        "ledger_entries",
        "Entries at the last sweep",
        ledger.entries.clone(),
    );
}
