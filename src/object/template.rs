//! Finds the pods inside a workload.

use std::rc::Rc;

use json_patch::jsonptr::{Pointer, PointerBuf, Token};
use serde_json::Value;
use serde_json::value::RawValue;

use super::any::check_container_count;
use super::{
    Container, Embedding, Fields, Invalid, List, MAX_LIST_LENGTH, Metadata, Object, Pod, budget,
    json, parse,
};

/// The most places in one object that its kind's paths may lead to.
pub(super) const MAX_TEMPLATES: usize = 256;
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
    /// All that the paths lead to. In a path, `*` stands for every item of a list or mapping.
    pub fn find_all(object: &Object<'a>, paths: &[PointerBuf]) -> Result<Vec<Self>, Invalid> {
        let mut search = Search {
            found: Vec::new(),
            containers: 0,
        };
        let fields = Rc::new(object.fields.clone());
        budget::within_limit(|| {
            paths
                .iter()
                .try_for_each(|path| search.in_mapping(&fields, "", path))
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
        let pod: Pod = parse(json, &path)?;
        let spec_path = format!("{path}/spec");
        let mut template = Self {
            path,
            spec_path,
            json,
            pod,
            implied_container: None,
            siblings: siblings.clone(),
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
                template.siblings = Rc::default();
            }
        }
        Ok(template)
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
    fn in_mapping(
        &mut self,
        fields: &Rc<Fields<'a>>,
        here: &str,
        rest: &Pointer,
    ) -> Result<(), Invalid> {
        let Some((step, rest)) = rest.split_front() else {
            return Ok(());
        };
        if step.encoded() != "*" {
            let Some(value) = fields.get(&*step.decoded()) else {
                return Ok(());
            };
            return self.at_value(
                value.get(),
                format!("{here}/{}", step.encoded()),
                rest,
                fields,
            );
        }
        // Beside its roles or replica types, a mapping may have a count or a name.
        for (key, value) in fields
            .iter()
            .filter(|(_, value)| value.get().starts_with(['{', '[']))
            .filter(|(key, _)| !here.is_empty() || !matches!(key.as_str(), "metadata" | "status"))
        {
            self.at_value(
                value.get(),
                format!("{here}/{}", Token::new(key.as_str()).encoded()),
                rest,
                fields,
            )?;
        }
        Ok(())
    }

    fn at_value(
        &mut self,
        json: &'a str,
        here: String,
        rest: &Pointer,
        siblings: &Rc<Fields<'a>>,
    ) -> Result<(), Invalid> {
        if json == "null" {
            return Ok(());
        }
        let Some((step, after_step)) = rest.split_front() else {
            return self.add(json, here, siblings);
        };
        let wanted = step.encoded().parse::<usize>().ok();
        if !json.starts_with('[') || (wanted.is_none() && step.encoded() != "*") {
            return self.in_mapping(&Rc::new(parse(json, &here)?), &here, rest);
        }
        for (index, item) in parse::<List<&RawValue>>(json, &here)?.iter().enumerate() {
            if wanted.is_none_or(|wanted| wanted == index) {
                self.at_value(
                    item.get(),
                    format!("{here}/{index}"),
                    after_step,
                    &Rc::default(),
                )?;
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        json: &'a str,
        path: String,
        siblings: &Rc<Fields<'a>>,
    ) -> Result<(), Invalid> {
        if self.found.iter().any(|other| other.path == path) {
            return Ok(());
        }
        let template = Template::read(json, path, siblings)?;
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
