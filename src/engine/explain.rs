//! How a pod gets its SCC, step by step.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::repair::{every_template_of, pods_of};
use crate::facts::{Facts, GrantedBy, Namespace, UsableScc};
use crate::model::grant::Validity;
use crate::model::{Finding, Mode, Strip, names};
use crate::object::{Doubt, Invalid, Item, json};
use crate::rules::pod_security::scc::{Evaluator, Loss, Outcome, Subject};
use crate::rules::pod_security::{evaluator_for, predict};
use crate::text::list;

/// What `enforce` gives a new pod that is made from one template.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NextPod {
    /// A JSON pointer to the template. Empty for a pod.
    pub path: String,
    pub service_account: String,
    /// `None` if it is refused, or if no SCC applies.
    pub scc: Option<Arc<str>>,
    pub grant: Option<Arc<str>>,
    /// In the order in which they are tried.
    pub tried: Vec<Attempt>,
    pub removed: Vec<Field>,
    pub set: Vec<Field>,
    /// Why it is refused, by an SCC or by Pod Security Admission.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    pub advice: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub scc: Arc<str>,
    /// What makes it usable, in words.
    pub usable_by: String,
    pub result: AttemptResult,
    pub violations: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum AttemptResult {
    Chosen,
    /// It would admit the pod, but the chosen one comes first.
    ComesLater,
    /// It would admit the pod, but the chosen one takes less from it.
    StripsMore,
    Refuses,
    /// The pod's annotation requires another.
    NotRequired,
    Expired,
}

#[derive(Serialize)]
pub struct Field {
    /// The pod, or one of its containers, in words.
    pub place: String,
    pub field: &'static str,
    pub value: Value,
}

/// What a stored pod was given.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredPod {
    pub name: String,
    /// `None` if it was created outside `enforce`.
    pub scc: Option<String>,
    pub grant: Option<String>,
    pub security_context: Value,
    /// Each one's security context, by its name.
    pub containers: BTreeMap<String, Value>,
}

impl StoredPod {
    pub fn read(pod: Item) -> Result<Self, Invalid> {
        let tree = json::tree(pod.object.pod_json.unwrap_or("{}"), "")?;
        let context = |holder: &Value| holder.get("securityContext").cloned().unwrap_or_default();
        let containers = ["/spec/initContainers", "/spec/containers"]
            .into_iter()
            .flat_map(|list| json::items(&tree, list))
            .map(|own| {
                (
                    json::text(own, "/name").unwrap_or_default().into(),
                    context(own),
                )
            });
        let annotation = |key| pod.meta().annotation(key).map(str::to_owned);
        Ok(Self {
            name: pod.meta().name.to_string(),
            scc: annotation(names::SCC),
            grant: annotation(names::GRANT),
            security_context: tree.get("spec").map(context).unwrap_or_default(),
            containers: containers.collect(),
        })
    }
}

/// One for each of a workload's templates. A pod stands for itself, as if it were created again.
pub fn next_pods(
    item: Item,
    namespace: &Namespace,
    facts: &Facts,
) -> Result<Vec<NextPod>, Invalid> {
    let mut templates = every_template_of(item, facts)?;
    // Its owner makes those pods, and is the one to ask.
    templates.retain(|pod| pod.embedding.doubt != Some(Doubt::MadeByController));
    let pods = pods_of(item, &templates);
    pods.map(|pod| next_pod(&pod.restarted(), namespace, facts))
        .collect()
}

