//! The settings that are one of a few words.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::formats::StripText;
use crate::text::quote;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Platform {
    /// Ask the cluster; Kubernetes where there is none
    Auto,
    Kubernetes,
    OpenShift,
}

impl JsonSchema for Platform {
    fn schema_name() -> Cow<'static, str> {
        "Platform".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"enum": ["auto", "kubernetes", "openshift"]})
    }
}

impl Platform {
    pub const ALL: [Self; 3] = [Self::Auto, Self::Kubernetes, Self::OpenShift];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Kubernetes => "kubernetes",
            Self::OpenShift => "openshift",
        }
    }
}

/// How pod security and tenant labels treat a namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Enforce,
    Warn,
    Off,
}

impl Mode {
    pub fn parse(word: &str) -> Option<Self> {
        [Self::Enforce, Self::Warn, Self::Off]
            .into_iter()
            .find(|mode| mode.as_str() == word)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Enforce => "enforce",
            Self::Warn => "warn",
            Self::Off => "off",
        }
    }
}

impl<'de> Deserialize<'de> for Mode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&word(deserializer)?)
            .ok_or_else(|| Error::custom("expected enforce, warn or off"))
    }
}

impl JsonSchema for Mode {
    fn schema_name() -> Cow<'static, str> {
        "Mode".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"enum": ["enforce", "warn", "off", false]})
    }
}

/// What an ownership rule does about a conflict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Off,
    Warn,
    #[default]
    Deny,
}

impl<'de> Deserialize<'de> for Action {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match word(deserializer)?.as_str() {
            "deny" => Ok(Self::Deny),
            "warn" => Ok(Self::Warn),
            "off" => Ok(Self::Off),
            _ => Err(Error::custom("expected deny, warn or off")),
        }
    }
}

impl JsonSchema for Action {
    fn schema_name() -> Cow<'static, str> {
        "Action".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"enum": ["deny", "warn", "off", false]})
    }
}

/// YAML reads a bare `off` as false.
fn word<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(match Value::deserialize(deserializer)? {
        Value::String(word) => word,
        Value::Bool(false) => "off".to_owned(),
        other => other.to_string(),
    })
}

/// A field whose refused value can be removed, as that only takes privilege away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strippable {
    FsGroup,
    RunAsUser,
    SeLinuxOptions,
}

impl Strippable {
    pub const ALL: [Self; 3] = [Self::FsGroup, Self::RunAsUser, Self::SeLinuxOptions];

    pub fn field(self) -> &'static str {
        match self {
            Self::FsGroup => "fsGroup",
            Self::RunAsUser => "runAsUser",
            Self::SeLinuxOptions => "seLinuxOptions",
        }
    }
}

/// The set of fields that may be removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strip(u8);

impl Strip {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(0b111);

    #[must_use]
    pub fn with(self, field: Strippable) -> Self {
        Self(self.0 | 1 << field as u8)
    }

    pub fn contains(self, field: Strippable) -> bool {
        self.with(field) == self
    }

    fn fields(self) -> impl Iterator<Item = &'static str> {
        Strippable::ALL
            .into_iter()
            .filter(move |field| self.contains(*field))
            .map(Strippable::field)
    }
}

impl FromStr for Strip {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        if list.trim() == "none" {
            return Ok(Self::NONE);
        }
        let mut words = list
            .split(',')
            .map(str::trim)
            .filter(|word| !word.is_empty());
        words.try_fold(Self::NONE, |strip, word| {
            let field = Strippable::ALL
                .into_iter()
                .find(|field| field.field() == word);
            field.map(|field| strip.with(field)).ok_or_else(|| {
                format!(
                    "{} is not fsGroup, runAsUser, seLinuxOptions or none",
                    quote(word)
                )
            })
        })
    }
}

impl fmt::Display for Strip {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if *self == Self::NONE {
            return formatter.write_str("none");
        }
        formatter.write_str(&self.fields().collect::<Vec<_>>().join(","))
    }
}

impl<'de> Deserialize<'de> for Strip {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a list such as [fsGroup, runAsUser]")]
        enum Written {
            List(Vec<String>),
            Words(String),
        }
        let words = match Written::deserialize(deserializer)? {
            Written::List(fields) => fields.join(","),
            Written::Words(words) => words,
        };
        words.parse().map_err(Error::custom)
    }
}

impl JsonSchema for Strip {
    fn schema_name() -> Cow<'static, str> {
        "Strip".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let text = StripText::json_schema(generator);
        let mut schema = json_schema!({
            "type": ["array", "string"],
            "items": text,
            // In a list, `none` must stand alone.
            "not": {"type": "array", "minItems": 2, "contains": {"pattern": "none"}},
        });
        for (keyword, value) in text.as_object().into_iter().flatten() {
            schema
                .ensure_object()
                .entry(keyword)
                .or_insert_with(|| value.clone());
        }
        schema
    }
}
