//! Gives a namespace its mode and its range, and keeps them when an update leaves them out.

use crate::config::Mode;
use crate::facts::{ObjectRef, mode_of};
use crate::names;
use crate::policy::scc::{Block, IdRange};
use crate::policy::view::Kind;
use crate::policy::{Access, Asked, Decision, Finding, Review, annotation_pointer, catalog, label_pointer};
use crate::text::quote;

const RANGE_ANNOTATIONS: [&str; 3] = [names::UID_RANGE, names::GROUP_RANGE, names::LEVEL];

pub(super) fn review(review: &Review, decision: &mut Decision) -> Asked<()> {
    let (new, old) = (review.new.meta(), review.old.map(crate::policy::Item::meta));
    let mut mode = new.label(names::MODE);
    if mode.is_none() {
        mode = match old {
            Some(old) => old.label(names::MODE),
            None => Some(first_mode(review)?.as_str()),
        };
        if let Some(mode) = mode {
            decision.patch.set_label(names::MODE, mode);
        }
        if let (Some(kept), Some(_)) = (mode, old) {
            let message =
                format!("the label {} stays {}: it can be changed, but not removed", names::MODE, quote(kept));
            decision.findings.push(Finding::warning(catalog::MODE, label_pointer(names::MODE), message));
        }
    }
    if review.config.is_openshift() {
        return Ok(());
    }
    let kept = |key| old.and_then(|old| old.annotation(key));
    for key in RANGE_ANNOTATIONS {
        if let (None, Some(value)) = (new.annotation(key), kept(key)) {
            decision.patch.set_annotation(key, value);
        }
    }
    let is_enforced = |mode| mode_of(mode, Mode::Warn) == Mode::Enforce;
    let becomes_enforced = is_enforced(mode) && !old.is_some_and(|old| is_enforced(old.label(names::MODE)));
    if becomes_enforced && !review.config.is_scoped() {
        assign_range(review, RANGE_ANNOTATIONS.map(|key| new.annotation(key).or(kept(key))), decision)?;
    }
    Ok(())
}

/// A restored namespace's volumes belong to its old UIDs, so it starts in `warn`.
fn first_mode(review: &Review) -> Asked<Mode> {
    let is_restored = review.new.meta().label(names::VELERO_RESTORE).is_some();
    if is_restored && review.requester_may(Access::ManageNamespaces)? {
        return Ok(Mode::Warn);
    }
    Ok(review.config.new_namespaces)
}

/// Fills in what an administrator's own annotations leave out.
fn assign_range(review: &Review, [uids, groups, level]: [Option<&str>; 3], decision: &mut Decision) -> Asked<()> {
    let own_block = uids.and_then(|uids| Block::containing(uids.parse::<IdRange>().ok()?.min));
    let mut block = own_block;
    if uids.is_none() || (level.is_none() && own_block.is_none()) {
        // With `generateName` there is no name yet, and the request stands in for it.
        let name = &review.new.meta().name;
        let name = if name.is_empty() { &review.request.uid } else { name };
        block = review.lookups.free_block(Block::for_name(name), &ObjectRef::new(Kind::NAMESPACE, "", name))?;
        if block.is_none() {
            let path = annotation_pointer(names::UID_RANGE);
            decision.findings.push(Finding::error(catalog::RANGE, path, "no block of UIDs is free"));
            return Ok(());
        }
    }
    let assigned = block.map(|block| block.uids().annotation());
    let values = [
        (names::UID_RANGE, uids, assigned.clone()),
        (names::GROUP_RANGE, groups, uids.map(str::to_owned).or(assigned)),
        (names::LEVEL, level, block.map(Block::level)),
    ];
    for (key, written, value) in values {
        if let (None, Some(value)) = (written, value) {
            decision.patch.set_annotation(key, &value);
        }
    }
    Ok(())
}