fn next_pod(pod: &Subject, namespace: &Namespace, facts: &Facts) -> Result<NextPod, Invalid> {
    // The verdict is admission's own. The rest only shows how it came about.
    let verdict = predict(pod, namespace, Mode::Enforce, facts, None)
        .map_err(|_| Invalid::new("", "this takes a cluster"))?;
    let mut findings = verdict.findings;
    let mut next = NextPod {
        path: pod.path.to_owned(),
        service_account: pod.spec.account().to_owned(),
        scc: verdict.scc,
        grant: verdict.grant,
        ..NextPod::default()
    };
    let steps = verdict.advice.iter().flat_map(|advice| &advice.steps);
    next.advice = steps.map(ToString::to_string).collect();
    if let Some(mut evaluator) = evaluator_for(namespace, pod, facts, &mut Vec::new()) {
        // On OpenShift nothing strips a stored template's pods.
        if !facts.settings.profile.admits_pods() {
            evaluator.strip = Strip::NONE;
        }
        let admission = evaluator.admit(evaluator.strip);
        next.tried = attempts(
            &evaluator,
            admission.as_ref().map(|own| (own.scc, own.outcome.loss)),
        );
        if let Some(admission) = admission {
            next.describe(pod, &admission.outcome);
            findings.extend(evaluator.refused_by_standard(|| admission.outcome));
        }
    }
    let (errors, warnings): (Vec<Finding>, _) = findings.into_iter().partition(Finding::is_error);
    next.errors = errors.iter().map(in_words).collect();
    next.warnings = warnings.iter().map(in_words).collect();
    Ok(next)
}

pub fn in_words(finding: &Finding) -> String {
    format!("[{}] {}", &*finding.rule, finding.message)
}

impl NextPod {
    fn describe(&mut self, pod: &Subject, changes: &Outcome) {
        self.removed.extend(changes.removals.iter().map(|removal| {
            Field {
                place: pod.describe(removal.place),
                field: removal.field.field(),
                value: serde_json::from_str(&removal.value)
                    .unwrap_or_else(|_| removal.value.as_str().into()),
            }
        }));
        let mut defaults: Vec<_> = changes.defaults.iter().collect();
        defaults.sort_by_key(|default| default.place);
        self.set.extend(defaults.into_iter().map(|default| Field {
            place: pod.describe(default.place),
            field: default.field.trim_end_matches("/-"),
            value: default.value.clone(),
        }));
    }
}

fn attempts(evaluator: &Evaluator, chosen: Option<(UsableScc, Loss)>) -> Vec<Attempt> {
    let facts = evaluator.facts;
    let attempt = |scc: UsableScc, result, violations| Attempt {
        scc: scc.name().clone(),
        usable_by: usable_by(evaluator, scc),
        result,
        violations,
    };
    let expired = evaluator
        .grants
        .iter()
        .filter(|grant| grant.is_expired(facts.clock));
    let mut tried: Vec<Attempt> = expired
        .filter_map(|grant| facts.scc_of(grant))
        .map(|scc| attempt(scc, AttemptResult::Expired, Vec::new()))
        .collect();
    for &scc in &evaluator.usable {
        if !evaluator.is_wanted(scc.base) {
            tried.push(attempt(scc, AttemptResult::NotRequired, Vec::new()));
            continue;
        }
        let outcome = evaluator.explain(scc);
        let result = match chosen {
            _ if outcome.is_refused => AttemptResult::Refuses,
            Some((chosen, _)) if chosen.is(scc) => AttemptResult::Chosen,
            Some((_, loss)) if outcome.loss > loss => AttemptResult::StripsMore,
            _ => AttemptResult::ComesLater,
        };
        tried.push(attempt(
            scc,
            result,
            outcome.violations.iter().map(in_words).collect(),
        ));
    }
    tried
}

fn usable_by(evaluator: &Evaluator, scc: UsableScc) -> String {
    let facts = evaluator.facts;
    if let Some(grant) = scc.grant {
        return match (grant.validity(facts.clock), grant.spec.expires) {
            (Validity::Expired(end), _) => format!("{grant}, which ended at {end}"),
            (_, Some(end)) => format!("{grant}, until {end}"),
            (_, None) => grant.to_string(),
        };
    }
    let name = &*scc.base.name;
    if names::OPEN_SCCS.contains(&name) {
        return "open to all".to_owned();
    }
    let makers = facts.granted_by(
        &evaluator.namespace.name,
        evaluator.pod.spec.account(),
        name,
    );
    list(makers.iter().map(GrantedBy::to_string))
}
