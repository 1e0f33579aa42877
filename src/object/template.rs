//! Finds the pod template inside a workload.

use json_patch::jsonptr::Pointer;
use serde_json::value::RawValue;

use super::any::check_container_count;
use super::{Fields, Invalid, List, Metadata, Object, Pod, json, parse};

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
                    siblings = Fields::default();
                    parse::<List<&RawValue>>(list, here)?.get(index).copied()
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
        let pod = parse(json, path)?;
        check_container_count(&pod, path)?;
        Ok(Some(Self { path, json, pod, siblings }))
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
        let value = |text: &str| json::tree(text, "").ok();
        self.json == other.json || value(self.json).is_some_and(|own| Some(own) == value(other.json))
    }
}
