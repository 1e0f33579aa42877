//! Installing and upgrading Tenure with Helm.

use super::{Node, eventually, prepared, require};
use crate::support::{Output, Value, items, json, merged, mode, namespace, repository};

/// A chart, and the image that goes with it.
#[derive(Clone, Copy)]
pub enum Release {
    /// The commit that `run.sh` names.
    Previous,
    /// This checkout.
    Current,
}

impl Node {
    /// Runs `helm` with these words for the release `tenure`. The values need not name the image.
    pub fn helm(&self, words: &str, release: Release, values: &Value) -> Output {
        let (chart, tag) = match release {
            Release::Previous => (prepared("previous/charts/tenure"), "previous"),
            Release::Current => (repository("charts/tenure"), "current"),
        };
        let values = merged(
            json!({"image": {"repository": "localhost/tenure", "tag": tag}}),
            values.clone(),
        );
        let mut arguments: Vec<&str> = words.split(' ').collect();
        arguments.extend([
            "tenure",
            chart.to_str().unwrap(),
            "--namespace=tenure",
            "--values=-",
        ]);
        self.run("helm", &arguments, &values.to_string())
    }

    /// Installs as the docs say to, and waits for nothing more than Helm does.
    #[track_caller]
    pub fn install(&self, release: Release, values: &Value) {
        let helm = self.helm("install --create-namespace --wait", release, values);
        assert_eq!(helm.code, 0, "{}\n{}", helm.stderr, self.describe());
    }

    /// Tenure's pods, with those that are starting or ending.
    pub fn replicas(&self) -> Vec<Value> {
        self.api
            .list("/api/v1/namespaces/tenure/pods?labelSelector=app.kubernetes.io/name=tenure")
    }

    /// Waits until the API server gets answers from both the mutating and the validating webhook.
    #[track_caller]
    pub fn wait_until_tenure_is_called(&self) {
        eventually("the API server to reach Tenure", || {
            let plain = self.api.dry().create(&namespace("probe"));
            require(
                plain.body["metadata"]["labels"]["tenure.dev/mode"] == "enforce",
                &plain.body,
            )?;
            let wrong = self
                .api
                .dry()
                .create(&merged(namespace("probe"), mode("no-such-mode")));
            require(wrong.message().contains("tenancy/mode"), &wrong.body)
        });
    }

    /// Waits until the `old` replicas are gone, and two others are ready.
    #[track_caller]
    pub fn wait_for_rollout(&self, old: &[Value]) {
        let is_new = |pod: &Value| {
            old.iter()
                .all(|old| old["metadata"]["uid"] != pod["metadata"]["uid"])
        };
        let is_ready = |pod: &Value| {
            items(&pod["status"]["containerStatuses"])
                .iter()
                .any(|own| own["ready"] == true)
        };
        eventually("Tenure's rollout", || {
            let replicas = self.replicas();
            let is_done =
                replicas.len() == 2 && replicas.iter().all(|pod| is_new(pod) && is_ready(pod));
            require(
                is_done,
                replicas
                    .iter()
                    .map(|pod| pod["status"]["containerStatuses"].clone())
                    .collect::<Value>(),
            )
        });
    }
}
