//! What `adopt` and `pin` read of a cluster before they look at its workloads.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};

use super::installed;
use super::output::Progress;
use crate::engine::Offline;
use crate::k8s::{Api, Listed};
use crate::live::install::Presence;
use crate::live::{self, Extent, Unlisted, snapshot};
use crate::settings::{Origin, Settings};

pub struct Stored {
    pub offline: Offline,
    pub presence: Presence,
    /// Those that were named, else those of a scoped install. Empty means every namespace.
    pub namespaces: BTreeSet<String>,
    pub unlisted: Vec<Unlisted>,
    /// Says where the config came from.
    pub note: String,
}

impl Stored {
    pub async fn read(
        api: &Api,
        lookup: installed::Lookup<'_>,
        progress: &Progress,
    ) -> anyhow::Result<Self> {
        let installed = installed::read(api, lookup).await?;
        let mut namespaces: BTreeSet<String> = lookup.namespaces.iter().cloned().collect();
        if namespaces.is_empty() {
            namespaces.extend(installed.config.namespaces.iter().cloned());
        }
        let settings = Settings::resolve(installed.config, Origin::Cluster);
        let mut offline = Offline::new(settings, jiff::Timestamp::now);
        let tell = |what: &str| progress.show(&format!("reading {what}"));
        let unlisted = snapshot::load_readable(api, &mut offline, &namespaces, tell).await?;
        for name in &namespaces {
            ensure!(
                offline.facts.namespace(name).is_some(),
                "the namespace {name} doesn't exist, or you may not read it"
            );
        }
        ensure!(
            offline.facts.namespaces().next().is_some(),
            "you may not list namespaces; name yours with -n"
        );
        Ok(Self {
            offline,
            presence: installed.presence,
            namespaces,
            unlisted,
            note: installed.note,
        })
    }

    pub fn covers(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.contains(namespace)
    }

    /// Visits every workload and pod, owners first. Gives what it couldn't list.
    pub async fn walk(
        &self,
        api: &Api,
        with_labelled: bool,
        progress: &Progress,
        mut each: impl FnMut(Listed),
    ) -> anyhow::Result<Vec<Unlisted>> {
        let extent = Extent {
            kinds: &self.offline.facts.settings.kinds,
            namespaces: &self.namespaces,
            with_labelled,
        };
        let tell = |line: &str| progress.show(line);
        let walked = live::walk(api, extent, tell, |listed, _| each(listed));
        walked.await.context("can't reach the cluster")
    }
}
