//! The real ledger code against a simulated cluster: seeded delays, lost messages, crashes, stalled
//! watches, writes that land late or never, and a fake clock.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use tenure::facts::Owners;
use tenure::ledger::{Failure, Ledger, Page, Revision, Shard, Statistics, Truth, World, Write};
use tenure::model::{Claim, NewClaim};
use tenure::object::{Kind, ObjectRef};
use tokio::time::{Instant, sleep, timeout};

const LIMIT: Duration = Duration::from_mins(1);
const KEYS: u8 = 4;

#[derive(Clone)]
struct Stored {
    uid: u64,
    version: u64,
    keys: BTreeSet<u8>,
}

struct Cluster {
    rng: Rng,
    started: Instant,
    is_faulty: bool,
    /// The ledger takes every write and keeps none.
    is_forgetful: bool,
    counter: u64,
    shards: BTreeMap<usize, Shard>,
    objects: BTreeMap<ObjectRef, Stored>,
    /// What a watch brings: an object's keys, and the UID of one that was deleted.
    history: Vec<(ObjectRef, BTreeSet<u8>, Option<u64>)>,
    landed: usize,
    double_owners: usize,
}

#[derive(Default)]
struct Watched {
    position: usize,
    owners: Owners,
    deleted: HashSet<String>,
}

#[derive(Clone)]
struct Replica {
    cluster: Arc<Mutex<Cluster>>,
    watched: Arc<Mutex<Watched>>,
}

fn name(index: impl std::fmt::Display) -> ObjectRef {
    ObjectRef::new(Kind::CLUSTER_CLAIM, "n", &index.to_string())
}

fn claims<'a>(object: &'a ObjectRef, keys: &'a BTreeSet<u8>) -> impl Iterator<Item = Claim> {
    keys.iter()
        .map(move |key| Claim::by_object("rule", &key.to_string(), object))
}

fn denying(claim: Claim) -> NewClaim {
    NewClaim {
        claim,
        path: Arc::default(),
        is_recorded: true,
        denies: true,
    }
}

impl Replica {
    fn random(&self, below: u64) -> u64 {
        self.cluster.lock().rng.u64(..below)
    }

    /// A message on its way, which may be slow or lost.
    async fn travel(&self) -> anyhow::Result<()> {
        let is_faulty = self.cluster.lock().is_faulty;
        sleep(Duration::from_millis(self.random(
            if is_faulty && self.random(20) == 0 {
                3_000
            } else {
                20
            },
        )))
        .await;
        anyhow::ensure!(!is_faulty || self.random(25) > 0, "lost");
        Ok(())
    }

    async fn call<T>(&self, effect: impl FnOnce(&mut Cluster) -> T) -> anyhow::Result<T> {
        self.travel().await?;
        let answer = effect(&mut self.cluster.lock());
        self.travel().await?;
        Ok(answer)
    }

    fn catch_up(&self) {
        let (cluster, mut watched) = (self.cluster.lock(), self.watched.lock());
        for (object, keys, deleted) in
            &cluster.history[std::mem::replace(&mut watched.position, cluster.history.len())..]
        {
            watched.owners.set(object.clone(), claims(object, keys));
            watched.deleted.extend(deleted.map(|uid| uid.to_string()));
        }
    }
}

impl World for Replica {
    async fn load(&self, index: usize) -> anyhow::Result<Shard> {
        self.call(|cluster| cluster.shards.get(&index).cloned().unwrap_or_default())
            .await
    }

    async fn load_page(&self, _: Option<String>) -> anyhow::Result<Page> {
        self.call(|cluster| Page {
            shards: cluster.shards.clone().into_iter().collect(),
            next: None,
        })
        .await
    }

