//! Two ECK operators whose scopes overlap both reconcile the same Elasticsearch clusters.

mod scope;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use scope::{Operator, Scope};

use super::{ANY_KEY, Claim, NewClaim};
use crate::config::{Action, Config};
use crate::facts::ObjectRef;
use crate::policy::view::{Invalid, Kind};
use crate::policy::{Access, Asked, Decision, Finding, Item, Review, Stop, catalog};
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

#[derive(Clone, Debug, Default)]
pub struct Install {
    /// By workload and by the label that makes it an operator, as each label has its own watch.
    pub operators: BTreeMap<(ObjectRef, &'static str), Operator>,
    pub config: Option<Scope>,
}

impl Install {
    fn scopes(&self) -> impl Iterator<Item = &Scope> {
        self.operators.values().map(|operator| match operator {
            Operator::Own(scope) => scope,
            Operator::FromConfigMap => self.config.as_ref().unwrap_or(&scope::NO_CONFIG_MAP),
        })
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

pub fn is_config_map(config: &Config, item: Item) -> bool {
    item.kind == Kind::CONFIG_MAP && item.meta().name == *config.ownership.eck_config_map
}

/// The label that makes this workload an operator.
pub fn operator_label(item: Item) -> Option<&'static str> {
    let labels = OPERATOR_LABELS.into_iter().filter(|_| OPERATOR_KINDS.contains(&item.kind));
    labels.into_iter().find(|label| item.meta().label(label) == Some(OPERATOR_NAME))
}

pub(super) fn review(review: &Review, decision: &mut Decision) -> Result<(), Stop> {
    if review.config.ownership.eck == Action::Off {
        return Ok(());
    }
    let change =
        if is_config_map(review.config, review.new) { config_change(review)? } else { operator_change(review)? };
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
    let (old, new) = (review.old.map(Scope::of_config_map).transpose()?, Some(Scope::of_config_map(review.new)?));
    if old == new {
        return Ok(None);
    }
    let mut operators = review.lookups.eck(review.new.namespace)?.operators;
    operators.retain(|_, operator| *operator == Operator::FromConfigMap);
    Ok(Some((
        Install { operators: operators.clone(), config: old },
        Install { operators, config: new },
        "/data/eck.yaml",
    )))
}

fn operator_change(review: &Review) -> Result<Change, Stop> {
    let read = |item: Item| -> Result<Option<Operator>, Invalid> {
        operator_label(item).map(|_| Operator::of_workload(review.config, item)).transpose()
    };
    let Some(new) = read(review.new)? else { return Ok(None) };
    let old = review.old.map(read).transpose()?.flatten();
    if old.as_ref() == Some(&new) {
        return Ok(None);
    }
    let needs_config = old.iter().chain([&new]).any(|operator| *operator == Operator::FromConfigMap);
    let config = if needs_config { review.lookups.eck(review.new.namespace)?.config } else { None };
    let install = |operator: Option<Operator>| Install {
        operators: operator.map(|operator| ((review.new.reference(), ""), operator)).into_iter().collect(),
        config: config.clone(),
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
