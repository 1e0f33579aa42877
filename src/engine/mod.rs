//! One evaluation behind admission, `check`, `fix` and `audit`.

mod offline;
pub mod readiness;

pub use offline::{KEPT_KINDS, Offline};
