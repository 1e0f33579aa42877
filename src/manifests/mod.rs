//! YAML and JSON as kubectl reads them, with source positions.

mod documents;
pub mod edit;
pub mod insert;
mod json;
pub mod kustomize;
mod node;
mod objects;
mod scalar;
pub mod secrets;
mod settings;
mod source;
pub mod walk;
mod yaml;

pub use documents::{Document, Parsed, split};
pub use node::{Content, Entry, Node};
pub use objects::{Manifest, objects};
pub use settings::read_settings;
pub use source::{Problem, ReadError, SourceFile};

/// The largest file or stream.
pub const MAX_FILE_BYTES: u64 = 256 << 20;
/// The deepest nesting of lists and mappings.
pub const MAX_DEPTH: usize = 200;
