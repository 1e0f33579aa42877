//! Gives a namespace its mode and its range, and keeps them when an update leaves them out.

use super::{creator, range};
use crate::facts::mode_of;
use crate::model::{Decision, Finding, Mode, names};
use crate::object::{Metadata, annotation_pointer, label_pointer};
use crate::rules::{Access, Asked, Review, catalog};
use crate::text::quote;

pub(super) fn review(review: &Review, decision: &mut Decision) -> Asked<()> {
    match review.old {
        None => stamp_new(review, decision),
        Some(old) => keep(review, old.meta(), decision),
    }
}

fn stamp_new(review: &Review, decision: &mut Decision) -> Asked<()> {
    let meta = review.new.meta();
    let is_permitted = review.requester_may(Access::ManageNamespaces)?;
    let is_for_tenant = !is_permitted || creator::acts_for_tenant(review).is_some();
    let written = meta.label(names::MODE);
    let mode = match written {
        // A restored namespace's volumes belong to its old IDs, and a provider's pods are not ours to change.
        None if !is_for_tenant && (creator::is_restore(review) || creator::is_provider(review)) => Mode::Warn.as_str(),
        Some(written) if is_permitted || meta.annotation(names::STAMPED_MODE).is_none() => written,
        _ => review.config.new_namespaces.as_str(),
    };
    if written != Some(mode) {
        decision.patch.set_label(names::MODE, mode);
    }
    if !is_permitted {
        vouch_for_mode(review, mode, decision);
    }
    if review.config.is_openshift() {
        return Ok(());
    }
    match range::written_block(meta) {
        Some(block) if !is_permitted => range::refuse_if_chosen(review, block, decision),
        _ if is_enforced(Some(mode)) => {
            range::assign(review, range::ANNOTATIONS.map(|key| meta.annotation(key)), is_for_tenant, decision)
        }
        _ => Ok(()),
    }
}

/// In a rollout, the replica that validates may have another `newNamespaces`. The annotation tells it
/// that a lax mode is ours and not the creator's, who can't forge it: `/mutate` always overwrites it.
fn vouch_for_mode(review: &Review, mode: &str, decision: &mut Decision) {
    let is_lax_default = mode == review.config.new_namespaces.as_str() && !is_enforced(Some(mode));
    match review.new.meta().annotation(names::STAMPED_MODE) {
        written if is_lax_default && written != Some(mode) => decision.patch.set_annotation(names::STAMPED_MODE, mode),
        Some(_) if !is_lax_default => decision.patch.remove(annotation_pointer(names::STAMPED_MODE)),
        _ => {}
    }
}

fn keep(review: &Review, old: &Metadata, decision: &mut Decision) -> Asked<()> {
    let new = review.new.meta();
    if let (None, Some(kept)) = (new.label(names::MODE), old.label(names::MODE)) {
        decision.patch.set_label(names::MODE, kept);
        let message = format!("the label {} stays {}: it can be changed, but not removed", names::MODE, quote(kept));
        decision.findings.push(Finding::warning(catalog::MODE, label_pointer(names::MODE), message));
    }
    if review.config.is_openshift() {
        return Ok(());
    }
    for key in range::ANNOTATIONS {
        if let (None, Some(value)) = (new.annotation(key), old.annotation(key)) {
            decision.patch.set_annotation(key, value);
        }
    }
    let becomes_enforced = is_enforced(new.label(names::MODE)) && !is_enforced(old.label(names::MODE));
    if becomes_enforced && !review.config.is_scoped() {
        let written = range::ANNOTATIONS.map(|key| new.annotation(key).or(old.annotation(key)));
        range::assign(review, written, false, decision)?;
    }
    Ok(())
}

fn is_enforced(label: Option<&str>) -> bool {
    mode_of(label, Mode::Warn) == Mode::Enforce
}
