//! OpenShift's SecurityContextConstraints: the data, the rules, and the choice among them.

mod advice;
pub mod copied;
pub mod evaluation;
mod evaluator;
pub mod mesh;
mod mounts;
mod openshift;
mod patch;
mod proposal;
mod quota;
mod subject;
mod target;
mod windows;

pub use evaluation::{FieldDefault, Loss, Outcome, Removal};
pub use evaluator::{Admission, Evaluator, NO_USABLE_SCC, REQUIRED_SCC, Refusal};
pub use mounts::Mounts;
pub use proposal::{Proposal, Reach, Releases};
pub use quota::Quota;
pub use subject::{PERSISTENT_VOLUMES, Place, Subject};
pub use target::{Target, has_release_placeholder};
