//! Reads objects into the facts, alike from watches and from files.

use crate::facts::{Binding, Fact, Facts, Role};
use crate::model::formats::is_dns_subdomain;
use crate::model::grant::Grant;
use crate::object::{Invalid, Item, parse};
use crate::rules::ownership::{self, eck};
use crate::settings::{Feed, Settings, read_grant_spec};

/// This is the slow part, and needs no lock on the facts.
pub fn read_fact<'a>(settings: &Settings, feed: Feed, item: Item<'a>) -> Result<Fact<'a>, Invalid> {
    Ok(match feed {
        Feed::Namespaces => Fact::Namespace(item.meta()),
        Feed::Sccs => Fact::Scc(parse(&item.object.to_json(), "")?),
        Feed::Roles => Fact::Role(Role::read(item)?),
        Feed::Bindings => Fact::Binding(Binding::read(item)?),
        Feed::Grants => {
            let name = item.meta().name.as_str();
            if !is_dns_subdomain(name) {
                return Err(Invalid::new(
                    "/metadata/name",
                    "a Grant needs a name that Kubernetes allows",
                ));
            }
            let spec = read_grant_spec(item.object.tree("spec")?)?;
            Fact::Grant(Box::new(Grant::new(name, spec)))
        }
        Feed::Claims => Fact::Claims(ownership::claims(settings, item)?),
        Feed::EckOperators(selector) => eck::operator(item)?.map_or(Fact::Nothing, |operator| {
            Fact::EckOperator(selector, operator)
        }),
        Feed::EckConfigs => eck::scope_in(item)?.map_or(Fact::Nothing, Fact::EckConfig),
    })
}

/// Adds or replaces an object.
pub(super) fn learn(facts: &mut Facts, feed: Feed, item: Item) -> Result<(), Invalid> {
    let fact = read_fact(&facts.settings, feed, item);
    let fact =
        fact.inspect_err(|invalid| facts.mark_unreadable(feed, item.reference(), invalid))?;
    facts.insert(feed, item.reference(), fact);
    Ok(())
}
