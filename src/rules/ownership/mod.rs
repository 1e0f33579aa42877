//! Ownership: an object yields claims, and a write may not add one that another holder has.

pub mod eck;
mod hive;

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Review, Stop};
use crate::facts::mode_of;
use crate::model::{Action, Block, Decision, Item, Mode, Ranges, names};
use crate::model::{Claim, KeyTemplate, NewClaim, Room};
use crate::object::{Invalid, Kind, ObjectRef};
use crate::settings::{Config, OwnershipRule, Source};

/// The rule under which namespaces hold their blocks of UIDs.
pub const RANGE_RULE: &str = "namespace-range";
pub const RESERVED_RULE_NAMES: [&str; 4] = [RANGE_RULE, eck::RULE, eck::TURN_RULE, "hive-pool-approval"];

/// The most keys that one object may hold.
pub const MAX_KEYS: usize = 20_000;
pub const MAX_KEY_BYTES: usize = 512;
pub const MAX_BYTES_OF_KEYS: usize = 1 << 20;

pub(super) fn review(review: &Review, decision: &mut Decision) -> Result<(), Stop> {
    if review.new.kind == Kind::POD {
        return Ok(());
    }
    hive::review(review, decision)?;
    eck::review(review, decision)?;
    // A stored object that is past a limit can still be mended.
    let held = review.old.and_then(|old| claims(review.config, old).ok()).unwrap_or_default();
    let mut added = BTreeSet::new();
    each_claim(review.config, review.new, |rule, key, claim| {
        if !held.contains(&claim) && added.insert(claim.clone()) {
            let is_recorded = rule.action == Action::Deny;
            let denies = is_recorded && !rule.warn_users.iter().any(|user| review.request.user.username == **user);
            decision.claims.push(NewClaim { claim, path: key.pointer().clone(), is_recorded, denies });
        }
    })?;
    Ok(())
}

/// Everything that an object holds, but for an ECK scope, which takes two objects to tell.
pub fn claims(config: &Config, item: Item) -> Result<BTreeSet<Claim>, Invalid> {
    let mut claims: BTreeSet<Claim> = range_claims(config, item).into_iter().collect();
    each_claim(config, item, |_, _, claim| {
        claims.insert(claim);
    })?;
    Ok(claims)
}

fn each_claim(
    config: &Config,
    item: Item,
    mut found: impl FnMut(&OwnershipRule, &KeyTemplate, Claim),
) -> Result<(), Invalid> {
    let applies = |source: &Source| source.namespace.as_ref().is_none_or(|only| only == item.namespace);
    let sources: Vec<_> = config.ownership.sources_of(item.kind).filter(|(_, source)| applies(source)).collect();
    if sources.is_empty() {
        return Ok(());
    }
    let object = item.reference();
    let mut room = Room::default();
    for (rule, source) in sources {
        let holder = source.holder.as_ref().map(|holder| holder.expand(item, &mut Room::default())).transpose()?;
        let holder =
            holder.and_then(|holders| holders.into_iter().next()).map_or_else(|| object.as_holder(), Arc::from);
        for template in &source.keys {
            let keys = template.expand(item, &mut room)?;
            let fold = |key: &String| if source.lowercase { key.to_lowercase() } else { key.clone() };
            let placeholders: Vec<String> = source.except.iter().map(fold).collect();
            for key in keys.iter().map(fold).filter(|key| !placeholders.contains(key)) {
                let claim =
                    Claim { rule: rule.name.clone(), key: key.into(), object: object.clone(), holder: holder.clone() };
                found(rule, template, claim);
            }
        }
    }
    Ok(())
}

/// The blocks that a namespace takes up, where Tenure is the one that hands them out.
pub fn range_claims(config: &Config, item: Item) -> Vec<Claim> {
    let meta = item.meta();
    if item.kind != Kind::NAMESPACE || config.is_openshift() || config.is_scoped() {
        return Vec::new();
    }
    // An enforced namespace with no range of its own runs under the block that stands in.
    let has_ids =
        meta.annotation(names::UID_RANGE).is_some() || mode_of(meta.label(names::MODE), Mode::Warn) == Mode::Enforce;
    let blocks = has_ids.then(|| Ranges::read(meta, None).ok()).flatten().map(|ranges| ranges.blocks());
    let namespace = item.reference();
    blocks.into_iter().flatten().map(|block| block_claim(block, &namespace)).collect()
}

pub fn block_claim(block: Block, namespace: &ObjectRef) -> Claim {
    Claim::by_object(RANGE_RULE, &block.uids().annotation(), namespace)
}
