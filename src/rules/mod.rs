//! The rules. Everything here is synchronous, with no I/O, client or clock, and a denial is data.

pub mod catalog;
mod input;
mod lookups;
pub mod namespaces;
pub mod ownership;
pub mod pod_security;
mod request;
pub mod start;
pub mod tenancy;

pub use lookups::{Access, Ask, Asked, Lookups, Question};

use std::rc::Rc;

use crate::facts::Facts;
use crate::model::{Phase, Request};
use crate::object::{Invalid, Item, Object, Template};
use crate::settings::Settings;

/// What every rule gets.
pub struct Review<'a> {
    pub phase: Phase,
    pub request: &'a Request<'a>,
    pub new: Item<'a>,
    /// Present on an update.
    pub old: Option<Item<'a>>,
    pub facts: &'a Facts,
    pub settings: &'a Settings,
    pub lookups: &'a dyn Lookups,
}

impl Review<'_> {
    fn requester_may(&self, access: Access) -> Asked<bool> {
        Ok(self.lookups.allowed(&[access])? == [true])
    }
}

/// One of a workload's pod templates, as the request has it and as it is stored. Empty for a pod.
#[derive(Default)]
pub struct Templates<'a> {
    pub new: Option<Template<'a>>,
    pub stored: Option<&'a Object<'a>>,
    /// The stored template, if the caller has found it already.
    pub counterpart: Option<Rc<Template<'a>>>,
    /// Go by the watched grants alone, and ask for no access review.
    pub skips_access_reviews: bool,
}

impl<'a> Templates<'a> {
    /// Read only when there is something to excuse.
    fn old(&self) -> Option<Rc<Template<'a>>> {
        let find = || self.new.as_ref()?.counterpart(self.stored?).map(Rc::new);
        self.counterpart.clone().or_else(find)
    }

    fn lookups<'r>(&self, review: &Review<'r>) -> Option<&'r dyn Lookups> {
        (!self.skips_access_reviews).then_some(review.lookups)
    }
}

/// Why a rule gave no verdict.
pub enum Stop {
    Ask(Ask),
    Invalid(Invalid),
}

impl From<Ask> for Stop {
    fn from(ask: Ask) -> Self {
        Self::Ask(ask)
    }
}

impl From<Invalid> for Stop {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid)
    }
}

#[cfg(test)]
mod tests;
