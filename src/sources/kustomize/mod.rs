//! What kustomization files say of the files around them.

mod graph;
pub(super) mod names;
mod roles;
pub(super) mod syntax;

pub use graph::Graph;
pub use roles::{FLUX_GROUP, Kustomizations, Role};
