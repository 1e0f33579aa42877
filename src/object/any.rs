//! Any object: its metadata, and either a pod's spec or fields to parse later.

use json_patch::jsonptr::Token;
use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;
use serde_path_to_error::Segment;

use super::{Fields, MAX_LIST_LENGTH, Pod, PodSpec, StringMap, Text, budget, json};
use crate::model::names;
use crate::text::without_position;

/// An API group and a kind in it. Versions never bear on a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind<'a> {
    pub group: &'a str,
    pub name: &'a str,
}

impl<'a> Kind<'a> {
    pub const POD: Self = Self::new("", "Pod");
    pub const NAMESPACE: Self = Self::new("", "Namespace");
    pub const BINDING: Self = Self::new("", "Binding");
    pub const CONFIG_MAP: Self = Self::new("", "ConfigMap");
    pub const SECRET: Self = Self::new("", "Secret");
    pub const MUTATING_WEBHOOKS: Self = Self::new("admissionregistration.k8s.io", "MutatingWebhookConfiguration");
    pub const VALIDATING_WEBHOOKS: Self = Self::new("admissionregistration.k8s.io", "ValidatingWebhookConfiguration");
    pub const REPLICATION_CONTROLLER: Self = Self::new("", "ReplicationController");
    pub const REPLICA_SET: Self = Self::new("apps", "ReplicaSet");
    pub const DEPLOYMENT: Self = Self::new("apps", "Deployment");
    pub const STATEFUL_SET: Self = Self::new("apps", "StatefulSet");
    pub const JOB: Self = Self::new("batch", "Job");
    pub const CLUSTER_POOL: Self = Self::new("hive.openshift.io", "ClusterPool");
    pub const CLUSTER_CLAIM: Self = Self::new("hive.openshift.io", "ClusterClaim");
    pub const CAPSULE_TENANT: Self = Self::new("capsule.clastix.io", "Tenant");
    pub const SCC: Self = Self::new(names::SECURITY_GROUP, "SecurityContextConstraints");
    pub const ROLE: Self = Self::new(names::RBAC_GROUP, "Role");
    pub const CLUSTER_ROLE: Self = Self::new(names::RBAC_GROUP, "ClusterRole");
    pub const ROLE_BINDING: Self = Self::new(names::RBAC_GROUP, "RoleBinding");
    pub const CLUSTER_ROLE_BINDING: Self = Self::new(names::RBAC_GROUP, "ClusterRoleBinding");

    pub const fn new(group: &'a str, name: &'a str) -> Self {
        Self { group, name }
    }

    pub fn of(api_version: &'a str, name: &'a str) -> Self {
        Self::new(api_version.split_once('/').map_or("", |(group, _)| group), name)
    }
}

view! {
    pub struct Metadata<'a> {
        pub name: Text<'a>,
        pub generate_name: Text<'a>,
        pub namespace: Text<'a>,
        pub uid: Text<'a>,
        pub resource_version: Text<'a>,
        pub creation_timestamp: Text<'a>,
        pub labels: Option<StringMap<'a>>,
        pub annotations: Option<StringMap<'a>>,
        #[serde(rename = "ownerReferences")]
        controller: Controller<'a>,
    }
}

#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct OwnerReference<'a> {
    api_version: Text<'a>,
    kind: Text<'a>,
    controller: Option<bool>,
}

/// The one of `ownerReferences` that is the controller. The others aren't kept, so they need no limit.
#[derive(Debug, Default)]
struct Controller<'a>(Option<OwnerReference<'a>>);

impl<'de: 'a, 'a> Deserialize<'de> for Controller<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Controller(None))
    }
}

impl<'de> Visitor<'de> for Controller<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut owners: A) -> Result<Self, A::Error> {
        while let Some(owner) = owners.next_element::<OwnerReference>()? {
            if owner.controller == Some(true) {
                self.0.get_or_insert(owner);
            }
        }
        Ok(self)
    }
}

static NO_METADATA: Metadata = Metadata {
    name: Text::EMPTY,
    generate_name: Text::EMPTY,
    namespace: Text::EMPTY,
    uid: Text::EMPTY,
    resource_version: Text::EMPTY,
    creation_timestamp: Text::EMPTY,
    labels: None,
    annotations: None,
    controller: Controller(None),
};

impl<'a> Metadata<'a> {
    pub fn named(name: &'a str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn label_entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.iter().flat_map(|labels| labels.iter()).map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn or_empty(metadata: Option<&Self>) -> &Self {
        metadata.unwrap_or(&NO_METADATA)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.as_ref()?.get(key).map(Text::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(key).map(Text::as_str)
    }

    pub fn label_keys(&self) -> impl Iterator<Item = &str> {
        self.label_entries().map(|(key, _)| key)
    }

    pub fn annotation_keys(&self) -> impl Iterator<Item = &str> {
        self.annotations.iter().flat_map(|annotations| annotations.keys()).map(Text::as_str)
    }

    /// The annotation `prefix` + `name`. Most pods have none, and then no key is built.
    pub fn container_annotation(&self, prefix: &str, name: &str) -> Option<&str> {
        use std::ops::Bound::{Included, Unbounded};
        let annotations = self.annotations.as_ref()?;
        let (first, _) = annotations.range::<str, _>((Included(prefix), Unbounded)).next()?;
        first.starts_with(prefix).then(|| self.annotation(&[prefix, name].concat()))?
    }

    pub fn controller(&self) -> Option<Kind<'_>> {
        let owner = self.controller.0.as_ref()?;
        Some(Kind::of(&owner.api_version, &owner.kind))
    }

