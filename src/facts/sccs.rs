//! The known SCCs, in the order in which they are tried.

use std::cmp::Reverse;

use crate::model::Scc;

#[derive(Clone)]
pub struct Sccs {
    /// With whether each came from an object, and not from the config.
    ordered: Vec<(Scc, bool)>,
    is_live: bool,
    /// The cluster has the standard SCCs, so one that it lacks doesn't exist there.
    hides_configured: bool,
}

impl Sccs {
    pub(super) fn new(configured: &[Scc], is_live: bool) -> Self {
        let mut sccs = Self {
            ordered: Vec::new(),
            is_live,
            hides_configured: false,
        };
        for scc in configured {
            sccs.insert(scc.clone(), false);
        }
        sccs
    }

    pub(super) fn apply(&mut self, scc: Scc) {
        self.hides_configured |= self.is_live && &*scc.name == "restricted-v2";
        self.insert(scc, true);
    }

    /// A deleted SCC uncovers the built-in or configured one of its name.
    pub(super) fn delete(&mut self, name: &str, configured: &[Scc]) {
        self.hides_configured &= name != "restricted-v2";
        self.ordered.retain(|(scc, _)| *scc.name != *name);
        if let Some(scc) = configured.iter().rfind(|scc| *scc.name == *name) {
            self.insert(scc.clone(), false);
        }
    }

    fn insert(&mut self, scc: Scc, is_object: bool) {
        fn rank(scc: &Scc) -> (Reverse<i64>, i64, &str) {
            (Reverse(scc.priority), scc.score, &scc.name)
        }
        self.ordered.retain(|(other, _)| other.name != scc.name);
        let position = self
            .ordered
            .partition_point(|(other, _)| rank(other) < rank(&scc));
        self.ordered.insert(position, (scc, is_object));
    }

    pub fn ordered(&self) -> impl Iterator<Item = &Scc> {
        self.ordered
            .iter()
            .filter(|(_, is_object)| *is_object || !self.hides_configured)
            .map(|(scc, _)| scc)
    }

    pub fn get(&self, name: &str) -> Option<&Scc> {
        self.ordered().find(|scc| *scc.name == *name)
    }
}
