//! Which pods need each grant, and which grants could go or be narrower.
//!
//! All of the advice can be followed at once. A pod keeps the grant that admits it now, unless it would
//! get the very same fields with none, and so revoking all the others changes nothing for it.

mod narrower;
mod review;
mod usage;

use std::sync::Arc;

pub use review::{Mark, NeededBy, Review, Sight};
pub use usage::{Need, Usage};

use crate::object::ObjectRef;

/// Something that lets pods use more than the SCCs that are open to all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// An object or an entry of the config, by its name.
    Grant(Arc<str>),
    Binding(ObjectRef),
    /// The `users` and `groups` of this SCC.
    Scc(Arc<str>),
}
