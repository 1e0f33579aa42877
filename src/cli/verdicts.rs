//! Judges the objects of an input in turn, and points each finding at its line.

use std::borrow::Cow;

use rayon::prelude::*;
use serde_json::{Value, json};

use super::coverage;
use super::variables::{self, WithoutVariables};
use crate::engine::{Applied, Manifest, Offline};
use crate::model::Decision;
use crate::model::eck;
use crate::object::{Invalid, Item, Kind, ObjectRef};
use crate::report::{Origin, Reported, Verdict};
use crate::rules::catalog;
use crate::settings::Feed;
use crate::sources::inputs::Read;
use crate::text::stable_hash;

/// Namespaces, SCCs and RBAC objects are facts wherever they stand. Gives each one's problem, if any.
pub fn learn(objects: &[Read], offline: &mut Offline) -> Vec<Option<Invalid>> {
    let mut learn_one = |read: &Read| {
        let feeds = offline.facts.settings.kinds.feeds(read.manifest.kind());
        // An operator's ConfigMap may follow it. Where an operator exists, the ConfigMap changes its scope in turn.
        let is_early = |feed: Feed| {
            !feed.is_ownership()
                || (feed == Feed::EckConfigs && !offline.facts.has_eck_operator(&read.namespace))
        };
        let early: Vec<Feed> = feeds
            .iter()
            .copied()
            .filter(|feed| is_early(*feed))
            .collect();
        if early.is_empty() {
            return Ok(());
        }
        let known = variables::remove(read, &offline.facts.settings);
        let (json, _) = as_applied(read, known.as_ref(), offline)?;
        read.view(&json, |item| {
            offline.feed(item, |feed| early.contains(&feed))
        })
    };
    objects.iter().map(|read| learn_one(read).err()).collect()
}

/// Claims are taken in input order, so of two rivals the later one is denied. All other objects
/// depend on no order, and are judged on every core.
pub fn judge<'a>(objects: &'a [Read<'a>], offline: &mut Offline) -> Vec<Verdict<'a>> {
    let problems = learn(objects, offline);
    judge_learnt(objects, problems, offline)
}

/// [`judge`], for a caller that keeps no verdict: only a batch of them is in memory at a time.
pub fn judge_each<'a>(
    objects: &'a [Read<'a>],
    offline: &mut Offline,
    mut each: impl FnMut(&Read, &Verdict, &Offline),
) {
    const BATCH_SIZE: usize = 1024;
    let mut problems = learn(objects, offline).into_iter();
    for batch in objects.chunks(BATCH_SIZE) {
        let problems = problems.by_ref().take(batch.len()).collect();
        for (read, verdict) in batch.iter().zip(judge_learnt(batch, problems, offline)) {
            each(read, &verdict, offline);
        }
    }
}

fn judge_learnt<'a>(
    objects: &'a [Read<'a>],
    problems: Vec<Option<Invalid>>,
    offline: &mut Offline,
) -> Vec<Verdict<'a>> {
    let independent = |(read, problem): (&'a Read<'a>, Option<Invalid>)| match problem {
        Some(invalid) => Some(verdict(read, None, offline, Err(invalid))),
        None => (!bears_on_keys(read, offline)).then(|| judge_one(read, offline)),
    };
    let verdicts: Vec<Option<Verdict>> =
        objects.par_iter().zip(problems).map(independent).collect();
    verdicts
        .into_iter()
        .zip(objects)
        .map(|(early, read)| early.unwrap_or_else(|| judge_in_turn(read, offline)))
        .collect()
}

/// Judges an object by the facts as they are, and adds nothing to them.
pub fn judge_one<'a>(read: &'a Read<'a>, offline: &Offline) -> Verdict<'a> {
    let known = variables::remove(read, &offline.facts.settings);
    let decision = admit(read, known.as_ref(), offline).map(|applied| applied.decision);
    verdict(read, known.as_ref(), offline, decision)
}

/// If the object is admitted, its keys are taken for those that follow it.
fn judge_in_turn<'a>(read: &'a Read<'a>, offline: &mut Offline) -> Verdict<'a> {
    let known = variables::remove(read, &offline.facts.settings);
    let known = known.as_ref();
    let decision = admit(read, known, offline).and_then(|Applied { decision, patched }| {
        if decision.is_allowed() {
            let json = match patched {
                Some(patched) => Cow::from(patched),
                None => as_applied(read, known, offline)?.0,
            };
            read.view(&json, |item| offline.feed(item, Feed::is_ownership))?;
        }
        Ok(decision)
    });
    verdict(read, known, offline, decision)
}

