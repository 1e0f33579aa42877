//! Asks the API server whether Tenure's account has the rights that it needs.
//!
//! A watch that is open goes on for a while after its right is taken, and a quiet ledger is never
//! written. So the replicas' own word would come late.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use k8s_openapi::api::authorization::v1::{
    LocalSubjectAccessReview, ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::api::PostParams;

use super::Subject;
use crate::k8s::{self, Api, Selection};
use crate::live::install::HOW_TO_RESTORE;
use crate::live::subscriptions;
use crate::object::Kind;
use crate::report::status::{Check, Topic};
use crate::settings::Resource;
use crate::text::list;

const REVIEWS_AT_ONCE: usize = 8;

/// A review that the user may not ask for adds nothing, and leaves the replicas' word standing.
pub(super) async fn check(subject: &Subject<'_>) -> Vec<Check> {
    let mut for_watches = Vec::new();
    for subscription in subscriptions(&subject.settings) {
        let selection = &subscription.selection;
        match subscription.single_namespace() {
            Some(name) => for_watches.push(("get", selection.clone().within(name))),
            None => for_watches.extend(["list", "watch"].map(|verb| (verb, selection.clone()))),
        }
    }
    let install = subject.install;
    let all = Selection::all(Resource::builtin(Kind::CONFIG_MAP)).within(&install.namespace);
    let shard = all.clone().named(&format!("{}-ledger-0", install.name));
    let for_ledger = vec![
        ("create", all.clone()),
        ("list", all),
        ("get", shard.clone()),
        ("update", shard),
    ];
    let mut checks = Vec::new();
    for (topic, needs) in [(Topic::Watches, for_watches), (Topic::Ledger, for_ledger)] {
        let refused = refused_among(subject, needs).await;
        if !refused.is_empty() {
            let message = format!(
                "the ServiceAccount {install} is forbidden to {}",
                list(refused)
            );
            checks.push(topic.failed(message).fix(HOW_TO_RESTORE));
        }
    }
    checks
}

async fn refused_among(subject: &Subject<'_>, needs: Vec<(&str, Selection)>) -> BTreeSet<String> {
    let reviews = needs.into_iter().map(async |(verb, mut selection)| {
        let is_allowed = is_allowed(subject, verb, &selection).await.ok()?;
        selection.labels = None;
        (!is_allowed).then(|| format!("{verb} {selection}"))
    });
    let answers = futures_util::stream::iter(reviews).buffered(REVIEWS_AT_ONCE);
    answers.filter_map(std::future::ready).collect().await
}

async fn is_allowed(subject: &Subject<'_>, verb: &str, selection: &Selection) -> k8s::Result<bool> {
    let Subject { api, install, .. } = subject;
    // Nothing watches a CRD that isn't installed.
    if api.served(&selection.resource).await?.is_none() {
        return Ok(true);
    }
    let namespace = &install.namespace;
    let spec = SubjectAccessReviewSpec {
        user: Some(format!(
            "system:serviceaccount:{namespace}:{}",
            install.name
        )),
        groups: Some(vec![
            "system:authenticated".to_owned(),
            "system:serviceaccounts".to_owned(),
            format!("system:serviceaccounts:{namespace}"),
        ]),
        resource_attributes: Some(ResourceAttributes {
            verb: Some(verb.to_owned()),
            group: Some(selection.resource.group.clone()),
            resource: Some(selection.resource.plural.clone()),
            namespace: selection.namespace.clone(),
            name: selection.name.clone(),
            ..ResourceAttributes::default()
        }),
        ..SubjectAccessReviewSpec::default()
    };
    let client = api.client.clone();
    let parameters = PostParams::default();
    // A scoped install's team may ask only within its namespaces.
    let status = if let Some(namespace) = &selection.namespace {
        let review = LocalSubjectAccessReview {
            spec,
            ..LocalSubjectAccessReview::default()
        };
        let reviews = kube::Api::namespaced(client, namespace);
        Api::timed(reviews.create(&parameters, &review))
            .await?
            .status
    } else {
        let review = SubjectAccessReview {
            spec,
            ..SubjectAccessReview::default()
        };
        let reviews = kube::Api::all(client);
        Api::timed(reviews.create(&parameters, &review))
            .await?
            .status
    };
    Ok(status.is_some_and(|status| status.allowed))
}
