//! Two ECK operators whose scopes overlap both reconcile the same Elasticsearch clusters.

mod config_file;
mod scope;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use config_file::{FILE as CONFIG_FILE, scope_in};
pub use scope::{Operator, Scope};

use crate::model::{ANY_KEY, Action, Claim, Decision, Finding, Item, NewClaim};
use crate::object::{Invalid, Kind, Metadata, ObjectRef, view};
use crate::rules::{Access, Asked, Review, Stop, catalog};
use crate::text::list;

pub const RULE: &str = "eck-operator-scope";

/// An operator and its ConfigMap are each judged by the other, so their writes take turns. Under
/// this rule, the write whose turn it is reserves its namespace until it has landed.
pub const TURN_RULE: &str = "eck-turn";

/// The holder of a scope: all the operators of one namespace, together with their ConfigMap.
pub const INSTALL: Kind = Kind::new("", "ECK");

pub const OPERATOR_KINDS: [Kind; 2] = [Kind::STATEFUL_SET, Kind::DEPLOYMENT];
pub const OPERATOR_LABELS: [&str; 2] = ["app.kubernetes.io/name", "control-plane"];
pub const OPERATOR_NAME: &str = "elastic-operator";

/// The label selectors that find operators. OLM has ECK's label only on the pod template, which no
/// selector can see, so all of OLM's workloads are looked at.
pub const OPERATOR_SELECTORS: [&str; 3] =
    ["app.kubernetes.io/name=elastic-operator", "control-plane=elastic-operator", "olm.owner"];

#[derive(Clone, Debug, Default)]
pub struct Install {
    /// By workload and by the selector that found it, as each selector has its own watch.
    pub operators: BTreeMap<(ObjectRef, &'static str), Operator>,
    /// What the `eck.yaml` of each ConfigMap says, by that ConfigMap's name.
    pub configs: BTreeMap<String, Scope>,
}

impl Install {
    fn scopes(&self) -> impl Iterator<Item = &Scope> {
        self.operators.values().map(|operator| match operator {
            Operator::Own(scope) => scope,
            Operator::FromConfigMap(names) => {
                names.iter().find_map(|name| self.configs.get(name)).unwrap_or(&scope::NO_CONFIG_MAP)
            }
        })
    }

    /// The names of the ConfigMaps that its operators mount.
    pub fn config_maps(&self) -> BTreeSet<String> {
        self.operators.values().flat_map(Operator::config_maps).cloned().collect()
    }

    pub fn claims(&self, namespace: &str) -> BTreeSet<Claim> {
        let install = ObjectRef::new(INSTALL, namespace, "");
        let keys = self.scopes().flat_map(|scope| match scope {
            Scope::Unknown(_) => Vec::new(),
            Scope::Namespaces(names) if names.is_empty() => vec![ANY_KEY],
            Scope::Namespaces(names) => names.iter().map(String::as_str).chain([namespace]).collect(),
        });
        keys.map(|key| Claim::by_object(RULE, key, &install)).collect()
    }
}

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
    let has_label = |meta: &Metadata| OPERATOR_LABELS.iter().any(|label| meta.label(label) == Some(OPERATOR_NAME));
    // Every Deployment comes by here, and a search for the word is much quicker than a parse.
    let may_have_it = |spec: &&serde_json::value::RawValue| spec.get().contains(OPERATOR_NAME);
    let mut is_operator = has_label(item.meta());
    if !is_operator && item.object.fields.get("spec").is_some_and(may_have_it) {
        let template = item.object.field::<WorkloadSpec>("spec")?.template;
        is_operator = template.and_then(|template| template.metadata).as_ref().is_some_and(has_label);
    }
    is_operator.then(|| Operator::of_workload(item)).transpose()
}

pub(super) fn review(review: &Review, decision: &mut Decision) -> Result<(), Stop> {
    if review.config.ownership.eck == Action::Off {
        return Ok(());
    }
    let change = if review.new.kind == Kind::CONFIG_MAP { config_change(review)? } else { operator_change(review)? };
    let Some((before, after, path)) = change else { return Ok(()) };
    let unknown = after.scopes().find_map(|scope| if let Scope::Unknown(reason) = scope { Some(reason) } else { None });
    if let Some(reason) = unknown {
        let message = format!("the operator's scope can't be checked for overlaps: {reason}");
        decision.findings.push(Finding::warning(catalog::ECK_SCOPE, path, message));
    }

    let namespace = review.new.namespace;
    let held = before.claims(namespace);
    let added: Vec<Claim> = after.claims(namespace).difference(&held).cloned().collect();
    // Narrowing from all namespaces gains nothing, though the ledger must learn what is kept.
    let is_narrowed = held.iter().any(Claim::is_wildcard);
    let is_recorded = review.config.ownership.eck == Action::Deny;
    if !is_narrowed && !added.is_empty() {
        decision.findings.extend(squatting(review, &added, path)?.map(|finding| finding.error_if(is_recorded)));
    }
    let (path, denies) = (Arc::<str>::from(path), is_recorded && !is_narrowed);
    decision.claims.extend(added.into_iter().map(|claim| NewClaim { claim, path: path.clone(), is_recorded, denies }));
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
    stored.operators.retain(|_, operator| operator.config_maps().contains(&name));
    stored.configs.remove(&name);
    let with = |scope: Option<Scope>| {
        let mut install = stored.clone();
        install.configs.extend(scope.map(|scope| (name.clone(), scope)));
        install
    };
    Ok(Some((with(old), with(new), config_file::POINTER)))
}

fn operator_change(review: &Review) -> Result<Change, Stop> {
    let Some(new) = operator(review.new)? else { return Ok(None) };
    let old = review.old.and_then(|old| operator(old).ok()).flatten();
    if old.as_ref() == Some(&new) {
        return Ok(None);
    }
    let mounted: Vec<String> = old.iter().chain([&new]).flat_map(Operator::config_maps).cloned().collect();
    let mut configs = BTreeMap::new();
    if !mounted.is_empty() {
        configs = review.lookups.eck(review.new.namespace, &mounted)?.configs;
    }
    let install = |operator: Option<Operator>| Install {
        operators: operator.map(|operator| ((review.new.reference(), ""), operator)).into_iter().collect(),
        configs: configs.clone(),
    };
    Ok(Some((install(old), install(Some(new)), "/spec/template")))
}

/// Only someone who may update Elasticsearch resources in a namespace can claim it.
fn squatting(review: &Review, added: &[Claim], path: &str) -> Asked<Option<Finding>> {
    if review.requester_may(Access::UpdateElasticsearch(None))? {
        return Ok(None);
    }
    let access = |claim: &Claim| Access::UpdateElasticsearch((!claim.is_wildcard()).then(|| claim.key.to_string()));
    let answers = review.lookups.allowed(&added.iter().map(access).collect::<Vec<_>>())?;
    let refused: Vec<String> =
        added.iter().zip(answers).filter(|(_, may)| !may).map(|(claim, _)| claim.describe_key()).collect();
    Ok((!refused.is_empty()).then(|| {
        let message =
            format!("the operator would manage {}, where you may not update Elasticsearch resources", list(refused));
        Finding::error(catalog::ECK_SCOPE, path, message).help("limit its scope to your own namespaces")
    }))
}
