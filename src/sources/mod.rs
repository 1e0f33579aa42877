//! Finds and reads manifests: files, folders, standard input, charts and Kustomizations.

mod actions;
pub mod chart;
pub mod chart_folders;
mod complaint;
mod embedded;
mod file;
pub mod flux;
mod ignored;
pub mod inputs;
pub mod kustomize;
mod layers;
mod likeness;
mod objects;
mod outline;
mod overlay;
pub mod paths;
mod pod_settings;
pub mod render;
pub mod repository;
pub mod templates;
pub mod trace;
pub mod walk;

pub use file::read_file;
pub use objects::{Header, Manifest, objects, objects_in_item};
