//! One record of the ledger: a claim, and the write that may be about to store it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Revision, Timing};
use crate::model::Claim;
use crate::object::ObjectRef;
use crate::text::shorten;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Entry {
    pub claim: Claim,
    /// Dropped by the sweep once the write is long over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub write: Option<Write>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Write {
    /// Our own, so that no caller can release another's reservation.
    pub(super) id: u64,
    pub(super) target: ObjectRef,
    pub(super) uid: String,
    /// The resourceVersion that an update starts from. `None` for a creation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) base: Option<String>,
    /// When it was admitted, in milliseconds since the Unix epoch.
    pub(super) at: u64,
    /// When the first of an unbroken run of such writes was.
    pub(super) since: u64,
    /// `/mutate` has suggested the key to a request. That keeps off only other offers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) offer: bool,
}

impl Write {
    pub fn new(target: ObjectRef, uid: &str, base: Option<&str>) -> Self {
        let bounded = |text: &str| shorten(text, 64).into_owned();
        Self {
            id: fastrand::u64(1..),
            target,
            uid: bounded(uid),
            base: base.map(bounded),
            at: 0,
            since: 0,
            offer: false,
        }
    }

    pub(super) fn age(&self, now: Duration) -> Duration {
        now.saturating_sub(Duration::from_millis(self.at))
    }

    /// Whether both try the same thing. Each try at a creation has a UID of its own.
    pub(super) fn is_try_at(&self, other: &Self) -> bool {
        !self.offer
            && self.target == other.target
            && self.base == other.base
            && (self.base.is_none() || self.uid == other.uid)
    }

    /// Whether the target, as it stands, shows that this write has landed or never will.
    pub(super) fn is_over(&self, target: Option<&Revision>) -> bool {
        match &self.base {
            None => target.is_some_and(|target| target.uid == self.uid),
            // An update lands only on its base. On any other, the API server admits it afresh.
            Some(base) => {
                target.is_none_or(|target| target.uid != self.uid || target.version != *base)
            }
        }
    }
}

impl Entry {
    /// For a claim that its object is known to hold.
    pub(super) fn settled(claim: &Claim) -> Self {
        Self {
            claim: claim.clone(),
            write: None,
        }
    }

    /// For a claim that a write, admitted `now`, may be about to store.
    pub(super) fn pending(
        claim: &Claim,
        write: &Write,
        first_try: Duration,
        now: Duration,
    ) -> Self {
        Self {
            claim: claim.clone(),
            write: Some(Write {
                at: milliseconds(now),
                since: milliseconds(first_try),
                ..write.clone()
            }),
        }
    }

    /// How long its write may yet be in flight. `None` if it keeps no rival off on that account.
    pub fn time_left(&self, now: Duration, request_limit: Duration) -> Option<Duration> {
        let write = self.write.as_ref().filter(|write| !write.offer)?;
        let timing = Timing {
            limit: request_limit,
        };
        timing.hold().checked_sub(write.age(now))
    }

    pub(super) fn is_offer(&self) -> bool {
        self.write.as_ref().is_some_and(|write| write.offer)
    }

    pub(super) fn is_from(&self, id: u64) -> bool {
        self.write.as_ref().is_some_and(|write| write.id == id)
    }

    /// A little more than it takes up when stored.
    pub(super) fn bytes(&self) -> usize {
        let Claim {
            rule,
            key,
            object,
            holder,
        } = &self.claim;
        let object = object.as_holder();
        let own = 60
            + rule.len()
            + key.len()
            + object.len()
            + if *holder == object { 0 } else { holder.len() };
        own + self.write.as_ref().map_or(0, |write| {
            140 + write.target.as_holder().len() + write.uid.len()
        })
    }
}

fn milliseconds(time: Duration) -> u64 {
    u64::try_from(time.as_millis()).unwrap_or(u64::MAX)
}
