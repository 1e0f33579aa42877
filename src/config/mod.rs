//! The config file. Every key is optional, and an unknown key is an error.

mod certs;
mod choices;
mod ownership;
mod resources;

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use serde::Deserialize;

pub use certs::Certs;
pub use choices::{Action, Mode, Platform, Strip, Strippable};
pub use ownership::{Ownership, OwnershipRule, Source};
pub use resources::{Resource, Workload};

use crate::manifests::{self, SourceFile};
use crate::names;
use crate::policy::scc::Scc;
use crate::policy::view::{Invalid, Kind};
use crate::text::{matches_prefix_pattern, quote};

const BUILTIN: &str = include_str!("../../charts/tenure/files/builtin.yaml");
const STANDARD_SCCS: &str = include_str!("../../charts/tenure/files/sccs.yaml");
const CHART_VALUES: &str = include_str!("../../charts/tenure/values.yaml");

const SYSTEM_NAMESPACES: [&str; 3] = ["kube-system", "kube-public", "kube-node-lease"];
/// Velero's accounts, as its installer and its chart name them, and OADP's.
const RESTORE_USERS: [&str; 3] = [
    "system:serviceaccount:velero:velero",
    "system:serviceaccount:velero:velero-server",
    "system:serviceaccount:openshift-adp:velero",
];
const OPENSHIFT_NAMESPACES: [&str; 2] = ["openshift", "openshift-*"];

