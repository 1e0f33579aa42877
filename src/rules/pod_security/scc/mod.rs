//! OpenShift's SecurityContextConstraints: the data, the rules, and the choice among them.

mod advice;
pub mod copied;
pub mod evaluation;
mod evaluator;
pub mod mesh;
mod patch;
mod quota;
mod subject;
mod windows;

pub use evaluation::{FieldDefault, Loss, Outcome, Removal};
pub use evaluator::{Admission, Evaluator, NO_USABLE_SCC, REQUIRED_SCC, Refusal};
pub use quota::Quota;
pub use subject::{PERSISTENT_VOLUMES, Place, Subject};
