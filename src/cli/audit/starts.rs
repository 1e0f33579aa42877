//! `audit --images`: keeps each workload until the images have been read.

use std::collections::BTreeSet;

use super::scan::Scan;
use crate::cli::start;
use crate::engine;
use crate::facts::Facts;
use crate::object::{Invalid, Item, Object, ObjectRef};

#[derive(Default)]
pub struct Starts {
    waiting: Vec<Waiting>,
    images: BTreeSet<String>,
}

struct Waiting {
    reference: ObjectRef,
    api_version: String,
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
            json: item.object.stored_json(),
        });
    }

    pub fn judge(self, arguments: &start::Arguments, facts: &Facts, scan: &mut Scan) {
        let images = arguments.fetch(&self.images);
        let predict = |Waiting {
                           reference, json, ..
                       }: &Waiting|
         -> Result<_, Invalid> {
            let object = Object::parse(reference.kind(), json)?;
            let Some(namespace) = facts.namespace(reference.namespace()) else {
                return Ok(Vec::new());
            };
            let item = Item::new(reference.kind(), &object);
            let start = engine::predict_start(item, namespace, facts, Some(&images))?;
            Ok(start.findings)
        };
        for waiting in &self.waiting {
            scan.add_start(&waiting.reference, &waiting.api_version, predict(waiting));
        }
    }
}
