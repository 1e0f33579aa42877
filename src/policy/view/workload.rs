//! Finds the pod template inside a workload.

use json_patch::jsonptr::Pointer;
use serde_json::value::RawValue;

use super::{Fields, Invalid, Metadata, Object, Pod, parse};

#[derive(Debug)]
pub struct Template<'a> {
    /// A JSON pointer to the template.
    pub path: &'a str,
    pub json: &'a str,
    pub pod: Pod<'a>,
    /// The fields beside the template, such as `selector` and `volumeClaimTemplates`.
    pub siblings: Fields<'a>,
}

impl<'a> Template<'a> {
    /// `None` if the workload has nothing at `pointer`.
    pub fn find(object: &Object<'a>, pointer: &'a Pointer) -> Result<Option<Self>, Invalid> {
        let path = pointer.as_str();
        let mut siblings = object.fields.clone();
        let mut found: Option<&RawValue> = None;
        let mut walked = 0;
        for token in pointer.tokens() {
            let here = path.get(..walked).unwrap_or_default();
            found = match (found.map(RawValue::get), token.encoded().parse::<usize>()) {
                (Some(list), Ok(index)) if list.starts_with('[') => {
                    siblings.clear();
                    parse::<Vec<&RawValue>>(list, here)?.get(index).copied()
                }
                (parent, _) => {
                    if let Some(parent) = parent {
                        siblings = parse(parent, here)?;
                    }
                    siblings.get(&*token.decoded()).copied()
                }
            };
            if found.is_none_or(|value| value.get() == "null") {
                return Ok(None);
            }
            walked += 1 + token.encoded().len();
        }
        let Some(json) = found.map(RawValue::get) else { return Ok(None) };
        Ok(Some(Self { path, json, pod: parse(json, path)?, siblings }))
    }

    pub fn meta(&self) -> &Metadata<'a> {
        Metadata::or_empty(self.pod.metadata.as_ref())
    }

    /// The pointer to the mapping that holds the template.
    pub fn parent_path(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(parent, _)| parent)
    }

    /// Whether the two say the same, however they are spelt.
    pub fn same_as(&self, other: &Self) -> bool {
        let value = |json: &str| serde_json::from_str::<serde_json::Value>(json).ok();
        self.json == other.json || value(self.json).is_some_and(|own| Some(own) == value(other.json))
    }
}
