//! The rules. Everything here is synchronous, with no I/O, client or clock, and a denial is data.

pub mod catalog;
mod lookups;
pub mod namespaces;
pub mod ownership;
pub mod pod_security;
pub mod tenancy;

use std::sync::Arc;

use json_patch::jsonptr::Pointer;

pub use lookups::{Access, Ask, Asked, Lookups, Question};

use crate::facts::{Expected, Facts, Namespace};
use crate::model::{Decision, Finding, Item, Operation, Phase, Request, Webhook};
use crate::model::{Mode, names};
use crate::object::{Invalid, Kind, Object, Patch, Template};
use crate::settings::Config;

/// Judges one admission request. Where that takes something that `facts` can't know, it asks
/// `lookups`; if they have no answer yet, the caller finds one and decides again.
pub fn decide(phase: Phase, request: &Request, facts: &Facts, lookups: &dyn Lookups) -> Asked<Decision> {
    let mut decision = Decision::default();
    match review(phase, request, facts, lookups, &mut decision) {
        Ok(()) => Ok(decision),
        Err(Stop::Ask(ask)) => Err(ask),
        Err(Stop::Invalid(invalid)) => Ok(Decision::invalid(&invalid)),
    }
}

/// What every rule gets.
struct Review<'a> {
    phase: Phase,
    request: &'a Request<'a>,
    new: Item<'a>,
    /// Present on an update.
    old: Option<Item<'a>>,
    facts: &'a Facts,
    config: &'a Config,
    lookups: &'a dyn Lookups,
}

/// A workload's pod template, as the request has it and as it is stored.
#[derive(Default)]
struct Templates<'a> {
    new: Option<Template<'a>>,
    stored: Option<(&'a Object<'a>, &'a Pointer)>,
}

impl<'a> Templates<'a> {
    /// Read only when there is something to excuse. One that is malformed excuses nothing.
    fn old(&self) -> Option<Template<'a>> {
        self.stored.and_then(|(object, pointer)| Template::find(object, pointer).ok()?)
    }
}

enum Stop {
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

fn review(
    phase: Phase,
    request: &Request,
    facts: &Facts,
    lookups: &dyn Lookups,
    decision: &mut Decision,
) -> Result<(), Stop> {
    if request.operation == Operation::Other || request.user.groups.has(names::BREAK_GLASS) {
        return Ok(());
    }
    let new = request.item(request.object.as_ref(), "object")?;
    let is_update = request.operation == Operation::Update;
    let old = is_update.then(|| request.item(request.old_object.as_ref(), "oldObject")).transpose()?;
    let review = Review { phase, request, new, old, facts, config: &facts.config, lookups };
    decision.patch = Patch::to(new.object);

    if new.kind == Kind::NAMESPACE {
        namespaces::review(&review, decision)?;
    } else if facts.is_exempt(new.namespace) {
        return Ok(());
    } else if new.kind == Kind::BINDING || review.config.is_labelled(new.kind) {
        review_in_namespace(&review, decision)?;
    }
    if phase == Phase::Validate && !facts.assumptions.is_stock {
        ownership::review(&review, decision)?;
    }
    Ok(decision.patch.ensure_whole()?)
}

/// The rules that follow the namespace's mode.
fn review_in_namespace(review: &Review, decision: &mut Decision) -> Result<(), Stop> {
    if review.new.namespace.is_empty() {
        return Err(Invalid::new("/metadata/namespace", "the request names no namespace").into());
    }
    let workload = review.config.workload(review.new.kind);
    // An ownership webhook validates in every mode, and there is no telling its call from the one for `enforce`.
    let may_ignore_mode = review.phase == Phase::Validate
        && workload.is_none()
        && review.config.ownership.sources_of(review.new.kind).next().is_some();
    let mode = match review.request.webhook {
        Some(Webhook::Enforcing) if !may_ignore_mode => Some(Mode::Enforce),
        Some(Webhook::Warning) => Some(Mode::Warn),
        _ => None,
    };
    let namespace = review.namespace(Expected { range: workload.is_some(), mode })?;
    if namespace.mode == Mode::Off {
        return Ok(());
    }
    let mut templates = Templates::default();
    if let Some(workload) = workload.filter(|_| pod_security::reads_template(review)) {
        templates.stored = review.old.map(|old| (old.object, &*workload.template));
        match Template::find(review.new.object, &workload.template) {
            Ok(template) => templates.new = template,
            Err(invalid) if namespace.mode == Mode::Enforce => return Err(invalid.into()),
            Err(invalid) => decision.findings.push(Finding::from(&invalid).in_mode(namespace.mode)),
        }
    }
    pod_security::review(review, &namespace, &templates, decision)?;
    if !review.facts.assumptions.is_stock {
        tenancy::review(review, &namespace, &templates, decision);
    }
    Ok(())
}

impl Review<'_> {
    /// The object's namespace. One that the watch has yet to bring, in whole or part, is looked up.
    fn namespace(&self, expected: Expected) -> Asked<Arc<Namespace>> {
        match self.facts.namespace(self.new.namespace) {
            Some(known) if known.has(expected) && !known.may_get_tenant => Ok(known.clone()),
            _ => self.lookups.namespace(self.new.namespace, expected),
        }
    }

    fn requester_may(&self, access: Access) -> Asked<bool> {
        Ok(self.lookups.allowed(&[access])? == [true])
    }
}
