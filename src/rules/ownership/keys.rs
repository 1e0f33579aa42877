//! The keys that an object holds under the rules that are data, and a namespace's blocks.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::facts::mode_of;
use crate::model::{Action, Claim, Decision, KeyTemplate, Mode, NewClaim, Ranges, Room, names};
use crate::object::{Invalid, Item, Kind};
use crate::rules::Review;
use crate::settings::{OwnershipRule, Settings, Source};

pub(super) fn add_new_claims(review: &Review, decision: &mut Decision) -> Result<(), Invalid> {
    // A stored object that is past a limit can still be mended.
    let held = review
        .old
        .and_then(|old| claims(review.settings, old).ok())
        .unwrap_or_default();
    let mut added = BTreeSet::new();
    each_claim(review.settings, review.new, |rule, key, claim| {
        if !held.contains(&claim) && added.insert(claim.clone()) {
            let is_recorded = rule.action == Action::Deny;
            let denies = is_recorded
                && !rule
                    .warn_users
                    .iter()
                    .any(|user| review.request.user.username == **user);
            decision.claims.push(NewClaim {
                claim,
                path: key.pointer().clone(),
                is_recorded,
                denies,
            });
        }
    })?;
    Ok(())
}

/// Everything that an object holds, but for an ECK scope, which takes two objects to tell.
pub fn claims(settings: &Settings, item: Item) -> Result<BTreeSet<Claim>, Invalid> {
    let mut claims: BTreeSet<Claim> = range_claims(settings, item).into_iter().collect();
    each_claim(settings, item, |_, _, claim| {
        claims.insert(claim);
    })?;
    Ok(claims)
}

fn each_claim(
    settings: &Settings,
    item: Item,
    mut found: impl FnMut(&OwnershipRule, &KeyTemplate, Claim),
) -> Result<(), Invalid> {
    let applies = |source: &Source| {
        source
            .namespace
            .as_ref()
            .is_none_or(|only| only == item.namespace)
    };
    let sources: Vec<_> = settings
        .kinds
        .claims(item.kind)
        .iter()
        .filter(|(_, source)| applies(source))
        .collect();
    if sources.is_empty() {
        return Ok(());
    }
    let object = item.reference();
    let mut room = Room::default();
    for (rule, source) in sources {
        let holder = source
            .holder
            .as_ref()
            .map(|holder| holder.expand(item, &mut Room::default()))
            .transpose()?;
        let holder = holder
            .and_then(|holders| holders.into_iter().next())
            .map_or_else(|| object.as_holder(), Arc::from);
        for template in &source.keys {
            let keys = template.expand(item, &mut room)?;
            let fold = |key: &String| {
                if source.lowercase {
                    key.to_lowercase()
                } else {
                    key.clone()
                }
            };
            let placeholders: Vec<String> = source.except.iter().map(fold).collect();
            for key in keys
                .iter()
                .map(fold)
                .filter(|key| !placeholders.contains(key))
            {
                let claim = Claim {
                    rule: rule.name.clone().into(),
                    key: key.into(),
                    object: object.clone(),
                    holder: holder.clone(),
                };
                found(rule, template, claim);
            }
        }
    }
    Ok(())
}

/// The blocks that a namespace takes up, where Tenure is the one that hands them out.
pub fn range_claims(settings: &Settings, item: Item) -> Vec<Claim> {
    let meta = item.meta();
    if item.kind != Kind::NAMESPACE || !settings.profile.assigns_ranges() {
        return Vec::new();
    }
    // An enforced namespace with no range of its own runs under the block that stands in.
    let has_ids = meta.annotation(names::UID_RANGE).is_some()
        || mode_of(meta.label(names::MODE), Mode::Warn) == Mode::Enforce;
    let blocks = has_ids
        .then(|| Ranges::read(meta, None).ok())
        .flatten()
        .map(|ranges| ranges.blocks());
    let namespace = item.reference();
    blocks
        .into_iter()
        .flatten()
        .map(|block| Claim::on_block(block, &namespace))
        .collect()
}
