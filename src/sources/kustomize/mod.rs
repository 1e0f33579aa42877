//! What kustomization files say of the files around them.

mod graph;
pub(super) mod names;
mod roles;
pub(super) mod syntax;

pub(super) use graph::Graph;
pub use roles::{Kustomizations, Role};
