//! Running pods, and reading what they print.

use super::{Node, eventually, require};
use crate::support::api::path;
use crate::support::{UID_RANGE, Value, json, namespace, object, pod, text};

/// The images that `scripts/images.sh` builds.
pub const BUSYBOX: &str = "localhost/busybox:1";
pub const CLIENT: &str = "localhost/client:1";

/// A container that runs a shell script.
pub fn shell(name: &str, script: &str) -> Value {
    json!({"name": name, "image": BUSYBOX, "command": ["sh", "-c", script]})
}

/// A pod that runs these containers once.
pub fn pod_of(namespace: &str, name: &str, containers: &[Value]) -> Value {
    pod(
        namespace,
        name,
        json!({"containers": containers, "restartPolicy": "Never"}),
    )
}

/// A pod that prints its UID.
pub fn uid_pod(namespace: &str, name: &str) -> Value {
    pod_of(namespace, name, &[shell("app", "id -u")])
}

/// The UID that a stored namespace's pods get by default.
#[track_caller]
pub fn first_uid(namespace: &Value) -> &str {
    text(&namespace["metadata"]["annotations"][UID_RANGE])
        .split_once('/')
        .unwrap()
        .0
}

impl Node {
    /// Creates a namespace that is ready for pods, and returns it as stored.
    #[track_caller]
    pub fn create_namespace(&self, name: &str) -> Value {
        let stored = self.api.create(&namespace(name)).ok();
        self.wait_for_default_account(name);
        stored
    }

    /// Kubernetes refuses pods until its controller has made this account.
    #[track_caller]
    pub fn wait_for_default_account(&self, namespace: &str) {
        eventually("the default ServiceAccount", || {
            let reply = self
                .api
                .read(&path(&object("v1", "ServiceAccount", namespace, "default")));
            require(reply.is_ok(), reply.message())
        });
    }

    /// Creates a pod, which must be admitted and succeed, and returns what its container `app` printed.
    #[track_caller]
    pub fn run_pod(&self, pod: &Value) -> String {
        self.api.create(pod).ok();
        self.wait_for_success(pod);
        self.log(pod, "app")
    }

    #[track_caller]
    pub fn wait_for_success(&self, pod: &Value) {
        let status = eventually("the pod to end", || {
            let status = self.api.get(pod)["status"].take();
            match text(&status["phase"]) {
                "Succeeded" | "Failed" => Ok(status),
                phase => Err(format!(
                    "it is {phase}, with the warnings {}",
                    self.warnings(pod)
                )),
            }
        });
        assert_eq!(
            status["phase"],
            "Succeeded",
            "{status}\n{}",
            self.log(pod, "app")
        );
    }

    /// The messages of the warning events about a pod, which say why it doesn't start.
    fn warnings(&self, pod: &Value) -> Value {
        let namespace = text(&pod["metadata"]["namespace"]);
        let selector = format!(
            "type=Warning,involvedObject.name={}",
            text(&pod["metadata"]["name"])
        );
        let events = self.api.list(&format!(
            "/api/v1/namespaces/{namespace}/events?fieldSelector={selector}"
        ));
        events
            .iter()
            .map(|event| event["message"].clone())
            .collect()
    }

    /// What a container has printed so far, without the last line break.
    pub fn log(&self, pod: &Value, container: &str) -> String {
        let metadata = &pod["metadata"];
        let arguments = [
            "logs",
            "--namespace",
            text(&metadata["namespace"]),
            text(&metadata["name"]),
            container,
        ];
        self.run("kubectl", &arguments, "")
            .stdout
            .trim_end()
            .to_owned()
    }
}
