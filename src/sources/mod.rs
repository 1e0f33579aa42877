//! Finds and reads manifests: files, folders and standard input.

mod file;
pub mod inputs;
pub mod kustomize;
mod objects;
pub mod walk;

pub use file::read_file;
pub use objects::{Header, Manifest, objects, objects_in_item};
