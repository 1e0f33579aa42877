//! Gives a namespace its block of IDs, and keeps its creator from choosing that.

use super::{GUARD, GUARD_HELP};
use crate::model::{Block, Claim, Decision, Finding, IdRange, NewClaim, Ranges, names};
use crate::object::{Kind, Metadata, ObjectRef, annotation_pointer};
use crate::rules::ownership::{RANGE, conflict_findings};
use crate::rules::{Asked, Review};

pub(super) const ANNOTATIONS: [&str; 3] = [names::UID_RANGE, names::GROUP_RANGE, names::LEVEL];

/// The block whose IDs and level are exactly what the annotations say.
pub(super) fn written_block(meta: &Metadata) -> Option<Block> {
    let block = Block::containing(
        meta.annotation(names::UID_RANGE)?
            .parse::<IdRange>()
            .ok()?
            .min,
    )?;
    let is_exact =
        meta.annotation(names::LEVEL).is_some() && Ranges::read(meta, None).ok()? == block.ranges();
    is_exact.then_some(block)
}

/// Fills in what an administrator's own annotations leave out.
pub(super) fn assign(
    review: &Review,
    [uids, groups, level]: [Option<&str>; 3],
    is_for_tenant: bool,
    decision: &mut Decision,
) -> Asked<()> {
    let own_block = uids.and_then(|uids| Block::containing(uids.parse::<IdRange>().ok()?.min));
    let mut block = own_block;
    if uids.is_none() || (level.is_none() && own_block.is_none()) {
        block = free_block(review, is_for_tenant)?;
        if block.is_none() {
            let path = annotation_pointer(names::UID_RANGE);
            decision
                .findings
                .push(Finding::error(RANGE, path, "no block of UIDs is free"));
            return Ok(());
        }
    }
    let assigned = block.map(|block| block.uids().annotation());
    let values = [
        (names::UID_RANGE, uids, assigned.clone()),
        (
            names::GROUP_RANGE,
            groups,
            uids.map(str::to_owned).or(assigned),
        ),
        (names::LEVEL, level, block.map(Block::level)),
    ];
    for (key, written, value) in values {
        if let (None, Some(value)) = (written, value) {
            decision.patch.set_annotation(key, &value);
        }
    }
    Ok(())
}

/// A free block may be that of a deleted namespace, whose volumes are still there. So a tenant's new
/// namespace may come with a block only if we wrote it, and another webhook had us called again.
pub(super) fn refuse_if_chosen(
    review: &Review,
    block: Block,
    decision: &mut Decision,
) -> Asked<()> {
    // Nothing ties two calls for a namespace with no name yet, so it just gets another block.
    if review.new.meta().name.is_empty() {
        return assign(review, [None; 3], true, decision);
    }
    let namespace = review.new.reference();
    let is_ours = if is_stored(review) {
        review
            .lookups
            .was_offered(&Claim::on_block(block, &namespace))?
    } else {
        free_block(review, true)? == Some(block)
    };
    if !is_ours {
        let path = annotation_pointer(names::UID_RANGE);
        let claim = Claim::on_block(block, &namespace);
        let wanted = NewClaim {
            claim,
            path: path.as_str().into(),
            is_recorded: false,
            denies: true,
        };
        decision
            .findings
            .extend(conflict_findings(&review.facts.owners.conflicts([&wanted])));
        let message = "only a cluster administrator may choose a namespace's block of IDs";
        decision
            .findings
            .push(Finding::error(GUARD, path, message).help(GUARD_HELP));
    }
    Ok(())
}

/// The search starts at a hash of the name. A tenant could try names until one gives the block that
/// they want, so theirs starts at a hash of the request's ID, which the API server makes up.
fn free_block(review: &Review, is_for_tenant: bool) -> Asked<Option<Block>> {
    let request_id = &review.request.uid;
    // With `generateName` there is no name yet, and the request stands in for it.
    let name = if review.new.meta().name.is_empty() {
        request_id
    } else {
        &review.new.meta().name
    };
    let start = Block::for_name(if is_for_tenant && is_stored(review) {
        request_id
    } else {
        name
    });
    review
        .lookups
        .free_block(start, &ObjectRef::new(Kind::NAMESPACE, "", name))
}

pub(super) fn is_stored(review: &Review) -> bool {
    review.settings.profile.is_live() && !review.request.is_dry_run
}
