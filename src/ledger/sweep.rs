//! Brings the ledger in line with the stored objects, which are the truth.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::shard::MAX_SHARD_BYTES;
use super::{Entry, Ledger, SHARDS, Shard, World, shard_of};
use crate::model::Claim;
use crate::object::ObjectRef;

/// For a shard that requests keep changing. After that, the next sweep will do.
const MAX_TRIES: usize = 5;

impl<W: World> Ledger<W> {
    pub async fn sweep_for_ever(self: Arc<Self>) {
        loop {
            // Replicas drift apart, so that they seldom sweep at once.
            tokio::time::sleep(self.timing.limit.mul_f64(0.75 + fastrand::f64() / 2.0)).await;
            if let Err(error) = self.sweep().await {
                self.record_failure(format!("can't sweep: {}", error.root_cause()));
                tracing::warn!(error = format!("{error:#}"), "can't sweep the ledger");
            }
        }
    }

    /// Drops dead entries, and adds those that a lost or restored ledger lacks.
    pub async fn sweep(&self) -> anyhow::Result<()> {
        let mut held: Vec<Option<Vec<Arc<Claim>>>> = vec![Some(Vec::new()); SHARDS];
        let all: Vec<Arc<Claim>> = self
            .world
            .with_owners(|owners| owners.all().cloned().collect());
        for claim in all
            .into_iter()
            .filter(|claim| self.world.is_recorded(&claim.rule))
        {
            if let Some(Some(claims)) = held.get_mut(shard_of(&claim)) {
                claims.push(claim);
            }
        }
        let mut cursor = None;
        let mut total = 0;
        let mut result = Ok(());
        let mut count = |swept: anyhow::Result<usize>| match swept {
            Ok(entries) => total += entries,
            // One shard that fails must not keep the others from being swept.
            Err(error) => result = Err(error),
        };
        loop {
            let page = self.world.load_page(cursor).await?;
            for (index, shard) in page.shards {
                if let Some(held) = held.get_mut(index).and_then(Option::take) {
                    count(self.sweep_shard(index, shard, &held).await);
                }
            }
            cursor = page.next;
            if cursor.is_none() {
                break;
            }
        }
        for (index, held) in held.into_iter().enumerate() {
            if let Some(held) = held {
                count(self.sweep_shard(index, Shard::default(), &held).await);
            }
        }
        self.statistics.sweeps.inc();
        self.statistics.entries.set(i64::try_from(total)?);
        result
    }

    /// Gives the number of entries.
    async fn sweep_shard(
        &self,
        index: usize,
        mut shard: Shard,
        held: &[Arc<Claim>],
    ) -> anyhow::Result<usize> {
        for _ in 0..MAX_TRIES {
            let Some(entries) = self.tidied(&shard, held).await else {
                break;
            };
            anyhow::ensure!(
                entries.iter().map(Entry::bytes).sum::<usize>() <= MAX_SHARD_BYTES,
                "shard {index} is full"
            );
            shard.entries = entries;
            if self.store(index, &shard).await? {
                break;
            }
            shard = self.world.load(index).await?;
        }
        Ok(shard.entries.len())
    }

    /// `None` if the shard is as it should be.
    async fn tidied(&self, shard: &Shard, held: &[Arc<Claim>]) -> Option<Vec<Entry>> {
        let now = self.world.now();
        let is_recent = |entry: &&Entry| {
            entry
                .write
                .as_ref()
                .is_some_and(|write| write.age(now) < self.timing.memory())
        };
        let (recent, old): (Vec<&Entry>, Vec<&Entry>) = shard.entries.iter().partition(is_recent);

        let mut claims: BTreeSet<&Claim> = held.iter().map(|claim| &**claim).collect();
        let doubted: BTreeSet<&Claim> = old
            .iter()
            .filter(|entry| !entry.is_offer())
            .map(|entry| &entry.claim)
            .collect();
        // The entries of a rule that was switched off just go: we may no longer read their objects.
        let unseen = doubted
            .difference(&claims)
            .copied()
            .filter(|claim| self.world.is_recorded(&claim.rule));
        let still_held = self.still_held(unseen.collect()).await;
        // A recent entry speaks for its claim, so adding that again would be a needless write.
        for entry in recent
            .iter()
            .filter(|entry| !entry.is_offer() && !doubted.contains(&entry.claim))
        {
            claims.remove(&entry.claim);
        }
        claims.extend(still_held);

        let is_tidy = old.len() == claims.len()
            && old
                .iter()
                .all(|entry| entry.write.is_none() && claims.contains(&entry.claim));
        (!is_tidy).then(|| {
            claims
                .into_iter()
                .map(Entry::settled)
                .chain(recent.into_iter().cloned())
                .collect()
        })
    }

    /// Reads each object alone. One that can't be read keeps its keys, and holds up no other's.
    async fn still_held<'a>(&self, claims: Vec<&'a Claim>) -> Vec<&'a Claim> {
        let mut by_object: BTreeMap<&ObjectRef, Vec<&Claim>> = BTreeMap::new();
        for claim in claims {
            by_object.entry(&claim.object).or_default().push(claim);
        }
        let mut held = Vec::new();
        for (object, mut claims) in by_object {
            match self.world.read(object).await {
                Ok(truth) => claims.retain(|claim| truth.claims.contains(claim)),
                Err(error) => {
                    self.record_failure(format!("can't read a holder: {}", error.root_cause()));
                    tracing::warn!(%object, error = format!("{error:#}"), "can't read the holder of a ledger entry");
                }
            }
            held.extend(claims);
        }
        held
    }
}
