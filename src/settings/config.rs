//! The config file. Every key is optional, and an unknown key or value is an error at any depth.

use std::time::Duration;

use anyhow::Context;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::operators::{OperatorKinds, Operators};
use super::resources::check_workloads;
use super::{
    Certs, Ownership, OwnershipRule, Resource, Workload, read_settings, sccs, schema, validate,
};
use crate::model::formats::{CopiedLabel, DnsLabel, DurationText, NamespaceOrPrefix, UserName};
use crate::model::grant::GrantSpec;
use crate::model::{Mode, Platform, Scc, Strip, Strippable, names};
use crate::object::{Invalid, json};
use crate::yaml::{ReadError, SourceFile};

const BUILTIN: &str = include_str!("../../charts/tenure/files/builtin.yaml");
const OPERATORS: &str = include_str!("../../charts/tenure/files/operators.yaml");
const STANDARD_SCCS: &str = include_str!("../../charts/tenure/files/sccs.yaml");
const CHART_VALUES: &str = include_str!("../../charts/tenure/values.yaml");

/// Velero's accounts, as its installer and its chart name them, and OADP's.
const RESTORE_USERS: [&str; 3] = [
    "system:serviceaccount:velero:velero",
    "system:serviceaccount:velero:velero-server",
    "system:serviceaccount:openshift-adp:velero",
];

/// The settings, with everything built in already added by [`Config::parse`].
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    pub platform: Platform,
    pub strip: Strip,
    pub new_namespaces: Mode,
    #[schemars(with = "Vec<NamespaceOrPrefix>")]
    pub exempt_namespaces: Option<Vec<String>>,
    /// The namespaces of a scoped install. Empty means the whole cluster.
    #[schemars(with = "Vec<DnsLabel>")]
    pub namespaces: Vec<String>,
    /// The name of this install's Service, Secret, ledger and webhook configurations.
    #[schemars(with = "DnsLabel")]
    pub instance: String,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "DurationText")]
    pub shutdown_delay: Duration,
    /// The users who restore backups. A namespace that one of them creates keeps what it had.
    #[schemars(with = "Vec<UserName>")]
    pub restore_users: Vec<String>,
    pub sccs: Vec<Scc>,
    pub grants: Vec<GrantSpec>,
    pub sidecars: Vec<Sidecar>,
    pub workloads: Vec<Workload>,
    #[serde(skip)]
    pub(super) built_in_workloads: Vec<Workload>,
    #[serde(skip)]
    pub(super) operators: Vec<OperatorKinds>,
    pub tenancy: Tenancy,
    pub ownership: Ownership,
    pub certs: Certs,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sidecar {
    #[schemars(with = "DnsLabel")]
    pub name: String,
    #[schemars(with = "crate::model::scc::schema::Id")]
    pub uid: u32,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Tenancy {
    #[schemars(with = "Vec<CopiedLabel>")]
    pub copy_labels: Vec<String>,
    pub capsule: bool,
    #[schemars(with = "Option<DnsLabel>")]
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

/// Every mistake in a config file, each with its line and key.
#[derive(Debug)]
pub struct Mistakes(pub Vec<ReadError>);

impl std::fmt::Display for Mistakes {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(
            &self
                .0
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(" | "),
        )
    }
}

impl std::error::Error for Mistakes {}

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
            built_in_workloads: Vec::new(),
            operators: Vec::new(),
            tenancy: Tenancy::default(),
            ownership: Ownership::default(),
            certs: Certs::default(),
        }
    }
}

impl Config {
    pub fn parse(file: &SourceFile) -> anyhow::Result<Self> {
        let builtin: Builtin = embedded(BUILTIN)?;
        let standard: Vec<Scc> = embedded(STANDARD_SCCS)?;
        let values: ChartValues = embedded(CHART_VALUES)?;
        let read = file.read_checked(|written, without_nulls| {
            // A misspelt key is a mistake even where it has no value.
            let mut mistakes = Vec::new();
            validate::check(&schema::of_config(), written, "", &mut mistakes);
            check_relations(without_nulls, &builtin, &standard, &mut mistakes);
            mistakes
        });
        let mut config: Self = read.map_err(Mistakes)?;
        config.sccs.splice(..0, standard);
        config.built_in_workloads = builtin.workloads;
        config.operators = embedded::<Operators>(OPERATORS)?.operators;
        config
            .exempt_namespaces
            .get_or_insert(values.exempt_namespaces);
        config.tenancy.resources.get_or_insert(builtin.labelled);
        config.ownership.add_builtin(builtin.hive, builtin.tapms);
        Ok(config)
    }

    pub fn exempt(&mut self, namespace: &str) {
        self.exempt_namespaces
            .get_or_insert_default()
            .push(namespace.to_owned());
    }
}

fn embedded<T: DeserializeOwned>(text: &str) -> anyhow::Result<T> {
    let file = SourceFile::new("built-in data", text.to_owned());
    read_settings(&file, Ok).context("this build is broken")
}

/// Adds the mistakes that the schema can't see. The chart's `_checks.tpl` finds the same ones.
fn check_relations(
    config: &Value,
    builtin: &Builtin,
    standard: &[Scc],
    mistakes: &mut Vec<Invalid>,
) {
    sccs::check(config, standard, mistakes);
    for (index, sidecar) in json::items(config, "/sidecars").iter().enumerate() {
        if sidecar["uid"] == 0 {
            mistakes.push(Invalid::new(
                format!("/sidecars/{index}/uid"),
                "a sidecar can't be root",
            ));
        }
    }
    if let Some(workloads) = valid_section::<Vec<Workload>>(config, "/workloads", mistakes) {
        mistakes.extend(check_workloads(&workloads, &builtin.workloads));
    }
    if let Some(ownership) = valid_section::<Ownership>(config, "/ownership", mistakes) {
        mistakes.extend(ownership.check(builtin.hive.iter().chain(&builtin.tapms)));
    }
    if let Some(certs) = valid_section::<Certs>(config, "/certs", mistakes) {
        mistakes.extend(certs.check().err());
    }
}

/// The section at a pointer, unless it is absent or the schema has found a mistake in it.
fn valid_section<T: DeserializeOwned>(
    config: &Value,
    pointer: &str,
    mistakes: &[Invalid],
) -> Option<T> {
    if mistakes
        .iter()
        .any(|mistake| mistake.path.split('/').nth(1) == pointer.strip_prefix('/'))
    {
        return None;
    }
    T::deserialize(config.pointer(pointer)?).ok()
}
