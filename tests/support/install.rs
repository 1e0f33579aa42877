//! The real chart in a control plane, and the real binary under its ServiceAccount and config.

use std::path::PathBuf;
use std::process::Command;

use base64::Engine;

use super::http::Endpoint;
use super::process::{self, TENURE};
use super::proxy::{RoundRobin, Wire};
use super::{
    Api, ControlPlane, Server, Value, json, merged, namespace, repository, text, wait_until, write,
};

/// With no kubelet there are no endpoints, so the Service points at a proxy on this machine.
const SERVICE: &str = r#"{{- if not .Values.webhooksOnly }}
apiVersion: v1
kind: Service
metadata: {{- include "tenure.metadata" . | nindent 2 }}
spec: {type: ExternalName, externalName: localhost}
{{- end }}"#;

/// The timeout of the probes and of the webhooks that fail open. No value sets it, and a machine that
/// runs many API servers can miss it. The node tests keep it as it is.
const SHORT_TIMEOUT: &str = "{{ if or .failsOpen .isProbe }}2";
const LONGER_TIMEOUT: &str = "{{ if or .failsOpen .isProbe }}6";

pub const MUTATING: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/tenure";
pub const VALIDATING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/tenure";

pub struct Install {
    pub replicas: Vec<Server>,
    pub service: RoundRobin,
    pub namespace: String,
    /// The chart, the namespace and the values, as arguments of `helm`.
    pub helm_arguments: String,
    /// For an outside issuer, whose Secret no kubelet mounts.
    pub cert_dir: Option<PathBuf>,
    api: Api,
    token: String,
    kubeconfig: PathBuf,
    directory: PathBuf,
}

/// Copies the chart to `charts/tenure` in the directory where the control plane runs commands.
pub fn copy_chart(plane: &ControlPlane) {
    plane
        .shell(
            &format!(
                "mkdir -p charts && cp -R '{}' charts/",
                repository("charts/tenure").display()
            ),
            "",
        )
        .exits(0);
    write(
        plane.directory(),
        "charts/tenure/templates/service.yaml",
        SERVICE,
    );
    let path = "charts/tenure/templates/_webhooks.tpl";
    let webhooks = std::fs::read_to_string(repository(path)).unwrap();
    assert!(webhooks.contains(SHORT_TIMEOUT));
    write(
        plane.directory(),
        path,
        webhooks.replace(SHORT_TIMEOUT, LONGER_TIMEOUT),
    );
}

/// Helm doesn't wait until the API server serves the chart's CRD, if it has one.
pub fn wait_for_grants(api: &Api) {
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/grants.tenure.dev";
    if api.read(crd).is_ok() {
        api.wait_until_served("tenure.dev", "v1alpha1", "grants");
    }
}

impl Install {
    /// Installs, starts the replicas, and waits until the API server calls them.
    pub fn running(plane: &ControlPlane, config: impl Into<Value>, replicas: usize) -> Self {
        let mut install = Self::chart(plane, json!({"config": config.into()}));
        install.start(replicas);
        install.wait_until_called();
        install
    }

    pub fn chart(plane: &ControlPlane, values: Value) -> Self {
        let (service, directory) = (RoundRobin::start(), plane.scratch());
        copy_chart(plane);
        let values = write(
            &directory,
            "values.yaml",
            merged(values, json!({"service": {"port": service.listening.port}})).to_string(),
        );
        let helm_arguments = format!("tenure charts/tenure -n tenure -f {}", values.display());
        // Fetching the schemas is a third of an install's work, and the chart's own tests do that.
        let options = "--create-namespace --disable-openapi-validation";
        plane
            .shell(&format!("helm install {helm_arguments} {options}"), "")
            .exits(0);
        wait_for_grants(&plane.api);
        Self {
            helm_arguments,
            ..Self::adopt(plane, "tenure", service)
        }
    }

    /// For a release named `tenure` that is installed already.
    pub fn adopt(plane: &ControlPlane, namespace: &str, service: RoundRobin) -> Self {
        let token = plane.token(namespace, "tenure");
        Self {
            replicas: Vec::new(),
            service,
            namespace: namespace.to_owned(),
            helm_arguments: String::new(),
            cert_dir: None,
            api: plane.api.clone(),
            kubeconfig: plane.write_kubeconfig(&plane.url(), &token, namespace),
            token,
            directory: plane.scratch(),
        }
    }

