//! Picks out one workload's pods for a Grant, by what stays the same from one rollout to the next.

use serde_json::json;

use super::Subject;
use crate::model::formats;
use crate::model::grant::{Expression, GrantSpec, Operator, PodSelector};
use crate::object::Kind;
use crate::settings::Tenancy;
use crate::text::stable_hash;

/// Controllers and meshes add such labels to pods, or they change with each version or run. These are the
/// last words of their keys, as in `pod-template-hash` and `app.kubernetes.io/version`.
const UNSTABLE_ENDINGS: [&str; 13] = [
    "airflow-worker",
    "chart",
    "generation",
    "hash",
    "index",
    "job-name",
    "pod-name",
    "revision",
    "run-id",
    "run_id",
    "try_number",
    "uid",
    "version",
];
const UNSTABLE_PREFIXES: [&str; 5] = [
    "batch.kubernetes.io/",
    "linkerd.io/",
    "security.istio.io/",
    "service.istio.io/",
    "topology.",
];

/// Labels that say which tool deployed a pod, and so don't tell it from its neighbours.
const TOOL_LABELS: [&str; 2] = ["app.kubernetes.io/managed-by", "heritage"];

/// The API groups whose workloads can be told from the names of their pods' controllers.
const TRACEABLE_GROUPS: [&str; 4] = ["", "apps", "apps.openshift.io", "batch"];
/// Where the built-in kinds have their one pod.
const USUAL_PATHS: [&str; 3] = ["", "/spec/template", "/spec/jobTemplate/spec/template"];
/// Leaves room for a hash, and for the prefix of a ClusterRole's name.
const MAX_NAME_LENGTH: usize = 200;

/// The pods of one workload, or of one of its templates.
#[derive(Clone, Debug)]
pub struct Target {
    /// For its Grant: `NAMESPACE.KIND.NAME`. A namespace has no dot, so two tenants never get one name.
    pub name: String,
    pub namespace: String,
    pub account: String,
    /// As in a Grant's `workload`, such as `Deployment/web`.
    pub workload: String,
    /// By key. A map would take ten times the memory.
    pub labels: Box<[(String, String)]>,
    /// Whether its pods can be told by their controller's name. An operator may name that as it likes.
    is_known_by_name: bool,
    /// The name of its controller, if that is a single run, which the next won't share.
    generated_owner: Option<String>,
    /// The workload's own.
    selector: Option<PodSelector>,
}

impl Target {
    pub fn of(pod: &Subject, namespace: &str, tenancy: &Tenancy) -> Self {
        let holder = pod.holder;
        let generated = &holder.meta().generate_name;
        let (kind, name) = match pod.identity(namespace).workloads().last() {
            Some((kind, name)) if holder.meta().controller().is_some() && !pod.is_embedded() => {
                (kind, name.to_owned())
            }
            _ if generated.is_empty() => (holder.kind.name, holder.meta().name.to_string()),
            _ => (holder.kind.name, format!("{}*", generated.as_str())),
        };
        let is_usable = |(key, value): &(&str, &str)| {
            // A pod gets these from its namespace only after its SCC is chosen.
            let is_managed = tenancy.managed_labels().any(|managed| managed == *key);
            !is_managed
                && formats::check("LabelKey", key).is_ok()
                && formats::check("LabelValue", value).is_ok()
        };
        let labels = pod.meta.label_entries().filter(is_usable);
        let mut labels: Box<[_]> = labels
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect();
        labels.sort();
        Self {
            name: grant_name(namespace, kind, &name, pod.path),
            namespace: namespace.to_owned(),
            account: pod.spec.account().to_owned(),
            workload: format!("{kind}/{name}"),
            labels,
            is_known_by_name: TRACEABLE_GROUPS.contains(&holder.kind.group) && !pod.is_embedded(),
            generated_owner: generated_owner(pod),
            selector: own_selector(pod),
        }
    }

    fn label(&self, key: &str) -> Option<&str> {
        let index = self
            .labels
            .binary_search_by_key(&key, |(own, _)| own)
            .ok()?;
        Some(&self.labels.get(index)?.1)
    }

    /// Those that all of its pods have, and are likely to keep.
    fn stable_labels(&self) -> impl Iterator<Item = (&String, &String)> {
        let all = self.labels.iter().map(|(key, value)| (key, value));
        all.filter(|(key, value)| {
            !is_unstable(key) && Some(*value) != self.generated_owner.as_ref()
        })
    }

    /// A Grant that selects these pods, and allows nothing yet.
    pub fn spec(&self) -> GrantSpec {
        let by_labels = PodSelector {
            labels: self
                .stable_labels()
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
            expressions: Vec::new(),
        };
        let selector = self.selector.clone().unwrap_or(by_labels);
        let mut spec = GrantSpec {
            namespace: self.namespace.clone(),
            service_account: Some(self.account.clone()),
            ..GrantSpec::default()
        };
        if !selector.is_empty() {
            spec.pod_selector = Some(selector);
        } else if self.is_known_by_name {
            spec.workload = Some(self.workload.clone());
        }
        spec
    }

    /// Narrows the Grant of these pods so that it doesn't select another workload's too.
    pub fn exclude(&self, neighbour: &Self, spec: &mut GrantSpec) {
        self.exclude_by(neighbour, spec, |_| true);
    }

