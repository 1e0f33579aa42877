//! One evaluation behind admission, `check`, `fix` and `audit`.

mod admission;
mod apply;
mod embedded;
mod explain;
pub mod grants;
mod keeping;
mod learn;
mod offline;
mod pin;
mod proposals;
mod repair;
mod revisions;
mod start;
mod survey;
mod workloads;

pub use admission::decide;
pub use apply::{Applied, Manifest};
pub use embedded::embedded_pods;
pub use explain::{Attempt, AttemptResult, Field, NextPod, StoredPod, in_words, next_pods};
pub use keeping::Keeping;
pub use learn::read_fact;
pub use offline::Offline;
pub use pin::{Pin, Pins};
pub use proposals::Proposals;
pub use repair::{Repair, repair, unused_uid};
pub use start::{
    Start, answers_for_start, controlling_workload, image_names, needed_uids, predict_start,
};
pub use survey::{Assessment, Survey};
