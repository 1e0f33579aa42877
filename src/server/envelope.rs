//! Reads an AdmissionReview in one pass.

use std::fmt;

use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor,
};

use crate::model::{Operation, Request};
use crate::object::{Invalid, Kind, Object, ObjectSeed, Text, parse as parse_json, view};
use crate::raw_json::RawJson;
use crate::text::quote;

view! {
    struct Review<'a> {
        api_version: Option<Text<'a>>,
        request: Option<Envelope<'a>>,
    }
}

view! {
    struct GroupKind<'a> {
        group: Text<'a>,
        kind: Text<'a>,
    }
}

#[derive(Debug)]
struct Envelope<'a>(Request<'a>);

pub fn parse(body: &[u8]) -> Result<Request<'_>, Invalid> {
    let text = simdutf8::basic::from_utf8(body)
        .map_err(|_| Invalid::new("", "the request is not UTF-8"))?;
    match parse_json::<Review>(text, "")? {
        Review {
            api_version: Some(other),
            ..
        } if other != "admission.k8s.io/v1" => Err(Invalid::new(
            "/apiVersion",
            format!("expected admission.k8s.io/v1, not {}", quote(&other)),
        )),
        Review {
            request: Some(Envelope(request)),
            ..
        } => Ok(request),
        Review { request: None, .. } => Err(Invalid::new("", "the review has no request")),
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Envelope<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RequestVisitor).map(Self)
    }
}

/// The API server sends `kind` before the objects, so each can be read as what it is straight away.
struct RequestVisitor;

/// An object, or its text if it came before `kind`.
#[expect(clippy::large_enum_variant, reason = "it lives only on the stack")]
enum Slot<'a> {
    Read(Option<Object<'a>>),
    Early(RawJson<'a>),
}

impl<'de> Slot<'de> {
    fn next<A: MapAccess<'de>>(map: &mut A, kind: Option<&GroupKind>) -> Result<Self, A::Error> {
        match kind {
            Some(kind) => map
                .next_value_seed(ObjectSeed(Kind::new(&kind.group, &kind.kind)))
                .map(Self::Read),
            None => map.next_value().map(Self::Early),
        }
    }

    fn finish<E: Error>(self, kind: Kind) -> Result<Option<Object<'de>>, E> {
        match self {
            Self::Read(object) => Ok(object),
            Self::Early(json) if json.get() == "null" => Ok(None),
            Self::Early(json) => Object::parse(kind, json.get()).map(Some).map_err(E::custom),
        }
    }
}

impl<'de> Visitor<'de> for RequestVisitor {
    type Value = Request<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a mapping")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut request = Request::default();
        let mut kind = None;
        let mut operation = Text::EMPTY;
        let mut object = Slot::Read(None);
        let mut old_object = Slot::Read(None);
        while let Some(key) = map.next_key::<Text>()? {
            match key.as_str() {
                "uid" => request.uid = map.next_value()?,
                "kind" if kind.is_some() => return Err(Error::duplicate_field("kind")),
                "kind" => kind = Some(map.next_value::<GroupKind>()?),
                "subResource" => request.sub_resource = map.next_value()?,
                "namespace" => request.namespace = map.next_value()?,
                "operation" => operation = map.next_value()?,
                "userInfo" => request.user = map.next_value::<Option<_>>()?.unwrap_or_default(),
                "dryRun" => request.is_dry_run = map.next_value::<Option<_>>()?.unwrap_or_default(),
                "object" => object = Slot::next(&mut map, kind.as_ref())?,
                "oldObject" => old_object = Slot::next(&mut map, kind.as_ref())?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        let kind = kind
            .filter(|kind| !kind.kind.is_empty())
            .ok_or_else(|| Error::missing_field("kind"))?;
        if request.uid.is_empty() {
            return Err(Error::missing_field("uid"));
        }
        request.operation = match operation.as_str() {
            "CREATE" => Operation::Create,
            "UPDATE" => Operation::Update,
            "DELETE" | "CONNECT" => Operation::Other,
            other => {
                return Err(Error::custom(format_args!(
                    "{} is no operation",
                    quote(other)
                )));
            }
        };
        request.group = kind.group;
        request.kind = kind.kind;
        request.object = object.finish(request.kind())?;
        let old_object = old_object.finish(request.kind())?;
        if request.operation == Operation::Update {
            request.old_object = old_object;
        }
        Ok(request)
    }
}

/// The `uid` of a review that is wrong or cut short, so that it can still be answered.
pub fn salvage_uid(body: &[u8]) -> Option<String> {
    let mut uid = None;
    let _ = Search {
        path: &["request", "uid"],
        found: &mut uid,
    }
    .deserialize(&mut serde_json::Deserializer::from_slice(body));
    uid.filter(|uid: &String| !uid.is_empty())
}

/// Keeps what it finds even if the text after it is broken.
struct Search<'s> {
    path: &'s [&'s str],
    found: &'s mut Option<String>,
}

impl<'de> DeserializeSeed<'de> for Search<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.path.is_empty() {
            *self.found = Some(String::deserialize(deserializer)?);
            return Ok(());
        }
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a mapping")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<Text>()? {
            match self.path.split_first() {
                Some((wanted, path)) if key == *wanted => {
                    return map.next_value_seed(Search {
                        path,
                        found: self.found,
                    });
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}
