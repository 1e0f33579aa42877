//! Only cluster-wide administrators may change a namespace's mode, tenant, copied labels or range.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{GUARD, GUARD_HELP, excused, range, stamp};
use crate::facts::{Namespace, tenant};
use crate::model::{Decision, Finding, Mode, NewClaim, Ranges, names};
use crate::object::{Item, Metadata, annotation_pointer, label_pointer};
use crate::rules::{Access, Asked, Review, ownership, tenancy};
use crate::text::quote;

pub(super) fn check(review: &Review, decision: &mut Decision) -> Asked<()> {
    let new = review.new.meta();
    let old = Metadata::or_empty(review.old.map(Item::meta));
    let is_guarded =
        |key: &&str| *key == names::MODE || tenant::is_source(key, &review.settings.tenancy);
    let labels = new.label_keys().chain(old.label_keys()).filter(is_guarded);
    let mut labels: BTreeSet<&str> = labels
        .filter(|key| new.label(key) != old.label(key))
        .collect();
    let is_guarded = |key: &&str| {
        key.starts_with(names::RANGE_PREFIX) && review.settings.profile.guards_ranges()
    };
    let annotations = new
        .annotation_keys()
        .chain(old.annotation_keys())
        .filter(is_guarded);
    let mut annotations: BTreeSet<&str> = annotations
        .filter(|key| new.annotation(key) != old.annotation(key))
        .collect();

    let is_stamped = review.old.is_none() && !review.settings.profile.is_scoped();
    decision
        .findings
        .extend(bad_mode(new, labels.contains(names::MODE), is_stamped));
    if !annotations.is_empty() {
        decision.findings.extend(bad_range(new));
    }
    if !labels.is_empty()
        && let Err(problem) = tenant::managed_values(new, &review.settings.tenancy)
    {
        decision
            .findings
            .push(tenancy::unclear_tenant(&new.name, &problem).error_if(false));
    }
    if labels.is_empty() && annotations.is_empty() {
        return Ok(());
    }

    let is_permitted = review.requester_may(Access::ManageNamespaces)?;
    if !is_permitted {
        if is_stamped {
            excuse_stamp(review, &mut labels, &mut annotations)?;
            excused::remove_capsules(review, &mut labels)?;
        }
        excused::remove_ranchers(review, &mut labels);
        let labels = labels
            .into_iter()
            .map(|key| ("label", key, label_pointer(key)));
        let annotations = annotations
            .into_iter()
            .map(|key| ("annotation", key, annotation_pointer(key)));
        decision
            .findings
            .extend(labels.chain(annotations).map(|(sort, key, path)| {
                let message = format!(
                    "only a cluster administrator may set, change or remove the {sort} {}",
                    quote(key)
                );
                Finding::error(GUARD, path, message).help(GUARD_HELP)
            }));
    }

    // An administrator's own range is respected, even where it is shared.
    let held = review
        .old
        .map(|old| ownership::range_claims(review.settings, old))
        .unwrap_or_default();
    let added = ownership::range_claims(review.settings, review.new)
        .into_iter()
        .filter(|claim| !held.contains(claim));
    let path: Arc<str> = annotation_pointer(names::UID_RANGE).into();
    decision.claims.extend(added.map(|claim| NewClaim {
        claim,
        path: path.clone(),
        is_recorded: true,
        denies: !is_permitted,
    }));

    warn_of_enforcing(review, decision)
}

/// In a scoped install, `/validate` hears only from those without the permission.
pub(super) fn advise_scoped(review: &Review, decision: &mut Decision) -> Asked<()> {
    let new = review.new.meta();
    let is_changed = review
        .old
        .is_none_or(|old| old.meta().label(names::MODE) != new.label(names::MODE));
    decision.findings.extend(bad_mode(new, is_changed, false));
    if new.label(names::MODE).is_some() {
        warn_of_enforcing(review, decision)
    } else {
        Ok(())
    }
}

fn warn_of_enforcing(review: &Review, decision: &mut Decision) -> Asked<()> {
    let namespace = Namespace::new(review.new.meta(), review.facts);
    let was_enforced = review
        .old
        .is_none_or(|old| Namespace::new(old.meta(), review.facts).mode == Mode::Enforce);
    // `tenure adopt` has just made a survey of its own.
    let is_adopted = review.old.is_some_and(|old| {
        old.meta().annotation(names::ADOPTED) != review.new.meta().annotation(names::ADOPTED)
    }) && namespace.is_newly_adopted(review.facts.clock);
    if namespace.mode == Mode::Enforce && !was_enforced && !is_adopted && decision.is_allowed() {
        decision
            .findings
            .extend(review.lookups.survey(&Arc::new(namespace))?);
    }
    Ok(())
}

fn bad_range(namespace: &Metadata) -> Option<Finding> {
    let path = "/metadata/annotations";
    match Ranges::read(namespace, None) {
        Err(problem) => Some(Finding::error(ownership::RANGE, path, problem)),
        Ok(ranges) if ranges.holds_root() => Some(Finding::warning(
            ownership::RANGE,
            path,
            "the range holds 0, which no pod gets or may use through it",
        )),
        Ok(_) => None,
    }
}

fn bad_mode(namespace: &Metadata, is_changed: bool, is_required: bool) -> Option<Finding> {
    let message = match namespace.label(names::MODE) {
        None if is_required => format!("a new namespace needs the label {}", names::MODE),
        Some(mode) if is_changed && Mode::parse(mode).is_none() => {
            format!("{} is no value for {}", quote(mode), names::MODE)
        }
        _ => return None,
    };
    Some(
        Finding::error(stamp::MODE, label_pointer(names::MODE), message)
            .help("set it to enforce, warn or off"),
    )
}

/// Our own stamp arrives under the creator's name, so exactly that much needs no permission.
fn excuse_stamp(
    review: &Review,
    labels: &mut BTreeSet<&str>,
    annotations: &mut BTreeSet<&str>,
) -> Asked<()> {
    let new = review.new.meta();
    let is_enforced = new.label(names::MODE) == Some(Mode::Enforce.as_str());
    if stamp::is_mode_ours(review)? {
        labels.remove(names::MODE);
    }
    // `/mutate` has seen to it that the creator didn't choose the block.
    if range::written_block(new).is_some() {
        annotations.retain(|key| !range::ANNOTATIONS.contains(key));
    } else if is_enforced && review.settings.profile.assigns_ranges() {
        annotations.insert(names::UID_RANGE);
    }
    Ok(())
}
