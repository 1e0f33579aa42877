//! Puts conflicts between claims into words.

use std::collections::BTreeMap;

use crate::model::{Claim, Conflict, Finding, RANGE_RULE, RuleId, eck};
use crate::rules::catalog;
use crate::text::{list, quote};

/// The ID under which a rule's conflicts are reported.
pub fn rule_id(name: &str) -> RuleId {
    match name {
        RANGE_RULE => catalog::RANGE.into(),
        eck::RULE => catalog::ECK_SCOPE.into(),
        _ => RuleId::of_keys(name),
    }
}

pub(super) fn describe_key(claim: &Claim) -> String {
    match &*claim.rule {
        eck::RULE if claim.is_wildcard() => "every namespace".to_owned(),
        eck::RULE => format!("namespace {}", quote(&claim.key)),
        RANGE_RULE => format!("the block {}", claim.key),
        _ => quote(&claim.key),
    }
}

fn describe_holder(claim: &Claim) -> String {
    if claim.object.kind() == eck::INSTALL {
        format!("the ECK operator in namespace {}", claim.object.namespace())
    } else if claim.holder == claim.object.as_holder() {
        claim.object.to_string()
    } else {
        format!("{} (through {})", claim.holder, claim.object)
    }
}

/// One finding for each rule and rival, however many keys they share.
pub fn conflict_findings(conflicts: &[Conflict]) -> Vec<Finding> {
    let mut groups: BTreeMap<_, Vec<&Conflict>> = BTreeMap::new();
    for conflict in conflicts {
        let Conflict { wanted, rival, .. } = conflict;
        groups
            .entry((&rival.rule, &rival.holder, wanted.denies))
            .or_default()
            .push(conflict);
    }
    groups.values().filter_map(|group| finding(group)).collect()
}

fn finding(group: &[&Conflict]) -> Option<Finding> {
    let Conflict { wanted, rival, .. } = group.first()?;
    // Where one side wants everything, the other says what is at stake.
    let at_stake = |conflict: &&Conflict| {
        if conflict.wanted.claim.is_wildcard() {
            describe_key(&conflict.rival)
        } else {
            describe_key(&conflict.wanted.claim)
        }
    };
    let mut keys: Vec<String> = group.iter().map(at_stake).collect();
    keys.dedup();
    let (verb, holder) = (
        if keys.len() == 1 { "is" } else { "are" },
        describe_holder(rival),
    );
    let keys = list(keys);
    let retry_in = group
        .iter()
        .map(|conflict| conflict.retry_in)
        .collect::<Option<Vec<_>>>();
    let (message, help) = match retry_in.and_then(|waits| waits.into_iter().max()) {
        Some(wait) => (
            format!("{keys} {verb} reserved for {holder}, whose write may still be in flight"),
            format!("retry in {} s at the latest", wait.as_secs() + 1),
        ),
        None => (
            format!("{keys} {verb} already held by {holder}"),
            "choose another, or have the holder give it up".to_owned(),
        ),
    };
    Some(
        Finding::error(rule_id(&rival.rule), &*wanted.path, message)
            .help(help)
            .error_if(wanted.denies),
    )
}
