//! What `check` and `fix` take the cluster to be like, and how the user says otherwise.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use globset::{Glob, GlobSetBuilder};

use super::installed;
use super::output::Progress;
use crate::engine::Offline;
use crate::k8s::Api;
use crate::live::snapshot;
use crate::model::{IdRange, Platform, Strip, formats};
use crate::settings::{Assumptions, Origin, Settings};
use crate::sources::flux;
use crate::sources::inputs::{self, Input};
use crate::sources::render::{Release, ValuesFiles};
use crate::sources::repository::Repository;
use crate::sources::walk::{self, Walk};

const CONFIG_FILE: &str = ".tenure.yaml";

#[derive(clap::Args)]
pub struct Arguments {
    /// Files, directories, charts or Kustomizations; - is standard input
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    /// The namespace of objects that name none [default: with --cluster the context's, else default]
    #[arg(short, long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub namespace: Option<String>,
    /// The platform [default: the config's, else the cluster's, else kubernetes]
    #[arg(long, value_name = "P", value_parser = platform_parser())]
    platform: Option<Platform>,
    /// Ask what OpenShift would say with no Tenure installed
    #[arg(long, conflicts_with = "platform")]
    stock: bool,
    /// The UID range of namespaces that have none, such as 1000650000/10000
    #[arg(long, value_name = "R")]
    uid_range: Option<IdRange>,
    /// Tenure's config file [default: with --cluster the installed config, else the nearest .tenure.yaml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Manifests of what exists already: namespaces, SCCs, RBAC and owners
    #[arg(long, value_name = "PATH")]
    facts: Vec<PathBuf>,
    /// Read what exists already from the cluster of your kubeconfig; nothing is written
    #[arg(long)]
    pub cluster: bool,
    /// The kubeconfig's context to use [default: the current one]
    #[arg(long, value_name = "NAME", requires = "cluster")]
    context: Option<String>,
    /// Set when `settle` connects to a cluster.
    #[arg(skip)]
    context_namespace: OnceLock<String>,
    /// A values file for every chart; later ones win
    #[arg(long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// The Helm release's name for every chart [default: Helm's placeholder, release-name]
    #[arg(long, value_name = "NAME", value_parser = release_name)]
    pub release_name: Option<String>,
    /// The version of Kubernetes [default: the cluster's, else the newest that a chart allows]
    #[arg(long, value_name = "V", value_parser = minor_version)]
    kube_version: Option<u32>,
    /// In directories, pass over the files and directories that match
    #[arg(long, value_name = "GLOB", value_parser = |glob: &str| Glob::new(glob.trim_end_matches('/')))]
    exclude: Vec<Glob>,
}

/// The settings of one run, with the platform settled.
pub struct Context<'a> {
    arguments: &'a Arguments,
    pub settings: Arc<Settings>,
    /// Where the config came from, if the user may not know.
    config_note: Option<String>,
    values: ValuesFiles,
    cluster: Option<(tokio::runtime::Runtime, Api)>,
}

impl Arguments {
    /// The namespace of objects that name none.
    pub fn default_namespace(&self) -> &str {
        let named = self.namespace.as_ref().or(self.context_namespace.get());
        named.map_or("default", String::as_str)
    }

    pub fn walk(&self) -> anyhow::Result<Walk> {
        let mut excluded = GlobSetBuilder::new();
        for glob in &self.exclude {
            excluded.add(glob.clone());
        }
        Ok(Walk {
            excluded: excluded.build()?,
            honours_gitignore: true,
            follows_links: false,
        })
    }

    pub fn settle(&self, strip: Option<Strip>) -> anyhow::Result<Context<'_>> {
        let reads_input = self
            .paths
            .iter()
            .chain(&self.facts)
            .chain(&self.config)
            .chain(&self.values)
            .filter(|path| path.as_os_str() == "-");
        anyhow::ensure!(
            reads_input.count() <= 1,
            "standard input can be read only once"
        );
        let found_config = match self.config {
            Some(_) => None,
            None => find_config(),
        };
        let file = self.config.as_deref().or(found_config.as_deref());
        let mut config_note = found_config
            .as_ref()
            .map(|path| format!("used the config file {}", path.display()));
        let mut cluster = None;
        let mut installed_config = None;
        let mut kubernetes_minor = self.kube_version;
        if self.cluster {
            let runtime = super::runtime()?;
            let api = runtime.block_on(Api::connect(self.context.as_deref()))?;
            self.context_namespace
                .get_or_init(|| api.own_namespace().to_owned());
            kubernetes_minor = kubernetes_minor.or_else(|| runtime.block_on(api.minor_version()));
            if !self.stock {
                let lookup = installed::Lookup {
                    file: self.config.as_deref(),
                    fallback_file: found_config.as_deref(),
                    namespaces: self.namespace.as_slice(),
                    may_assume: true,
                    needs_install: false,
                };
                let installed = runtime.block_on(installed::read(&api, lookup))?;
                installed_config = Some(installed.config);
                config_note = Some(installed.note);
            }
            cluster = Some((runtime, api));
        }
        let mut config = installed_config.map_or_else(|| super::load_config(file), Ok)?;
        config.strip = strip.unwrap_or(config.strip);
        config.platform = if self.stock {
            Platform::OpenShift
        } else {
            self.platform.unwrap_or(config.platform)
        };
        if let Some((runtime, api)) = &cluster {
            config.platform = runtime.block_on(api.platform(config.platform))?;
        }
        let assumptions = Assumptions {
            origin: Origin::Files,
            uid_range: self.uid_range,
            is_stock: self.stock,
            reads_cluster: self.cluster,
            kubernetes_minor,
        };
        Ok(Context {
            arguments: self,
            settings: Settings::resolve(config, assumptions),
            config_note,
            values: ValuesFiles::open(&self.values)?,
            cluster,
        })
    }
}

