//! etcd and kube-apiserver on loopback. There is no kubelet.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use super::http::Endpoint;
use super::process::{self, free_port, tool};
use super::{Api, Output, Process, json, run, wait_until, write};

pub const TOKEN: &str = "administrator";

/// Each takes about half a gigabyte, and a large machine would start one for every core.
const MAX_RUNNING: usize = 8;
static RUNNING: Mutex<usize> = Mutex::new(0);
static ONE_ENDED: Condvar = Condvar::new();

/// One of the [`MAX_RUNNING`] places, until it is dropped.
struct Slot;

impl Slot {
    fn wait() -> Self {
        let is_full = |running: &mut usize| *running >= MAX_RUNNING;
        *ONE_ENDED
            .wait_while(RUNNING.lock().unwrap(), is_full)
            .unwrap() += 1;
        Self
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        *RUNNING.lock().unwrap() -= 1;
        ONE_ENDED.notify_one();
    }
}

pub struct ControlPlane {
    pub api: Api,
    pub endpoint: Endpoint,
    pub kubeconfig: PathBuf,
    controllers: Option<Process>,
    api_server: Process,
    etcd: Process,
    /// The API server's, beside those that every control plane has.
    flags: Vec<String>,
    directory: tempfile::TempDir,
    _slot: Option<Slot>,
}

/// A control plane of the test's own. The test carries
/// `#[cfg_attr(no_control_plane, ignore = "needs a control plane")]`.
#[macro_export]
macro_rules! control_plane {
    ($($tool:literal),*) => {
        $crate::support::ControlPlane::start()
    };
}

impl ControlPlane {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// With more flags for the API server.
    pub fn start_with(flags: &[&str]) -> Self {
        Self::start_in(Some(Slot::wait()), flags)
    }

    /// For one that never ends, and so would never give up its place.
    pub(super) fn start_uncounted() -> Self {
        Self::start_in(None, &[])
    }

    fn start_in(slot: Option<Slot>, flags: &[&str]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let at = directory.path();
        tenure::certs::files::create(
            at,
            &["localhost".into(), "127.0.0.1".into()],
            Duration::from_hours(24),
        )
        .unwrap();
        write(
            at,
            "tokens.csv",
            format!("{TOKEN},admin,1,system:masters\n"),
        );
        let [etcd_url, peer_url] =
            [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        let etcd = Process::spawn(tool("etcd").current_dir(at).args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            // Even a lone member waits for an election before it serves.
            "--heartbeat-interval=20",
            "--election-timeout=100",
            &format!("--listen-client-urls={etcd_url}"),
            &format!("--advertise-client-urls={etcd_url}"),
            &format!("--listen-peer-urls={peer_url}"),
        ]));
        let endpoint = Endpoint::trusting(
            free_port(),
            &std::fs::read(at.join("ca.crt")).unwrap(),
            "localhost",
        );
        let mut flags: Vec<String> = flags.iter().map(ToString::to_string).collect();
        flags.push(format!("--etcd-servers={etcd_url}"));
        let mut plane = Self {
            api: Api::new(endpoint.clone(), TOKEN),
            api_server: api_server(at, &flags, endpoint.port),
            endpoint,
            kubeconfig: PathBuf::new(),
            controllers: None,
            etcd,
            flags,
            directory,
            _slot: slot,
        };
        plane.kubeconfig = plane.write_kubeconfig(&plane.url(), TOKEN, "default");
        plane.wait_until_ready();
        plane
    }

    fn wait_until_ready(&mut self) {
        wait_until("the API server", || {
            assert!(
                self.api_server.exit_code().is_none(),
                "{}",
                self.api_server.log()
            );
            self.api.read("/readyz").is_ok() && self.api.read("/api/v1/namespaces/default").is_ok()
        });
    }

    pub fn restart_api_server(&mut self) {
        self.api_server.kill();
        self.api_server = api_server(self.directory.path(), &self.flags, self.endpoint.port);
        self.wait_until_ready();
    }

    pub fn start_controllers(&mut self) {
        self.controllers =
            Some(Process::spawn(tool("kube-controller-manager").arg("--kubeconfig").arg(&self.kubeconfig).args([
                "--secure-port=0",
                "--leader-elect=false",
                "--kube-api-qps=500",
                "--kube-api-burst=500",
                "--controllers=deployment,replicaset,job,statefulset,garbagecollector,namespace,serviceaccount",
            ])));
    }

    pub(super) fn processes(&self) -> impl Iterator<Item = &Process> {
        [&self.etcd, &self.api_server]
            .into_iter()
            .chain(&self.controllers)
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.endpoint.port)
    }

    pub fn scratch(&self) -> PathBuf {
        tempfile::tempdir_in(self.directory.path()).unwrap().keep()
    }

    pub fn write_kubeconfig(&self, url: &str, token: &str, namespace: &str) -> PathBuf {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": self.directory.path().join("ca.crt")}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
        });
        write(&self.scratch(), "kubeconfig", config.to_string())
    }

    pub fn token(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let request =
            json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
        super::text(&self.api.call("POST", &path, "json", &request).ok()["status"]["token"])
            .to_owned()
    }

    /// Runs a command line as an administrator of this control plane, with the tools on the path.
    pub fn shell(&self, line: &str, input: impl AsRef<[u8]>) -> Output {
        let tools = ["kubectl", "helm"].map(|name| process::find_tool(name).unwrap());
        let directories = [Path::new(process::TENURE), &tools[0], &tools[1]]
            .map(|path| path.parent().unwrap().to_owned());
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths(
            directories
                .into_iter()
                .chain(std::env::split_paths(&inherited)),
        )
        .unwrap();
        let mut shell = process::command("sh");
        shell
            .args(["-ec", line])
            .current_dir(self.directory.path())
            .env("PATH", path)
            .env("KUBECONFIG", &self.kubeconfig);
        for variable in ["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"] {
            shell.env(variable, self.directory.path());
        }
        run(&mut shell, input)
    }

    /// Where [`Self::shell`] runs.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }
}

fn api_server(directory: &Path, flags: &[String], port: u16) -> Process {
    let mut command: Command = tool("kube-apiserver");
    command
        .current_dir(directory)
        .args(flags)
        .arg(format!("--secure-port={port}"))
        .args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--allow-privileged",
            "--authorization-mode=RBAC",
            "--token-auth-file=tokens.csv",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--cert-dir=.",
            "--service-account-key-file=tls.crt",
            "--service-account-signing-key-file=tls.key",
            "--service-account-issuer=https://localhost",
            "--service-cluster-ip-range=10.0.0.0/16",
            // No controller makes each namespace's default account in most tests.
            "--disable-admission-plugins=ServiceAccount",
        ]);
    Process::spawn(&mut command)
}
