//! Claims, the conflicts between them, and how those are told.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Finding;
use crate::object::ObjectRef;
use crate::rules::catalog;
use crate::rules::ownership::{RANGE_RULE, eck};
use crate::text::{list, quote};

/// The key of an ECK operator that manages every namespace.
pub const ANY_KEY: &str = "*";

/// Ordered by rule and key first, so that a key's holders are neighbours in an index.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Claim {
    pub rule: Arc<str>,
    pub key: Arc<str>,
    /// What to read to see whether the key is still held.
    pub object: ObjectRef,
    pub holder: Arc<str>,
}

/// The ledger's form, which leaves out a holder that is the object itself.
#[derive(Deserialize, Serialize)]
struct Stored {
    rule: Arc<str>,
    key: Arc<str>,
    object: ObjectRef,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    holder: Option<Arc<str>>,
}

impl From<Stored> for Claim {
    fn from(Stored { rule, key, object, holder }: Stored) -> Self {
        Self { rule, key, holder: holder.unwrap_or_else(|| object.as_holder()), object }
    }
}

impl From<Claim> for Stored {
    fn from(Claim { rule, key, object, holder }: Claim) -> Self {
        Self { rule, key, holder: (holder != object.as_holder()).then_some(holder), object }
    }
}

impl Claim {
    pub fn by_object(rule: &str, key: &str, object: &ObjectRef) -> Self {
        Self { rule: rule.into(), key: key.into(), object: object.clone(), holder: object.as_holder() }
    }

    /// Whether this rule has a key that stands for all of them.
    pub fn has_wildcards(&self) -> bool {
        &*self.rule == eck::RULE
    }

    pub fn is_wildcard(&self) -> bool {
        self.has_wildcards() && &*self.key == ANY_KEY
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        (self.key == other.key || self.is_wildcard() || other.is_wildcard())
            && self.rule == other.rule
            && self.holder != other.holder
            && self.object != other.object
    }

    pub fn describe_key(&self) -> String {
        match &*self.rule {
            _ if self.is_wildcard() => "every namespace".to_owned(),
            eck::RULE => format!("namespace {}", quote(&self.key)),
            RANGE_RULE => format!("the block {}", self.key),
            _ => quote(&self.key),
        }
    }

    pub fn describe_holder(&self) -> String {
        if self.holder == self.object.as_holder() {
            return self.object.to_string();
        }
        format!("{} (through {})", self.holder, self.object)
    }
}

/// The ID under which a rule's conflicts are reported.
pub fn rule_id(name: &str) -> String {
    if name == RANGE_RULE { catalog::RANGE.to_owned() } else { format!("ownership/{name}") }
}

/// A claim that a write adds.
#[derive(Clone, Debug)]
pub struct NewClaim {
    pub claim: Claim,
    /// A JSON pointer to where the key comes from.
    pub path: Arc<str>,
    /// Whether it goes into the ledger. A rule that only warns promises nothing.
    pub is_recorded: bool,
    /// Whether a conflict is an error.
    pub denies: bool,
}

#[derive(Clone, Debug)]
pub struct Conflict {
    pub wanted: NewClaim,
    pub rival: Claim,
    /// Set while the rival's write may still be in flight: when that will be settled at the latest.
    pub retry_in: Option<Duration>,
}

/// One finding for each rule and rival, however many keys they share.
pub fn conflict_findings(conflicts: &[Conflict]) -> Vec<Finding> {
    let mut groups: BTreeMap<_, Vec<&Conflict>> = BTreeMap::new();
    for conflict in conflicts {
        let Conflict { wanted, rival, .. } = conflict;
        groups.entry((&rival.rule, &rival.holder, wanted.denies)).or_default().push(conflict);
    }
    groups.values().filter_map(|group| finding(group)).collect()
}

fn finding(group: &[&Conflict]) -> Option<Finding> {
    let Conflict { wanted, rival, .. } = group.first()?;
    // Where one side wants everything, the other says what is at stake.
    let at_stake = |conflict: &&Conflict| {
        if conflict.wanted.claim.is_wildcard() {
            conflict.rival.describe_key()
        } else {
            conflict.wanted.claim.describe_key()
        }
    };
    let mut keys: Vec<String> = group.iter().map(at_stake).collect();
    keys.dedup();
    let (verb, holder) = (if keys.len() == 1 { "is" } else { "are" }, rival.describe_holder());
    let keys = list(keys);
    let retry_in = group.iter().map(|conflict| conflict.retry_in).collect::<Option<Vec<_>>>();
    let (message, help) = match retry_in.and_then(|waits| waits.into_iter().max()) {
        Some(wait) => (
            format!("{keys} {verb} reserved for {holder}, whose write may still be in flight"),
            format!("retry in {} s at the latest", wait.as_secs() + 1),
        ),
        None => (
            format!("{keys} {verb} already held by {holder}"),
            "choose another, or have the holder give it up".to_owned(),
        ),
    };
    Some(Finding::error(rule_id(&rival.rule), &*wanted.path, message).help(help).error_if(wanted.denies))
}
