//! Who holds which key, as far as the stored objects that we have seen say.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::ObjectRef;
use crate::policy::ownership::{Claim, Conflict, NewClaim, block_claim};
use crate::policy::scc::Block;

#[derive(Default)]
pub struct Owners {
    by_key: BTreeSet<Arc<Claim>>,
    by_object: HashMap<ObjectRef, Box<[Arc<Claim>]>>,
}

impl Owners {
    /// Replaces all that an object holds.
    pub fn set(&mut self, object: ObjectRef, claims: impl IntoIterator<Item = Claim>) {
        for old in self.by_object.remove(&object).unwrap_or_default() {
            self.by_key.remove(&old);
        }
        let claims: Box<[Arc<Claim>]> = claims.into_iter().map(Arc::new).collect();
        if !claims.is_empty() {
            self.by_key.extend(claims.iter().cloned());
            self.by_object.insert(object, claims);
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Claim>> {
        self.by_key.iter()
    }

    pub fn holds(&self, claim: &Claim) -> bool {
        self.by_key.contains(claim)
    }

    /// The claims of other holders on the same key.
    pub fn rivals<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = &'a Claim> {
        let key = if claim.has_wildcards() { Arc::default() } else { claim.key.clone() };
        let first = Claim {
            rule: claim.rule.clone(),
            key,
            object: ObjectRef::default(),
            holder: Arc::default(),
        };
        let near = self.by_key.range::<Claim, _>(first..).map(|other| &**other);
        near.take_while(|other| {
            other.rule == claim.rule && (claim.has_wildcards() || other.key == claim.key)
        })
        .filter(|other| claim.conflicts_with(other))
    }

    /// The first rival of each claim.
    pub fn conflicts<'a>(&self, claims: impl IntoIterator<Item = &'a NewClaim>) -> Vec<Conflict> {
        let conflict = |wanted: &NewClaim| {
            let rival = self.rivals(&wanted.claim).next()?.clone();
            Some(Conflict { wanted: wanted.clone(), rival, retry_in: None })
        };
        claims.into_iter().filter_map(conflict).collect()
    }

    /// Each claim whose key has another holder too, with that holder's claim.
    pub fn duplicates(&self) -> impl Iterator<Item = (&Claim, &Claim)> {
        self.all().filter_map(|claim| Some((&**claim, self.rivals(claim).next()?)))
    }

    pub fn free_blocks<'a>(
        &'a self,
        start: Block,
        namespace: &'a ObjectRef,
    ) -> impl Iterator<Item = Block> {
        start
            .onwards()
            .filter(|block| self.rivals(&block_claim(*block, namespace)).next().is_none())
    }
}
