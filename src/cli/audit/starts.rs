//! `audit --images`: keeps each workload until the images have been read.

use std::collections::{BTreeSet, HashMap};

use super::scan::Scan;
use crate::cli::start;
use crate::engine;
use crate::facts::Facts;
use crate::model::{Finding, Violation};
use crate::object::{Invalid, Item, Object, ObjectRef};
use crate::rules::start::Images;

#[derive(Default)]
pub struct Starts {
    waiting: Vec<Waiting>,
    images: BTreeSet<String>,
}

struct Waiting {
    reference: ObjectRef,
    api_version: String,
    /// As a Deployment is to a ReplicaSet, or a CronJob to a Job.
    owner: Option<ObjectRef>,
    json: String,
}

impl Starts {
    /// The scan tells of an object that is invalid.
    pub fn add(&mut self, item: Item, api_version: &str, facts: &Facts) {
        if facts.is_exempt(item.namespace)
            || !engine::answers_for_start(item, facts).unwrap_or(false)
        {
            return;
        }
        let images = engine::image_names(item, facts).unwrap_or_default();
        if images.is_empty() {
            return;
        }
        self.images.extend(images);
        self.waiting.push(Waiting {
            reference: item.reference(),
            api_version: api_version.to_owned(),
            owner: engine::controlling_workload(item, facts),
            json: item.object.stored_json(),
        });
    }

    pub fn judge(self, arguments: &start::Arguments, facts: &Facts, scan: &mut Scan) {
        let images = arguments.fetch(&self.images);
        // Owners come first, as an old revision is told of only for the faults that its owner lacks.
        let mut all = self.waiting;
        all.sort_by_key(|waiting| waiting.owner.is_some());
        let mut faults: HashMap<&ObjectRef, BTreeSet<Violation>> = HashMap::new();
        for waiting in &all {
            let mut start = waiting.predict(facts, &images);
            if let Ok(findings) = &mut start {
                let own = findings.iter().filter_map(|own| own.violation.as_deref());
                faults.insert(&waiting.reference, own.cloned().collect());
                let owner = waiting.owner.as_ref();
                if let Some((owner, known)) = owner.and_then(|owner| faults.get_key_value(owner)) {
                    leave_to_owner(findings, owner, known);
                }
            }
            scan.add_start(&waiting.reference, &waiting.api_version, start);
        }
    }
}

impl Waiting {
    fn predict(&self, facts: &Facts, images: &Images) -> Result<Vec<Finding>, Invalid> {
        let object = Object::parse(self.reference.kind(), &self.json)?;
        let Some(namespace) = facts.namespace(self.reference.namespace()) else {
            return Ok(Vec::new());
        };
        let item = Item::new(self.reference.kind(), &object);
        Ok(engine::predict_start(item, namespace, facts, Some(images))?.findings)
    }
}

/// `known` are the faults of the owner's present template.
fn leave_to_owner(findings: &mut Vec<Finding>, owner: &ObjectRef, known: &BTreeSet<Violation>) {
    findings.retain(|own| {
        !own.violation
            .as_ref()
            .is_some_and(|own| known.contains(own))
    });
    let (kind, name) = (owner.kind().name, owner.name());
    let why =
        format!("; {kind} {name}'s template lacks that, but this old revision still makes pods");
    for finding in findings {
        finding.message.push_str(&why);
    }
}
