//! The config file, resolved once into settings that never change.

mod certs;
mod config;
mod file;
mod grants;
mod kinds;
mod operators;
mod ownership;
mod profile;
mod resources;
mod sccs;
pub mod schema;
mod validate;

use std::sync::Arc;
use std::time::Duration;

pub use certs::Certs;
pub use config::{Config, Mistakes, Sidecar, Tenancy};
pub use file::read_settings;
pub use grants::{check_grant_spec, read_grant_spec};
pub use kinds::{CLUSTER_SCOPED, Feed, KindRow, Kinds, Watch};
pub use ownership::{Ownership, OwnershipRule, Source};
pub use profile::{Assumptions, Origin, Profile};
pub use resources::{Resource, Workload};

use crate::model::grant::GrantSpec;
use crate::model::{Mode, Platform, Scc, Strip};
use crate::text::matches_prefix_pattern;

/// The namespaces that are always exempt, and those that are on OpenShift.
pub const SYSTEM_NAMESPACES: [&str; 3] = ["kube-system", "kube-public", "kube-node-lease"];
pub const OPENSHIFT_NAMESPACES: [&str; 2] = ["openshift", "openshift-*"];

/// `docs/config.md` explains the fields that come straight from the [`Config`].
#[derive(Debug)]
pub struct Settings {
    pub profile: Profile,
    pub kinds: Kinds,
    pub strip: Strip,
    pub new_namespaces: Mode,
    /// The namespaces of a scoped install. Empty means the whole cluster.
    pub namespaces: Vec<String>,
    pub instance: String,
    pub shutdown_delay: Duration,
    pub restore_users: Vec<String>,
    pub sccs: Vec<Scc>,
    pub grants: Vec<GrantSpec>,
    pub sidecars: Vec<Sidecar>,
    pub tenancy: Tenancy,
    pub ownership: Ownership,
    pub certs: Certs,
    /// Names, and prefixes that end in `*`.
    exempt: Vec<String>,
}

impl Settings {
    /// The caller has asked the cluster for the platform, if there is one. `auto` means Kubernetes here.
    pub fn resolve(config: Config, assumptions: impl Into<Assumptions>) -> Arc<Self> {
        let profile = Profile::new(
            config.platform,
            !config.namespaces.is_empty(),
            assumptions.into(),
        );
        let kinds = Kinds::new(&config, &profile);
        let mut exempt = config.exempt_namespaces.unwrap_or_default();
        exempt.extend(SYSTEM_NAMESPACES.map(str::to_owned));
        if config.platform == Platform::OpenShift {
            exempt.extend(OPENSHIFT_NAMESPACES.map(str::to_owned));
        }
        Arc::new(Self {
            profile,
            kinds,
            strip: config.strip,
            new_namespaces: config.new_namespaces,
            namespaces: config.namespaces,
            instance: config.instance,
            shutdown_delay: config.shutdown_delay,
            restore_users: config.restore_users,
            sccs: config.sccs,
            grants: config.grants,
            sidecars: config.sidecars,
            tenancy: config.tenancy,
            ownership: config.ownership,
            certs: config.certs,
            exempt,
        })
    }

    /// Whether the namespace is outside every rule. A scoped install serves its list and no more.
    pub fn is_exempt(&self, namespace: &str) -> bool {
        if self.profile.is_scoped() {
            return !self.namespaces.iter().any(|listed| listed == namespace);
        }
        self.exempt
            .iter()
            .any(|pattern| matches_prefix_pattern(pattern, namespace))
    }
}
