//! Finds the pods inside a workload.

use std::rc::Rc;

use json_patch::jsonptr::{Pointer, PointerBuf, Token};
use serde_json::Value;

use super::any::check_container_count;
use super::reader::Reader;
use super::values::past_the_list_limit;
use super::{
    Container, Embedding, Fields, Invalid, MAX_LIST_LENGTH, Metadata, Object, Pod, Text, budget,
    json, parse,
};
use crate::raw_json::RawJson;

/// The most places in one object that its kind's paths may lead to.
pub(super) const MAX_TEMPLATES: usize = 256;
/// In a path, it stands for every item of a list or mapping.
const ANY: &str = "*";
/// A mapping with one of these and no `spec` is a PodSpec, or some loose fields of one.
const POD_SPEC_FIELDS: [&str; 7] = [
    "containers",
    "initContainers",
    "securityContext",
    "volumes",
    "hostNetwork",
    "hostPID",
    "hostIPC",
];

/// What a workload says of one sort of its pods.
#[derive(Debug)]
pub struct Template<'a> {
    /// A JSON pointer to it.
    pub path: String,
    /// The same for its PodSpec, which may be all that there is.
    pub spec_path: String,
    pub json: &'a str,
    pub pod: Pod<'a>,
    /// Loose fields are for containers that an operator adds. This stands for those.
    pub implied_container: Option<Container<'a>>,
    /// The fields beside a whole template, such as `selector` and `volumeClaimTemplates`.
    pub siblings: Rc<Fields<'a>>,
    pub embedding: Embedding,
}

impl<'a> Template<'a> {
    /// All that the paths lead to.
    pub fn find_all(object: &Object<'a>, paths: &[PointerBuf]) -> Result<Vec<Self>, Invalid> {
        let mut search = Search {
            found: Vec::new(),
            containers: 0,
        };
        budget::within_limit(|| {
            paths
                .iter()
                .try_for_each(|path| search.in_object(object, path))
        })?;
        Ok(search.found)
    }

    /// The one at the same place in another version of the object. One that is malformed counts as none.
    pub fn counterpart<'b>(&self, object: &Object<'b>) -> Option<Template<'b>> {
        let path = PointerBuf::parse(self.path.as_str()).ok()?;
        Template::find_all(object, &[path])
            .ok()?
            .into_iter()
            .find(|other| other.path == self.path)
    }

    pub(super) fn read(
        json: &'a str,
        path: String,
        siblings: &Rc<Fields<'a>>,
    ) -> Result<Self, Invalid> {
        let mut template = Self::of(parse(json, &path)?, json, path)?;
        template.set_siblings(siblings);
        Ok(template)
    }

    /// `pod` is `json`, parsed.
    fn of(pod: Pod<'a>, json: &'a str, path: String) -> Result<Self, Invalid> {
        let spec_path = [&path, "/spec"].concat();
        let mut template = Self {
            path,
            spec_path,
            json,
            pod,
            implied_container: None,
            siblings: Rc::default(),
            embedding: Embedding::default(),
        };
        if template.pod.spec.is_none() {
            let fields: Fields = parse(json, &template.path)?;
            if POD_SPEC_FIELDS
                .iter()
                .any(|field| fields.contains_key(*field))
            {
                template.pod = Pod {
                    metadata: None,
                    spec: Some(parse(json, &template.path)?),
                };
                template.spec_path.clone_from(&template.path);
                template.implied_container =
                    (!fields.contains_key("containers")).then(Container::default);
            }
        }
        Ok(template)
    }

    fn set_siblings(&mut self, siblings: &Rc<Fields<'a>>) {
        if self.spec_path != self.path {
            self.siblings = siblings.clone();
        }
    }

    /// Whether it is in an operator's kind, or was found by its shape.
    pub fn is_embedded(&self) -> bool {
        !self.embedding.id.is_empty()
    }

    pub fn meta(&self) -> &Metadata<'a> {
        Metadata::or_empty(self.pod.metadata.as_ref())
    }

    /// The pointer to the mapping that holds the template.
    pub fn parent_path(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(parent, _)| parent)
    }

    /// Whether the two say the same, however they are spelt.
    pub fn same_as(&self, other: &Template) -> bool {
        let value = |text: &str| json::tree(text, "").ok();
        self.json == other.json
            || value(self.json).is_some_and(|own| Some(own) == value(other.json))
    }
}

/// Follows paths. In each method, `here` has been walked and `rest` is still to go.
struct Search<'a> {
    found: Vec<Template<'a>>,
    containers: usize,
}

impl<'a> Search<'a> {
    fn in_object(&mut self, object: &Object<'a>, path: &Pointer) -> Result<(), Invalid> {
        let Some((step, rest)) = path.split_front() else {
            return Ok(());
        };
        let first = self.found.len();
        for (key, value) in object.fields.iter() {
            let mut reader = Reader::new(*value);
            let is_spared = step.encoded() == ANY && matches!(key.as_str(), "metadata" | "status");
            if leads_to(&step, key, &reader) && !is_spared {
                self.at_value(&mut reader, below("", key), rest)?;
            }
        }
        if rest.is_root() {
            self.set_siblings(first, object.fields.clone());
        }
        Ok(())
    }

