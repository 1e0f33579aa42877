//! Reads webhook configurations, and writes the `caBundle` fields of ours. Helm owns all their other fields.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::admissionregistration::v1::{RuleWithOperations, WebhookClientConfig};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::{ObjectMeta, PatchParams};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Api, Result, Selection};
use crate::object::Kind;
use crate::settings::Resource;

pub struct WebhookConfiguration {
    resource: Resource,
    stored: Stored,
}

#[derive(Deserialize)]
struct Stored {
    metadata: ObjectMeta,
    webhooks: Option<Vec<Webhook>>,
}

/// What mutating and validating webhooks have in common. The API server has filled in the defaults.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Webhook {
    pub name: String,
    pub client_config: WebhookClientConfig,
    pub failure_policy: String,
    pub namespace_selector: LabelSelector,
    pub object_selector: LabelSelector,
    pub rules: Vec<RuleWithOperations>,
    pub match_conditions: Vec<MatchCondition>,
}

#[derive(Deserialize)]
pub struct MatchCondition {
    pub name: String,
    pub expression: String,
}

impl WebhookConfiguration {
    pub const KINDS: [Kind<'static>; 2] = [Kind::MUTATING_WEBHOOKS, Kind::VALIDATING_WEBHOOKS];

    pub fn selections(name: &str) -> [Selection; 2] {
        Self::KINDS.map(|kind| Selection::all(Resource::builtin(kind)).named(name))
    }

    /// All in the cluster, whoever they belong to.
    pub async fn list(api: &Api) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for resource in Self::KINDS.map(Resource::builtin) {
            for stored in api.list_as(&Selection::all(resource.clone())).await? {
                let resource = resource.clone();
                found.push(Self { resource, stored });
            }
        }
        Ok(found)
    }

    pub fn kind(&self) -> Kind<'_> {
        self.resource.kind()
    }

    pub fn name(&self) -> &str {
        self.stored.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn webhooks(&self) -> &[Webhook] {
        self.stored.webhooks.as_deref().unwrap_or_default()
    }

    /// Those that exist. One that an administrator has deleted needs no bundle.
    pub async fn read_all(api: &Api, name: &str) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for Selection { resource, .. } in Self::selections(name) {
            if let Some(json) = api.get(&resource, "", name).await? {
                found.push(Self {
                    resource,
                    stored: serde_json::from_str(&json)?,
                });
            }
        }
        Ok(found)
    }

    /// Each webhook's bundle, which may be empty.
    pub fn bundles(&self) -> impl Iterator<Item = &[u8]> {
        self.webhooks().iter().map(|webhook| {
            webhook
                .client_config
                .ca_bundle
                .as_ref()
                .map_or(&[][..], |bundle| &bundle.0)
        })
    }

    pub fn has_bundle(&self, bundle: &str) -> bool {
        self.bundles().all(|own| own == bundle.as_bytes())
    }

    /// Fails if the configuration has changed since it was read. Server-side apply would break
    /// later Helm upgrades, so this is a JSON patch.
    pub async fn write_bundle(&self, api: &Api, bundle: &str) -> Result<()> {
        let metadata = &self.stored.metadata;
        let encoded = BASE64_STANDARD.encode(bundle);
        let test = json!({"op": "test", "path": "/metadata/resourceVersion", "value": metadata.resource_version});
        let add = |(index, _)| json!({"op": "add", "path": format!("/webhooks/{index}/clientConfig/caBundle"), "value": encoded});
        let operations: Value = std::iter::once(test)
            .chain(self.bundles().enumerate().map(add))
            .collect();
        let Some(requests) = api.requests(&self.resource, None).await? else {
            return Ok(());
        };
        let patch = kube::api::Patch::<()>::Json(serde_json::from_value(operations)?);
        let parameters = PatchParams {
            field_manager: Some("tenure".to_owned()),
            ..PatchParams::default()
        };
        let request = requests.patch(self.name(), &parameters, &patch)?;
        Api::timed(api.client.request_text(request)).await.map(drop)
    }
}
