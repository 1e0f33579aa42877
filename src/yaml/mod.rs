//! YAML and JSON as kubectl reads them, with source positions.

mod builder;
mod documents;
pub mod edit;
pub mod insert;
mod json;
mod node;
mod scalar;
pub mod secrets;
mod source;

pub use documents::{Document, Parsed, split};
pub use node::{Content, Entry, Node};
pub use source::{Problem, ReadError, SourceFile};

/// The largest file or stream.
pub const MAX_FILE_BYTES: u64 = 256 << 20;
/// The deepest nesting of lists and mappings.
pub const MAX_DEPTH: usize = 200;
