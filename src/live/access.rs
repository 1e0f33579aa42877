//! Asks the API server who may do what.

use std::collections::BTreeMap;

use k8s_openapi::api::authorization::v1::{
    LocalSubjectAccessReview, ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::api::PostParams;

use super::Cluster;
use crate::facts::Account;
use crate::k8s::Api;
use crate::model::{User, names};
use crate::rules::Access;

/// Who made a request, kept beyond the life of its parsed body.
#[derive(Debug)]
pub struct Requester {
    identity: SubjectAccessReviewSpec,
    is_superuser: bool,
}

impl From<&User<'_>> for Requester {
    fn from(user: &User) -> Self {
        let extra: Option<BTreeMap<String, Vec<String>>> = user
            .extra
            .and_then(|extra| serde_json::from_str(extra.get()).ok());
        let identity = SubjectAccessReviewSpec {
            user: Some(user.username.to_string()),
            uid: Some(user.uid.to_string()),
            groups: Some(user.groups.iter().map(|group| group.to_string()).collect()),
            extra,
            ..SubjectAccessReviewSpec::default()
        };
        Self {
            identity,
            is_superuser: user.is_superuser(),
        }
    }
}

fn action(verb: &str, group: &str, resource: &str) -> ResourceAttributes {
    let [verb, group, resource] = [verb, group, resource].map(|word| Some(word.to_owned()));
    ResourceAttributes {
        verb,
        group,
        resource,
        ..ResourceAttributes::default()
    }
}

impl Cluster {
    pub(super) async fn is_allowed(
        &self,
        access: &Access,
        requester: &Requester,
    ) -> anyhow::Result<bool> {
        match access {
            Access::UseScc {
                scc,
                namespace,
                account,
            } => self.may_use(scc, &Account::new(namespace, account)).await,
            _ if requester.is_superuser => Ok(true),
            // With a namespace here, someone bound to cluster-admin inside their own would pass.
            Access::ManageNamespaces => {
                self.review(
                    requester.identity.clone(),
                    action("manage", "tenure.dev", "namespaces"),
                )
                .await
            }
            Access::UpdateElasticsearch(namespace) => {
                self.may_update_elasticsearch(namespace.as_ref(), requester)
                    .await
            }
        }
    }

    async fn may_use(&self, scc: &str, account: &Account<'_>) -> anyhow::Result<bool> {
        let identity = SubjectAccessReviewSpec {
            user: Some(account.user.clone()),
            groups: Some(account.groups().map(str::to_owned).into()),
            ..SubjectAccessReviewSpec::default()
        };
        // RoleBindings count on OpenShift only.
        let namespace = self
            .settings
            .profile
            .counts_role_bindings()
            .then(|| account.namespace.to_owned());
        let action = ResourceAttributes {
            name: Some(scc.to_owned()),
            namespace,
            ..action("use", names::SECURITY_GROUP, names::SCC_RESOURCE)
        };
        self.review(identity, action).await
    }

    async fn may_update_elasticsearch(
        &self,
        namespace: Option<&String>,
        requester: &Requester,
    ) -> anyhow::Result<bool> {
        // A scoped install can ask only about its own namespaces, and answers only for those.
        let is_at_stake = |listed: &&String| namespace.is_none_or(|wanted| wanted == *listed);
        let scopes = if self.settings.profile.is_scoped() {
            self.settings
                .namespaces
                .iter()
                .filter(is_at_stake)
                .map(Some)
                .collect()
        } else {
            vec![namespace]
        };
        for namespace in scopes {
            let action = ResourceAttributes {
                namespace: namespace.cloned(),
                ..action("update", "elasticsearch.k8s.elastic.co", "elasticsearches")
            };
            if !self.review(requester.identity.clone(), action).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn review(
        &self,
        identity: SubjectAccessReviewSpec,
        action: ResourceAttributes,
    ) -> anyhow::Result<bool> {
        let client = self.api.client.clone();
        let namespace = action.namespace.clone();
        let parameters = PostParams::default();
        let spec = SubjectAccessReviewSpec {
            resource_attributes: Some(action),
            ..identity
        };
        let status = match (self.settings.profile.is_scoped(), namespace) {
            (false, _) => {
                let review = SubjectAccessReview {
                    spec,
                    ..SubjectAccessReview::default()
                };
                Api::timed(kube::Api::all(client).create(&parameters, &review))
                    .await?
                    .status
            }
            (true, Some(namespace)) => {
                let review = LocalSubjectAccessReview {
                    spec,
                    ..LocalSubjectAccessReview::default()
                };
                Api::timed(kube::Api::namespaced(client, &namespace).create(&parameters, &review))
                    .await?
                    .status
            }
            // Roles can't allow a question about the whole cluster.
            (true, None) => None,
        };
        Ok(status.is_some_and(|status| status.allowed))
    }
}
