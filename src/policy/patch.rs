//! Explicit JSON patch operations, which create missing parents and leave all else alone.

use json_patch::jsonptr::{PointerBuf, Token};
use json_patch::{AddOperation, PatchOperation, RemoveOperation};
use serde_json::{Value, json};

use super::view::Object;

#[derive(Debug, Default)]
pub struct Patch {
    operations: Vec<PatchOperation>,
    has_metadata: bool,
    has_labels: bool,
    has_annotations: bool,
}

impl Patch {
    pub fn to(object: &Object) -> Self {
        Self {
            operations: Vec::new(),
            has_metadata: object.metadata.is_some(),
            has_labels: object.meta().labels.is_some(),
            has_annotations: object.meta().annotations.is_some(),
        }
    }

    pub fn operations(&self) -> &[PatchOperation] {
        &self.operations
    }

    /// Sets a value whose parent exists. Pointers come from our own code, with any key escaped.
    pub fn add(&mut self, pointer: String, value: Value) {
        let operation = PointerBuf::parse(pointer).map(|path| AddOperation { path, value });
        self.operations.extend(operation.map(PatchOperation::Add));
    }

    pub fn remove(&mut self, pointer: String) {
        let operation = PointerBuf::parse(pointer).map(|path| RemoveOperation { path });
        self.operations.extend(operation.map(PatchOperation::Remove));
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

pub fn label_pointer(key: &str) -> String {
    metadata_pointer("labels", key)
}

pub fn annotation_pointer(key: &str) -> String {
    metadata_pointer("annotations", key)
}

fn metadata_pointer(map: &str, key: &str) -> String {
    ["/metadata/", map, "/", Token::new(key).encoded()].concat()
}
