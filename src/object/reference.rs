//! Names an object in one small, shared string.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Kind;
use crate::text::shorten;

/// `Kind.group/namespace/name`, which is also how the ledger stores it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct ObjectRef(Arc<str>);

impl ObjectRef {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        let dot = if kind.group.is_empty() { "" } else { "." };
        // No real name is this long, and a forged one must not swell the ledger.
        let namespace = shorten(namespace, 63);
        let name = shorten(name, 320);
        Self(
            [kind.name, dot, kind.group, "/", &namespace, "/", &name]
                .concat()
                .into(),
        )
    }

    fn part(&self, index: usize) -> &str {
        self.0.splitn(3, '/').nth(index).unwrap_or_default()
    }

    pub fn kind(&self) -> Kind<'_> {
        let (name, group) = self.part(0).split_once('.').unwrap_or((self.part(0), ""));
        Kind::new(group, name)
    }

    pub fn namespace(&self) -> &str {
        self.part(1)
    }

    /// The namespace that it is in, or that it is.
    pub fn home(&self) -> &str {
        if self.kind() == Kind::NAMESPACE {
            self.name()
        } else {
            self.namespace()
        }
    }

    pub fn name(&self) -> &str {
        self.part(2)
    }

    /// The holder of the keys that an object holds for itself.
    pub fn as_holder(&self) -> Arc<str> {
        self.0.clone()
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let separator = if self.namespace().is_empty() || self.name().is_empty() {
            ""
        } else {
            "/"
        };
        write!(
            formatter,
            "{} {}{separator}{}",
            self.kind().name,
            self.namespace(),
            self.name()
        )
    }
}
