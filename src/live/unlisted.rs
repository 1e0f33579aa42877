//! What a command couldn't list, and which namespaces that leaves in doubt.

use std::fmt;

use crate::k8s::{self, Selection};
use crate::object::Kind;
use crate::settings::{Feed, Resource};
use crate::text::{list, shorten};

#[derive(Debug)]
pub struct Unlisted {
    /// The resource, with the namespace or the name that was asked for.
    pub what: String,
    pub resource: Resource,
    pub error: k8s::Error,
    /// The facts that it would have fed. Empty for the objects that are surveyed.
    pub feeds: Vec<Feed>,
    pub is_of_pods: bool,
    /// It is forbidden, and what it has in the namespaces that were asked about was read all the same.
    pub is_elsewhere: bool,
    /// `None` for all of them.
    pub(super) namespace: Option<String>,
    /// The namespaces in which it could be listed after all.
    pub(super) seen_in: Vec<String>,
}

impl Unlisted {
    /// Gives the error back if every other call would meet it too.
    pub fn new(selection: &Selection, error: k8s::Error) -> k8s::Result<Self> {
        if matches!(error, k8s::Error::Failed(_)) || error.status() == Some(401) {
            return Err(error);
        }
        Ok(Self {
            what: selection.to_string(),
            resource: selection.resource.clone(),
            error,
            is_elsewhere: false,
            feeds: Vec::new(),
            is_of_pods: selection.resource.kind() == Kind::POD,
            namespace: selection.namespace.clone(),
            seen_in: Vec::new(),
        })
    }

    /// False for what only holds keys.
    pub fn bears_on_pods(&self) -> bool {
        self.feeds.is_empty() || self.feeds.iter().any(|feed| !feed.is_ownership())
    }

    /// Whether it may hold objects of this namespace, or facts that its pods are judged by.
    pub fn affects(&self, namespace: &str) -> bool {
        self.bears_on_pods()
            && self.namespace.as_deref().is_none_or(|own| own == namespace)
            && !self.seen_in.iter().any(|seen| seen == namespace)
    }

    /// Whether it may admit a pod that seems to be refused.
    pub fn may_grant(&self) -> bool {
        let grants = [Feed::Sccs, Feed::Roles, Feed::Bindings, Feed::Grants];
        self.feeds.iter().any(|feed| grants.contains(feed))
    }

    /// [`Self::what`], less the part that was listed after all.
    pub fn subject(&self) -> String {
        if self.seen_in.is_empty() {
            return self.what.clone();
        }
        format!("{} beyond {}", self.what, list(&self.seen_in))
    }

    pub fn reason(&self) -> String {
        if self.error.is_forbidden() {
            return "you may not".to_owned();
        }
        shorten(&self.error.to_string(), 300).into_owned()
    }
}

impl fmt::Display for Unlisted {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "couldn't list {}: {}",
            self.subject(),
            self.reason()
        )
    }
}
