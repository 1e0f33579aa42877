//! Creates and patches objects, for the commands that change a cluster.

use hyper::header::HeaderValue;
use kube::api::{Patch, PatchParams, PostParams};
use kube::core::Request;
use serde_json::Value;

use super::{Api, Error, Result};
use crate::object::ObjectRef;
use crate::settings::Resource;

const FIELD_MANAGER: &str = "tenure";

/// Another user and groups to make a request as.
pub struct Impersonation {
    pub user: String,
    pub groups: Vec<String>,
}

impl Api {
    /// For an object outside any namespace. It fails if the name is taken.
    pub async fn create(&self, resource: &Resource, object: &Value) -> Result<()> {
        let parameters = PostParams {
            field_manager: Some(FIELD_MANAGER.to_owned()),
            ..PostParams::default()
        };
        let requests = self.writes(resource, "").await?;
        let request = requests.create(&parameters, serde_json::to_vec(object)?)?;
        Self::timed(self.client.request_text(request))
            .await
            .map(drop)
    }

    /// A list is a JSON patch, and a mapping is a merge patch. Gives the object as it is then stored.
    pub async fn patch(
        &self,
        resource: &Resource,
        object: &ObjectRef,
        patch: Value,
        impersonation: Option<&Impersonation>,
    ) -> Result<Value> {
        let patch = match patch {
            Value::Array(_) => Patch::Json(serde_json::from_value(patch)?),
            changes => Patch::Merge(changes),
        };
        let parameters = PatchParams {
            field_manager: Some(FIELD_MANAGER.to_owned()),
            ..PatchParams::default()
        };
        let requests = self.writes(resource, object.namespace()).await?;
        let name = super::api::segment(object.name());
        let mut request = requests.patch(&name, &parameters, &patch)?;
        if let Some(Impersonation { user, groups }) = impersonation {
            let groups = groups.iter().map(|group| ("Impersonate-Group", group));
            for (header, value) in groups.chain([("Impersonate-User", user)]) {
                let value = HeaderValue::from_str(value).map_err(|error| Error::failed(&error))?;
                request.headers_mut().append(header, value);
            }
        }
        Self::timed(self.client.request(request)).await
    }

    async fn writes(&self, resource: &Resource, namespace: &str) -> Result<Request> {
        let namespace = Some(namespace).filter(|name| !name.is_empty());
        let requests = self.requests(resource, namespace).await?;
        requests.ok_or_else(|| Error::Failed(format!("the cluster doesn't serve {resource}")))
    }
}
