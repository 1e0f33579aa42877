//! Ownership: an object yields claims, and a write may not add one that another holder has.

mod conflicts;
pub(super) mod data_rules;
pub mod eck;
mod hive;
mod keys;

pub use conflicts::{RANGE, conflict_findings, describe_holder, rule_id};
pub use keys::{claims, range_claims};

use super::{Review, Stop};
use crate::model::{Decision, Rule};
use crate::object::Kind;

/// The rules of this module that are code, and not data.
pub(super) const RULES: &[&Rule] = &[RANGE, conflicts::ECK_SCOPE, hive::POOL_APPROVAL];

pub fn check(review: &Review, decision: &mut Decision) -> Result<(), Stop> {
    if review.new.kind == Kind::POD {
        return Ok(());
    }
    hive::check_pool_approval(review, decision)?;
    eck::check_scope(review, decision)?;
    Ok(keys::add_new_claims(review, decision)?)
}
