//! Puts a manifest through what an API server would: `/mutate`, its patch, and then `/validate`.

use serde_json::Value;

use super::Offline;
use crate::model::{Decision, Operation, Phase, Ranges, Request, names};
use crate::object::{Invalid, Kind, Object, Patch, annotation_pointer};
use crate::settings::Settings;
use crate::text::quote;

/// An object as kubectl would send it.
pub struct Manifest<'a> {
    pub kind: Kind<'a>,
    pub namespace: &'a str,
    pub json: &'a str,
    /// The object that it updates.
    pub stored: Option<&'a str>,
}

pub struct Applied {
    pub decision: Decision,
    /// The object after its patch, if it got one.
    pub patched: Option<String>,
}

impl Offline {
    /// `tree` gives the manifest's JSON as a tree, which may nest deeper than serde_json would parse.
    pub fn apply(
        &self,
        manifest: &Manifest,
        tree: impl FnOnce() -> serde_json::Result<Value>,
    ) -> Result<Applied, Invalid> {
        check_kind(manifest.kind, &self.facts.settings)?;
        let sent = manifest.request(manifest.json)?;
        let mutation = self.decide(Phase::Mutate, &sent);
        if !mutation.is_allowed() {
            return Ok(Applied {
                decision: mutation,
                patched: None,
            });
        }
        let mut patched = None;
        if !mutation.patch.operations().is_empty() {
            let mut value = tree().map_err(|error| Invalid::new("", error.to_string()))?;
            json_patch::patch(&mut value, mutation.patch.operations())
                .map_err(|error| Invalid::new("", error.to_string()))?;
            patched = Some(value.to_string());
        }
        let mut decision = match &patched {
            Some(json) => self.decide(Phase::Validate, &manifest.request(json)?),
            None => self.decide(Phase::Validate, &sent),
        };
        if decision.is_allowed() {
            decision.patch = mutation.patch;
            if !self.facts.settings.profile.derives_ranges()
                && let Some(object) = &sent.object
            {
                hide_unknown_ids(&mut decision.patch, manifest.kind, object);
            }
            decision.scc = mutation.scc.or(decision.scc);
        }
        decision.findings.splice(..0, mutation.findings);
        Ok(Applied { decision, patched })
    }
}

impl Manifest<'_> {
    fn request<'a>(&'a self, json: &'a str) -> Result<Request<'a>, Invalid> {
        Ok(Request {
            group: self.kind.group.into(),
            kind: self.kind.name.into(),
            namespace: self.namespace.into(),
            operation: if self.stored.is_some() {
                Operation::Update
            } else {
                Operation::Create
            },
            object: Some(Object::parse(self.kind, json)?),
            old_object: self
                .stored
                .map(|json| Object::parse(self.kind, json))
                .transpose()?,
            ..Request::default()
        })
    }
}

/// Puts null in place of each ID and level that only the cluster can tell, so that nobody copies one.
fn hide_unknown_ids(patch: &mut Patch, kind: Kind, object: &Object) {
    if kind != Kind::NAMESPACE {
        for (_, value) in patch.added_values() {
            Ranges::hide_unknown(value);
        }
        return;
    }
    let Ok(ranges) = Ranges::read_or_unknown(object.meta(), None) else {
        return;
    };
    let mut unknown = Vec::new();
    if ranges.uids.is_unknown() {
        unknown.extend([names::UID_RANGE, names::GROUP_RANGE]);
    }
    if ranges.level == Ranges::UNKNOWN_LEVEL {
        unknown.push(names::LEVEL);
    }
    for (pointer, value) in patch.added_values() {
        for key in &unknown {
            if pointer == annotation_pointer(key) {
                *value = Value::Null;
            } else if let Some(annotation) = value.get_mut(key) {
                *annotation = Value::Null;
            }
        }
    }
}

/// No cluster has a misspelt kind, and it must not pass as one that no rule is about.
fn check_kind(kind: Kind, settings: &Settings) -> Result<(), Invalid> {
    if !kind
        .name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    {
        return Err(Invalid::new(
            "/kind",
            format!("{} is no kind", quote(kind.name)),
        ));
    }
    // The group of a custom kind has a dot, and may use any name.
    let mut known = settings
        .kinds
        .rows()
        .filter(|row| row.has_pods())
        .map(|row| row.resource.kind())
        .chain([Kind::NAMESPACE]);
    let is_near =
        |known: &Kind| !kind.group.contains('.') && known.name.eq_ignore_ascii_case(kind.name);
    if known.clone().any(|known| known == kind) {
        return Ok(());
    }
    match known.find(is_near) {
        None => Ok(()),
        Some(meant) if meant.name != kind.name => {
            Err(Invalid::new("/kind", format!("expected {}", meant.name)))
        }
        Some(Kind { group: "", name }) => Err(Invalid::new(
            "/apiVersion",
            format!("a {name} has the apiVersion v1"),
        )),
        Some(Kind { group, name }) => Err(Invalid::new(
            "/apiVersion",
            format!("a {name} is in the API group {group}"),
        )),
    }
}
