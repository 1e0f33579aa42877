//! Reads a namespace's Grants afresh before a pod is refused, as one may be too new for the watch.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use super::Cluster;
use crate::engine::read_fact;
use crate::facts::{Fact, Grants};
use crate::k8s::{self, Listed, Selection};
use crate::object::Kind;
use crate::settings::{Feed, Resource};

/// The API server looks at every Grant to list a few, and a tenant can cause any number of denials.
/// So beyond a first burst, the lists may take only one part in this many of the time.
const TIME_SHARE: u32 = 20;
const BURST: Duration = Duration::from_secs(1);

/// When the time that lists have taken so far is paid off. Its holder has the turn to list.
pub(super) struct ListBudget(Mutex<Instant>);

impl Default for ListBudget {
    fn default() -> Self {
        Self(Mutex::new(Instant::now()))
    }
}

impl ListBudget {
    /// Runs `list` until `deadline`, unless the budget is used up.
    async fn spend<T>(&self, deadline: Instant, list: impl Future<Output = T>) -> Option<T> {
        let mut paid_off = timeout_at(deadline, self.0.lock()).await.ok()?;
        let start = Instant::now();
        if *paid_off > start + BURST * TIME_SHARE {
            return None;
        }
        let listed = timeout_at(deadline, list).await;
        *paid_off = start.max(*paid_off) + start.elapsed() * TIME_SHARE;
        listed.ok()
    }
}

impl Cluster {
    /// `None` if the watched Grants have to do, which can only get a pod refused a moment longer.
    pub(super) async fn read_grants(&self, namespace: &str, deadline: Instant) -> Option<Grants> {
        let listed = self
            .grant_lists
            .spend(deadline, self.list_grants(namespace));
        listed.await?.ok()
    }

    async fn list_grants(&self, namespace: &str) -> k8s::Result<Grants> {
        let mut grants = Grants::default();
        for grant in self.facts.read().grants.in_namespace(namespace) {
            if grant.is_from_config() {
                grants.insert(grant.clone());
            }
        }
        let all = Selection::all(Resource::builtin(Kind::GRANT));
        let own = Selection {
            fields: Some(format!("spec.namespace={namespace}")),
            ..all.clone()
        };
        // One that can't be read grants nothing, and the watch reports it.
        let mut add = |listed: Listed| {
            if let Ok(item) = listed
                && let Ok(Fact::Grant(grant)) = read_fact(&self.settings, Feed::Grants, item)
                && grant.spec.namespace == namespace
            {
                grants.insert(*grant);
            }
        };
        match self.api.list(&own, &mut add).await {
            // Kubernetes 1.30 can't select a custom resource by a field.
            Err(error) if error.status() == Some(400) => self.api.list(&all, add).await?,
            listed => listed?,
        }
        Ok(grants)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_storm_of_denials_gets_a_burst_and_then_a_small_share_of_the_time() {
        let budget = ListBudget::default();
        let step = Duration::from_millis(100);
        let mut lists = Vec::new();
        for _ in 0..1_000 {
            let deadline = Instant::now() + step * 2;
            let listed = budget.spend(deadline, tokio::time::sleep(step)).await;
            if listed.is_none() {
                tokio::time::sleep(step).await;
            }
            lists.push(listed.is_some());
        }
        assert!(lists.iter().take(10).all(|listed| *listed));
        let later = lists.iter().skip(200).filter(|listed| **listed).count();
        assert!((35..=45).contains(&later), "{later}");
    }
}
