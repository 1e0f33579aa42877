//! Explicit JSON patch operations, which create missing parents and leave all else alone.

use std::collections::HashSet;

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation, RemoveOperation};
use serde_json::{Value, json};

use super::pointer::metadata_pointer;
use super::{Invalid, Object};
use crate::text::quote;

#[derive(Debug, Default)]
pub struct Patch {
    operations: Vec<PatchOperation>,
    /// A pointer that was malformed, so that an operation is missing.
    malformed: Option<String>,
    has_metadata: bool,
    has_labels: bool,
    has_annotations: bool,
}

impl Patch {
    pub fn to(object: &Object) -> Self {
        Self {
            operations: Vec::new(),
            malformed: None,
            has_metadata: object.metadata.is_some(),
            has_labels: object.meta().labels.is_some(),
            has_annotations: object.meta().annotations.is_some(),
        }
    }

    pub fn operations(&self) -> &[PatchOperation] {
        &self.operations
    }

    /// Each value that it adds, with the pointer to its place.
    pub fn added_values(&mut self) -> impl Iterator<Item = (&str, &mut Value)> {
        self.operations
            .iter_mut()
            .filter_map(|operation| match operation {
                PatchOperation::Add(AddOperation { path, value }) => Some((path.as_str(), value)),
                _ => None,
            })
    }

    /// Half of a patch could admit a pod without one of its defaults.
    pub fn ensure_whole(&self) -> Result<(), Invalid> {
        match &self.malformed {
            Some(pointer) => Err(Invalid::new(
                "",
                format!("Tenure can't build a patch for {}", quote(pointer)),
            )),
            None => Ok(()),
        }
    }

    /// The object as it would be with this patch.
    pub fn applied_to(&self, object: &Object) -> Result<Value, Invalid> {
        self.ensure_whole()?;
        let mut tree = super::json::tree(&object.stored_json(), "")?;
        json_patch::patch(&mut tree, &self.operations)
            .map_err(|error| Invalid::new("", error.to_string()))?;
        Ok(tree)
    }

    /// Sets a value whose parent exists. Pointers come from our own code, with any key escaped.
    pub fn add(&mut self, pointer: String, value: Value) {
        self.push(pointer, |path| {
            PatchOperation::Add(AddOperation { path, value })
        });
    }

    pub fn remove(&mut self, pointer: String) {
        self.push(pointer, |path| {
            PatchOperation::Remove(RemoveOperation { path })
        });
    }

    /// Keeps the first of each set of equal operations. Gives the number of removals that it drops.
    pub fn drop_repeats(&mut self) -> usize {
        let mut seen = HashSet::new();
        let mut dropped_removals = 0;
        self.operations.retain(|operation| {
            let is_first = seen.insert(operation.to_string());
            if !is_first && matches!(operation, PatchOperation::Remove(_)) {
                dropped_removals += 1;
            }
            is_first
        });
        dropped_removals
    }

    fn push(&mut self, pointer: String, operation: impl FnOnce(PointerBuf) -> PatchOperation) {
        match PointerBuf::parse(pointer) {
            Ok(path) => self.operations.push(operation(path)),
            Err(error) => self.malformed = Some(error.subject().to_owned()),
        }
    }

    pub fn set_label(&mut self, key: &str, value: &str) {
        let has_labels = std::mem::replace(&mut self.has_labels, true);
        self.set_entry("labels", has_labels, key, value);
    }

    pub fn set_annotation(&mut self, key: &str, value: &str) {
        let has_annotations = std::mem::replace(&mut self.has_annotations, true);
        self.set_entry("annotations", has_annotations, key, value);
    }

    fn set_entry(&mut self, map: &str, has_map: bool, key: &str, value: &str) {
        if !std::mem::replace(&mut self.has_metadata, true) {
            self.add("/metadata".to_owned(), json!({}));
        }
        if has_map {
            self.add(metadata_pointer(map, key), value.into());
        } else {
            self.add(["/metadata/", map].concat(), json!({key: value}));
        }
    }
}