    async fn store(&self, index: usize, shard: &Shard) -> anyhow::Result<bool> {
        let shard = shard.clone();
        let swap = move |cluster: &mut Cluster| {
            let is_current = cluster
                .shards
                .get(&index)
                .and_then(|stored| stored.version.as_ref())
                == shard.version.as_ref();
            if is_current && !cluster.is_forgetful {
                cluster.counter += 1;
                cluster.shards.insert(
                    index,
                    Shard {
                        entries: shard.entries.clone(),
                        version: Some(cluster.counter.to_string()),
                    },
                );
            }
            is_current
        };
        // The caller gives up, and the write arrives after all.
        if self.cluster.lock().is_faulty && self.random(10) == 0 {
            let (cluster, delay) = (
                self.cluster.clone(),
                Duration::from_millis(self.random(2_000)),
            );
            tokio::spawn(async move {
                sleep(delay).await;
                swap(&mut cluster.lock());
            });
            anyhow::bail!("timed out");
        }
        self.call(swap).await
    }

    async fn read(&self, object: &ObjectRef) -> anyhow::Result<Truth> {
        let stored = self
            .call(|cluster| cluster.objects.get(object).cloned())
            .await?;
        Ok(stored.map_or_else(Truth::default, |stored| Truth {
            revision: Some(Revision {
                uid: stored.uid.to_string(),
                version: stored.version.to_string(),
            }),
            claims: claims(object, &stored.keys).collect(),
        }))
    }

    fn with_owners<T>(&self, read: impl FnOnce(&Owners) -> T) -> T {
        read(&self.watched.lock().owners)
    }

    fn is_recorded(&self, _: &str) -> bool {
        true
    }

    fn saw_deleted(&self, uid: &str) -> bool {
        self.watched.lock().deleted.contains(uid)
    }

    fn now(&self) -> Duration {
        Duration::from_hours(500_000) + self.cluster.lock().started.elapsed()
    }
}

#[derive(Clone)]
struct Simulation {
    replicas: Vec<(Replica, Arc<Ledger<Replica>>)>,
}

impl Simulation {
    fn new(seed: u64, is_faulty: bool, is_forgetful: bool) -> Self {
        fastrand::seed(seed);
        let (rng, started, shards, objects, history) = (
            Rng::with_seed(seed),
            Instant::now(),
            BTreeMap::new(),
            BTreeMap::new(),
            Vec::new(),
        );
        let cluster = Cluster {
            rng,
            started,
            is_faulty,
            is_forgetful,
            counter: 0,
            shards,
            objects,
            history,
            landed: 0,
            double_owners: 0,
        };
        let cluster = Arc::new(Mutex::new(cluster));
        let replica = |_| {
            let replica = Replica {
                cluster: cluster.clone(),
                watched: Arc::default(),
            };
            (
                replica.clone(),
                Ledger::new(replica, LIMIT, Statistics::default()),
            )
        };
        Self {
            replicas: (0..3).map(replica).collect(),
        }
    }

    fn any(&self) -> &Replica {
        &self.replicas[0].0
    }

    /// Has a write admitted by some replica. Gives what to store, and the version that it replaces.
    async fn admit(
        &self,
        object: &ObjectRef,
        keys: BTreeSet<u8>,
    ) -> Result<Option<(Stored, Option<u64>)>, Failure> {
        let (old, fresh) = {
            let mut cluster = self.any().cluster.lock();
            cluster.counter += 1;
            (cluster.objects.get(object).cloned(), cluster.counter)
        };
        let (uid, base) = (
            old.as_ref().map_or(fresh, |old| old.uid),
            old.as_ref().map(|old| old.version),
        );
        let added = &keys - &old.map(|old| old.keys).unwrap_or_default();
        let added: Vec<NewClaim> = claims(object, &added).map(denying).collect();
        let write = Write::new(
            object.clone(),
            &uid.to_string(),
            base.map(|version| version.to_string()).as_deref(),
        );
        let ledger = &self.replicas[usize::try_from(self.any().random(3)).unwrap()].1;
        let conflicts = ledger
            .reserve(
                &added,
                write,
                false,
                Instant::now() + Duration::from_secs(7),
            )
            .await?;
        Ok(conflicts.is_empty().then_some((
            Stored {
                uid,
                version: fresh,
                keys,
            },
            base,
        )))
    }

    fn land(&self, object: &ObjectRef, (new, base): (Stored, Option<u64>)) {
        let mut cluster = self.any().cluster.lock();
        if cluster.objects.get(object).map(|stored| stored.version) == base {
            let rivals = cluster
                .objects
                .iter()
                .filter(|(other, stored)| *other != object && !stored.keys.is_disjoint(&new.keys))
                .count();
            cluster.double_owners += rivals;
            cluster.landed += usize::from(!new.keys.is_empty());
            cluster
                .history
                .push((object.clone(), new.keys.clone(), None));
            cluster.objects.insert(object.clone(), new);
        }
    }

