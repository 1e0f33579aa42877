//! Two ECK operators whose scopes overlap both reconcile the same Elasticsearch clusters.

mod config_file;
mod scope;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use config_file::scope_in;

use super::conflicts::{ECK_SCOPE, describe_key};
use crate::model::eck::{
    CONFIG_POINTER, Install, OPERATOR_KINDS, OPERATOR_LABELS, OPERATOR_NAME, Operator, Scope,
};
use crate::model::{Action, Claim, Decision, Finding, NewClaim};
use crate::object::{Invalid, Item, Kind, Metadata, view};
use crate::raw_json::RawJson;
use crate::rules::{Access, Asked, Review, Stop};
use crate::text::list;

view! {
    struct WorkloadSpec<'a> {
        template: Option<TemplateMetadata<'a>>,
    }
}

view! {
    struct TemplateMetadata<'a> {
        metadata: Option<Metadata<'a>>,
    }
}

/// `None` unless this is a workload that has ECK's label, on itself or on its pods.
pub fn operator(item: Item) -> Result<Option<Operator>, Invalid> {
    if !OPERATOR_KINDS.contains(&item.kind) {
        return Ok(None);
    }
    let has_label = |meta: &Metadata| {
        OPERATOR_LABELS
            .iter()
            .any(|label| meta.label(label) == Some(OPERATOR_NAME))
    };
    // Every Deployment comes by here, and a search for the word is much quicker than a parse.
    let may_have_it = |spec: &RawJson| spec.get().contains(OPERATOR_NAME);
    let mut is_operator = has_label(item.meta());
    if !is_operator && item.object.fields.get("spec").is_some_and(may_have_it) {
        let template = item.object.field::<WorkloadSpec>("spec")?.template;
        is_operator = template
            .and_then(|template| template.metadata)
            .as_ref()
            .is_some_and(has_label);
    }
    is_operator.then(|| scope::of_workload(item)).transpose()
}

pub(super) fn check_scope(review: &Review, decision: &mut Decision) -> Result<(), Stop> {
    if review.settings.ownership.eck == Action::Off {
        return Ok(());
    }
    let change = if review.new.kind == Kind::CONFIG_MAP {
        config_change(review)?
    } else {
        operator_change(review)?
    };
    let Some((before, after, path)) = change else {
        return Ok(());
    };
    let unknown = after.scopes().find_map(|scope| {
        if let Scope::Unknown(reason) = scope {
            Some(reason)
        } else {
            None
        }
    });
    if let Some(reason) = unknown {
        let message = format!("the operator's scope can't be checked for overlaps: {reason}");
        decision
            .findings
            .push(Finding::warning(ECK_SCOPE, path, message));
    }

    let namespace = review.new.namespace;
    let held = before.claims(namespace);
    let added: Vec<Claim> = after.claims(namespace).difference(&held).cloned().collect();
    // Narrowing from all namespaces gains nothing, though the ledger must learn what is kept.
    let is_narrowed = held.iter().any(Claim::is_wildcard);
    let is_recorded = review.settings.ownership.eck == Action::Deny;
    if !is_narrowed && !added.is_empty() {
        decision
            .findings
            .extend(squatting(review, &added, path)?.map(|finding| finding.error_if(is_recorded)));
    }
    let path = Arc::<str>::from(path);
    let denies = is_recorded && !is_narrowed;
    decision
        .claims
        .extend(added.into_iter().map(|claim| NewClaim {
            claim,
            path: path.clone(),
            is_recorded,
            denies,
        }));
    Ok(())
}

/// The install before and after the write, and where the write says its part.
type Change = Option<(Install, Install, &'static str)>;

fn config_change(review: &Review) -> Result<Change, Stop> {
    // A stored file that can't be read holds nothing that is known, and can still be mended.
    let old = review.old.and_then(|old| scope_in(old).ok()).flatten();
    let new = scope_in(review.new)?;
    if old == new {
        return Ok(None);
    }
    let name = review.new.meta().name.to_string();
    let mut stored = review.lookups.eck(review.new.namespace, &[])?;
    stored
        .operators
        .retain(|_, operator| operator.config_maps().contains(&name));
    stored.configs.remove(&name);
    let with = |scope: Option<Scope>| {
        let mut install = stored.clone();
        install
            .configs
            .extend(scope.map(|scope| (name.clone(), scope)));
        install
    };
    Ok(Some((with(old), with(new), CONFIG_POINTER)))
}

fn operator_change(review: &Review) -> Result<Change, Stop> {
    let Some(new) = operator(review.new)? else {
        return Ok(None);
    };
    let old = review.old.and_then(|old| operator(old).ok()).flatten();
    if old.as_ref() == Some(&new) {
        return Ok(None);
    }
    let mounted: Vec<String> = old
        .iter()
        .chain([&new])
        .flat_map(Operator::config_maps)
        .cloned()
        .collect();
    let mut configs = BTreeMap::new();
    if !mounted.is_empty() {
        configs = review.lookups.eck(review.new.namespace, &mounted)?.configs;
    }
    let install = |operator: Option<Operator>| Install {
        operators: operator
            .map(|operator| ((review.new.reference(), ""), operator))
            .into_iter()
            .collect(),
        configs: configs.clone(),
    };
    Ok(Some((install(old), install(Some(new)), "/spec/template")))
}

/// Only someone who may update Elasticsearch resources in a namespace can claim it.
fn squatting(review: &Review, added: &[Claim], path: &str) -> Asked<Option<Finding>> {
    if review.requester_may(Access::UpdateElasticsearch(None))? {
        return Ok(None);
    }
    let access = |claim: &Claim| {
        Access::UpdateElasticsearch((!claim.is_wildcard()).then(|| claim.key.to_string()))
    };
    let answers = review
        .lookups
        .allowed(&added.iter().map(access).collect::<Vec<_>>())?;
    let refused: Vec<String> = added
        .iter()
        .zip(answers)
        .filter(|(_, may)| !may)
        .map(|(claim, _)| describe_key(claim))
        .collect();
    Ok((!refused.is_empty()).then(|| {
        let message = format!(
            "the operator would manage {}, where you may not update Elasticsearch resources",
            list(refused)
        );
        Finding::error(ECK_SCOPE, path, message).help("limit its scope to your own namespaces")
    }))
}
