//! Reads a namespace's Grants afresh before a pod is refused, as one may be too new for the watch.

use super::Cluster;
use crate::engine::read_fact;
use crate::facts::{Fact, Grants};
use crate::k8s::{self, Listed, Selection};
use crate::object::Kind;
use crate::settings::{Feed, Resource};

impl Cluster {
    /// Kubernetes 1.30 can't select a custom resource by a field, and refuses this.
    pub(super) async fn read_grants(&self, namespace: &str) -> k8s::Result<Grants> {
        let mut grants = Grants::default();
        for grant in self.facts.read().grants.in_namespace(namespace) {
            if grant.is_from_config() {
                grants.insert(grant.clone());
            }
        }
        let selection = Selection {
            fields: Some(format!("spec.namespace={namespace}")),
            ..Selection::all(Resource::builtin(Kind::GRANT))
        };
        // One that can't be read grants nothing, and the watch reports it.
        let add = |listed: Listed| {
            if let Ok(item) = listed
                && let Ok(Fact::Grant(grant)) = read_fact(&self.settings, Feed::Grants, item)
            {
                grants.insert(*grant);
            }
        };
        self.api.list(&selection, add).await?;
        Ok(grants)
    }
}