    /// `is_usable` tells which keys and values of labels may go into the selector.
    fn exclude_by(&self, neighbour: &Self, spec: &mut GrantSpec, is_usable: fn(&str) -> bool) {
        let label = |key: &str| neighbour.label(key);
        let Some(selector) = &mut spec.pod_selector else {
            return;
        };
        if neighbour.name == self.name || spec.workload.is_some() || !selector.matches(label) {
            return;
        }
        let mut own =
            (self.stable_labels()).filter(|(key, value)| is_usable(key) && is_usable(value));
        let theirs = neighbour.stable_labels().map(|(key, _)| key);
        let mut theirs = theirs.filter(|key| is_usable(key));
        if let Some((key, value)) = own.find(|(key, value)| label(key) != Some(value)) {
            selector.labels.push((key.clone(), value.clone()));
            selector.labels.sort();
        } else if let Some(key) = theirs.find(|key| self.label(key).is_none()) {
            selector.expressions.push(Expression {
                key: key.clone(),
                operator: Operator::DoesNotExist,
                values: Vec::new(),
            });
        } else if self.is_known_by_name {
            spec.workload = Some(self.workload.clone());
        }
    }

    pub fn is_selected_by(&self, spec: &GrantSpec) -> bool {
        let selects = |selector: &PodSelector| selector.matches(|key| self.label(key));
        spec.namespace == self.namespace
            && (spec.service_account.as_ref()).is_none_or(|account| *account == self.account)
            && (spec.workload.as_ref()).is_none_or(|workload| *workload == self.workload)
            && spec.pod_selector.as_ref().is_none_or(selects)
    }

    /// The Grant of these pods, with no label or account that holds Helm's placeholder. `None` if
    /// no label is left to tell them by.
    pub fn without_placeholder(&self, spec: &GrantSpec) -> Option<GrantSpec> {
        let is_usable = |text: &str| !has_release_placeholder(text);
        let is_fixed = |(key, value): &(String, String)| is_usable(key) && is_usable(value);
        let is_telling = |selector: &PodSelector| {
            let mut keys = selector.labels.iter().map(|(key, _)| key.as_str());
            keys.any(|key| !TOOL_LABELS.contains(&key))
        };
        let mut spec = spec.clone();
        spec.service_account.take_if(|account| !is_usable(account));
        let selector = spec.pod_selector.as_mut()?;
        selector.labels.retain(is_fixed);
        selector.expressions.retain(|expression| {
            is_usable(&expression.key) && expression.values.iter().all(|value| is_usable(value))
        });
        if !is_telling(selector) {
            let labels = self.stable_labels();
            let labels = labels.map(|(key, value)| (key.clone(), value.clone()));
            selector.labels = labels.filter(is_fixed).collect();
        }
        is_telling(selector).then_some(spec)
    }

    /// Narrows that Grant to these pods. `None` if that can't be done without the placeholder.
    pub fn exclude_in_any_release(
        &self,
        neighbours: &[&Self],
        mut spec: GrantSpec,
    ) -> Option<GrantSpec> {
        let is_usable = |text: &str| !has_release_placeholder(text);
        for neighbour in neighbours {
            if spec.workload.is_some() {
                break;
            }
            if neighbour.name != self.name && neighbour.is_selected_by(&spec) {
                self.exclude_by(neighbour, &mut spec, is_usable);
                if neighbour.is_selected_by(&spec) {
                    return None;
                }
            }
        }
        is_usable(&json!(spec).to_string()).then_some(spec)
    }
}

/// Whether a text holds what `helm template` writes for a release that has no name. Older Helms
/// write it in capitals, and a chart may replace its dash.
pub fn has_release_placeholder(text: &str) -> bool {
    let plain = text.to_ascii_lowercase().replace('_', "-");
    plain.contains("release-name")
}

fn is_unstable(key: &str) -> bool {
    let ends_in = |ending: &&str| {
        let rest = key.strip_suffix(*ending);
        rest.is_some_and(|rest| rest.is_empty() || rest.ends_with(['-', '.', '/', '_']))
    };
    UNSTABLE_ENDINGS.iter().any(ends_in)
        || UNSTABLE_PREFIXES
            .iter()
            .any(|prefix| key.starts_with(prefix))
}

fn generated_owner(pod: &Subject) -> Option<String> {
    let meta = pod.holder.meta();
    let kind = meta.controller()?.name;
    let is_one_run = kind.ends_with("Run") || kind == "Workflow";
    is_one_run.then(|| meta.controller_name().unwrap_or_default().to_owned())
}

/// A selector can't be changed, which makes it the best thing to go by. A Job's is made anew each time.
fn own_selector(pod: &Subject) -> Option<PodSelector> {
    if pod.holder.kind == Kind::JOB || pod.holder.meta().controller().is_some() {
        return None;
    }
    let selector: PodSelector = serde_json::from_str(pod.selector?).ok()?;
    let is_usable = !selector.is_empty() && selector.matches(|key| pod.meta.label(key));
    is_usable.then_some(selector)
}

fn grant_name(namespace: &str, kind: &str, name: &str, path: &str) -> String {
    let whole = format!("{namespace}.{}.{name}", kind.to_lowercase());
    if whole.len() <= MAX_NAME_LENGTH
        && formats::is_dns_subdomain(&whole)
        && USUAL_PATHS.contains(&path)
    {
        return whole;
    }
    let words = whole.split(|c: char| !c.is_ascii_lowercase() && !c.is_ascii_digit());
    let mut name = words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-");
    name.truncate(MAX_NAME_LENGTH);
    format!("{name}-{:08x}", stable_hash(&[&whole, path].concat()))
}