impl Context<'_> {
    pub fn namespace(&self) -> &str {
        self.arguments.default_namespace()
    }

    /// How charts are rendered.
    pub fn release(&self) -> Release {
        Release {
            name: self.arguments.release_name.clone(),
            namespace: self.namespace().to_owned(),
            kubernetes_minor: self.settings.profile.kubernetes_minor(),
            is_on_openshift: self.settings.profile.platform() == Platform::OpenShift,
            values: self.values.paths.clone(),
        }
    }

    /// Reads the paths, and renders the charts and Kustomizations among them.
    pub fn repository(&self) -> anyhow::Result<Repository> {
        self.repository_at(&self.arguments.paths)
    }

    /// The same for some of the paths.
    pub fn repository_at(&self, paths: &[PathBuf]) -> anyhow::Result<Repository> {
        let mut walk = self.arguments.walk()?;
        walk.follows_links = true;
        let release = self.release();
        let mut repository = Repository::read(paths, &walk, &release)?;
        flux::follow(&mut repository, paths);
        anyhow::ensure!(
            release.values.is_empty() || repository.has_chart(),
            "--values is for charts, and the input has none"
        );
        anyhow::ensure!(
            release.name.is_none() || repository.has_chart(),
            "--release-name is for charts, and the input has none; for a pipe, give the name to `helm template`"
        );
        Ok(repository)
    }

    /// What exists before the input is applied, and the notes that say what was assumed.
    pub fn existing(&self, inputs: &[&Input]) -> anyhow::Result<(Offline, Vec<String>)> {
        let Arguments { facts, .. } = self.arguments;
        let mut offline = Offline::new(self.settings.clone(), jiff::Timestamp::now);
        let mut notes = vec![self.describe()];
        notes.extend(self.config_note.clone());
        if let Some((runtime, api)) = &self.cluster {
            let namespaces: BTreeSet<String> = inputs
                .iter()
                .flat_map(|input| &input.objects)
                .map(|read| read.home().to_owned())
                .filter(|name| !name.is_empty())
                .collect();
            let progress = Progress::new();
            let unseen =
                runtime.block_on(snapshot::load(api, &mut offline, &namespaces, |what| {
                    progress.show(&format!("reading {what}"))
                }))?;
            notes.extend(unseen_note(&unseen));
        }
        let known = inputs::load_facts(facts, self.arguments.default_namespace(), &mut offline)?;
        notes.extend(
            (!facts.is_empty())
                .then(|| format!("--facts held {}", crate::text::count(known, "object"))),
        );
        Ok((offline, notes))
    }

    fn describe(&self) -> String {
        let Arguments {
            stock, uid_range, ..
        } = self.arguments;
        let namespace = self.arguments.default_namespace();
        let range = match uid_range {
            Some(range) => format!("UID range {}", range.annotation()),
            None if self.settings.profile.derives_ranges() => {
                "the UID range that its name gives".to_owned()
            }
            None => "an unknown UID range (give it with --uid-range)".to_owned(),
        };
        let source = if self.cluster.is_some() {
            "the cluster or the input"
        } else {
            "the input"
        };
        let platform = self.settings.profile.platform().as_str();
        let cluster = if *stock {
            "OpenShift with no Tenure".to_owned()
        } else {
            let strip = if self.settings.strip == Strip::NONE {
                "nothing".to_owned()
            } else {
                self.settings.strip.to_string()
            };
            format!(
                "platform {platform}, a webhook that strips {strip}, a requester who may do anything"
            )
        };
        let mode = if *stock { "" } else { ", mode enforce" };
        format!(
            "assumed {cluster}; and unless {source} says otherwise, namespace {namespace}{mode} and {range}"
        )
    }
}

/// Looks in the working directory and those above it, up to the top of its Git repository.
pub fn find_config() -> Option<PathBuf> {
    let here = crate::sources::paths::here().ok()?;
    // Outside a repository, a folder further up may be anyone's, as /tmp is.
    let steps = here.ancestors().position(walk::is_repository).unwrap_or(0);
    let folders = here.ancestors().take(steps + 1);
    let file = folders
        .map(|folder| folder.join(CONFIG_FILE))
        .find(|file| file.is_file())?;
    Some(walk::from_here(&file))
}

/// The `34` of `1.34` or `v1.34.2`.
fn minor_version(version: &str) -> Result<u32, &'static str> {
    let rest = version.trim_start_matches('v').strip_prefix("1.");
    rest.and_then(|rest| rest.split('.').next()?.parse().ok())
        .ok_or("expected a version such as 1.34")
}

fn release_name(name: &str) -> Result<String, &'static str> {
    const MAX_LENGTH: usize = 53;
    if name.len() > MAX_LENGTH || !formats::is_dns_subdomain(name) {
        return Err("Helm takes a DNS name in lower case, of up to 53 characters");
    }
    Ok(name.to_owned())
}

fn platform_parser() -> impl TypedValueParser<Value = Platform> {
    let platform = |word: String| {
        Platform::ALL
            .into_iter()
            .find(|platform| platform.as_str() == word)
            .ok_or("no such platform")
    };
    PossibleValuesParser::new(Platform::ALL.map(Platform::as_str)).try_map(platform)
}

pub fn unseen_note(unseen: &[String]) -> Option<String> {
    (!unseen.is_empty()).then(|| format!("couldn't see, for lack of rights: {}", unseen.join("; ")))
}
