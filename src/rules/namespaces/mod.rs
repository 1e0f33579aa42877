//! Writes to Namespace objects: stamping new ones, and guarding what tenants must not change.

pub mod creator;
mod excused;
mod guard;
mod range;
mod reserved;
mod stamp;

use super::request::already_exists;
use super::{Asked, Review, Stop};
use crate::model::{Class, Decision, Example, Input, Phase, Rule};
use crate::object::Kind;
use crate::settings::Resource;

/// The rules of this module.
pub(super) const RULES: &[&Rule] = &[GUARD, ENFORCE, stamp::MODE];

pub const GUARD: &Rule = &Rule {
    id: "tenancy/namespace-guard",
    class: Class::Tenancy,
    what: "A change to a namespace that takes the guard's permission",
    why: "Whoever chooses a namespace's mode, tenant or range, or takes a name that has grants, \
          can get round the other rules.",
    fix: "Leave those as they are, or ask an administrator, who can hand the permission on with \
          the ClusterRole `tenure:namespace-admin`.",
    example: Example {
        input: Input::ObjectFromTenant,
        config: &[],
        diff: &[
            "  apiVersion: v1",
            "  kind: Namespace",
            r#"- metadata: {name: shop, labels: {tenure.dev/mode: "off"}}"#,
            "+ metadata: {name: shop}",
        ],
    },
    upstream: None,
};

/// The guard asks for a survey of the namespace, whose findings have this rule.
pub const ENFORCE: &Rule = &Rule {
    id: "tenancy/enforce",
    class: Class::Tenancy,
    what: "What a switch to `enforce` would stop or change (warning)",
    why: "Running pods are left alone, so the refusal would come only with the next rollout or \
          drain.",
    fix: "Switch with `tenure adopt -n NAMESPACE`, or mend each workload that `tenure audit` \
          names.",
    example: Example {
        input: Input::Audit,
        config: &[],
        diff: &[
            "  spec:",
            "-   hostPID: true",
            "    securityContext: {runAsUser: 1000650000}",
        ],
    },
    upstream: None,
};

const GUARD_HELP: &str = "ask an administrator, who can hand the permission on with the ClusterRole tenure:namespace-admin";

pub fn apply(review: &Review, decision: &mut Decision) -> Result<(), Stop> {
    // By `metadata.name` alone: with `generateName`, the name label can be forged.
    let is_exempt = review.settings.is_exempt(&review.new.meta().name);
    let is_new = review.old.is_none();
    if !review.settings.profile.has_webhook() {
        return Ok(());
    }
    // A scoped install stamps no new namespace, and knows none outside its list.
    if review.settings.profile.is_scoped() {
        match review.phase {
            _ if is_exempt => {}
            Phase::Mutate if is_new => {}
            Phase::Mutate => {
                stamp::apply(review, decision)?;
                guard::advise_scoped(review, decision)?;
            }
            Phase::Validate => guard::check(review, decision)?,
        }
        return Ok(());
    }
    if is_new && exists_already(review)? {
        decision.findings.push(already_exists(
            &Resource::builtin(Kind::NAMESPACE),
            &review.new.meta().name,
        ));
        return Ok(());
    }
    if is_new && review.phase == Phase::Validate {
        reserved::check_name(review, decision)?;
    }
    match review.phase {
        _ if is_exempt => {}
        Phase::Mutate => stamp::apply(review, decision)?,
        Phase::Validate => guard::check(review, decision)?,
    }
    Ok(())
}

/// Tools create a namespace in case it is missing, again and again. That must reserve no block,
/// and they must hear what they expect.
fn exists_already(review: &Review) -> Asked<bool> {
    if !review.settings.profile.is_live()
        || review.facts.namespace(&review.new.meta().name).is_none()
    {
        return Ok(false);
    }
    Ok(review.lookups.object(&review.new.reference())?.is_some())
}
