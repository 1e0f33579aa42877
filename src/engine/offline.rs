//! Facts with no cluster behind them, which answer every lookup at once.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::decide;
use super::learn::learn;
use crate::facts::{Expected, Facts, Grants, Namespace};
use crate::model::eck;
use crate::model::grant::Clock;
use crate::model::{Block, Claim, Decision, Finding, Mode, Phase, Request};
use crate::object::{Invalid, Item, ObjectRef, json};
use crate::rules::ownership::conflict_findings;
use crate::rules::{Access, Asked, Lookups, catalog};
use crate::settings::{Feed, Settings};

#[derive(Clone)]
pub struct Offline {
    pub facts: Facts,
    objects: HashMap<ObjectRef, Arc<Value>>,
}

impl Offline {
    pub fn new(settings: Arc<Settings>, clock: Clock) -> Self {
        Self {
            facts: Facts::new(settings, clock),
            objects: HashMap::new(),
        }
    }

    /// Records an object that exists already.
    pub fn add(&mut self, item: Item) -> Result<(), Invalid> {
        if self
            .facts
            .settings
            .kinds
            .get(item.kind)
            .is_some_and(|row| row.is_looked_up)
        {
            self.objects.insert(
                item.reference(),
                Arc::new(json::tree(&item.object.to_json(), "")?),
            );
        }
        self.feed(item, |_| true)
    }

    /// Feeds an object to those of its indexes that `is_wanted` picks.
    pub fn feed(&mut self, item: Item, is_wanted: impl Fn(Feed) -> bool) -> Result<(), Invalid> {
        let feeds = self.facts.settings.kinds.feeds(item.kind).to_vec();
        for feed in feeds.into_iter().filter(|feed| is_wanted(*feed)) {
            if feed == Feed::Namespaces
                && self.facts.settings.profile.predicts_new_namespaces()
                && self.existing(&item.reference()).is_none()
            {
                self.facts.insert_new_namespace(item.meta());
            } else {
                learn(&mut self.facts, feed, item)?;
            }
        }
        Ok(())
    }

    pub fn existing(&self, object: &ObjectRef) -> Option<&Arc<Value>> {
        self.objects.get(object)
    }

    pub fn namespace(&self, name: &str) -> Arc<Namespace> {
        self.facts
            .namespace(name)
            .cloned()
            .unwrap_or_else(|| Arc::new(Namespace::unknown(name, &self.facts)))
    }

    /// Whether no SCC is applied in a namespace because it is exempt or `off`. OpenShift applies its
    /// own there too.
    pub fn passes_over(&self, namespace: &str) -> bool {
        self.facts.settings.profile.admits_pods()
            && (self.facts.is_exempt(namespace) || self.namespace(namespace).mode == Mode::Off)
    }

    /// Decides, and holds the request's claims against the known owners.
    pub fn decide(&self, phase: Phase, request: &Request) -> Decision {
        let is_administrator =
            self.facts.settings.profile.is_from_files() || request.user.is_superuser();
        let lookups = OfflineLookups {
            offline: self,
            is_administrator,
        };
        let mut decision = decide(phase, request, &self.facts, &lookups).unwrap_or_else(|_| {
            Decision::refusal(Finding::error(
                catalog::UNAVAILABLE,
                "",
                "this takes a cluster",
            ))
        });
        let owners = &self.facts.owners;
        let added = decision
            .claims
            .iter()
            .filter(|new| !owners.holds(&new.claim));
        decision
            .findings
            .extend(conflict_findings(&owners.conflicts(added)));
        decision
    }
}

struct OfflineLookups<'a> {
    offline: &'a Offline,
    is_administrator: bool,
}

impl Lookups for OfflineLookups<'_> {
    fn namespace(&self, name: &str, _: Expected) -> Asked<Arc<Namespace>> {
        Ok(self.offline.namespace(name))
    }

    fn allowed(&self, permissions: &[Access]) -> Asked<Vec<bool>> {
        Ok(permissions
            .iter()
            .map(|access| self.is_administrator && !matches!(access, Access::UseScc { .. }))
            .collect())
    }

    fn grants(&self, _: &str) -> Asked<Option<&Grants>> {
        Ok(None)
    }

    fn object(&self, object: &ObjectRef) -> Asked<Option<Arc<Value>>> {
        Ok(self.offline.existing(object).cloned())
    }

    fn eck(&self, namespace: &str, _: &[String]) -> Asked<eck::Install> {
        Ok(self.offline.facts.eck(namespace))
    }

    fn free_block(&self, start: Block, namespace: &ObjectRef) -> Asked<Option<Block>> {
        Ok(self
            .offline
            .facts
            .owners
            .free_blocks(start, namespace)
            .next())
    }

    fn offer(&self, _: &Claim) -> Asked<()> {
        Ok(())
    }

    fn was_offered(&self, _: &Claim) -> Asked<bool> {
        Ok(false)
    }

    fn survey(&self, _: &Arc<Namespace>) -> Asked<Vec<Finding>> {
        Ok(Vec::new())
    }
}