    /// The name, or its prefix while the API server has yet to generate it.
    pub fn display_name(&self) -> &Text<'a> {
        if self.name.is_empty() { &self.generate_name } else { &self.name }
    }
}

#[derive(Debug, Default)]
pub struct Object<'a> {
    pub metadata: Option<Metadata<'a>>,
    /// Pods are the bulk of all requests, so their spec is read in the same pass as the envelope.
    pub pod_spec: Option<Box<PodSpec<'a>>>,
    /// The top-level fields of any other kind.
    pub fields: Fields<'a>,
}

impl<'a> Object<'a> {
    pub fn parse(kind: Kind, json: &'a str) -> Result<Self, Invalid> {
        if kind == Kind::POD {
            return Self::from_pod(parse(json, "")?);
        }
        Self::from_fields(parse(json, "")?)
    }

    fn from_pod(pod: Pod<'a>) -> Result<Self, Invalid> {
        check_container_count(&pod, "")?;
        Ok(Self { metadata: pod.metadata, pod_spec: pod.spec, fields: Fields::default() })
    }

    fn from_fields(fields: Fields<'a>) -> Result<Self, Invalid> {
        let mut object = Self { fields, ..Self::default() };
        object.metadata = object.field("metadata")?;
        Ok(object)
    }

    pub fn meta(&self) -> &Metadata<'a> {
        Metadata::or_empty(self.metadata.as_ref())
    }

    /// Parses a top-level field. Absent and null both give the type's default.
    pub fn field<T: Deserialize<'a> + Default>(&self, name: &str) -> Result<T, Invalid> {
        let Some(raw) = self.fields.get(name).copied().map(RawValue::get) else {
            return Ok(T::default());
        };
        let parsed: Result<Option<T>, Invalid> = parse(raw, "");
        parsed.map(Option::unwrap_or_default).map_err(|invalid| invalid.under(&format!("/{name}")))
    }

    /// Any kind but a pod, as JSON again.
    pub fn to_json(&self) -> String {
        // Strings and raw JSON always serialize.
        serde_json::to_string(&self.fields).unwrap_or_default()
    }

    /// A top-level field as a whole tree. Absent gives null.
    pub fn tree(&self, name: &str) -> Result<Value, Invalid> {
        self.fields.get(name).map_or(Ok(Value::Null), |raw| json::tree(raw.get(), &format!("/{name}")))
    }
}

/// Each container gets defaults of its own, so the three lists share one limit.
pub(super) fn check_container_count(pod: &Pod, path: &str) -> Result<(), Invalid> {
    let Some(spec) = &pod.spec else { return Ok(()) };
    if spec.init_containers.len() + spec.containers.len() + spec.ephemeral_containers.len() > MAX_LIST_LENGTH {
        let problem = format!("the pod is past the limit of {MAX_LIST_LENGTH} containers");
        return Err(Invalid::new(format!("{path}/spec"), problem));
    }
    Ok(())
}

/// Reads an object, or null, of a known kind from the middle of a larger document.
pub struct ObjectSeed<'k>(pub Kind<'k>);

impl<'de> DeserializeSeed<'de> for ObjectSeed<'_> {
    type Value = Option<Object<'de>>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        if self.0 == Kind::POD {
            let pod = Option::<Pod>::deserialize(deserializer)?;
            return pod.map(Object::from_pod).transpose().map_err(D::Error::custom);
        }
        let fields = Option::<Fields>::deserialize(deserializer)?;
        fields.map(Object::from_fields).transpose().map_err(D::Error::custom)
    }
}

/// A value that is not what its field must hold.
#[derive(Debug)]
pub struct Invalid {
    /// A JSON pointer to the value.
    pub path: String,
    pub problem: String,
}

impl Invalid {
    pub fn new(path: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { path: path.into(), problem: problem.into() }
    }

    fn under(self, parent: &str) -> Self {
        Self { path: [parent, &self.path].concat(), ..self }
    }
}

impl std::fmt::Display for Invalid {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.path.is_empty() {
            return formatter.write_str(&self.problem);
        }
        write!(formatter, "{}: {}", crate::model::field_name(&self.path), self.problem)
    }
}

impl std::error::Error for Invalid {}

impl From<serde_path_to_error::Error<serde_json::Error>> for Invalid {
    fn from(error: serde_path_to_error::Error<serde_json::Error>) -> Self {
        let step = |segment: &Segment| match segment {
            Segment::Seq { index } => format!("/{index}"),
            Segment::Map { key } => format!("/{}", Token::new(key).encoded()),
            Segment::Enum { .. } | Segment::Unknown => String::new(),
        };
        Self::new(error.path().iter().map(step).collect::<String>(), without_position(error.inner()))
    }
}

/// Parses `json`, which stands at the pointer `path`. Only a failure pays for tracking the place.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a str, path: &str) -> Result<T, Invalid> {
    budget::within_limit(|| serde_json::from_str(json)).map_err(|error| {
        let again =
            budget::within_limit(|| serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)));
        again.map_or_else(Invalid::from, |_: T| Invalid::new("", without_position(&error))).under(path)
    })
}
