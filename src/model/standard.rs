//! The Pod Security Standard that a namespace's labels enforce.

use super::names;
use crate::object::Metadata;

/// What `latest` means when the cluster's version is unknown. The versions after it, up to 1.37,
/// only allow more, so a pod that passes this one passes those too.
const ASSUMED_MINOR: u32 = 34;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standard {
    /// If not, it is `baseline`.
    pub is_restricted: bool,
    /// The `34` of `v1.34`.
    pub minor: u32,
}

impl Standard {
    /// `None` if the labels enforce nothing. As in Kubernetes, a level that can't be read is
    /// `restricted`, and a version that can't be read or is newer than the cluster is `latest`.
    pub fn read(namespace: &Metadata, cluster_minor: Option<u32>) -> Option<Self> {
        let is_restricted = match namespace.label(names::POD_SECURITY_LEVEL)? {
            "privileged" => return None,
            level => level != "baseline",
        };
        let pinned = namespace
            .label(names::POD_SECURITY_VERSION)
            .and_then(|version| version.strip_prefix("v1.")?.parse().ok());
        let minor = pinned.into_iter().chain(cluster_minor).min();
        Some(Self {
            is_restricted,
            minor: minor.unwrap_or(ASSUMED_MINOR),
        })
    }

    pub fn level(self) -> &'static str {
        if self.is_restricted {
            "restricted"
        } else {
            "baseline"
        }
    }
}
