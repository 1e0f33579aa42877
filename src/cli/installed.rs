//! The config that a command which reads a cluster goes by.

use std::path::Path;

use anyhow::Context;
use k8s_openapi::api::core::v1::Namespace;

use crate::k8s::{self, Api};
use crate::live::install::{self, Presence, Search};
use crate::model::names;
use crate::object::Kind;
use crate::settings::Config;

const HOW_TO_READ: &str =
    "pass --config, or ask an administrator to bind you to the ClusterRole tenure:config-reader";

/// A config with its platform settled, and with the install's own namespace exempt.
pub struct Installed {
    pub config: Config,
    pub presence: Presence,
    /// Says where the config came from. Every command shows it.
    pub note: String,
}

/// Where a command looks for its config.
#[derive(Clone, Copy, Default)]
pub struct Lookup<'a> {
    /// `--config`, which overrides the installed config.
    pub file: Option<&'a Path>,
    /// Stands in for the defaults.
    pub fallback_file: Option<&'a Path>,
    /// Those that the user named. They choose among scoped installs.
    pub namespaces: &'a [String],
    /// Go on, and say so in the note, if the user may not read a config that exists. It is for a command
    /// that lists what it assumed, and that tenants run in CI.
    pub may_assume: bool,
    /// Fail if the search for the install does, even with `--config`.
    pub needs_install: bool,
}

/// Reads `--config`, else the installed config, else the defaults.
pub async fn read(api: &Api, lookup: Lookup<'_>) -> anyhow::Result<Installed> {
    let presence = match install::find(api, lookup.namespaces).await {
        // The install would only have added its own namespace to the exempt ones.
        Err(_) if lookup.file.is_some() && !lookup.needs_install => Presence::UNKNOWN,
        presence => presence?,
    };
    let (mut config, note) = match lookup.file {
        Some(file) => (
            super::load_config(Some(file))?,
            format!("used the config file {}", file.display()),
        ),
        None => from_cluster(api, &presence.search, lookup).await?,
    };
    config.platform = api.platform(config.platform).await?;
    if let Some(install) = presence.install() {
        // A scoped install goes by its list alone.
        config.exempt(&install.namespace);
    }
    Ok(Installed {
        config,
        presence,
        note,
    })
}

async fn from_cluster(
    api: &Api,
    search: &Search,
    lookup: Lookup<'_>,
) -> anyhow::Result<(Config, String)> {
    let stand_in = |reason: &str, advice: &str| {
        let what = match lookup.fallback_file {
            Some(file) => format!("the config file {}", file.display()),
            None => "the default config".to_owned(),
        };
        let config = super::load_config(lookup.fallback_file)?;
        Ok((config, format!("{reason}, so used {what}{advice}")))
    };
    let reason = match search {
        Search::Absent => return stand_in("found no install of Tenure here", ""),
        Search::Forbidden if !shows_signs_of_tenure(api, lookup.namespaces).await? => {
            return stand_in("you may not look for an install of Tenure", "");
        }
        Search::Forbidden => {
            "Tenure seems to be installed, but you may not look for its config".to_owned()
        }
        Search::Found(install) => {
            let text = k8s::permitted(install.config_text(api).await)
                .with_context(|| format!("can't read the ConfigMap {install}"))?;
            if let Some(text) = text {
                let text = text.with_context(|| {
                    format!("Tenure's config is gone from the ConfigMap {install}; `helm upgrade` restores it, or pass --config")
                })?;
                let note = format!("used the installed config, from the ConfigMap {install}");
                return Ok((install.parse_config(text)?, note));
            }
            format!("you may not read Tenure's config in the ConfigMap {install}")
        }
    };
    anyhow::ensure!(lookup.may_assume, "{reason}; {HOW_TO_READ}");
    let advice = format!(", and the cluster's verdicts may differ; {HOW_TO_READ}");
    stand_in(&reason, &advice)
}

/// What a tenant can see of an install: its API group, and the mode of their own namespace.
async fn shows_signs_of_tenure(api: &Api, namespaces: &[String]) -> k8s::Result<bool> {
    let groups = Api::timed(api.client.list_api_groups()).await?.groups;
    if groups.iter().any(|group| group.name == "tenure.dev") {
        return Ok(true);
    }
    let names = namespaces.iter().map(String::as_str);
    for name in names.chain([api.own_namespace()]) {
        let read = api.get_as::<Namespace>(Kind::NAMESPACE, "", name).await;
        let labels = k8s::permitted(read)?.and_then(|namespace| namespace?.metadata.labels);
        if labels.is_some_and(|labels| labels.contains_key(names::MODE)) {
            return Ok(true);
        }
    }
    Ok(false)
}
