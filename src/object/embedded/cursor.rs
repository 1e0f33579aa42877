//! A value inside an object, with the way to it.

use std::rc::Rc;

use json_patch::jsonptr::Token;
use serde::Deserialize;

use crate::object::{Container, Fields, Invalid, List, Object, Pod, Template, Text, budget, parse};
use crate::raw_json::RawJson;

/// What names an item of a list.
const NAME_FIELDS: [&str; 3] = ["name", "groupName", "pipelineTaskName"];
/// Pods may share a value, which is then read once for each. Reading this many bytes takes one from
/// the budget, and so bounds the time as well.
const BYTES_READ_PER_CHARGE: usize = 8;

/// An absent value is null, and anything but a mapping has no fields.
#[derive(Clone)]
pub(super) struct Cursor<'a> {
    pub path: String,
    /// The path, with names in place of indexes where items have them.
    pub id: String,
    pub json: &'a str,
    fields: Rc<Fields<'a>>,
    siblings: Rc<Fields<'a>>,
}

impl<'a> Cursor<'a> {
    pub fn root(object: &Object<'a>) -> Self {
        Self {
            path: String::new(),
            id: String::new(),
            json: "{}",
            fields: Rc::new(object.fields.clone()),
            siblings: Rc::default(),
        }
    }

    pub fn is_present(&self) -> bool {
        self.json != "null"
    }

    pub fn has(&self, key: &str) -> bool {
        self.raw(key) != "null"
    }

    /// Empty unless the field is a string.
    pub fn text(&self, key: &str) -> String {
        serde_json::from_str::<Text>(self.raw(key))
            .map(|text| text.to_string())
            .unwrap_or_default()
    }

    /// Each key of a mapping, with its value as JSON.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &'a str)> {
        self.fields
            .iter()
            .map(|(key, value)| (key.as_str(), value.get()))
    }

    pub fn get(&self, key: &str) -> Result<Self, Invalid> {
        self.child(Token::new(key).encoded(), self.raw(key))
    }

    /// The items of a list, or the values of a mapping.
    pub fn items(&self) -> Result<Vec<Self>, Invalid> {
        if !self.json.starts_with('[') {
            return self.entries().map(|(key, _)| self.get(key)).collect();
        }
        let read_item = |(index, json): (usize, &RawJson<'a>)| {
            let mut item = self.child(&index.to_string(), json.get())?;
            if let Some(field) = NAME_FIELDS.iter().find(|field| item.has(field)) {
                item.id = format!("{}/{}", self.id, item.raw(field));
            }
            Ok(item)
        };
        let items: List<RawJson> = self.read()?;
        items.iter().enumerate().map(read_item).collect()
    }

    /// The values that a pointer leads to. In it, `*` stands for every item.
    pub fn find(&self, pointer: &str) -> Result<Vec<Self>, Invalid> {
        let mut found = vec![self.clone()];
        for step in pointer.split('/').skip(1) {
            let mut next = Vec::new();
            for parent in &found {
                match step {
                    "*" => next.extend(parent.items()?),
                    key => next.push(parent.get(key)?),
                }
            }
            next.retain(Self::is_present);
            found = next;
        }
        Ok(found)
    }

    pub fn read<T: Deserialize<'a>>(&self) -> Result<T, Invalid> {
        let cost = size_of::<Self>() + self.path.len() + self.id.len();
        budget::charge::<serde_json::Error>(cost + self.json.len() / BYTES_READ_PER_CHARGE)
            .map_err(|error| Invalid::new(&self.path, error.to_string()))?;
        parse(self.json, &self.path)
    }

    /// Reads a pod template, or a bare PodSpec.
    pub fn template(&self) -> Result<Template<'a>, Invalid> {
        let mut template = Template::read(self.json, self.path.clone(), &self.siblings)?;
        template.embedding.id.clone_from(&self.id);
        let spec = template.pod.spec.as_ref();
        if spec.is_some_and(|spec| spec.containers.is_empty()) {
            template.implied_container = Some(Container::default());
        }
        Ok(template)
    }

    /// Reads the fields of a PodSpec that stand among others.
    pub fn pod_fields(&self) -> Result<Template<'a>, Invalid> {
        Ok(self.holding(Pod {
            metadata: self.get("podMetadata")?.read()?,
            spec: Some(self.read()?),
        }))
    }

    /// A template for a pod that this value describes, with more besides.
    pub fn holding(&self, pod: Pod<'a>) -> Template<'a> {
        let embedding = super::Embedding {
            id: self.id.clone(),
            // A change to what else it holds must not restart its pods.
            keeps_stored_fields: true,
            ..super::Embedding::default()
        };
        Template {
            path: self.path.clone(),
            spec_path: self.path.clone(),
            json: self.json,
            pod,
            implied_container: None,
            siblings: Rc::default(),
            embedding,
        }
    }

    /// A field as JSON.
    pub fn raw(&self, key: &str) -> &'a str {
        self.fields.get(key).map_or("null", |value| value.get())
    }

    fn child(&self, step: &str, json: &'a str) -> Result<Self, Invalid> {
        let mut child = Self {
            path: format!("{}/{step}", self.path),
            id: format!("{}/{step}", self.id),
            json,
            fields: Rc::default(),
            siblings: self.fields.clone(),
        };
        if json.starts_with('{') {
            child.fields = Rc::new(child.read()?);
        } else {
            budget::charge::<serde_json::Error>(size_of::<Self>() + child.id.len())
                .map_err(|error| Invalid::new(&child.path, error.to_string()))?;
        }
        Ok(child)
    }
}
