//! Finds out, by consistent reads, whether an entry still stands.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Entry, Ledger, Truth, World, Write};
use crate::object::ObjectRef;

const READS_AT_ONCE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// The object has the key.
    Held,
    /// The object lacks the key, but its write may yet land.
    InFlight { age: Duration },
    /// The object lacks the key, and no write is on its way.
    Dead,
}

impl<W: World> Ledger<W> {
    /// A write must be known to be over before its object is read, or it could land in between.
    pub(super) async fn verify(&self, entries: &[Entry]) -> anyhow::Result<Vec<Standing>> {
        let now = self.world.now();
        let may_land =
            |write: &&Write| write.age(now) < self.timing.hold() && !self.saw_come_and_go(write);
        let open_writes: Vec<(&Entry, Option<&Write>)> = entries
            .iter()
            .map(|entry| (entry, entry.write.as_ref().filter(may_land)))
            .collect();

        // A write's target is usually the object that holds the key, and one read then serves both.
        let mut other_targets = BTreeSet::new();
        for (entry, write) in &open_writes {
            if let Some(write) = write
                && write.target != entry.claim.object
            {
                other_targets.insert(write.target.clone());
            }
        }
        let targets = self.read_all(other_targets).await?;
        let objects = entries.iter().map(|entry| entry.claim.object.clone());
        let objects = self.read_all(objects.collect()).await?;

        let standing = |(entry, write): (&Entry, Option<&Write>)| {
            let object = objects.get(&entry.claim.object);
            if object.is_some_and(|object| object.claims.contains(&entry.claim)) {
                return Standing::Held;
            }
            let Some(write) = write else {
                return Standing::Dead;
            };
            let target = if write.target == entry.claim.object {
                object
            } else {
                targets.get(&write.target)
            };
            if write.is_over(target.and_then(|target| target.revision.as_ref())) {
                return Standing::Dead;
            }
            Standing::InFlight {
                age: write.age(now),
            }
        };
        Ok(open_writes.into_iter().map(standing).collect())
    }

    /// This says nothing of an update: a watch also reports an object that merely lost a label as deleted.
    pub(super) fn saw_come_and_go(&self, write: &Write) -> bool {
        write.base.is_none() && self.world.saw_deleted(&write.uid)
    }

    async fn read_all(
        &self,
        objects: BTreeSet<ObjectRef>,
    ) -> anyhow::Result<HashMap<ObjectRef, Truth>> {
        let reads = stream::iter(objects)
            .map(|object| async { self.world.read(&object).await.map(|truth| (object, truth)) });
        reads.buffer_unordered(READS_AT_ONCE).try_collect().await
    }
}