    /// Upgrades the release. Replicas that run already keep their config, as pods would.
    pub fn upgrade(&self, plane: &ControlPlane, config: &Value) {
        plane
            .shell(
                &format!(
                    "helm upgrade {} --set-json 'config={config}'",
                    self.helm_arguments
                ),
                "",
            )
            .exits(0);
    }

    pub fn config(&self) -> String {
        let config_map = self
            .api
            .read(&format!(
                "/api/v1/namespaces/{}/configmaps/tenure",
                self.namespace
            ))
            .ok();
        text(&config_map["data"]["tenure.yaml"]).to_owned()
    }

    /// Makes `command`, which runs the binary, serve as a replica of this install.
    pub fn serve(&self, mut command: Command) -> Command {
        let config = tempfile::NamedTempFile::new_in(&self.directory)
            .unwrap()
            .keep()
            .unwrap()
            .1;
        std::fs::write(&config, self.config()).unwrap();
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .arg("serve")
            .arg("--config")
            .arg(config);
        command.args(
            self.cert_dir
                .iter()
                .map(|directory| format!("--cert-dir={}", directory.display())),
        );
        command
    }

    /// Starts replicas all at once.
    pub fn start(&mut self, count: usize) {
        for replica in super::at_once(count, |_| {
            Server::spawn(&mut self.serve(process::command(TENURE)))
        }) {
            self.add(replica);
        }
    }

    /// Starts a replica whose calls to the API server the test can see and hold up.
    pub fn start_wired(&mut self, plane: &ControlPlane) -> Wire {
        self.start_on(plane, Wire::start(&plane.endpoint))
    }

    pub fn start_on(&mut self, plane: &ControlPlane, wire: Wire) -> Wire {
        let kubeconfig = plane.write_kubeconfig(
            &format!("http://127.0.0.1:{}", wire.listening.port),
            &self.token,
            &self.namespace,
        );
        self.add(Server::spawn(
            self.serve(process::command(TENURE))
                .env("KUBECONFIG", kubeconfig),
        ));
        wire
    }

    pub fn add(&mut self, replica: Server) {
        replica.wait_until_ready();
        self.service.backends.lock().unwrap().push(replica.port);
        self.replicas.push(replica);
    }

    /// Takes a replica out of the Service. Dropping it kills it.
    pub fn remove(&mut self, index: usize) -> Server {
        let replica = self.replicas.remove(index);
        self.service
            .backends
            .lock()
            .unwrap()
            .retain(|port| *port != replica.port);
        replica
    }

    pub fn stop(&mut self) {
        self.service.backends.lock().unwrap().clear();
        self.replicas.clear();
    }

    /// The API server takes a moment to act on a webhook configuration.
    pub fn wait_until_called(&self) {
        let (plain, wrong) = (
            namespace("probe"),
            merged(
                namespace("probe"),
                super::labels(json!({"tenure.dev/mode": "probe"})),
            ),
        );
        wait_until("the API server to call Tenure", || {
            self.api.dry().create(&plain).body["metadata"]["labels"]["tenure.dev/mode"].is_string()
                && self
                    .api
                    .dry()
                    .create(&wrong)
                    .message()
                    .contains("tenancy/mode")
        });
    }

    pub fn secret(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tenure-certs", "namespace": self.namespace}})
    }

    /// A replica, reached the way that the API server would: by the Service's name and the bundle.
    pub fn endpoint(&self, replica: usize) -> Endpoint {
        Endpoint::trusting(
            self.replicas[replica].port,
            &published_bundle(&self.api, VALIDATING),
            "tenure.tenure.svc",
        )
    }

    pub fn ledger(&self) -> Vec<Value> {
        self.api.list(&format!(
            "/api/v1/namespaces/{}/configmaps?labelSelector=tenure.dev/ledger",
            self.namespace
        ))
    }

    pub fn ledger_text(&self) -> String {
        self.ledger()
            .iter()
            .map(|shard| text(&shard["data"]["ledger.json"]).to_owned())
            .collect()
    }
}

pub fn published_bundle(api: &Api, configuration: &str) -> Vec<u8> {
    decode(&api.read(configuration).ok()["webhooks"][0]["clientConfig"]["caBundle"])
}

pub fn decode(base64: &Value) -> Vec<u8> {
    base64::prelude::BASE64_STANDARD
        .decode(base64.as_str().unwrap_or_default())
        .unwrap()
}
