//! The rotation as a pure function from the state and the time to the next step.
//!
//! A new CA goes: into every bundle, seen there, wait, sign the leaf, wait, drop the old CA.

use std::time::Duration;

use super::{Certificate, Pair};
use crate::settings::Certs;

/// Certificates count whole seconds, so a CA with less left can sign nothing of use.
const LAST_MOMENT: Duration = Duration::from_secs(1);

/// What the Secret holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State {
    pub ca: Pair,
    pub leaf: Pair,
    /// Trusted already, and soon to sign.
    pub next: Option<Pair>,
    /// Still trusted, as a replica may be serving one of their leaves.
    pub retired: Vec<Certificate>,
    /// When the current wait began.
    pub since: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Change(Change),
    /// Write the bundle to the webhook configurations.
    Publish,
    WaitUntil(Duration),
}

/// A step that rewrites the Secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    RenewLeaf,
    IntroduceCa,
    StartWait,
    RestartWait,
    SwitchCa,
    DropRetired,
    StartOver,
}

pub struct Rotation {
    pub settings: Certs,
    /// What the leaf must be valid for.
    pub names: Vec<String>,
}

impl State {
    /// The CAs that API servers must trust.
    pub fn trusted(&self) -> impl Iterator<Item = &Certificate> {
        std::iter::once(&self.ca)
            .chain(&self.next)
            .map(|pair| &pair.certificate)
            .chain(&self.retired)
    }

    pub fn bundle(&self) -> String {
        self.trusted().map(Certificate::to_pem).collect()
    }
}

/// Halfway through its life, or through the configured one if that has since been shortened.
fn renewal_time(certificate: &Certificate, lifetime: Duration) -> Duration {
    certificate.issued
        + certificate
            .expires
            .saturating_sub(certificate.issued)
            .min(lifetime)
            / 2
}

impl Rotation {
    /// `is_published` says whether every webhook has exactly the state's bundle.
    pub fn next_step(&self, state: &State, is_published: bool, now: Duration) -> Step {
        let ca = &state.ca.certificate;
        let leaf = &state.leaf.certificate;
        let is_alive = |ca: &Certificate| ca.expires > now + LAST_MOMENT;
        // With no valid leaf to be had, waiting protects nobody.
        if !is_alive(ca) {
            let has_successor = state
                .next
                .as_ref()
                .is_some_and(|next| is_alive(&next.certificate));
            return Step::Change(if has_successor {
                Change::SwitchCa
            } else {
                Change::StartOver
            });
        }
        // A leaf that ends with its CA gains nothing from renewal.
        let leaf_due = if leaf.expires < ca.expires {
            renewal_time(leaf, self.settings.leaf_lifetime)
        } else {
            ca.expires
        };
        if now >= leaf_due || leaf.dns_names != self.names {
            return Step::Change(Change::RenewLeaf);
        }
        let settled = state.since.unwrap_or_default() + self.settings.settle_time;
        let (change, due) = match (state.next.is_some(), state.since.is_some()) {
            // The wait restarts before the repair, or another replica could switch in between.
            (true, true) if !is_published => return Step::Change(Change::RestartWait),
            _ if !is_published => return Step::Publish,
            (true, false) => return Step::Change(Change::StartWait),
            (true, true) => (Change::SwitchCa, settled),
            _ if !state.retired.is_empty() => (Change::DropRetired, settled),
            _ => (
                Change::IntroduceCa,
                renewal_time(ca, self.settings.ca_lifetime),
            ),
        };
        if now >= due {
            Step::Change(change)
        } else {
            Step::WaitUntil(due.min(leaf_due))
        }
    }

    pub fn apply(&self, mut state: State, change: Change, now: Duration) -> anyhow::Result<State> {
        match change {
            Change::RenewLeaf => state.leaf = self.leaf(&state.ca, now)?,
            Change::IntroduceCa => {
                (state.next, state.since) =
                    (Some(Pair::new_ca(now, self.settings.ca_lifetime)?), None)
            }
            Change::StartWait => state.since = Some(now),
            Change::RestartWait => state.since = None,
            Change::SwitchCa => {
                if let Some(next) = state.next.take() {
                    state.leaf = self.leaf(&next, now)?;
                    state
                        .retired
                        .push(std::mem::replace(&mut state.ca, next).certificate);
                }
                state.since = Some(now);
            }
            Change::DropRetired => (state.retired, state.since) = (Vec::new(), None),
            Change::StartOver => state = self.recover(None, Vec::new(), now)?,
        }
        Ok(state)
    }

    /// The state to write over a wiped Secret. A replica that remembers a trusted leaf keeps it
    /// until a new CA has settled; and whatever is `published` stays trusted until then.
    pub fn recover(
        &self,
        remembered: Option<State>,
        mut published: Vec<Certificate>,
        now: Duration,
    ) -> anyhow::Result<State> {
        let remembered = remembered.filter(|state| Self::can_carry_on(state, &published, now));
        published.retain(|ca| {
            ca.expires > now
                && remembered
                    .as_ref()
                    .is_none_or(|state| state.ca.certificate != *ca)
        });
        if let Some(state) = remembered {
            return self.apply(
                State {
                    retired: published,
                    ..state
                },
                Change::IntroduceCa,
                now,
            );
        }
        let ca = Pair::new_ca(now, self.settings.ca_lifetime)?;
        Ok(State {
            leaf: self.leaf(&ca, now)?,
            ca,
            next: None,
            retired: published,
            since: Some(now),
        })
    }

    pub fn can_carry_on(state: &State, published: &[Certificate], now: Duration) -> bool {
        state.leaf.certificate.expires > now
            && (published.is_empty() || published.contains(&state.ca.certificate))
    }

    fn leaf(&self, ca: &Pair, now: Duration) -> anyhow::Result<Pair> {
        ca.issue(&self.names, now, self.settings.leaf_lifetime)
    }
}
