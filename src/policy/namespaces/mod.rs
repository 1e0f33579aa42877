//! Writes to Namespace objects: stamping new ones, and guarding what tenants must not change.

mod guard;
mod stamp;

use super::{Decision, Phase, Review, Stop};

pub(super) fn review(review: &Review, decision: &mut Decision) -> Result<(), Stop> {
    // A scoped install stamps no new namespace, and knows none outside its list.
    let (is_scoped, is_exempt) = (review.config.is_scoped(), is_exempt(review));
    match review.phase {
        _ if review.facts.assumptions.is_stock || (is_scoped && is_exempt) => {}
        Phase::Mutate if is_exempt || (is_scoped && review.old.is_none()) => {}
        Phase::Mutate if is_scoped => {
            stamp::review(review, decision)?;
            guard::advise_scoped(review, decision)?;
        }
        Phase::Mutate => stamp::review(review, decision)?,
        Phase::Validate if is_exempt => guard::review_exempt(review, decision)?,
        Phase::Validate => guard::review(review, decision)?,
    }
    Ok(())
}

/// By `metadata.name` alone: with `generateName`, the name label can be forged.
fn is_exempt(review: &Review) -> bool {
    review.config.is_exempt(&review.new.meta().name)
}
