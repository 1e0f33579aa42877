//! Fetches what the rules have asked for.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::answers::is_young;
use super::{Answers, Cluster, LedgerStore, Requester, Reservation};
use crate::facts::{Expected, Namespace};
use crate::ledger::{Ledger, Write};
use crate::model::eck;
use crate::model::{Action, Block, Claim, NewClaim, names};
use crate::object::json::tree;
use crate::object::{Kind, Object, ObjectRef};
use crate::rules::pod_security::is_security_annotation;
use crate::rules::{Access, Ask, Question};
use crate::settings::Resource;

const LONGEST_NAMESPACE_WAIT: Duration = Duration::from_secs(3);
/// A pod has up to two that bear on its SCC for each container.
const MAX_ANNOTATIONS: usize = 256;
const CALLS_AT_ONCE: usize = 16;
/// How many blocks to offer in turn, each of which another new namespace may have been offered.
const BLOCK_TRIES: usize = 64;

/// The questions of one admission request.
pub struct Fetcher<'a> {
    pub cluster: &'a Cluster,
    pub ledger: &'a Arc<Ledger<LedgerStore>>,
    pub requester: Requester,
    pub reservation: Reservation,
    pub deadline: Instant,
    pub answers: Answers,
    /// The request's turn at an ECK install, once it has taken one.
    pub turn: Option<(Claim, Write)>,
}

