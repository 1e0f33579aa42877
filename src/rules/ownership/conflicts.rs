//! Puts conflicts between claims into words.

use std::collections::BTreeMap;

use crate::model::{
    Claim, Class, Conflict, Example, Finding, Input, RANGE_RULE, Rule, RuleId, eck,
};
use crate::text::{list, quote};

pub const RANGE: &Rule = &Rule {
    id: "tenancy/namespace-range",
    class: Class::Tenancy,
    what: "A range that is malformed, or that another namespace has",
    why: "Pods get their IDs from the range, and namespaces that share IDs can use each other's \
          files on shared storage.",
    fix: "Create the namespace without the `openshift.io/sa.scc.*` annotations, and it gets a \
          free block when it is enforced. An administrator can write a range as `FIRST/SIZE`.",
    example: Example {
        input: Input::Object,
        config: &[],
        diff: &[
            "  apiVersion: v1",
            "  kind: Namespace",
            r#"- metadata: {name: shop, annotations: {openshift.io/sa.scc.uid-range: "5000"}}"#,
            "+ metadata: {name: shop}",
        ],
    },
    upstream: None,
};

pub const ECK_SCOPE: &Rule = &Rule {
    id: "ownership/eck-operator-scope",
    class: Class::Ownership,
    what: "Two ECK operators that manage one namespace",
    why: "Both would reconcile the same Elasticsearch clusters, and undo each other's changes.",
    fix: "Give each operator its own list of namespaces, in which you may update Elasticsearch \
          resources. An empty list means all.",
    example: Example {
        input: Input::Object,
        config: &[],
        diff: &[
            "  apiVersion: apps/v1",
            "  kind: StatefulSet",
            "  metadata: {name: eck, namespace: logs, labels: {control-plane: elastic-operator}}",
            "  spec: {template: {spec: {containers: [{name: manager, args: [--namespaces=logs]}]}}}",
            "  ---",
            "  apiVersion: apps/v1",
            "  kind: StatefulSet",
            "  metadata: {name: eck, namespace: app, labels: {control-plane: elastic-operator}}",
            "- spec: {template: {spec: {containers: [{name: manager, args: [--namespaces=logs]}]}}}",
            "+ spec: {template: {spec: {containers: [{name: manager, args: [--namespaces=app]}]}}}",
        ],
    },
    upstream: None,
};

/// The ID under which a rule's conflicts are reported.
pub fn rule_id(name: &str) -> RuleId {
    match name {
        RANGE_RULE => RANGE.into(),
        eck::RULE => ECK_SCOPE.into(),
        _ => RuleId::of_keys(name),
    }
}

pub(super) fn describe_key(claim: &Claim) -> String {
    match &*claim.rule {
        eck::RULE if claim.is_wildcard() => "every namespace".to_owned(),
        eck::RULE => format!("namespace {}", quote(&claim.key)),
        RANGE_RULE => format!("the block {}", claim.key),
        _ => quote(&claim.key),
    }
}

pub fn describe_holder(claim: &Claim) -> String {
    if claim.object.kind() == eck::INSTALL {
        format!("the ECK operator in namespace {}", claim.object.namespace())
    } else if claim.holder == claim.object.as_holder() {
        claim.object.to_string()
    } else {
        format!("{} (through {})", claim.holder, claim.object)
    }
}

/// One finding for each rule and rival, however many keys they share.
pub fn conflict_findings(conflicts: &[Conflict]) -> Vec<Finding> {
    let mut groups: BTreeMap<_, Vec<&Conflict>> = BTreeMap::new();
    for conflict in conflicts {
        let Conflict { wanted, rival, .. } = conflict;
        groups
            .entry((&rival.rule, &rival.holder, wanted.denies))
            .or_default()
            .push(conflict);
    }
    groups.values().filter_map(|group| finding(group)).collect()
}

fn finding(group: &[&Conflict]) -> Option<Finding> {
    let Conflict { wanted, rival, .. } = group.first()?;
    // Where one side wants everything, the other says what is at stake.
    let at_stake = |conflict: &&Conflict| {
        if conflict.wanted.claim.is_wildcard() {
            describe_key(&conflict.rival)
        } else {
            describe_key(&conflict.wanted.claim)
        }
    };
    let mut keys: Vec<String> = group.iter().map(at_stake).collect();
    keys.dedup();
    let verb = if keys.len() == 1 { "is" } else { "are" };
    let holder = describe_holder(rival);
    let keys = list(keys);
    let retry_in = group
        .iter()
        .map(|conflict| conflict.retry_in)
        .collect::<Option<Vec<_>>>();
    let (message, help) = match retry_in.and_then(|waits| waits.into_iter().max()) {
        Some(wait) => (
            format!("{keys} {verb} reserved for {holder}, whose write may still be in flight"),
            format!("retry in {} s at the latest", wait.as_secs() + 1),
        ),
        None => (
            format!("{keys} {verb} already held by {holder}"),
            "choose another, or have the holder give it up".to_owned(),
        ),
    };
    Some(
        Finding::error(rule_id(&rival.rule), &*wanted.path, message)
            .help(help)
            .error_if(wanted.denies),
    )
}
