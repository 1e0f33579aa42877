//! OpenShift's SecurityContextConstraints: the data, the rules, and the choice among them.

mod advice;
mod constraints;
mod judge;
mod patch;
mod ranges;
pub mod rules;
mod score;
mod subject;
mod trial;

pub use advice::GrantNeeded;
pub use constraints::Scc;
pub use judge::{Admission, Judge, Refusal};
pub use ranges::{Block, IdRange, Ranges};
pub use subject::{Place, Subject};
pub use trial::{Outcome, Removal};
