//! Finds the stored objects whose tenant label or copied labels are out of date, and can be changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::engine::Survey;
use crate::facts::Namespace;
use crate::object::{Item, Kind, ObjectRef};
use crate::report::adoption::{Adoption, Relabel};
use crate::rules::tenancy;
use crate::settings::Settings;
use crate::text::list;

const SERVICE: Kind = Kind::new("", "Service");

/// By namespace.
#[derive(Default)]
pub struct Labels(HashMap<String, Outdated>);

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
        let outdated = self.0.entry(item.namespace.to_owned()).or_default();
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

    pub fn move_to(&mut self, adoption: &mut Adoption) {
        let Some(mut outdated) = self.0.remove(&adoption.name) else {
            return;
        };
        for (relabel, lost) in outdated.objects {
            let is_selected = |label| outdated.selected_by_services.contains(label);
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
