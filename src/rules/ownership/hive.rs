//! A ClusterPool can say who may claim from it.

use crate::model::{Action, Class, Decision, Example, Finding, Input, Rule, names};
use crate::object::{Invalid, Item, Kind, ObjectRef, Text, annotation_pointer, json, view};
use crate::rules::{Review, Stop};
use crate::text::quote;

pub const POOL_APPROVAL: &Rule = &Rule {
    id: "ownership/hive-pool-approval",
    class: Class::Ownership,
    what: "A claim on a pool by someone whom `tenure.dev/claimable-by` doesn't list",
    why: "Anyone who may create claims in the pool's namespace could otherwise take its \
          clusters.",
    fix: "Ask the pool's owner to add `user:NAME`, `group:NAME` or `job:GLOB` to the annotation.",
    example: Example {
        input: Input::ObjectFromTenant,
        config: &[],
        diff: &[
            "  apiVersion: hive.openshift.io/v1",
            "  kind: ClusterPool",
            r#"- metadata: {name: ci, annotations: {tenure.dev/claimable-by: "user:bob"}}"#,
            r#"+ metadata: {name: ci, annotations: {tenure.dev/claimable-by: "user:bob,user:alice"}}"#,
            "  ---",
            "  apiVersion: hive.openshift.io/v1",
            "  kind: ClusterClaim",
            "  metadata: {name: test}",
            "  spec: {clusterPoolName: ci}",
        ],
    },
    upstream: None,
};

view! {
    struct ClaimSpec<'a> {
        cluster_pool_name: Text<'a>,
    }
}

fn pool_name(claim: Item<'_>) -> Result<Text<'_>, Invalid> {
    Ok(claim.object.field::<ClaimSpec>("spec")?.cluster_pool_name)
}

pub(super) fn check_pool_approval(review: &Review, decision: &mut Decision) -> Result<(), Stop> {
    let action = review.settings.ownership.hive;
    // Files have no requester, so theirs may do anything.
    if review.new.kind != Kind::CLUSTER_CLAIM
        || action == Action::Off
        || review.settings.profile.is_from_files()
    {
        return Ok(());
    }
    let name = pool_name(review.new)?;
    if name.is_empty() || review.old.map(pool_name).transpose()?.as_ref() == Some(&name) {
        return Ok(());
    }
    let pool = review
        .lookups
        .object(&ObjectRef::new(
            Kind::CLUSTER_POOL,
            review.new.namespace,
            &name,
        ))?
        .unwrap_or_default();
    let Some(approved) = json::text(&pool, &annotation_pointer(names::CLAIMABLE_BY)) else {
        return Ok(());
    };
    let user = &review.request.user;
    let job = review.new.meta().label(names::PROW_JOB);
    let is_approved = approved
        .split(',')
        .filter_map(|entry| entry.trim().split_once(':'))
        .any(|entry| match entry {
            ("user", name) => user.username == name,
            ("group", name) => user.groups.has(name),
            ("job", pattern) => job.is_some_and(|job| matches_glob(pattern, job)),
            _ => false,
        });
    if !is_approved {
        let message = format!(
            "the pool {} accepts claims only from {}, and not from {}",
            quote(&name),
            quote(approved),
            quote(&user.username)
        );
        let help = format!(
            "ask the pool's owner to add you to its annotation {}",
            names::CLAIMABLE_BY
        );
        let finding = Finding::error(POOL_APPROVAL, "/spec/clusterPoolName", message).help(help);
        decision
            .findings
            .push(finding.error_if(action == Action::Deny));
    }
    Ok(())
}

fn matches_glob(pattern: &str, text: &str) -> bool {
    // Unlike `compile_matcher`, building a set reports an oversized pattern as an error.
    let set = globset::Glob::new(pattern)
        .and_then(|glob| globset::GlobSetBuilder::new().add(glob).build());
    set.is_ok_and(|set| set.is_match(text))
}
