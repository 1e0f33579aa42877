//! The known SCCs, in the order in which they are tried.

use std::cmp::Reverse;

use crate::policy::Item;
use crate::policy::scc::Scc;
use crate::policy::view::{Invalid, parse};

pub struct Sccs(Vec<Scc>);

impl Sccs {
    pub(super) fn new(configured: &[Scc]) -> Self {
        let mut sccs = Self(Vec::new());
        for scc in configured {
            sccs.insert(scc.clone());
        }
        sccs
    }

    pub(super) fn apply(&mut self, item: Item) -> Result<(), Invalid> {
        let json = serde_json::to_string(&item.object.fields).unwrap_or_default();
        self.insert(parse(&json, "")?);
        Ok(())
    }

    /// A deleted SCC uncovers the built-in or configured one of its name.
    pub(super) fn delete(&mut self, name: &str, configured: &[Scc]) {
        self.0.retain(|scc| *scc.name != *name);
        if let Some(scc) = configured.iter().rfind(|scc| *scc.name == *name) {
            self.insert(scc.clone());
        }
    }

    fn insert(&mut self, scc: Scc) {
        fn rank(scc: &Scc) -> (Reverse<i64>, i64, &str) {
            (Reverse(scc.priority), scc.score, &scc.name)
        }
        self.0.retain(|other| other.name != scc.name);
        let position = self.0.partition_point(|other| rank(other) < rank(&scc));
        self.0.insert(position, scc);
    }

    pub fn ordered(&self) -> impl Iterator<Item = &Scc> {
        self.0.iter()
    }

    pub fn get(&self, name: &str) -> Option<&Scc> {
        self.0.iter().find(|scc| *scc.name == *name)
    }
}
