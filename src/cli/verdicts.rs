//! Puts manifests through what an API server would: `/mutate`, its patch, and then `/validate`.

use std::borrow::Cow;

use rayon::prelude::*;
use serde_json::{Value, json};

use crate::engine::Offline;
use crate::facts::Feed;
use crate::model::{Decision, Operation, Phase, Request};
use crate::object::{Invalid, Kind, Object, ObjectRef};
use crate::report::{Origin, Reported, Verdict};
use crate::rules::ownership::eck;
use crate::settings::{Config, Workload};
use crate::sources::inputs::Read;
use crate::text::{quote, stable_hash};

/// Namespaces, SCCs and RBAC objects are facts wherever they stand. Gives each one's problem, if any.
pub fn learn(objects: &[Read], offline: &mut Offline) -> Vec<Option<Invalid>> {
    let mut learn_one = |read: &Read| {
        let feeds = Feed::all_of(&offline.facts.config, read.manifest.kind());
        // An operator's ConfigMap may follow it. Where an operator exists, the ConfigMap changes its scope in turn.
        let is_early = |feed: Feed| {
            !feed.is_ownership()
                || (feed == Feed::EckConfigs && offline.facts.eck(&read.namespace).operators.is_empty())
        };
        let early: Vec<Feed> = feeds.into_iter().filter(|feed| is_early(*feed)).collect();
        if early.is_empty() {
            return Ok(());
        }
        let (json, _) = as_applied(read, offline);
        read.view(&json, |item| offline.feed(item, |feed| early.contains(&feed)))
    };
    objects.iter().map(|read| learn_one(read).err()).collect()
}

/// Claims are taken in input order, so of two rivals the later one is denied. All other objects
/// depend on no order, and are judged on every core.
pub fn judge<'a>(objects: &'a [Read<'a>], offline: &mut Offline) -> Vec<Verdict<'a>> {
    let problems = learn(objects, offline);
    let independent = |(read, problem): (&'a Read<'a>, Option<Invalid>)| match problem {
        Some(invalid) => Some(verdict(read, Err(invalid))),
        None => (!bears_on_keys(read, offline)).then(|| verdict(read, admit(read, offline))),
    };
    let verdicts: Vec<Option<Verdict>> = objects.par_iter().zip(problems).map(independent).collect();
    let mut in_turn = |read: &'a Read<'a>| {
        let decision = admit(read, offline)?;
        if decision.is_allowed() {
            let (json, _) = as_applied(read, offline);
            let json = patched(read, &decision, &json)?.map_or(json, Cow::from);
            read.view(&json, |item| offline.feed(item, Feed::is_ownership))?;
        }
        Ok(decision)
    };
    objects.iter().zip(verdicts).map(|(read, known)| known.unwrap_or_else(|| verdict(read, in_turn(read)))).collect()
}

fn bears_on_keys(read: &Read, offline: &Offline) -> bool {
    let (config, manifest) = (&offline.facts.config, &read.manifest);
    Feed::all_of(config, manifest.kind()).into_iter().any(|feed| match feed {
        Feed::EckConfigs => read.json.contains(eck::CONFIG_FILE),
        // Without the label, it can only replace an operator that exists.
        Feed::EckOperators(_) => {
            read.json.contains(eck::OPERATOR_NAME) || !offline.facts.eck(&read.namespace).operators.is_empty()
        }
        other => other.is_ownership(),
    })
}

/// The object as it is sent, and as it is stored now. Applying a namespace keeps its other labels.
fn as_applied<'r>(read: &'r Read, offline: &Offline) -> (Cow<'r, str>, Option<String>) {
    if let (None, Some(prefix)) = (read.manifest.metadata("name"), read.manifest.metadata("generateName")) {
        // The API server would give each a name of its own, and so make it a holder of its own.
        let mut named = serde_json::to_value(&read.manifest.node).unwrap_or_default();
        let place = format!("{}:{}", read.file.name, read.manifest.node.span.start);
        json_patch::merge(&mut named, &json!({"metadata": {"name": format!("{prefix}{:08x}", stable_hash(&place))}}));
        return (named.to_string().into(), None);
    }
    let is_namespace = read.manifest.kind() == Kind::NAMESPACE;
    let Some(stored) =
        is_namespace.then(|| offline.existing(&ObjectRef::new(Kind::NAMESPACE, "", read.home()))).flatten()
    else {
        return (read.json.as_str().into(), None);
    };
    let mut merged = Value::clone(stored);
    json_patch::merge(&mut merged, &serde_json::to_value(&read.manifest.node).unwrap_or_default());
    (merged.to_string().into(), Some(stored.to_string()))
}

