//! What one object adds to the facts. Reading it is the slow part, and needs no lock on them.

use std::collections::BTreeSet;

use super::{Binding, Role};
use crate::model::grant::Grant;
use crate::model::{Claim, Scc, eck};
use crate::object::Metadata;

pub enum Fact<'a> {
    Namespace(&'a Metadata<'a>),
    Scc(Box<Scc>),
    Role(Role),
    Binding(Binding),
    Grant(Box<Grant>),
    Claims(BTreeSet<Claim>),
    /// With the selector that found it.
    EckOperator(&'static str, eck::Operator),
    EckConfig(eck::Scope),
    /// The object is not, or no longer, what its feed is about.
    Nothing,
}
