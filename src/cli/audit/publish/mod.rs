//! `tenure audit --publish`: writes an audit's findings where tenants can read them.

mod events;
mod notices;
mod reports;
mod writer;

use std::collections::BTreeSet;

pub use notices::Subjects;

use crate::k8s::Api;
use crate::live::Unlisted;
use crate::report::Report;
use crate::settings::Settings;
use notices::Notices;
use writer::{Tally, Writer};

/// The label of all that is published. Its value keeps a scoped install and a cluster-wide one apart.
const LABEL: &str = "tenure.dev/audit";

/// What there is to publish, and where.
struct Publication<'a> {
    notices: Notices<'a>,
    /// Empty means every namespace.
    only: &'a BTreeSet<String>,
    /// The value of [`LABEL`].
    publisher: &'static str,
}

pub struct Published {
    pub notes: Vec<String>,
    /// No write failed.
    pub is_whole: bool,
}

pub struct Audited<'a> {
    pub report: &'a Report<'a>,
    pub subjects: &'a Subjects,
    pub unlisted: &'a [Unlisted],
    pub only: &'a BTreeSet<String>,
    pub settings: &'a Settings,
}

pub async fn publish(api: &Api, audited: &Audited<'_>, progress: impl Fn(&str)) -> Published {
    let is_scoped = audited.settings.profile.is_scoped();
    let publication = Publication {
        notices: Notices::new(audited),
        only: audited.only,
        publisher: if is_scoped { "scoped" } else { "cluster" },
    };
    let mut tallies = Vec::new();
    for resource in [events::resource()].into_iter().chain(reports::resources()) {
        let Some(served) = api.served(&resource).await.transpose() else {
            continue;
        };
        let writer = Writer {
            api,
            resource: &resource,
            progress: &progress,
        };
        let tally = match served {
            Ok(_) if resource.group.is_empty() => events::publish(&writer, &publication).await,
            Ok(served) => reports::publish(&writer, &publication, &served.api_version).await,
            Err(error) => Tally::failure(&error),
        };
        tallies.push((resource, tally));
    }
    Published {
        is_whole: tallies.iter().all(|(_, tally)| tally.is_whole()),
        notes: tallies
            .iter()
            .map(|(resource, tally)| format!("published {resource}: {tally}"))
            .collect(),
    }
}
