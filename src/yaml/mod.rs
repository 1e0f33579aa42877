//! YAML and JSON as kubectl reads them, with source positions.

mod builder;
mod documents;
pub mod edit;
pub mod emit;
pub mod insert;
mod json;
mod list;
mod node;
mod scalar;
pub mod secrets;
mod source;

pub use documents::{Document, Parsed, split};
pub use list::List;
pub use node::{Content, Entry, Node};
pub use source::{Problem, ReadError, SourceFile};

/// The deepest nesting of lists and mappings.
pub const MAX_DEPTH: usize = 200;
