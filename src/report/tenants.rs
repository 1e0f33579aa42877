//! An audit's summary for each tenant.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{ListedGrant, Outlook, Readiness};
use crate::text::{count, printable};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Tenant<'a> {
    name: &'a str,
    namespaces: Vec<&'a str>,
    /// How many of those are in each mode.
    modes: BTreeMap<&'static str, usize>,
    /// The worst among them.
    enforce: Outlook,
    blocked: usize,
    /// Those that name one of its namespaces.
    grants: usize,
    grants_to_review: usize,
}

pub(super) fn summarise<'a>(
    namespaces: &'a [Readiness],
    grants: &[ListedGrant],
) -> Vec<Tenant<'a>> {
    let mut tenants: BTreeMap<&str, Tenant> = BTreeMap::new();
    let mut tenant_of = BTreeMap::new();
    for namespace in namespaces {
        let Some(name) = namespace.tenant.as_deref() else {
            continue;
        };
        tenant_of.insert(&namespace.name, name);
        let tenant = tenants.entry(name).or_insert_with(|| Tenant {
            name,
            namespaces: Vec::new(),
            modes: BTreeMap::new(),
            enforce: namespace.outlook,
            blocked: 0,
            grants: 0,
            grants_to_review: 0,
        });
        let mode = match namespace.outlook {
            Outlook::Exempt => "exempt",
            _ => namespace.mode.as_str(),
        };
        tenant.namespaces.push(&namespace.name);
        *tenant.modes.entry(mode).or_default() += 1;
        tenant.enforce = tenant.enforce.max(namespace.outlook);
        tenant.blocked += namespace.blocked.len();
    }
    for grant in grants {
        let homes = grant.namespaces.iter().flatten();
        let names: BTreeSet<_> = homes.filter_map(|home| tenant_of.get(home)).collect();
        for name in names {
            tenants.entry(name).and_modify(|tenant| {
                tenant.grants += 1;
                tenant.grants_to_review += usize::from(!grant.marks.is_empty());
            });
        }
    }
    tenants.into_values().collect()
}

pub(super) fn text(tenants: &[Tenant]) -> String {
    let line = |tenant: &Tenant| {
        let modes = tenant.modes.iter();
        let modes: Vec<String> = modes
            .map(|(mode, number)| format!("{number} {mode}"))
            .collect();
        format!(
            "tenant {}: {} ({}), {} blocked, {} ({} to review); at worst: {}\n",
            printable(tenant.name),
            count(tenant.namespaces.len(), "namespace"),
            modes.join(", "),
            tenant.blocked,
            count(tenant.grants, "grant"),
            tenant.grants_to_review,
            serde_json::json!(tenant.enforce)
                .as_str()
                .unwrap_or_default(),
        )
    };
    let gap = (!tenants.is_empty()).then(|| "\n".to_owned());
    tenants.iter().map(line).chain(gap).collect()
}
