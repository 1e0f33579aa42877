//! Any object: its metadata, and either a pod's spec or fields to parse later.

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error};
use serde_json::Value;

use super::{Fields, Invalid, Kind, MAX_LIST_LENGTH, Metadata, Pod, PodSpec, json, parse};
use crate::raw_json::RawJson;

#[derive(Debug, Default)]
pub struct Object<'a> {
    pub metadata: Option<Metadata<'a>>,
    /// Pods are the bulk of all requests, so their spec is read in the same pass as the envelope.
    pub pod_spec: Option<Box<PodSpec<'a>>>,
    /// The top-level fields of any other kind.
    pub fields: Fields<'a>,
    /// A pod as it was written, unless it was read from the middle of a review.
    pub pod_json: Option<&'a str>,
}

impl<'a> Object<'a> {
    pub fn parse(kind: Kind, json: &'a str) -> Result<Self, Invalid> {
        if kind == Kind::POD {
            return Ok(Self {
                pod_json: Some(json),
                ..Self::from_pod(parse(json, "")?)?
            });
        }
        Self::from_fields(parse(json, "")?)
    }

    fn from_pod(pod: Pod<'a>) -> Result<Self, Invalid> {
        check_container_count(&pod, "")?;
        Ok(Self {
            metadata: pod.metadata,
            pod_spec: pod.spec,
            ..Self::default()
        })
    }

    fn from_fields(fields: Fields<'a>) -> Result<Self, Invalid> {
        let mut object = Self {
            fields,
            ..Self::default()
        };
        object.metadata = object.field("metadata")?;
        Ok(object)
    }

    pub fn meta(&self) -> &Metadata<'a> {
        Metadata::or_empty(self.metadata.as_ref())
    }

    /// Parses a top-level field. Absent and null both give the type's default.
    pub fn field<T: Deserialize<'a> + Default>(&self, name: &str) -> Result<T, Invalid> {
        let Some(raw) = self.fields.get(name).copied().map(RawJson::get) else {
            return Ok(T::default());
        };
        let parsed: Result<Option<T>, Invalid> = parse(raw, "");
        parsed
            .map(Option::unwrap_or_default)
            .map_err(|invalid| invalid.under(&format!("/{name}")))
    }

    /// Any kind but a pod, as JSON again.
    pub fn to_json(&self) -> String {
        // Strings and raw JSON always serialize.
        serde_json::to_string(&self.fields).unwrap_or_default()
    }

    /// A listed object of any kind, as JSON again.
    pub fn stored_json(&self) -> String {
        self.pod_json.map_or_else(|| self.to_json(), str::to_owned)
    }

    /// A top-level field as a whole tree. Absent gives null.
    pub fn tree(&self, name: &str) -> Result<Value, Invalid> {
        self.fields.get(name).map_or(Ok(Value::Null), |raw| {
            json::tree(raw.get(), &format!("/{name}"))
        })
    }
}

/// Each container gets defaults of its own, so the three lists share one limit. Gives the count.
pub(super) fn check_container_count(pod: &Pod, path: &str) -> Result<usize, Invalid> {
    let Some(spec) = &pod.spec else { return Ok(0) };
    let count =
        spec.init_containers.len() + spec.containers.len() + spec.ephemeral_containers.len();
    if count > MAX_LIST_LENGTH {
        let problem = format!("the pod is past the limit of {MAX_LIST_LENGTH} containers");
        return Err(Invalid::new(format!("{path}/spec"), problem));
    }
    Ok(count)
}

/// Reads an object, or null, of a known kind from the middle of a larger document.
pub struct ObjectSeed<'k>(pub Kind<'k>);

impl<'de> DeserializeSeed<'de> for ObjectSeed<'_> {
    type Value = Option<Object<'de>>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        if self.0 == Kind::POD {
            let pod = Option::<Pod>::deserialize(deserializer)?;
            return pod
                .map(Object::from_pod)
                .transpose()
                .map_err(D::Error::custom);
        }
        let fields = Option::<Fields>::deserialize(deserializer)?;
        fields
            .map(Object::from_fields)
            .transpose()
            .map_err(D::Error::custom)
    }
}
