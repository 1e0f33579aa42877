//! Finds and reads manifests: files, folders and standard input.

pub mod inputs;
pub mod kustomize;
mod objects;
pub mod walk;

pub use objects::{Manifest, objects};
