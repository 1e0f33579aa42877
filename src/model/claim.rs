//! Claims, and the conflicts between them.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Block, eck};
use crate::object::ObjectRef;

/// The most keys that one object may hold.
pub const MAX_KEYS: usize = 20_000;
pub const MAX_KEY_BYTES: usize = 512;
pub const MAX_BYTES_OF_KEYS: usize = 1 << 20;

/// Under a rule that has wildcards, the key that stands for all of them.
pub const ANY_KEY: &str = "*";

/// The rule under which namespaces hold their blocks of UIDs.
pub const RANGE_RULE: &str = "namespace-range";
/// The rule under which `/mutate` notes the mode that it gave a new namespace.
pub const MODE_RULE: &str = "namespace-mode";
pub const RESERVED_RULE_NAMES: [&str; 5] = [
    RANGE_RULE,
    MODE_RULE,
    eck::RULE,
    eck::TURN_RULE,
    "hive-pool-approval",
];
/// Part of the ledger's format, as all the keys of such a rule share one shard.
const RULES_WITH_WILDCARDS: [&str; 1] = [eck::RULE];

/// The rule that a claim is made under. The ledger stores its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct ClaimRule(Arc<str>);

impl ClaimRule {
    pub fn has_wildcards(&self) -> bool {
        RULES_WITH_WILDCARDS.contains(&&*self.0)
    }
}

impl<T: Into<Arc<str>>> From<T> for ClaimRule {
    fn from(name: T) -> Self {
        Self(name.into())
    }
}

impl Deref for ClaimRule {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Ordered by rule and key first, so that a key's holders are neighbours in an index.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Claim {
    pub rule: ClaimRule,
    pub key: Arc<str>,
    /// What to read to see whether the key is still held.
    pub object: ObjectRef,
    pub holder: Arc<str>,
}

/// The ledger's form, which leaves out a holder that is the object itself.
#[derive(Deserialize, Serialize)]
struct Stored {
    rule: ClaimRule,
    key: Arc<str>,
    object: ObjectRef,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    holder: Option<Arc<str>>,
}

impl From<Stored> for Claim {
    fn from(
        Stored {
            rule,
            key,
            object,
            holder,
        }: Stored,
    ) -> Self {
        Self {
            rule,
            key,
            holder: holder.unwrap_or_else(|| object.as_holder()),
            object,
        }
    }
}

impl From<Claim> for Stored {
    fn from(
        Claim {
            rule,
            key,
            object,
            holder,
        }: Claim,
    ) -> Self {
        Self {
            rule,
            key,
            holder: (holder != object.as_holder()).then_some(holder),
            object,
        }
    }
}

impl Claim {
    pub fn by_object(rule: &str, key: &str, object: &ObjectRef) -> Self {
        Self {
            rule: rule.into(),
            key: key.into(),
            object: object.clone(),
            holder: object.as_holder(),
        }
    }

    pub fn on_block(block: Block, namespace: &ObjectRef) -> Self {
        Self::by_object(RANGE_RULE, &block.uids().annotation(), namespace)
    }

    pub fn is_wildcard(&self) -> bool {
        self.rule.has_wildcards() && &*self.key == ANY_KEY
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        (self.key == other.key || self.is_wildcard() || other.is_wildcard())
            && self.rule == other.rule
            && self.holder != other.holder
            && self.object != other.object
    }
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
