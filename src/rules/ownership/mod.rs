//! Ownership: an object yields claims, and a write may not add one that another holder has.

mod conflicts;
pub mod eck;
mod hive;
mod keys;

pub use conflicts::{conflict_findings, rule_id};
pub use keys::{claims, range_claims};

use super::{Review, Stop};
use crate::model::Decision;
use crate::object::Kind;

pub fn check(review: &Review, decision: &mut Decision) -> Result<(), Stop> {
    if review.new.kind == Kind::POD {
        return Ok(());
    }
    hive::check_pool_approval(review, decision)?;
    eck::check_scope(review, decision)?;
    Ok(keys::add_new_claims(review, decision)?)
}
