//! Rolls a Deployment under the real controllers, and writes what a scheduler and a kubelet would.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Stdio};

use crate::support::*;

pub struct Rollouts {
    api: Api,
    deployment: Value,
    revision: usize,
    /// A watch on the pods. Polling would cost the API server more, the longer a rollout took.
    watch: Child,
    events: Lines<BufReader<ChildStdout>>,
}

impl Rollouts {
    /// Starts the controllers, creates the Deployment and waits for its pods. Its namespace must have no others.
    pub fn start(plane: &mut ControlPlane, deployment: &Value) -> Self {
        plane.start_controllers();
        let home = text(&deployment["metadata"]["namespace"]);
        let pods = format!("/api/v1/namespaces/{home}/pods?watch=true&timeoutSeconds=600");
        let mut watch = process::tool("kubectl")
            .env("KUBECONFIG", &plane.kubeconfig)
            .args(["get", "--raw", &pods])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut rollouts = Self {
            api: plane.api.clone(),
            deployment: deployment.clone(),
            revision: 0,
            events: BufReader::new(watch.stdout.take().unwrap()).lines(),
            watch,
        };
        let stored = plane.api.create(deployment).ok();
        rollouts.finish(&stored, 0);
        rollouts
    }

    /// Changes the image, and waits until every pod has been replaced.
    pub fn roll(&mut self) {
        self.revision += 1;
        let image = format!("app:{}", self.revision);
        let change = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}]);
        let path = api::path(&self.deployment);
        let stored = self
            .api
            .call("PATCH", &path, "json-patch+json", &change)
            .ok();
        self.finish(&stored, self.replicas());
    }

    fn replicas(&self) -> u64 {
        self.deployment["spec"]["replicas"].as_u64().unwrap()
    }

    fn finish(&mut self, stored: &Value, old_pods: u64) {
        let (mut started, mut deleted) = (0, 0);
        while started < self.replicas() || deleted < old_pods {
            let line = self.events.next().expect("the rollout is stuck").unwrap();
            let event: Value = serde_json::from_str(&line).unwrap();
            match text(&event["type"]) {
                "ADDED" => {
                    self.run(&event["object"]);
                    started += 1;
                }
                "DELETED" => deleted += 1,
                _ => {}
            }
        }
        wait_until("the Deployment's status", || {
            let status = &self.api.get(stored)["status"];
            let counts = ["replicas", "updatedReplicas", "availableReplicas"];
            status["observedGeneration"] == stored["metadata"]["generation"]
                && counts.iter().all(|count| status[count] == self.replicas())
        });
    }

    /// Binds a pod to a node, and reports it as pending and then as ready.
    fn run(&self, pod: &Value) {
        let [home, name] = ["namespace", "name"].map(|key| text(&pod["metadata"][key]));
        let binding = merged(
            object("v1", "Binding", home, name),
            json!({"target": {"name": "node"}}),
        );
        self.api
            .call("POST", &(api::path(pod) + "/binding"), "json", &binding)
            .ok();
        for (phase, is_ready) in [("Pending", "False"), ("Running", "True")] {
            let status =
                json!({"phase": phase, "conditions": [{"type": "Ready", "status": is_ready}]});
            let path = api::path(pod) + "/status";
            self.api
                .call(
                    "PATCH",
                    &path,
                    "strategic-merge-patch+json",
                    &json!({"status": status}),
                )
                .ok();
        }
    }
}

impl Drop for Rollouts {
    fn drop(&mut self) {
        let _ = self.watch.kill();
        let _ = self.watch.wait();
    }
}
