//! Finds pods by their shape: any mapping with a list of containers.

use super::{Cursor, Doubt, Pods};
use crate::object::{Invalid, Object, Template, budget};

pub const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];
/// What stands under these keys reports on pods, or describes their type.
const NOT_PODS: [&str; 3] = ["metadata", "status", "openAPIV3Schema"];

impl<'a> Pods<'a> {
    /// Adds the lists of containers that are in none of the pods found so far.
    pub fn add_by_shape(&mut self, object: &Object<'a>) {
        let searched = budget::within_limit(|| self.search(&Cursor::root(object), None));
        self.unread.extend(searched.err());
    }

    /// `parent` is given where `at` is its `spec`.
    fn search(&mut self, at: &Cursor<'a>, parent: Option<&Cursor<'a>>) -> Result<(), Invalid> {
        if has_containers(at)? {
            if self.covers(&at.path) {
                return Ok(());
            }
            let template = parent.filter(|parent| !parent.path.is_empty());
            let pod = template.map_or_else(|| at.pod_fields(), Cursor::template);
            return self.push(&at.path, pod.map(found_by_shape));
        }
        if at.json.starts_with('[') {
            let items = at.items()?;
            let mut items = items.iter().filter(|item| may_have_containers(item.json));
            return items.try_for_each(|item| self.search(item, None));
        }
        for (key, json) in at.entries() {
            if !NOT_PODS.contains(&key) && may_have_containers(json) {
                self.search(&at.get(key)?, (key == "spec").then_some(at))?;
            }
        }
        Ok(())
    }

    /// Whether the containers at this pointer were found, or failed to be read, already.
    fn covers(&self, path: &str) -> bool {
        let within = format!("{path}/");
        let is_within = |other: &String| other.starts_with(&within);
        self.unread.iter().any(|invalid| is_within(&invalid.path))
            || self
                .found
                .iter()
                .any(|pod| pod.spec_path == path || pod.embedding.origins.values().any(is_within))
    }
}

fn found_by_shape(mut pod: Template<'_>) -> Template<'_> {
    pod.embedding.doubt = Some(Doubt::FoundByShape);
    pod.embedding.is_read_only = true;
    pod
}

fn may_have_containers(json: &str) -> bool {
    json.starts_with(['{', '[']) && CONTAINER_LISTS.iter().any(|list| json.contains(list))
}

fn has_containers(at: &Cursor) -> Result<bool, Invalid> {
    let is_container = |item: &Cursor| {
        let mut fields = ["name", "image", "securityContext"].into_iter();
        fields.any(|field| item.has(field))
    };
    for key in CONTAINER_LISTS.into_iter().filter(|key| at.has(key)) {
        let list = at.get(key)?;
        if list.json.starts_with('[') && list.items()?.iter().any(is_container) {
            return Ok(true);
        }
    }
    Ok(false)
}
