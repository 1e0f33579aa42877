//! Holds a request's new claims against the cluster, and reads who really holds what.

use std::sync::Arc;

use tokio::time::Instant;

use super::feeds::eck_subscriptions;
use super::ledger::{Failure, Ledger, Revision, Truth, Write};
use super::{Cluster, LedgerStore};
use crate::config::Resource;
use crate::facts::{Facts, KEPT_KINDS, ObjectRef, Origin};
use crate::policy::ownership::{self, NewClaim, conflict_findings, eck};
use crate::policy::view::{Invalid, Kind, Object};
use crate::policy::{Decision, Finding, Item, Request, catalog};

/// What the ledger needs to know of a request, kept beyond the life of its parsed body.
pub struct Reservation {
    pub(super) target: ObjectRef,
    uid: String,
    base: Option<String>,
    pub(super) is_dry_run: bool,
}

impl Reservation {
    pub fn of(request: &Request) -> Result<Self, Invalid> {
        let (new, old) = (request.item(request.object.as_ref(), "object")?, request.old_object.as_ref());
        Ok(Self {
            target: new.reference(),
            uid: old.unwrap_or(new.object).meta().uid.to_string(),
            base: old.map(|old| old.meta().resource_version.to_string()),
            is_dry_run: request.is_dry_run,
        })
    }

    /// Each one can be released apart from the others.
    pub(super) fn write(&self) -> Write {
        Write::new(self.target.clone(), &self.uid, self.base.as_deref())
    }
}

impl Cluster {
    /// Adds a finding for each conflict. If the decision still stands, its keys are reserved.
    pub async fn reserve(
        &self,
        ledger: &Arc<Ledger<LedgerStore>>,
        reservation: &Reservation,
        decision: &mut Decision,
        deadline: Instant,
    ) {
        let stands = decision.is_allowed();
        let (recorded, others): (Vec<NewClaim>, _) =
            decision.claims.drain(..).partition(|new| new.is_recorded && stands);
        let mut conflicts = self.facts.read().owners.conflicts(&others);
        let reserved = match self.blind_spot(&recorded) {
            Some(failure) => Err(failure),
            None => ledger.reserve(&recorded, reservation.write(), reservation.is_dry_run, deadline).await,
        };
        match reserved {
            Ok(found) => conflicts.extend(found),
            Err(failure) => {
                tracing::warn!(?failure, "can't reserve a key");
                // Those who are only warned of a conflict are only warned of this too.
                let denies = recorded.iter().any(|new| new.denies || &*new.claim.rule == ownership::RANGE_RULE);
                decision.findings.push(Finding::error(catalog::UNAVAILABLE, "", failure.to_string()).error_if(denies));
            }
        }
        decision.findings.extend(conflict_findings(&conflicts));
    }

    /// A list that is forbidden, or has never worked, is not an empty one.
    fn blind_spot(&self, claims: &[NewClaim]) -> Option<Failure> {
        let unlisted = self
            .watches
            .iter()
            .filter(|(_, health)| health.is_forbidden() || !health.has_listed())
            .map(|(feed, _)| &feed.selection.resource);
        let mut at_stake = unlisted.filter(|resource| {
            let kind = resource.kind();
            let is_eck = kind == Kind::CONFIG_MAP || eck::OPERATOR_KINDS.contains(&kind);
            claims.iter().any(|NewClaim { claim, .. }| {
                claim.object.kind() == kind
                    || (is_eck && claim.has_wildcards())
                    || self.config.ownership.sources_of(kind).any(|(rule, _)| rule.name == claim.rule)
            })
        });
        at_stake.next().map(|resource| Failure::Unlisted(resource.to_string()))
    }

    /// A consistent read. `None` also for a kind that no rule reads any longer.
    pub(super) async fn get(&self, object: &ObjectRef) -> anyhow::Result<Option<String>> {
        let kind = object.kind();
        let source = self.config.ownership.sources_of(kind).next().map(|(_, source)| source.resource());
        let is_builtin = kind == Kind::CONFIG_MAP || KEPT_KINDS.contains(&kind) || eck::OPERATOR_KINDS.contains(&kind);
        match source.or_else(|| is_builtin.then(|| Resource::builtin(kind))) {
            Some(resource) if self.can_reach(object.namespace()) => {
                self.api.get(&resource, object.namespace(), object.name()).await
            }
            _ => Ok(None),
        }
    }

    /// The ledger of a scoped install may name a namespace that has since left its list.
    fn can_reach(&self, namespace: &str) -> bool {
        !(self.config.is_scoped() && self.config.is_exempt(namespace))
    }

    pub(super) async fn read_truth(&self, object: &ObjectRef) -> anyhow::Result<Truth> {
        if object.kind() == eck::INSTALL {
            let claims = self.read_eck(object.namespace()).await?.claims(object.namespace());
            return Ok(Truth { revision: None, claims });
        }
        let Some(json) = self.get(object).await? else { return Ok(Truth::default()) };
        let parsed = Object::parse(object.kind(), &json)?;
        let (item, meta) = (Item::new(object.kind(), &parsed), parsed.meta());
        let revision = Revision { uid: meta.uid.to_string(), version: meta.resource_version.to_string() };
        Ok(Truth { revision: Some(revision), claims: ownership::claims(&self.config, item)? })
    }

    pub(super) async fn read_eck(&self, namespace: &str) -> anyhow::Result<eck::Install> {
        let mut facts = Facts::new(self.config.clone(), Origin::Cluster.into());
        for subscription in eck_subscriptions(&self.config).filter(|_| self.can_reach(namespace)) {
            let mut applied = Ok(());
            let each = |item: Item| {
                if applied.is_ok() {
                    applied = subscription.feeds.iter().try_for_each(|feed| facts.apply(*feed, item));
                }
            };
            self.api.list(&subscription.selection.clone().within(namespace), each).await?;
            applied?;
        }
        Ok(facts.eck(namespace))
    }
}
