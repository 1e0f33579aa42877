//! What one object adds to the facts. Reading it is the slow part, and needs no lock on them.

use std::collections::BTreeSet;

use super::Feed;
use super::grants::{Binding, Role};
use crate::model::{Claim, Item, Scc};
use crate::object::{Invalid, Metadata, parse};
use crate::rules::ownership::{self, eck};
use crate::settings::Config;

pub enum Fact<'a> {
    Namespace(&'a Metadata<'a>),
    Scc(Box<Scc>),
    Role(Role),
    Binding(Binding),
    Claims(BTreeSet<Claim>),
    /// With the selector that found it.
    EckOperator(&'static str, eck::Operator),
    EckConfig(eck::Scope),
    /// The object is not, or no longer, what its feed is about.
    Nothing,
}

impl<'a> Fact<'a> {
    pub fn read(config: &Config, feed: Feed, item: Item<'a>) -> Result<Self, Invalid> {
        Ok(match feed {
            Feed::Namespaces => Self::Namespace(item.meta()),
            Feed::Sccs => Self::Scc(parse(&item.object.to_json(), "")?),
            Feed::Roles => Self::Role(Role::read(item)?),
            Feed::Bindings => Self::Binding(Binding::read(item)?),
            Feed::Claims => Self::Claims(ownership::claims(config, item)?),
            Feed::EckOperators(selector) => {
                eck::operator(item)?.map_or(Self::Nothing, |operator| Self::EckOperator(selector, operator))
            }
            Feed::EckConfigs => eck::scope_in(item)?.map_or(Self::Nothing, Self::EckConfig),
        })
    }
}
