//! OpenShift's SecurityContextConstraints: the data, the rules, and the choice among them.

mod advice;
mod constraints;
mod copied;
mod judge;
mod mesh;
mod patch;
mod quota;
mod ranges;
pub mod rules;
mod score;
mod subject;
mod trial;
mod windows;

pub use advice::GrantNeeded;
pub use constraints::Scc;
pub use judge::{Admission, Judge, Refusal};
pub use quota::Quota;
pub use ranges::{Block, IdRange, Ranges};
pub use subject::{Place, Subject};
pub use trial::{Loss, Outcome, Removal, Setting};
