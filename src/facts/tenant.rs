//! Where a namespace's tenant comes from: our own label, Capsule's, or an HNC tree.

use crate::model::names;
use crate::object::Metadata;
use crate::settings::Tenancy;
use crate::text::quote;

/// The value of each managed label, in the config's order, or how the sources disagree.
pub fn managed_values(
    namespace: &Metadata,
    tenancy: &Tenancy,
) -> Result<Vec<Option<Box<str>>>, String> {
    let copied = tenancy.copy_labels.iter().map(|key| namespace.label(key));
    Ok(std::iter::once(tenant(namespace, tenancy)?)
        .chain(copied)
        .map(|value| value.map(Box::from))
        .collect())
}

fn tenant<'a>(namespace: &'a Metadata, tenancy: &Tenancy) -> Result<Option<&'a str>, String> {
    let of_capsule = if tenancy.capsule {
        namespace.label(names::CAPSULE_TENANT)
    } else {
        None
    };
    let sources = [
        (names::TENANT, namespace.label(names::TENANT)),
        (names::CAPSULE_TENANT, of_capsule),
        (
            "the HNC tree",
            tenancy
                .hnc_root
                .as_deref()
                .and_then(|root| hnc_tenant(namespace, root)),
        ),
    ];
    let mut named = sources
        .into_iter()
        .filter_map(|(source, tenant)| Some((source, tenant.filter(|t| !t.is_empty())?)));
    let Some((first_source, first)) = named.next() else {
        return Ok(None);
    };
    match named.find(|(_, tenant)| *tenant != first) {
        None => Ok(Some(first)),
        Some((source, other)) => Err(format!(
            "{first_source} says {}, but {source} says {}",
            quote(first),
            quote(other)
        )),
    }
}

/// The ancestor one step below the root. Names are never split: a dash means nothing.
fn hnc_tenant<'a>(namespace: &'a Metadata, root: &str) -> Option<&'a str> {
    let ancestors = || {
        namespace.label_entries().filter_map(|(key, depth)| {
            Some((
                key.strip_suffix(names::HNC_DEPTH_SUFFIX)?,
                depth.parse::<u32>().ok()?,
            ))
        })
    };
    let wanted = ancestors()
        .find(|(name, _)| *name == root)?
        .1
        .checked_sub(1)?;
    ancestors()
        .find(|(_, depth)| *depth == wanted)
        .map(|(name, _)| name)
}

/// Whether a label decides the tenant or is copied, so that the namespace guard protects it.
pub fn is_source(key: &str, tenancy: &Tenancy) -> bool {
    tenancy.managed_labels().any(|managed| managed == key)
        || (tenancy.capsule && key == names::CAPSULE_TENANT)
        || (tenancy.hnc_root.is_some() && key.ends_with(names::HNC_DEPTH_SUFFIX))
}
