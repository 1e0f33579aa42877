//! OpenShift's SecurityContextConstraints: the data, the rules, and the choice among them.

mod advice;
pub mod copied;
mod judge;
pub mod mesh;
mod patch;
mod quota;
mod subject;
pub mod trial;
mod windows;

pub use judge::{Admission, Judge, Refusal};
pub use quota::Quota;
pub use subject::{PERSISTENT_VOLUMES, Place, Subject};
pub use trial::{Loss, Outcome, Removal, Setting};
