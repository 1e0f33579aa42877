//! Finds the pods that only a grant admits, and fails them under `--require-scc`.

use std::collections::HashMap;

use super::verdicts;
use crate::engine::Offline;
use crate::facts::{Facts, GrantedBy};
use crate::model::{Advice, Class, GrantedScc, names};
use crate::object::{Kind, ObjectRef};
use crate::report::{Grant, Verdict};
use crate::sources::inputs::Read;

/// A grant that an object needs, and the index of the object that makes it, if the input has that.
pub struct Needed<'a> {
    pub index: usize,
    pub grant: Grant<'a>,
    pub granted_at: Option<usize>,
}

/// An SCC with a high priority also gets pods that need no grant, so each is judged again without.
pub fn needed<'a>(
    objects: &'a [Read<'a>],
    verdicts: &[Verdict],
    offline: &mut Offline,
) -> Vec<Needed<'a>> {
    let mut needed = Vec::new();
    let mut indexes: Option<HashMap<ObjectRef, usize>> = None;
    for (index, (read, verdict)) in objects.iter().zip(verdicts).enumerate() {
        if refusal_under(names::DEFAULT_SCC, read, verdict, offline).is_none() {
            continue;
        }
        for used in &verdict.granted_sccs {
            let Some((by, object)) = maker_of(used, &read.namespace, &offline.facts) else {
                continue;
            };
            let indexes = indexes.get_or_insert_with(|| by_reference(objects));
            needed.push(Needed {
                index,
                granted_at: object.and_then(|object| indexes.get(&object).copied()),
                grant: Grant {
                    scc: used.scc.clone(),
                    by,
                    place: None,
                },
            });
        }
    }
    needed
}

/// What makes an SCC usable, in words and, unless it is the config, as an object.
fn maker_of(
    used: &GrantedScc,
    namespace: &str,
    facts: &Facts,
) -> Option<(String, Option<ObjectRef>)> {
    if let Some(name) = &used.grant {
        if facts.grants.get(name)?.is_from_config() {
            return Some(("Tenure's config".to_owned(), None));
        }
        let grant = ObjectRef::new(Kind::GRANT, "", name);
        return Some((grant.to_string(), Some(grant)));
    }
    let mut makers = facts
        .granted_by(namespace, &used.account, &used.scc)
        .into_iter();
    let maker = makers.next()?;
    let object = match &maker {
        GrantedBy::Binding(binding) => binding.clone(),
        GrantedBy::Scc => ObjectRef::new(Kind::SCC, "", &used.scc),
    };
    Some((maker.to_string(), Some(object)))
}

/// Refuses the objects that need a grant of any SCC but `required`.
pub fn require<'a>(
    required: &str,
    objects: &'a [Read<'a>],
    verdicts: &mut [Verdict<'a>],
    offline: &mut Offline,
) {
    for (read, verdict) in objects.iter().zip(verdicts) {
        if let Some(refusal) = refusal_under(required, read, verdict, offline) {
            *verdict = refusal;
        }
        // Only a grant of the required SCC could help, so the usual advice may be untrue.
        if verdict.advice.is_some() && !verdict.is_allowed() {
            let text = format!("--require-scc rules out any grant beyond {required}");
            verdict.advice = Some(Advice::text(text));
        }
    }
}

/// The verdict on an admitted object if no SCC but `ceiling` were granted, if that is a refusal.
fn refusal_under<'a>(
    ceiling: &str,
    read: &'a Read<'a>,
    verdict: &Verdict,
    offline: &mut Offline,
) -> Option<Verdict<'a>> {
    let uses_another = verdict
        .granted_sccs
        .iter()
        .any(|used| *used.scc != *ceiling);
    if !uses_another || !verdict.is_allowed() {
        return None;
    }
    offline.facts.scc_ceiling = Some(ceiling.into());
    let again = verdicts::judge_one(read, offline);
    offline.facts.scc_ceiling = None;
    let mut findings = again.findings.iter().map(|reported| &reported.finding);
    let is_refused =
        findings.any(|finding| finding.is_error() && finding.rule.class() == Class::PodSecurity);
    (is_refused || again.doubted_errors > verdict.doubted_errors).then_some(again)
}

fn by_reference(objects: &[Read]) -> HashMap<ObjectRef, usize> {
    let reference = |read: &Read| {
        let name = read.manifest.name.as_deref().unwrap_or_default();
        ObjectRef::new(read.manifest.kind(), &read.namespace, name)
    };
    objects.iter().map(reference).zip(0..).collect()
}