/// The settings, with everything built in already added by [`Config::parse`].
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    pub platform: Platform,
    pub strip: Strip,
    pub new_namespaces: Mode,
    pub exempt_namespaces: Option<Vec<String>>,
    /// The namespaces of a scoped install. Empty means the whole cluster.
    pub namespaces: Vec<String>,
    /// The name of this install's Service, Secret, ledger and webhook configurations.
    pub instance: String,
    #[serde(with = "humantime_serde")]
    pub shutdown_delay: Duration,
    /// The users who restore backups. A namespace that one of them creates keeps what it had.
    pub restore_users: Vec<String>,
    pub sccs: Vec<Scc>,
    pub grants: Vec<Grant>,
    pub sidecars: Vec<Sidecar>,
    pub workloads: Vec<Workload>,
    pub tenancy: Tenancy,
    pub ownership: Ownership,
    pub certs: Certs,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Grant {
    pub scc: String,
    pub namespace: String,
    /// Absent means every service account of the namespace.
    pub service_account: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sidecar {
    pub name: String,
    pub uid: u32,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Tenancy {
    pub copy_labels: Vec<String>,
    pub capsule: bool,
    pub hnc_root: Option<String>,
    /// What gets the labels, beside pods and workloads.
    pub resources: Option<Vec<Resource>>,
}

impl Tenancy {
    /// The labels that objects take from their namespace.
    pub fn managed_labels(&self) -> impl Iterator<Item = &str> {
        std::iter::once(names::TENANT).chain(self.copy_labels.iter().map(String::as_str))
    }
}

#[derive(Deserialize)]
struct Builtin {
    workloads: Vec<Workload>,
    labelled: Vec<Resource>,
    hive: Vec<OwnershipRule>,
    tapms: Vec<OwnershipRule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ChartValues {
    exempt_namespaces: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            platform: Platform::Auto,
            strip: Strip::NONE.with(Strippable::FsGroup),
            new_namespaces: Mode::Enforce,
            exempt_namespaces: None,
            namespaces: Vec::new(),
            instance: "tenure".to_owned(),
            shutdown_delay: Duration::from_secs(5),
            restore_users: RESTORE_USERS.map(str::to_owned).into(),
            sccs: Vec::new(),
            grants: Vec::new(),
            sidecars: Vec::new(),
            workloads: Vec::new(),
            tenancy: Tenancy::default(),
            ownership: Ownership::default(),
            certs: Certs::default(),
        }
    }
}

impl Config {
    pub fn load(path: Option<&Path>) -> anyhow::Result<Self> {
        match path {
            Some(path) => Self::parse(&SourceFile::read(path)?),
            None => Self::parse(&SourceFile::new("config", String::new())),
        }
    }

    pub fn parse(file: &SourceFile) -> anyhow::Result<Self> {
        let builtin: Builtin = embedded(BUILTIN)?;
        let standard: Vec<Scc> = embedded(STANDARD_SCCS)?;
        let values: ChartValues = embedded(CHART_VALUES)?;
        Ok(manifests::read_settings(file, |mut config: Self| {
            config.check(&builtin, &standard)?;
            config.sccs.splice(..0, standard);
            config.workloads.splice(..0, builtin.workloads);
            config.exempt_namespaces.get_or_insert(values.exempt_namespaces);
            config.tenancy.resources.get_or_insert(builtin.labelled);
            config.ownership.add_builtin(builtin.hive, builtin.tapms);
            Ok(config)
        })?)
    }

    fn check(&self, builtin: &Builtin, standard: &[Scc]) -> Result<(), Invalid> {
        for (index, scc) in self.sccs.iter().enumerate() {
            if let Some(key) = &scc.unknown_key {
                return Err(Invalid::new(format!("/sccs/{index}/{key}"), "an SCC has no such field"));
            }
        }
        for (index, grant) in self.grants.iter().enumerate() {
            if !self.sccs.iter().chain(standard).any(|scc| *scc.name == grant.scc) {
                let problem = format!("there is no SCC {}", quote(&grant.scc));
                return Err(Invalid::new(format!("/grants/{index}/scc"), problem));
            }
        }
        let exempt = self.exempt_namespaces.iter().flatten().enumerate();
        let names = exempt.map(|(index, name)| (format!("/exemptNamespaces/{index}"), name.trim_end_matches('*')));
        let listed = self.namespaces.iter().enumerate().map(|(index, name)| (format!("/namespaces/{index}"), &**name));
        let granted = self.grants.iter().enumerate().flat_map(|(index, grant)| {
            let account =
                grant.service_account.as_deref().map(|name| (format!("/grants/{index}/serviceAccount"), name));
            account.into_iter().chain([(format!("/grants/{index}/namespace"), &*grant.namespace)])
        });
        if let Some((path, name)) = names.chain(listed).chain(granted).find(|(_, name)| !is_lowercase_name(name, "-."))
        {
            return Err(Invalid::new(path, format!("{} is no name that Kubernetes allows", quote(name))));
        }
        if let Some(index) = self.sidecars.iter().position(|sidecar| sidecar.uid == 0) {
            return Err(Invalid::new(format!("/sidecars/{index}/uid"), "a sidecar can't be root"));
        }
        for (index, workload) in self.workloads.iter().enumerate() {
            if workload.template.is_root() {
                let problem = "expected a JSON pointer such as /spec/template";
                return Err(Invalid::new(format!("/workloads/{index}/template"), problem));
            }
        }
        for (index, label) in self.tenancy.copy_labels.iter().enumerate() {
            if label.starts_with("tenure.dev/") || !is_lowercase_name(&label.to_ascii_lowercase(), "-_./") {
                let problem = format!("{} can't be a copied label", quote(label));
                return Err(Invalid::new(format!("/tenancy/copyLabels/{index}"), problem));
            }
        }
        self.ownership.check(builtin.hive.iter().chain(&builtin.tapms))?;
        self.certs.check()
    }

    pub fn is_scoped(&self) -> bool {
        !self.namespaces.is_empty()
    }

    /// Whether the namespace is outside every rule. A scoped install serves its list and no more.
    pub fn is_exempt(&self, namespace: &str) -> bool {
        if self.is_scoped() {
            return !self.namespaces.iter().any(|listed| listed == namespace);
        }
        let listed = self.exempt_namespaces.iter().flatten().map(String::as_str);
        let openshift = OPENSHIFT_NAMESPACES.into_iter().filter(|_| self.is_openshift());
        let mut patterns = SYSTEM_NAMESPACES.into_iter().chain(openshift).chain(listed);
        patterns.any(|pattern| matches_prefix_pattern(pattern, namespace))
    }

    pub fn exempt(&mut self, namespace: &str) {
        self.exempt_namespaces.get_or_insert_default().push(namespace.to_owned());
    }

    /// Every workload, and then pods.
    pub fn pod_resources(&self) -> Vec<Resource> {
        self.workloads.iter().map(Workload::resource).chain([Resource::builtin(Kind::POD)]).collect()
    }

    pub fn is_openshift(&self) -> bool {
        self.platform == Platform::OpenShift
    }

    pub fn workload(&self, kind: Kind) -> Option<&Workload> {
        self.workloads.iter().find(|workload| workload.kind() == kind)
    }

    pub fn labelled_resources(&self) -> impl Iterator<Item = &Resource> {
        self.tenancy.resources.iter().flatten()
    }

    pub fn is_labelled(&self, kind: Kind) -> bool {
        kind == Kind::POD
            || self.workload(kind).is_some()
            || self.labelled_resources().any(|resource| resource.kind() == kind)
    }
}

fn embedded<T: serde::de::DeserializeOwned>(text: &str) -> anyhow::Result<T> {
    let file = SourceFile::new("built-in data", text.to_owned());
    manifests::read_settings(&file, Ok).context("this build is broken")
}

fn is_lowercase_name(name: &str, punctuation: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || punctuation.contains(c);
    !name.is_empty() && name.chars().all(allowed)
}
