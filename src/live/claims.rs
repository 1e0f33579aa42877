//! Holds a request's new claims against the cluster, and reads who really holds what.

use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

use super::{Cluster, LedgerStore};
use crate::ledger::{Failure, Ledger, Revision, Truth, Write};
use crate::model::eck;
use crate::model::{Conflict, Decision, Finding, MAX_KEYS, NewClaim, RANGE_RULE, Request};
use crate::object::{Invalid, Item, Kind, Object, ObjectRef};
use crate::rules::catalog;
use crate::rules::ownership::{self, conflict_findings};
use crate::settings::Resource;

/// Room for two of the largest objects, and many ordinary ones beside them.
pub(super) const MAX_CLAIMS_IN_FLIGHT: usize = 2 * MAX_KEYS + 10_000;

/// What the ledger needs to know of a request, kept beyond the life of its parsed body.
pub struct Reservation {
    pub(super) target: ObjectRef,
    uid: String,
    base: Option<String>,
    pub(super) is_dry_run: bool,
}

impl Reservation {
    pub fn of(request: &Request) -> Result<Self, Invalid> {
        let new = request.item(request.object.as_ref(), "object")?;
        let old = request.old_object.as_ref();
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
        let (recorded, others): (Vec<NewClaim>, _) = decision
            .claims
            .drain(..)
            .partition(|new| new.is_recorded && stands);
        let mut conflicts = self.facts.read().owners.conflicts(&others);
        match self
            .record_claims(ledger, reservation, &recorded, deadline)
            .await
        {
            // Whoever keeps creating an object that exists must go on being told so.
            Err(Failure::Overheld(_)) if self.is_taken(reservation, deadline).await => {
                let resource = self.resource_of(reservation.target.kind());
                decision.findings.extend(
                    resource.map(|resource| {
                        catalog::already_exists(&resource, reservation.target.name())
                    }),
                );
            }
            Ok(found) => conflicts.extend(found),
            Err(failure) => {
                tracing::warn!(?failure, "can't reserve a key");
                // Those who are only warned of a conflict are only warned of this too.
                let denies = recorded
                    .iter()
                    .any(|new| new.denies || &*new.claim.rule == RANGE_RULE);
                decision.findings.push(
                    Finding::error(catalog::UNAVAILABLE, "", failure.to_string()).error_if(denies),
                );
            }
        }
        decision.findings.extend(conflict_findings(&conflicts));
    }

    async fn record_claims(
        &self,
        ledger: &Arc<Ledger<LedgerStore>>,
        reservation: &Reservation,
        claims: &[NewClaim],
        deadline: Instant,
    ) -> Result<Vec<Conflict>, Failure> {
        if claims.is_empty() {
            return Ok(Vec::new());
        }
        if let Some(failure) = self.blind_spot(claims) {
            return Err(failure);
        }
        let count = u32::try_from(claims.len()).map_err(|_| Failure::Full)?;
        let _in_flight = self
            .claims_in_flight
            .try_acquire_many(count)
            .map_err(|_| Failure::Full)?;
        self.ensure_can_land(reservation, deadline).await?;
        ledger
            .reserve(
                claims,
                reservation.write(),
                reservation.is_dry_run,
                deadline,
            )
            .await
    }

    /// An API server sends no review for a resource that it doesn't serve, or a namespace that
    /// doesn't exist. Whoever does must not get anything into the ledger.
    pub(super) async fn ensure_can_land(
        &self,
        reservation: &Reservation,
        deadline: Instant,
    ) -> Result<(), Failure> {
        let target = &reservation.target;
        let check = async {
            let Some(resource) = self.resource_of(target.kind()) else {
                return Ok(());
            };
            if self.api.served(&resource).await?.is_none() {
                return Err(Failure::Absent(format!("the resource {resource}")));
            }
            let is_cluster_scoped = self.settings.kinds.is_cluster_scoped(target.kind());
            let home = match target.kind() {
                Kind::NAMESPACE if reservation.base.is_some() => target.name(),
                _ if is_cluster_scoped && target.namespace().is_empty() => {
                    return Ok(());
                }
                _ => target.namespace(),
            };
            let is_known = self.facts.read().namespace(home).is_some();
            if is_known
                || self
                    .get(&ObjectRef::new(Kind::NAMESPACE, "", home))
                    .await?
                    .is_some()
            {
                return Ok(());
            }
            Err(Failure::Absent(format!(
                "the namespace {}",
                crate::text::quote(home)
            )))
        };
        timeout_at(deadline, check)
            .await
            .unwrap_or_else(|_| Err(Failure::Unreachable("out of time".to_owned())))
    }

    /// Whether this creates an object whose name another has.
    async fn is_taken(&self, reservation: &Reservation, deadline: Instant) -> bool {
        reservation.base.is_none()
            && matches!(
                timeout_at(deadline, self.get(&reservation.target)).await,
                Ok(Ok(Some(_)))
            )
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
                    || (is_eck && *claim.rule == *eck::RULE)
                    || self
                        .settings
                        .kinds
                        .claims(kind)
                        .iter()
                        .any(|(rule, _)| *rule.name == *claim.rule)
            })
        });
        at_stake
            .next()
            .map(|resource| Failure::Unlisted(resource.to_string()))
    }

    /// `None` for a kind that no rule reads any longer.
    fn resource_of(&self, kind: Kind) -> Option<Resource> {
        self.settings
            .kinds
            .get(kind)
            .filter(|row| row.is_read_whole())
            .map(|row| row.resource.clone())
    }

    /// A consistent read. `None` also for a kind that no rule reads any longer.
    pub(super) async fn get(&self, object: &ObjectRef) -> anyhow::Result<Option<String>> {
        match self.resource_of(object.kind()) {
            Some(resource) if self.can_reach(object.home()) => {
                let read = self.api.get(&resource, object.namespace(), object.name());
                Ok(read.await?)
            }
            _ => Ok(None),
        }
    }

    /// The ledger of a scoped install may name a namespace that has since left its list.
    pub(super) fn can_reach(&self, namespace: &str) -> bool {
        !(self.settings.profile.is_scoped() && self.settings.is_exempt(namespace))
    }

    pub(super) async fn read_truth(&self, object: &ObjectRef) -> anyhow::Result<Truth> {
        if object.kind() == eck::INSTALL {
            let claims = self
                .read_eck(object.namespace(), &[], None)
                .await?
                .claims(object.namespace());
            return Ok(Truth {
                revision: None,
                claims,
            });
        }
        let Some(json) = self.get(object).await? else {
            return Ok(Truth::default());
        };
        let parsed = Object::parse(object.kind(), &json)?;
        let item = Item::new(object.kind(), &parsed);
        let meta = parsed.meta();
        let revision = Revision {
            uid: meta.uid.to_string(),
            version: meta.resource_version.to_string(),
        };
        Ok(Truth {
            revision: Some(revision),
            claims: ownership::claims(&self.settings, item)?,
        })
    }
}
