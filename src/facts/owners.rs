//! Who holds which key, as far as the stored objects that we have seen say.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::model::{ANY_KEY, Block, Claim, Conflict, NewClaim};
use crate::object::ObjectRef;

#[derive(Clone, Default)]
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
        let key = (!claim.is_wildcard()).then_some(&*claim.key);
        let wildcards = (claim.rule.has_wildcards() && key.is_some())
            .then(|| self.with_key(&claim.rule, Some(ANY_KEY)));
        self.with_key(&claim.rule, key)
            .chain(wildcards.into_iter().flatten())
            .filter(|other| claim.conflicts_with(other))
    }

    /// A rule's claims on one key, or on any.
    fn with_key<'a>(
        &'a self,
        rule: &'a str,
        key: Option<&'a str>,
    ) -> impl Iterator<Item = &'a Claim> {
        let first = Claim::by_object(rule, key.unwrap_or_default(), &ObjectRef::default());
        let onwards = self.by_key.range::<Claim, _>(first..).map(|claim| &**claim);
        onwards.take_while(move |claim| {
            *claim.rule == *rule && key.is_none_or(|key| *claim.key == *key)
        })
    }

    /// The first rival of each claim.
    pub fn conflicts<'a>(&self, claims: impl IntoIterator<Item = &'a NewClaim>) -> Vec<Conflict> {
        let conflict = |wanted: &NewClaim| {
            let rival = self.rivals(&wanted.claim).next()?.clone();
            Some(Conflict {
                wanted: wanted.clone(),
                rival,
                retry_in: None,
            })
        };
        claims.into_iter().filter_map(conflict).collect()
    }

    /// Each claim whose key has another holder too, with that holder's claim.
    pub fn duplicates(&self) -> impl Iterator<Item = (&Claim, &Claim)> {
        self.all()
            .filter_map(|claim| Some((&**claim, self.rivals(claim).next()?)))
    }

    pub fn free_blocks<'a>(
        &'a self,
        start: Block,
        namespace: &'a ObjectRef,
    ) -> impl Iterator<Item = Block> {
        start.onwards().filter(|block| {
            self.rivals(&Claim::on_block(*block, namespace))
                .next()
                .is_none()
        })
    }
}
