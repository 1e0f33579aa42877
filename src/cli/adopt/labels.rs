//! Finds the stored objects whose tenant label or copied labels are out of date, and can be changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use k8s_openapi::api::networking::v1::{NetworkPolicy, NetworkPolicySpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::engine::Survey;
use crate::facts::Namespace;
use crate::k8s::{self, Api, Selection};
use crate::object::{Item, Kind, ObjectRef};
use crate::report::adoption::{Adoption, Relabel};
use crate::rules::tenancy;
use crate::settings::{Resource, Settings};
use crate::text::list;

const SERVICE: Kind = Kind::new("", "Service");
const NETWORK_POLICY: Kind = Kind::new("networking.k8s.io", "NetworkPolicy");

#[derive(Default)]
pub struct Labels {
    /// By namespace.
    outdated: HashMap<String, Outdated>,
    /// What the NetworkPolicies of any namespace ask of pods. `None` if they can't be read.
    of_policies: Option<Vec<LabelSelector>>,
}

#[derive(Default)]
struct Outdated {
    /// Each with the labels that it would lose.
    objects: Vec<(Relabel, Vec<(String, String)>)>,
    /// Those that a controller may select by the old value.
    held: Vec<ObjectRef>,
    selected_by_services: BTreeSet<(String, String)>,
}

#[derive(Default, serde::Deserialize)]
struct ServiceSpec {
    selector: Option<BTreeMap<String, String>>,
}

impl Labels {
    /// The survey must have assessed the object's controller.
    pub fn add(&mut self, item: Item, namespace: &Namespace, survey: &Survey, settings: &Settings) {
        if !settings
            .kinds
            .get(item.kind)
            .is_some_and(|row| row.is_labelled)
        {
            return;
        }
        let outdated = self.outdated.entry(item.namespace.to_owned()).or_default();
        if item.kind == SERVICE {
            let spec: ServiceSpec = item.object.field("spec").unwrap_or_default();
            outdated
                .selected_by_services
                .extend(spec.selector.into_iter().flatten());
        }
        let labels: BTreeMap<String, Option<String>> =
            tenancy::due_labels(item, namespace, settings)
                .map(|(key, value)| (key.to_owned(), value.map(str::to_owned)))
                .collect();
        if labels.is_empty() {
            return;
        }
        let lost: Vec<(String, String)> = labels
            .keys()
            .filter_map(|key| Some((key.clone(), item.meta().label(key)?.to_owned())))
            .collect();
        let object = item.reference();
        // No selector is likely to ask that one of these labels is missing.
        if survey.may_relabel(item).unwrap_or(lost.is_empty()) {
            outdated.objects.push((Relabel { object, labels }, lost));
        } else {
            outdated.held.push(object);
        }
    }

    /// Call it once every object is added.
    pub async fn read_policies(&mut self, api: &Api) -> k8s::Result<()> {
        let mut objects = self.outdated.values().flat_map(|own| &own.objects);
        if objects.all(|(_, lost)| lost.is_empty()) {
            return Ok(());
        }
        let all = Selection::all(Resource::new(NETWORK_POLICY, "networkpolicies"));
        let policies: Option<Vec<NetworkPolicy>> = k8s::permitted(api.list_as(&all).await)?;
        let specs = policies.map(|all| all.into_iter().filter_map(|policy| policy.spec));
        self.of_policies = specs.map(|all| all.flat_map(pod_selectors).collect());
        Ok(())
    }

    pub fn move_to(&mut self, adoption: &mut Adoption) {
        let Some(mut outdated) = self.outdated.remove(&adoption.name) else {
            return;
        };
        for (relabel, lost) in outdated.objects {
            let is_selected = |label: &(String, String)| {
                let of_policies = self.of_policies.as_ref();
                outdated.selected_by_services.contains(label)
                    || of_policies.is_none_or(|all| all.iter().any(|own| goes_by(own, label)))
            };
            if relabel.object.kind() == Kind::POD && lost.iter().any(is_selected) {
                outdated.held.push(relabel.object);
            } else {
                adoption.relabels.push(relabel);
            }
        }
        if !outdated.held.is_empty() {
            let held = list(&outdated.held);
            adoption.notes.push(format!(
                "a selector may need the old labels of {held}, so they stay"
            ));
        }
    }
}

fn pod_selectors(spec: NetworkPolicySpec) -> impl Iterator<Item = LabelSelector> {
    let sources = spec.ingress.into_iter().flatten().map(|rule| rule.from);
    let targets = spec.egress.into_iter().flatten().map(|rule| rule.to);
    let peers = sources.chain(targets).flatten().flatten();
    (peers.filter_map(|peer| peer.pod_selector)).chain(spec.pod_selector)
}

/// Whether a selector may give another answer for a pod that loses this label.
fn goes_by(selector: &LabelSelector, (key, value): &(String, String)) -> bool {
    let labels = selector.match_labels.as_ref();
    let mut expressions = selector.match_expressions.iter().flatten();
    labels.is_some_and(|labels| labels.get(key) == Some(value))
        || expressions.any(|own| {
            own.key == *key && (own.values.as_ref()).is_none_or(|values| values.contains(value))
        })
}