impl Fetcher<'_> {
    pub async fn answer(&mut self, Ask(questions): Ask) -> anyhow::Result<()> {
        let cluster = self.cluster;
        let mut permissions = Vec::new();
        for question in questions {
            match question {
                Question::Access(access) => permissions.push(access),
                Question::Namespace { name, expected } => {
                    let namespace = self.namespace(&name, expected).await?;
                    self.answers.namespaces.insert(name, namespace);
                }
                Question::Grants(namespace) => {
                    let grants = cluster.read_grants(&namespace, self.half_time()).await;
                    self.answers.grants.insert(namespace, grants);
                }
                Question::Object(object) => {
                    let json = self.in_time(cluster.get(&object)).await?;
                    let value = json
                        .map(|json| what_rules_read(object.kind(), &json))
                        .transpose()?;
                    self.answers.objects.insert(object, value.map(Arc::new));
                }
                Question::Eck {
                    namespace,
                    config_maps,
                } => {
                    self.take_turn(&namespace).await?;
                    let install =
                        cluster.read_eck(&namespace, &config_maps, Some(&self.reservation.target));
                    let install = self.in_time(install).await?;
                    self.answers.eck.insert(namespace, install);
                }
                Question::Offer(claim) => {
                    let is_made = self
                        .in_time(async { Ok(self.ledger.offer(claim.clone(), false).await?) })
                        .await?;
                    self.answers.offers.insert(claim, is_made);
                }
                Question::Offered(claim) => {
                    let was_made = self.in_time(self.ledger.was_offered(&claim)).await?;
                    self.answers.offers.insert(claim, was_made);
                }
                Question::FreeBlock { start, namespace } => {
                    let block = self.in_time(self.free_block(start, &namespace)).await?;
                    self.answers.blocks.insert(namespace, block);
                }
                Question::Survey(namespace) => {
                    let warnings = cluster.survey(&namespace, self.half_time()).await;
                    self.answers
                        .surveys
                        .insert(namespace.name.to_string(), warnings);
                }
            }
        }
        let asked = stream::iter(permissions).map(|access| self.permission(access));
        let answered: Vec<_> = asked.buffer_unordered(CALLS_AT_ONCE).try_collect().await?;
        self.answers.access.extend(answered);
        Ok(())
    }

    /// For a request that is denied, so that nothing waits for it to land.
    pub async fn withdraw(self) {
        if let Some((claim, write)) = &self.turn {
            self.ledger.release(claim, write).await;
        }
    }

    async fn take_turn(&mut self, namespace: &str) -> anyhow::Result<()> {
        if self.reservation.is_dry_run || self.cluster.settings.ownership.eck != Action::Deny {
            return Ok(());
        }
        self.cluster
            .ensure_can_land(&self.reservation, self.deadline)
            .await?;
        let claim = Claim::by_object(eck::TURN_RULE, namespace, &self.reservation.target);
        let write = self.reservation.write();
        let wanted = [NewClaim {
            claim: claim.clone(),
            path: Arc::default(),
            is_recorded: true,
            denies: true,
        }];
        let conflicts = self
            .ledger
            .reserve(&wanted, write.clone(), false, self.deadline)
            .await?;
        anyhow::ensure!(
            conflicts.is_empty(),
            "another write to the ECK install is in flight"
        );
        self.turn = Some((claim, write));
        Ok(())
    }

    async fn permission(&self, access: Access) -> anyhow::Result<(Access, bool)> {
        match self
            .in_time(self.cluster.is_allowed(&access, &self.requester))
            .await
        {
            // If the access review fails, use the cached grants. The pod is then refused.
            Err(error) if matches!(access, Access::UseScc { .. }) => {
                tracing::warn!(error = format!("{error:#}"), "can't confirm a grant");
                Ok((access, false))
            }
            answer => Ok((access, answer?)),
        }
    }

    async fn in_time<T>(&self, call: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        tokio::time::timeout_at(self.deadline, call).await?
    }

    /// For a wait that must leave time for the rest of the request.
    fn half_time(&self) -> Instant {
        let now = Instant::now();
        now + self.deadline.duration_since(now) / 2
    }

    async fn namespace(&self, name: &str, expected: Expected) -> anyhow::Result<Arc<Namespace>> {
        let patience = self
            .half_time()
            .min(Instant::now() + LONGEST_NAMESPACE_WAIT);
        loop {
            let namespace = match self.in_time(self.read_namespace(name)).await {
                Ok(namespace) => namespace,
                Err(error) => {
                    // The cached copy will do, unless the call shows that its mode is out of date.
                    let cached = self.cluster.facts.read().namespace(name).cloned();
                    return cached
                        .filter(|cached| {
                            cached.has(Expected {
                                range: false,
                                ..expected
                            })
                        })
                        .ok_or(error);
                }
            };
            let is_awaited = namespace.awaits_tree || (expected.range && namespace.awaits_range);
            if !is_awaited || !is_young(&namespace) || Instant::now() >= patience {
                return Ok(Arc::new(namespace));
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    async fn read_namespace(&self, name: &str) -> anyhow::Result<Namespace> {
        let json = self
            .cluster
            .api
            .get(&Resource::builtin(Kind::NAMESPACE), "", name)
            .await?;
        let object = json
            .as_deref()
            .map(|json| Object::parse(Kind::NAMESPACE, json))
            .transpose()?;
        let facts = self.cluster.facts.read();
        Ok(object.map_or_else(
            || Namespace::unknown(name, &facts),
            |object| Namespace::new(object.meta(), &facts),
        ))
    }

    /// An offer in the ledger keeps two namespaces from starting out with the same block.
    async fn free_block(
        &self,
        start: Block,
        namespace: &ObjectRef,
    ) -> anyhow::Result<Option<Block>> {
        self.cluster
            .ensure_can_land(&self.reservation, self.deadline)
            .await?;
        let candidates: Vec<Block> = self
            .cluster
            .facts
            .read()
            .owners
            .free_blocks(start, namespace)
            .take(BLOCK_TRIES)
            .collect();
        for block in candidates {
            if self
                .ledger
                .offer(
                    Claim::on_block(block, namespace),
                    self.reservation.is_dry_run,
                )
                .await?
            {
                return Ok(Some(block));
            }
        }
        Ok(None)
    }
}

/// Many requests may each hold a looked-up object, so of one that a tenant can write, little is kept.
fn what_rules_read(kind: Kind, json: &str) -> anyhow::Result<Value> {
    if kind == Kind::CAPSULE_TENANT {
        return Ok(tree(json, "")?);
    }
    let object = Object::parse(kind, json)?;
    let meta = object.meta();
    let of_pod = meta
        .annotation_keys()
        .filter(|key| is_security_annotation(key))
        .take(MAX_ANNOTATIONS);
    let annotations: Value = of_pod
        .chain([names::CLAIMABLE_BY])
        .map(|key| (key, meta.annotation(key)))
        .collect();
    Ok(json!({"metadata": {"annotations": annotations}}))
}
