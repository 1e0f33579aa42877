//! Finds out what the cluster serves, and under which version. A CRD may come and go at any time.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Context;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use kube::api::{ApiResource, GetParams};
use kube::core::{GroupVersionKind, Request};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Api, Result};
use crate::model::Platform;
use crate::object::Kind;
use crate::settings::{KindRow, Resource};

/// A request for a new CRD's object doesn't wait for this: it has the resource looked up at once.
const REFRESH: Duration = Duration::from_secs(10);

/// Only OpenShift serves one of these. Both are CRDs, so they are there while openshift-apiserver is
/// down, and MicroShift has the first. The SCC CRD is no sign: people install it for operators' sake.
/// The chart's `tenure.platform` asks the same.
pub const SIGNS_OF_OPENSHIFT: [Kind; 2] = [
    Kind::new("security.internal.openshift.io", "RangeAllocation"),
    Kind::new("config.openshift.io", "ClusterVersion"),
];

#[derive(Default)]
pub struct Discovery {
    /// `None` for a resource that was absent at the last look.
    known: Mutex<HashMap<Resource, Option<ApiResource>>>,
    appeared: Notify,
}

impl Api {
    /// Turns `auto` into what the cluster is.
    pub async fn platform(&self, configured: Platform) -> anyhow::Result<Platform> {
        if configured != Platform::Auto {
            return Ok(configured);
        }
        for sign in SIGNS_OF_OPENSHIFT {
            if self
                .discover(&Resource::builtin(sign))
                .await
                .context("can't reach the cluster")?
                .is_some()
            {
                return Ok(Platform::OpenShift);
            }
        }
        Ok(Platform::Kubernetes)
    }

    /// The version under which a resource is read. `None` if the cluster doesn't serve it just now.
    pub async fn served(&self, resource: &Resource) -> Result<Option<ApiResource>> {
        if let Some(known) = self.known(resource) {
            return Ok(Some(known));
        }
        let found = self.discover(resource).await?;
        self.discovery
            .known
            .lock()
            .insert(resource.clone(), found.clone());
        if found.is_some() {
            self.discovery.appeared.notify_waiters();
        }
        Ok(found)
    }

    /// The rows whose API group the cluster serves. One call spares looking for each absent CRD.
    pub async fn installed<'k>(
        &self,
        rows: impl Iterator<Item = &'k KindRow>,
    ) -> Result<Vec<&'k KindRow>> {
        let groups = Self::timed(self.client.list_api_groups()).await?.groups;
        Ok(rows
            .filter(|row| groups.iter().any(|group| group.name == row.resource.group))
            .collect())
    }

    /// Makes no call of its own, but relies on [`Self::refresh_discovery`].
    pub async fn wait_until_served(&self, resource: &Resource) {
        loop {
            let appeared = self.discovery.appeared.notified();
            if self.known(resource).is_some() {
                return;
            }
            appeared.await;
        }
    }

    /// Looks for all absent resources together, usually with one call.
    pub async fn refresh_discovery(self) {
        loop {
            tokio::time::sleep(REFRESH).await;
            if let Err(error) = self.look_for_absent().await {
                tracing::warn!(problem = %error, "can't look for new CRDs");
            }
        }
    }

    async fn look_for_absent(&self) -> Result<()> {
        let mut absent = self.discovery.known.lock().clone();
        absent.retain(|_, served| served.is_none());
        if absent.is_empty() {
            return Ok(());
        }
        let groups = Self::timed(self.client.list_api_groups()).await?.groups;
        let mut result = Ok(());
        for resource in absent
            .keys()
            .filter(|resource| groups.iter().any(|group| group.name == resource.group))
        {
            // One broken group must not hide the others.
            result = self.served(resource).await.and(result);
        }
        result
    }

    /// A CRD may have gone, or stopped serving the version that we used.
    pub fn forget(&self, resource: &Resource) {
        self.discovery.known.lock().insert(resource.clone(), None);
    }

    fn known(&self, resource: &Resource) -> Option<ApiResource> {
        self.discovery.known.lock().get(resource).cloned().flatten()
    }

    async fn discover(&self, resource: &Resource) -> Result<Option<ApiResource>> {
        let at = |version: &str| {
            let kind = GroupVersionKind::gvk(&resource.group, version, &resource.kind);
            ApiResource::from_gvk_with_plural(&kind, &resource.plural)
        };
        if resource.group.is_empty() {
            return Ok(Some(at("v1")));
        }
        let group: APIGroup = self
            .optional("/apis", &resource.group)
            .await?
            .unwrap_or_default();
        let versions = group
            .preferred_version
            .into_iter()
            .chain(group.versions)
            .map(|version| version.version);
        let parent = format!("/apis/{}", resource.group);
        for version in
            versions.filter(|version| resource.version.as_ref().is_none_or(|only| only == version))
        {
            let listed: APIResourceList =
                self.optional(&parent, &version).await?.unwrap_or_default();
            if listed
                .resources
                .iter()
                .any(|listed| listed.name == resource.plural)
            {
                return Ok(Some(at(&version)));
            }
        }
        Ok(None)
    }

    async fn optional<T: serde::de::DeserializeOwned>(
        &self,
        parent: &str,
        name: &str,
    ) -> Result<Option<T>> {
        match Self::timed(
            self.client
                .request(Request::new(parent).get(name, &GetParams::default())?),
        )
        .await
        {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }
}
