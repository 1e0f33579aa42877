//! What admission asks of the ledger: to reserve a write's keys, to release one, and to offer one.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use super::attempt::Attempt;
use super::shard::{Edit, Offer};
use super::{Failure, Ledger, World, Write, shard_of};
use crate::model::{Claim, Conflict, NewClaim};

/// A release only saves others from waiting, as an entry that isn't released lapses by itself. So
/// one that fails or takes longer than this is ignored.
const RELEASE_TIMEOUT: Duration = Duration::from_millis(500);

impl<W: World> Ledger<W> {
    /// Reserves all of a write's keys, or none of them, and gives the conflicts that it met.
    /// Unless one of those denies, the keys are now this write's.
    pub async fn reserve(
        self: &Arc<Self>,
        claims: &[NewClaim],
        write: Write,
        is_dry_run: bool,
        deadline: Instant,
    ) -> Result<Vec<Conflict>, Failure> {
        let mut attempt = Attempt::new(self, claims, write, is_dry_run);
        let result = timeout_at(deadline, attempt.run())
            .await
            .unwrap_or_else(|_| Err(Failure::Unreachable("out of time".to_owned())));
        if result.is_err() || attempt.is_denied() {
            let _ = timeout(RELEASE_TIMEOUT, attempt.release_from(0)).await;
        }
        result.map(|()| attempt.into_conflicts())
    }

    /// Gives up a key of a write that is denied after all.
    pub async fn release(self: &Arc<Self>, claim: &Claim, write: &Write) {
        let release = self.submit(shard_of(claim), Edit::Release { id: write.id });
        let _ = timeout(RELEASE_TIMEOUT, release).await;
    }

    /// Sets a key aside for a request that has yet to claim it, so that no other request is offered
    /// the same one. False if someone else holds it, has reserved it or was offered it.
    pub async fn offer(self: &Arc<Self>, claim: Claim, is_dry_run: bool) -> Result<bool, Failure> {
        let index = shard_of(&claim);
        let write = Write {
            offer: true,
            ..Write::new(claim.object.clone(), "", None)
        };
        let offer = Offer {
            claim,
            write,
            is_dry_run,
        };
        let outcome = self.submit(index, Edit::Offer(offer)).await?;
        Ok(outcome.is_granted)
    }

    /// Whether some replica has set this key aside for this holder, and that has not lapsed.
    pub async fn was_offered(&self, claim: &Claim) -> anyhow::Result<bool> {
        let shard = self.world.load(shard_of(claim)).await?;
        let now = self.world.now();
        Ok(shard
            .entries
            .iter()
            .filter(|entry| entry.claim == *claim)
            .filter_map(|entry| entry.write.as_ref())
            .any(|write| write.age(now) < self.timing.hold()))
    }
}