fn admit(read: &Read, offline: &Offline) -> Result<Decision, Invalid> {
    check_kind(read.manifest.kind(), &offline.facts.config)?;
    let (written, stored) = as_applied(read, offline);
    let sent = request(read, &written, stored.as_deref())?;
    let mutation = offline.decide(Phase::Mutate, &sent);
    if !mutation.is_allowed() {
        return Ok(mutation);
    }
    let patched = patched(read, &mutation, &written)?;
    let changed = patched.as_deref().map(|json| request(read, json, stored.as_deref())).transpose()?;
    let mut decision = offline.decide(Phase::Validate, changed.as_ref().unwrap_or(&sent));
    if decision.is_allowed() {
        (decision.patch, decision.scc) = (mutation.patch, mutation.scc.or(decision.scc));
    }
    decision.findings.splice(..0, mutation.findings);
    Ok(decision)
}

/// No cluster has a misspelt kind, and it must not pass as one that no rule is about.
fn check_kind(kind: Kind, config: &Config) -> Result<(), Invalid> {
    if !kind.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err(Invalid::new("/kind", format!("{} is no kind", quote(kind.name))));
    }
    // The group of a custom kind has a dot, and may use any name.
    let mut known = config.workloads.iter().map(Workload::kind).chain([Kind::POD, Kind::NAMESPACE]);
    let is_near = |known: &Kind| !kind.group.contains('.') && known.name.eq_ignore_ascii_case(kind.name);
    match known.clone().find(is_near).filter(|_| !known.any(|known| known == kind)) {
        None => Ok(()),
        Some(meant) if meant.name != kind.name => Err(Invalid::new("/kind", format!("expected {}", meant.name))),
        Some(Kind { group: "", name }) => Err(Invalid::new("/apiVersion", format!("a {name} has the apiVersion v1"))),
        Some(Kind { group, name }) => Err(Invalid::new("/apiVersion", format!("a {name} is in the API group {group}"))),
    }
}

fn request<'a>(read: &'a Read, json: &'a str, stored: Option<&'a str>) -> Result<Request<'a>, Invalid> {
    let kind = read.manifest.kind();
    Ok(Request {
        group: kind.group.into(),
        kind: kind.name.into(),
        namespace: read.namespace.as_str().into(),
        operation: if stored.is_some() { Operation::Update } else { Operation::Create },
        object: Some(Object::parse(kind, json)?),
        old_object: stored.map(|json| Object::parse(kind, json)).transpose()?,
        ..Request::default()
    })
}

fn patched(read: &Read, mutation: &Decision, json: &str) -> Result<Option<String>, Invalid> {
    if mutation.patch.operations().is_empty() {
        return Ok(None);
    }
    // The tree may nest deeper than serde_json would parse.
    let value = if json == read.json { serde_json::to_value(&read.manifest.node) } else { serde_json::from_str(json) };
    let mut value = value.map_err(|error| Invalid::new("", error.to_string()))?;
    json_patch::patch(&mut value, mutation.patch.operations()).map_err(|error| Invalid::new("", error.to_string()))?;
    Ok(Some(value.to_string()))
}

fn verdict<'a>(read: &'a Read<'a>, decision: Result<Decision, Invalid>) -> Verdict<'a> {
    let decision = decision.unwrap_or_else(|invalid| Decision::invalid(&invalid));
    let (manifest, is_allowed) = (&read.manifest, decision.is_allowed());
    let of_text = read.warnings.iter().map(|(finding, span)| Reported { finding: finding.clone(), span: span.clone() });
    let of_rules =
        decision.findings.into_iter().map(|finding| Reported { span: manifest.node.locate(&finding.path), finding });
    let mut findings: Vec<Reported> = of_text.chain(of_rules).collect();
    findings.sort_by_key(|reported| reported.span.start);
    Verdict {
        origin: Some(Origin {
            file: read.file,
            offset: manifest.node.span.start,
            helm_source: read.document.helm_source(),
        }),
        api_version: manifest.api_version.as_ref().into(),
        kind: manifest.kind_name.as_ref().into(),
        namespace: read.namespace.as_str().into(),
        name: manifest.metadata("name").or(manifest.metadata("generateName")).unwrap_or_default().into(),
        scc: decision.scc.filter(|_| is_allowed),
        patch: decision.patch.operations().to_vec(),
        findings,
        advice: decision.advice,
    }
}
