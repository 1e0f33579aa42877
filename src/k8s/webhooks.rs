//! The `caBundle` fields of our webhook configurations. Helm owns all their other fields.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Webhook {
    client_config: WebhookClientConfig,
}

impl WebhookConfiguration {
    pub fn selections(name: &str) -> [Selection; 2] {
        [Kind::MUTATING_WEBHOOKS, Kind::VALIDATING_WEBHOOKS]
            .map(|kind| Selection::all(Resource::builtin(kind)).named(name))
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
        let webhooks = self.stored.webhooks.iter().flatten();
        webhooks.map(|webhook| {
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
        let request = requests.patch(
            metadata.name.as_deref().unwrap_or_default(),
            &parameters,
            &patch,
        )?;
        Api::timed(api.client.request_text(request)).await.map(drop)
    }
}
