//! Gives a namespace its mode and its range, and keeps them when an update leaves them out.

use super::{creator, range};
use crate::facts::mode_of;
use crate::model::{Claim, Class, Decision, Example, Finding, Input, MODE_RULE, Mode, Rule, names};
use crate::object::{Kind, Metadata, ObjectRef, annotation_pointer, label_pointer};
use crate::rules::{Access, Asked, Review};
use crate::text::quote;

pub const MODE: &Rule = &Rule {
    id: "tenancy/mode",
    class: Class::Tenancy,
    what: "A missing or unknown `tenure.dev/mode`",
    why: "The label decides whether the rules deny, warn or do nothing in the namespace.",
    fix: "Set it to `enforce`, `warn` or `off`.",
    example: Example {
        input: Input::Object,
        config: &[],
        diff: &[
            "  apiVersion: v1",
            "  kind: Namespace",
            "- metadata: {name: shop, labels: {tenure.dev/mode: strict}}",
            "+ metadata: {name: shop, labels: {tenure.dev/mode: enforce}}",
        ],
    },
    upstream: None,
};

pub(super) fn apply(review: &Review, decision: &mut Decision) -> Asked<()> {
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
        None if !is_for_tenant && (creator::is_restore(review) || creator::is_provider(review)) => {
            Mode::Warn.as_str()
        }
        Some(written) if is_permitted || meta.annotation(names::STAMPED_MODE).is_none() => written,
        _ => review.settings.new_namespaces.as_str(),
    };
    if written != Some(mode) {
        decision.patch.set_label(names::MODE, mode);
    }
    if !is_permitted {
        vouch_for_mode(review, mode, decision)?;
    }
    if !review.settings.profile.guards_ranges() {
        return Ok(());
    }
    match range::written_block(meta) {
        Some(block) if !is_permitted => range::refuse_if_chosen(review, block, decision),
        // Filling in the rest would make a part that the creator chose look like our own stamp.
        _ if !is_permitted
            && range::ANNOTATIONS
                .iter()
                .any(|key| meta.annotation(key).is_some()) =>
        {
            Ok(())
        }
        _ if is_enforced(Some(mode)) => range::assign(
            review,
            range::ANNOTATIONS.map(|key| meta.annotation(key)),
            is_for_tenant,
            decision,
        ),
        _ => Ok(()),
    }
}

/// In a rollout, the replica that validates may have another `newNamespaces`. The annotation tells it
/// that a lax mode is ours and not the creator's, and an offer in the ledger proves that.
fn vouch_for_mode(review: &Review, mode: &str, decision: &mut Decision) -> Asked<()> {
    let written = review.new.meta().annotation(names::STAMPED_MODE);
    if mode != review.settings.new_namespaces.as_str() || is_enforced(Some(mode)) {
        if written.is_some() {
            decision
                .patch
                .remove(annotation_pointer(names::STAMPED_MODE));
        }
        return Ok(());
    }
    if written != Some(mode) {
        decision.patch.set_annotation(names::STAMPED_MODE, mode);
    }
    if range::is_stored(review) {
        review.lookups.offer(&mode_claim(review, mode))?;
    }
    Ok(())
}

/// Whether some replica gave the new namespace the mode that it has.
pub(super) fn is_mode_ours(review: &Review) -> Asked<bool> {
    let meta = review.new.meta();
    let Some(mode) = meta.label(names::MODE) else {
        return Ok(false);
    };
    if is_enforced(Some(mode)) || mode == review.settings.new_namespaces.as_str() {
        return Ok(true);
    }
    if meta.annotation(names::STAMPED_MODE) != Some(mode) {
        return Ok(false);
    }
    Ok(!range::is_stored(review) || review.lookups.was_offered(&mode_claim(review, mode))?)
}

/// A generated name isn't known yet when the namespace is mutated, so its prefix stands in.
fn mode_claim(review: &Review, mode: &str) -> Claim {
    let meta = review.new.meta();
    let name = if meta.generate_name.is_empty() {
        &meta.name
    } else {
        &meta.generate_name
    };
    let namespace = ObjectRef::new(Kind::NAMESPACE, "", name);
    Claim::by_object(
        MODE_RULE,
        &format!("{}={mode}", namespace.name()),
        &namespace,
    )
}

fn keep(review: &Review, old: &Metadata, decision: &mut Decision) -> Asked<()> {
    let new = review.new.meta();
    if let (None, Some(kept)) = (new.label(names::MODE), old.label(names::MODE)) {
        decision.patch.set_label(names::MODE, kept);
        let message = format!(
            "the label {} stays {}: it can be changed, but not removed",
            names::MODE,
            quote(kept)
        );
        decision
            .findings
            .push(Finding::warning(MODE, label_pointer(names::MODE), message));
    }
    if !review.settings.profile.guards_ranges() {
        return Ok(());
    }
    for key in range::ANNOTATIONS {
        if let (None, Some(value)) = (new.annotation(key), old.annotation(key)) {
            decision.patch.set_annotation(key, value);
        }
    }
    let becomes_enforced =
        is_enforced(new.label(names::MODE)) && !is_enforced(old.label(names::MODE));
    if becomes_enforced && review.settings.profile.assigns_ranges() {
        let written = range::ANNOTATIONS.map(|key| new.annotation(key).or(old.annotation(key)));
        range::assign(review, written, false, decision)?;
    }
    Ok(())
}

fn is_enforced(label: Option<&str>) -> bool {
    mode_of(label, Mode::Warn) == Mode::Enforce
}
