//! Finds and reads manifests: files, folders, standard input, charts and Kustomizations.

pub mod chart;
mod complaint;
mod embedded;
mod file;
pub mod flux;
mod ignored;
pub mod inputs;
pub mod kustomize;
mod objects;
mod outline;
pub mod paths;
pub mod render;
pub mod repository;
pub mod trace;
pub mod walk;

pub use file::read_file;
pub use objects::{Header, Manifest, objects, objects_in_item};