    fn delete(&self, object: &ObjectRef) {
        let mut cluster = self.any().cluster.lock();
        if let Some(stored) = cluster.objects.remove(object) {
            cluster
                .history
                .push((object.clone(), BTreeSet::new(), Some(stored.uid)));
        }
    }

    async fn client(self) {
        let random = |below| self.any().random(below);
        for _ in 0..40 {
            // Clients wake together, so that they race.
            let tick = Duration::from_secs(10);
            let elapsed = self.any().cluster.lock().started.elapsed();
            sleep(tick.saturating_sub(Duration::from_millis(
                u64::try_from(elapsed.as_millis() % tick.as_millis()).unwrap(),
            )))
            .await;
            let (object, started) = (name(random(5)), Instant::now());
            if random(3) == 0 {
                self.delete(&object);
                continue;
            }
            let keys = (0..KEYS).filter(|_| random(3) == 0).collect();
            // A replica may die at any point of its work.
            let lifetime = if random(15) == 0 {
                Duration::from_millis(random(100))
            } else {
                LIMIT
            };
            let Ok(Ok(Some(admitted))) = timeout(lifetime, self.admit(&object, keys)).await else {
                continue;
            };
            // Another webhook may refuse the write, or it may land as late as the limit allows.
            sleep(Duration::from_millis(random(if random(8) == 0 {
                70_000
            } else {
                30
            })))
            .await;
            if started.elapsed() < LIMIT && random(12) > 0 {
                self.land(&object, admitted);
            }
        }
    }

    async fn run(&self) {
        let mut background = tokio::task::JoinSet::new();
        // The watches lag by up to a moment, a while, and almost for ever.
        for ((replica, ledger), lag) in self.replicas.iter().cloned().zip([200, 20_000, 1_000_000])
        {
            background.spawn(ledger.sweep_for_ever());
            background.spawn(async move {
                loop {
                    sleep(Duration::from_millis(1 + replica.random(lag))).await;
                    replica.catch_up();
                }
            });
        }
        futures_util::future::join_all((0..6).map(|_| self.clone().client())).await;
    }
}

#[tokio::test(start_paused = true)]
async fn no_key_gets_two_owners_and_none_is_stuck() {
    let mut landed = 0;
    let seeds = crate::support::rounds(25, 500);
    for seed in (0..).take(seeds) {
        let simulation = Simulation::new(seed, true, false);
        simulation.run().await;
        let cluster = &simulation.any().cluster;
        assert_eq!(cluster.lock().double_owners, 0, "seed {seed}");
        landed += cluster.lock().landed;

        cluster.lock().is_faulty = false;
        (0..5).for_each(|index| simulation.delete(&name(index)));
        sleep(LIMIT + LIMIT / 6).await;
        let admitted = simulation
            .admit(&name("newcomer"), (0..KEYS).collect())
            .await
            .unwrap();
        assert!(admitted.is_some(), "seed {seed}: a key is stuck");

        sleep(2 * LIMIT).await;
        simulation.any().catch_up();
        simulation.replicas[0].1.sweep().await.unwrap();
        assert!(
            cluster
                .lock()
                .shards
                .values()
                .all(|shard| shard.entries.is_empty()),
            "seed {seed}: dead entries remain"
        );
    }
    assert!(landed > 10 * seeds, "only {landed} writes landed");
}

#[tokio::test(start_paused = true)]
async fn the_simulation_finds_two_owners_without_the_ledger() {
    let simulation = Simulation::new(0, true, true);
    simulation.run().await;
    assert!(simulation.any().cluster.lock().double_owners > 0);
}

