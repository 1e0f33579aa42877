//! Fetches what policy has asked for, and hands it over on the next try.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::ledger::Ledger;
use super::{Cluster, LedgerStore, Requester};
use crate::config::Resource;
use crate::facts::{Facts, Namespace, ObjectRef};
use crate::policy::ownership::{block_claim, eck};
use crate::policy::scc::Block;
use crate::policy::view::{Kind, Object};
use crate::policy::{Access, Ask, Asked, Finding, Lookups, Question};

/// For this long after its creation, a namespace may be ahead of the watch in ways that matter.
const YOUTH_SECONDS: i64 = 60;
const LONGEST_NAMESPACE_WAIT: Duration = Duration::from_secs(3);
const CALLS_AT_ONCE: usize = 16;
/// How many blocks to offer in turn, each of which another new namespace may have been offered.
const BLOCK_TRIES: usize = 64;

#[derive(Default)]
pub struct Answers {
    namespace: Option<Arc<Namespace>>,
    access: HashMap<Access, bool>,
    objects: HashMap<ObjectRef, Option<Arc<Value>>>,
    eck: Option<eck::Install>,
    /// Answered with no block if the pool is used up.
    block: Option<Vec<Block>>,
    survey: Option<Vec<Finding>>,
}

impl Answers {
    pub fn with<'a>(&'a self, facts: &'a Facts) -> impl Lookups {
        Fetched { answers: self, facts }
    }
}

struct Fetched<'a> {
    answers: &'a Answers,
    facts: &'a Facts,
}

fn or_ask<T>(answer: Option<T>, question: impl FnOnce() -> Question) -> Asked<T> {
    answer.ok_or_else(|| Ask(vec![question()]))
}

fn is_young(namespace: &Namespace) -> bool {
    namespace
        .created
        .is_some_and(|created| Timestamp::now().as_second() - created.as_second() < YOUTH_SECONDS)
}

impl Lookups for Fetched<'_> {
    fn namespace(&self, name: &str, needs_range: bool) -> Asked<Arc<Namespace>> {
        let is_settled =
            |known: &&Arc<Namespace>| !(is_young(known) || (needs_range && known.awaits_range));
        let known = self
            .answers
            .namespace
            .as_ref()
            .or_else(|| self.facts.namespace(name).filter(is_settled));
        or_ask(known.cloned(), || Question::Namespace { name: name.to_owned(), needs_range })
    }

    fn allowed(&self, permissions: &[Access]) -> Asked<Vec<bool>> {
        let known = &self.answers.access;
        permissions
            .iter()
            .map(|access| known.get(access).copied())
            .collect::<Option<_>>()
            .ok_or_else(|| {
                Ask(permissions
                    .iter()
                    .filter(|access| !known.contains_key(access))
                    .cloned()
                    .map(Question::Access)
                    .collect())
            })
    }

    fn object(&self, object: &ObjectRef) -> Asked<Option<Arc<Value>>> {
        or_ask(self.answers.objects.get(object).cloned(), || Question::Object(object.clone()))
    }

    fn eck(&self, namespace: &str) -> Asked<eck::Install> {
        or_ask(self.answers.eck.clone(), || Question::Eck { namespace: namespace.to_owned() })
    }

    fn free_block(&self, start: Block, namespace: &ObjectRef) -> Asked<Option<Block>> {
        let block = self.answers.block.as_ref().map(|found| found.first().copied());
        or_ask(block, || Question::FreeBlock { start, namespace: namespace.clone() })
    }

    fn survey(&self, namespace: &Arc<Namespace>) -> Asked<Vec<Finding>> {
        or_ask(self.answers.survey.clone(), || Question::Survey(namespace.clone()))
    }
}

/// The questions of one admission request.
pub struct Inquiry<'a> {
    pub cluster: &'a Cluster,
    pub ledger: &'a Arc<Ledger<LedgerStore>>,
    pub requester: Requester,
    pub is_dry_run: bool,
    pub deadline: Instant,
}

impl Inquiry<'_> {
    pub async fn answer(&self, Ask(questions): Ask, answers: &mut Answers) -> anyhow::Result<()> {
        let (cluster, mut permissions) = (self.cluster, Vec::new());
        for question in questions {
            match question {
                Question::Access(access) => permissions.push(access),
                Question::Namespace { name, needs_range } => {
                    answers.namespace = Some(self.namespace(&name, needs_range).await?)
                }
                Question::Object(object) => {
                    let json = self.in_time(cluster.get(&object)).await?;
                    answers
                        .objects
                        .insert(object, json.map(|json| serde_json::from_str(&json)).transpose()?);
                }
                Question::Eck { namespace } => {
                    answers.eck = Some(self.in_time(cluster.read_eck(&namespace)).await?)
                }
                Question::FreeBlock { start, namespace } => {
                    answers.block = Some(
                        self.in_time(self.free_block(start, &namespace))
                            .await?
                            .into_iter()
                            .collect(),
                    );
                }
                Question::Survey(namespace) => {
                    answers.survey = Some(cluster.survey(&namespace, self.half_time()).await)
                }
            }
        }
        let asked = stream::iter(permissions).map(|access| async move {
            match self.in_time(cluster.is_allowed(&access, &self.requester)).await {
                Err(_) if matches!(access, Access::UseScc { .. }) => Ok((access, false)),
                answer => answer.map(|is_allowed| (access, is_allowed)),
            }
        });
        answers.access.extend(asked.buffer_unordered(CALLS_AT_ONCE).try_collect::<Vec<_>>().await?);
        Ok(())
    }

    async fn in_time<T>(&self, call: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        tokio::time::timeout_at(self.deadline, call).await?
    }

    /// For a wait that must leave time for the rest of the request.
    fn half_time(&self) -> Instant {
        let now = Instant::now();
        now + self.deadline.duration_since(now) / 2
    }

    async fn namespace(&self, name: &str, needs_range: bool) -> anyhow::Result<Arc<Namespace>> {
        let patience = self.half_time().min(Instant::now() + LONGEST_NAMESPACE_WAIT);
        loop {
            let namespace = match self.in_time(self.read_namespace(name)).await {
                Ok(namespace) => namespace,
                Err(error) => {
                    return self.cluster.facts.read().namespace(name).cloned().ok_or(error);
                }
            };
            let is_awaited = namespace.awaits_tree || (needs_range && namespace.awaits_range);
            if !is_awaited || !is_young(&namespace) || Instant::now() >= patience {
                return Ok(Arc::new(namespace));
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    async fn read_namespace(&self, name: &str) -> anyhow::Result<Namespace> {
        let json = self.cluster.api.get(&Resource::builtin(Kind::NAMESPACE), "", name).await?;
        let object =
            json.as_deref().map(|json| Object::parse(Kind::NAMESPACE, json)).transpose()?;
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
        let candidates: Vec<Block> = self
            .cluster
            .facts
            .read()
            .owners
            .free_blocks(start, namespace)
            .take(BLOCK_TRIES)
            .collect();
        for block in candidates {
            if self.ledger.offer(block_claim(block, namespace), self.is_dry_run).await? {
                return Ok(Some(block));
            }
        }
        Ok(None)
    }
}