/// Reads an object as it would be sent.
pub fn view<T>(
    read: &Read,
    offline: &Offline,
    look: impl FnOnce(Item) -> Result<T, Invalid>,
) -> Result<T, Invalid> {
    let known = variables::remove(read, &offline.facts.settings);
    read.view(&as_applied(read, known.as_ref(), offline)?.0, look)
}

fn bears_on_keys(read: &Read, offline: &Offline) -> bool {
    offline
        .facts
        .settings
        .kinds
        .feeds(read.manifest.kind())
        .iter()
        .any(|feed| match feed {
            Feed::EckConfigs => read.json.contains(eck::CONFIG_FILE),
            // Without the label, it can only replace an operator that exists.
            Feed::EckOperators(_) => {
                read.json.contains(eck::OPERATOR_NAME)
                    || offline.facts.has_eck_operator(&read.namespace)
            }
            other => other.is_ownership(),
        })
}

/// The object as it is sent, and as it is stored now. Applying a namespace keeps its other labels.
fn as_applied<'r>(
    read: &'r Read,
    known: Option<&WithoutVariables>,
    offline: &Offline,
) -> Result<(Cow<'r, str>, Option<String>), Invalid> {
    let known = known.map(|known| &known.object);
    let tree = || match known {
        Some(known) => Ok(known.clone()),
        None => read
            .value()
            .map_err(|error| Invalid::new("", error.to_string())),
    };
    if let (None, Some(prefix)) = (&read.manifest.name, &read.manifest.generate_name) {
        // The API server would give each a name of its own, and so make it a holder of its own.
        let mut named = tree()?;
        let place = format!("{}:{}", read.file.name, read.manifest.start);
        json_patch::merge(
            &mut named,
            &json!({"metadata": {"name": format!("{prefix}{:08x}", stable_hash(&place))}}),
        );
        return Ok((named.to_string().into(), None));
    }
    if let Some(known) = known {
        return Ok((known.to_string().into(), None));
    }
    let is_namespace = read.manifest.kind() == Kind::NAMESPACE;
    let Some(stored) = is_namespace
        .then(|| offline.existing(&ObjectRef::new(Kind::NAMESPACE, "", read.home())))
        .flatten()
    else {
        return Ok((read.json.as_str().into(), None));
    };
    let mut merged = Value::clone(stored);
    json_patch::merge(&mut merged, &tree()?);
    Ok((merged.to_string().into(), Some(stored.to_string())))
}

fn admit(
    read: &Read,
    known: Option<&WithoutVariables>,
    offline: &Offline,
) -> Result<Applied, Invalid> {
    let (json, stored) = as_applied(read, known, offline)?;
    let manifest = Manifest {
        kind: read.manifest.kind(),
        namespace: &read.namespace,
        json: &json,
        stored: stored.as_deref(),
    };
    offline.apply(&manifest, || match &json {
        Cow::Borrowed(_) => read.value(),
        Cow::Owned(changed) => serde_json::from_str(changed),
    })
}

fn verdict<'a>(
    read: &'a Read<'a>,
    known: Option<&WithoutVariables>,
    offline: &Offline,
    decision: Result<Decision, Invalid>,
) -> Verdict<'a> {
    let decision = decision.unwrap_or_else(|invalid| Decision::refusal(catalog::invalid(&invalid)));
    let manifest = &read.manifest;
    let is_allowed = decision.is_allowed();
    let (pods, gap) = coverage::of_object(read, offline, known, decision.pods, decision.unread_pod);
    let of_text = read.warnings.iter().map(|(finding, span)| Reported {
        finding: finding.clone(),
        file: None,
        span: span.clone(),
    });
    let locate = read.locator();
    let of_rules = decision.findings.into_iter().map(|finding| Reported {
        file: None,
        span: locate(&finding.path),
        finding,
    });
    let mut findings: Vec<Reported> = of_text.chain(of_rules).collect();
    findings.sort_by_key(|reported| reported.span.start);
    Verdict {
        origin: Some(Origin {
            file: read.file,
            offset: manifest.start,
            root: None,
            helm_source: read.document.helm_source(),
        }),
        api_version: manifest.api_version.as_ref().into(),
        kind: manifest.kind_name.as_ref().into(),
        namespace: read.namespace.as_str().into(),
        name: manifest
            .name
            .as_deref()
            .or(manifest.generate_name.as_deref())
            .unwrap_or_default()
            .into(),
        scc: if is_allowed { decision.scc } else { None },
        patch: match decision.patch.operations() {
            [] => None,
            operations => serde_json::to_string(operations)
                .ok()
                .map(|text| text.as_str().into()),
        },
        findings,
        advice: decision.advice,
        pods,
        gap: gap.map(Box::new),
        doubted_errors: decision.doubted_errors,
        granted_sccs: decision.granted_sccs,
        ..Verdict::default()
    }
}
