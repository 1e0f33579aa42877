//! What has been fetched for one request so far, in the form that the rules ask for it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::facts::{Expected, Facts, Grants, Namespace};
use crate::model::eck;
use crate::model::{Block, Claim, Finding};
use crate::object::ObjectRef;
use crate::rules::{Access, Ask, Asked, Lookups, Question};

/// For this long after its creation, a namespace may be ahead of the watch in ways that matter.
const YOUTH_SECONDS: i64 = 60;

/// Each answer is kept under what was asked about: a namespace's name, an object or a permission.
#[derive(Default)]
pub struct Answers {
    pub(super) namespaces: BTreeMap<String, Arc<Namespace>>,
    pub(super) access: HashMap<Access, bool>,
    /// `None` where they couldn't be listed.
    pub(super) grants: BTreeMap<String, Option<Grants>>,
    /// `None` for an object that doesn't exist.
    pub(super) objects: BTreeMap<ObjectRef, Option<Arc<Value>>>,
    pub(super) eck: BTreeMap<String, eck::Install>,
    /// `None` if the pool is used up.
    pub(super) blocks: BTreeMap<ObjectRef, Option<Block>>,
    pub(super) offers: BTreeMap<Claim, bool>,
    pub(super) surveys: BTreeMap<String, Vec<Finding>>,
}

impl Answers {
    pub fn with<'a>(&'a self, facts: &'a Facts) -> impl Lookups {
        Fetched {
            answers: self,
            facts,
        }
    }
}

struct Fetched<'a> {
    answers: &'a Answers,
    facts: &'a Facts,
}

fn or_ask<T>(answer: Option<T>, question: impl FnOnce() -> Question) -> Asked<T> {
    answer.ok_or_else(|| Ask(vec![question()]))
}

pub(super) fn is_young(namespace: &Namespace) -> bool {
    namespace
        .created
        .is_some_and(|created| Timestamp::now().as_second() - created.as_second() < YOUTH_SECONDS)
}

impl Lookups for Fetched<'_> {
    fn namespace(&self, name: &str, expected: Expected) -> Asked<Arc<Namespace>> {
        let is_settled = |known: &&Arc<Namespace>| known.has(expected) && !is_young(known);
        let known = self
            .answers
            .namespaces
            .get(name)
            .or_else(|| self.facts.namespace(name).filter(is_settled));
        or_ask(known.cloned(), || Question::Namespace {
            name: name.to_owned(),
            expected,
        })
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

    fn grants(&self, namespace: &str) -> Asked<Option<&Grants>> {
        let known = self.answers.grants.get(namespace).map(Option::as_ref);
        or_ask(known, || Question::Grants(namespace.to_owned()))
    }

    fn object(&self, object: &ObjectRef) -> Asked<Option<Arc<Value>>> {
        or_ask(self.answers.objects.get(object).cloned(), || {
            Question::Object(object.clone())
        })
    }

    fn eck(&self, namespace: &str, config_maps: &[String]) -> Asked<eck::Install> {
        let question = || Question::Eck {
            namespace: namespace.to_owned(),
            config_maps: config_maps.to_vec(),
        };
        or_ask(self.answers.eck.get(namespace).cloned(), question)
    }

    fn offer(&self, claim: &Claim) -> Asked<()> {
        or_ask(self.answers.offers.get(claim).map(drop), || {
            Question::Offer(claim.clone())
        })
    }

    fn was_offered(&self, claim: &Claim) -> Asked<bool> {
        or_ask(self.answers.offers.get(claim).copied(), || {
            Question::Offered(claim.clone())
        })
    }

    fn free_block(&self, start: Block, namespace: &ObjectRef) -> Asked<Option<Block>> {
        let block = self.answers.blocks.get(namespace).copied();
        or_ask(block, || Question::FreeBlock {
            start,
            namespace: namespace.clone(),
        })
    }

    fn survey(&self, namespace: &Arc<Namespace>) -> Asked<Vec<Finding>> {
        or_ask(self.answers.surveys.get(&*namespace.name).cloned(), || {
            Question::Survey(namespace.clone())
        })
    }
}