    fn at_value(
        &mut self,
        reader: &mut Reader<'a>,
        here: String,
        rest: &Pointer,
    ) -> Result<(), Invalid> {
        if reader.is_at_null() {
            return reader.skip().map(drop);
        }
        let Some((step, rest)) = rest.split_front() else {
            return self.add(reader, here);
        };
        let wanted = step.encoded().parse::<usize>().ok();
        if reader.is_at_list() && (wanted.is_some() || step.encoded() == ANY) {
            self.in_list(reader, &here, wanted, rest)
        } else if reader.is_at_mapping() {
            self.in_mapping(reader, &here, &step, rest)
        } else {
            Err(reader.fault::<Fields>(&here))
        }
    }

    fn in_list(
        &mut self,
        reader: &mut Reader<'a>,
        here: &str,
        wanted: Option<usize>,
        rest: &Pointer,
    ) -> Result<(), Invalid> {
        reader.enter();
        for index in 0..=MAX_LIST_LENGTH {
            if reader.leave() {
                return Ok(());
            }
            if wanted.is_none_or(|wanted| wanted == index) {
                self.at_value(reader, format!("{here}/{index}"), rest)?;
            } else {
                reader.skip()?;
            }
        }
        Err(Invalid::new(here, past_the_list_limit()))
    }

    fn in_mapping(
        &mut self,
        reader: &mut Reader<'a>,
        here: &str,
        step: &Token,
        rest: &Pointer,
    ) -> Result<(), Invalid> {
        let first = self.found.len();
        let mut siblings = Fields::default();
        reader.enter();
        while !reader.leave() {
            let (key, _): (Text, _) = reader.next(here)?;
            let leads_on = leads_to(step, &key, reader);
            let value = if leads_on {
                self.at_value(reader, below(here, &key), rest)?;
                RawJson::NULL
            } else {
                reader.skip()?
            };
            let is_new = siblings.insert::<serde_json::Error>(key, value);
            let is_new = is_new.map_err(|error| Invalid::new(here, error.to_string()))?;
            // Only one of the two would be judged.
            if leads_on && !is_new {
                return Err(Invalid::new(here, "it has the same key twice"));
            }
        }
        if rest.is_root() {
            self.set_siblings(first, siblings);
        }
        Ok(())
    }

    /// Gives the templates from `first` on the fields that stand beside them.
    fn set_siblings(&mut self, first: usize, siblings: Fields<'a>) {
        let siblings = Rc::new(siblings);
        for template in self.found.iter_mut().skip(first) {
            template.set_siblings(&siblings);
        }
    }

    fn add(&mut self, reader: &mut Reader<'a>, path: String) -> Result<(), Invalid> {
        if self.found.iter().any(|other| other.path == path) {
            return reader.skip().map(drop);
        }
        let (pod, json) = reader.next(&path)?;
        let template = Template::of(pod, json, path)?;
        self.containers += check_container_count(&template.pod, &template.path)?;
        if self.found.len() == MAX_TEMPLATES || self.containers > MAX_LIST_LENGTH {
            let problem = format!(
                "it is past the limit of {MAX_TEMPLATES} pod templates or {MAX_LIST_LENGTH} containers"
            );
            return Err(Invalid::new(template.path, problem));
        }
        self.found.push(template);
        Ok(())
    }
}

/// Whether a step of a path leads to the value of `key`, at which the reader stands.
fn leads_to(step: &Token, key: &str, reader: &Reader) -> bool {
    if step.encoded() == ANY {
        // Beside its roles or replica types, a mapping may have a count or a name.
        reader.is_at_mapping() || reader.is_at_list()
    } else {
        step.decoded() == key
    }
}

fn below(here: &str, key: &str) -> String {
    [here, "/", Token::new(key).encoded()].concat()
}

/// A pointer to the first mapping with a list of `containers`, wherever that stands outside the metadata and status.
pub fn find_containers(object: &Object) -> Result<Option<String>, Invalid> {
    fn search(value: &Value) -> Option<String> {
        match value {
            Value::Object(fields) if fields.get("containers").is_some_and(Value::is_array) => {
                Some(String::new())
            }
            Value::Object(fields) => fields.iter().find_map(|(key, inner)| {
                Some(format!("/{}{}", Token::new(key).encoded(), search(inner)?))
            }),
            Value::Array(items) => items
                .iter()
                .enumerate()
                .find_map(|(index, item)| Some(format!("/{index}{}", search(item)?))),
            _ => None,
        }
    }
    for name in object
        .fields
        .keys()
        .filter(|name| !matches!(name.as_str(), "metadata" | "status"))
    {
        if let Some(inner) = search(&object.tree(name)?) {
            return Ok(Some(format!(
                "/{}{inner}",
                Token::new(name.as_str()).encoded()
            )));
        }
    }
    Ok(None)
}