#[tokio::test(start_paused = true)]
async fn of_writers_with_overlapping_keys_exactly_one_wins() {
    for seed in 0..200 {
        let simulation = &Simulation::new(seed, false, false);
        // Any two of these share a key, and no key is in all of them.
        let writers = [[0, 1], [1, 2], [2, 0]]
            .into_iter()
            .cycle()
            .take(8)
            .enumerate()
            .map(|(index, keys)| async move {
                if let Some(admitted) = simulation.admit(&name(index), keys.into()).await.unwrap() {
                    simulation.land(&name(index), admitted);
                }
            });
        futures_util::future::join_all(writers).await;
        assert_eq!(simulation.any().cluster.lock().landed, 1, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn renewing_a_key_that_is_never_stored_doesnt_keep_it_for_good() {
    let simulation = Simulation::new(0, false, false);
    let started = Instant::now();
    while simulation
        .admit(&name("squatter"), [0].into())
        .await
        .is_ok()
    {
        assert!(started.elapsed() < 3 * LIMIT);
        assert!(
            simulation
                .any()
                .cluster
                .lock()
                .shards
                .values()
                .all(|shard| shard.entries.len() < 8)
        );
        sleep(Duration::from_secs(1)).await;
    }
    while simulation
        .admit(&name("rightful"), [0].into())
        .await
        .unwrap()
        .is_none()
    {
        assert!(started.elapsed() < 4 * LIMIT);
        assert!(matches!(
            simulation.admit(&name("squatter"), [0].into()).await,
            Err(Failure::Overheld(_))
        ));
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_reservations_fills_a_shard_only_so_far_and_only_for_a_while() {
    let simulation = Simulation::new(0, false, false);
    let ledger = &simulation.replicas[0].1;
    let reserve = async |index: usize| {
        let object = name(index);
        // All of this rule's keys share a shard.
        let claim =
            |key| Claim::by_object("eck-operator-scope", &format!("{index}-{key}"), &object);
        let claims: Vec<NewClaim> = (0..300).map(claim).map(denying).collect();
        ledger
            .reserve(
                &claims,
                Write::new(object.clone(), "uid", None),
                false,
                Instant::now() + LIMIT,
            )
            .await
    };
    let mut accepted = 0;
    while reserve(accepted).await.is_ok() {
        accepted += 1;
    }
    let stored = serde_json::to_vec(
        &simulation
            .any()
            .cluster
            .lock()
            .shards
            .values()
            .next()
            .unwrap()
            .entries,
    )
    .unwrap();
    assert!(matches!(reserve(accepted).await, Err(Failure::Full)) && stored.len() < 1 << 20);
    sleep(2 * LIMIT).await;
    ledger.sweep().await.unwrap();
    assert!(reserve(accepted).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn an_update_in_flight_keeps_its_key_though_a_watch_called_the_object_deleted() {
    let simulation = Simulation::new(0, false, false);
    let created = simulation
        .admit(&name("relabelled"), [0].into())
        .await
        .unwrap()
        .unwrap();
    for (replica, _) in &simulation.replicas {
        replica
            .watched
            .lock()
            .deleted
            .insert(created.0.uid.to_string());
    }
    simulation.land(&name("relabelled"), created);
    assert!(
        simulation
            .admit(&name("relabelled"), [0, 1].into())
            .await
            .unwrap()
            .is_some()
    );
    assert!(
        simulation
            .admit(&name("rival"), [1].into())
            .await
            .unwrap()
            .is_none()
    );
}

#[tokio::test(start_paused = true)]
async fn creating_what_exists_again_and_again_neither_fills_the_ledger_nor_is_refused() {
    let simulation = Simulation::new(0, false, false);
    let (object, (replica, ledger)) = (name("existing"), &simulation.replicas[0]);
    simulation.land(
        &object,
        simulation
            .admit(&object, [0].into())
            .await
            .unwrap()
            .unwrap(),
    );
    replica.catch_up();
    let wanted: Vec<NewClaim> = claims(&object, &[0].into()).map(denying).collect();
    for uid in 0..300 {
        let write = Write::new(object.clone(), &uid.to_string(), None);
        assert!(
            ledger
                .reserve(&wanted, write, false, Instant::now() + LIMIT)
                .await
                .unwrap()
                .is_empty()
        );
        sleep(Duration::from_secs(1)).await;
    }
    assert!(
        replica
            .cluster
            .lock()
            .shards
            .values()
            .all(|shard| shard.entries.len() < 8)
    );
}
