//! Booting a node, cutting its power, and running commands against it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::relay::{Relay, in_network_of};
use super::{eventually, prepared, require};
use crate::support::http::Endpoint;
use crate::support::process::{TENURE, command, find_tool};
use crate::support::{Api, Output, items, repository, run};

/// The fields are dropped in this order, so the node is down before its state is removed.
pub struct Node {
    /// A cluster administrator's client.
    pub api: Api,
    relay: Relay,
    power: Power,
    state: TempDir,
}

impl Node {
    /// The address of the node, and so of its API server and its kubelet.
    pub const ADDRESS: &str = "10.244.0.1";

    /// Starts a new cluster, and waits until it can run pods.
    pub fn boot() -> Self {
        let node = Self::start(
            tempfile::Builder::new()
                .prefix("node-")
                .tempdir_in(prepared(""))
                .unwrap(),
        );
        eventually("the node to be ready", || {
            let reply = node.api.read("/api/v1/nodes/node1");
            // A node is tainted until it is ready.
            require(
                reply.is_ok() && items(&reply.body["spec"]["taints"]).is_empty(),
                &reply.body,
            )
        });
        node.wait_for_default_account("kube-system");
        node
    }

    /// Kills every process at once, and boots again from the same disk. The stored statuses are stale at first.
    pub fn cold_start(self) -> Self {
        drop(self.relay);
        drop(self.power);
        Self::start(self.state)
    }

    fn start(state: TempDir) -> Self {
        let power = Power::on(state.path());
        let relay = Relay::start(power.network_pid);
        let pki = |name| fs::read_to_string(state.path().join("lib/pki").join(name)).unwrap();
        let endpoint = Endpoint::trusting(relay.port, pki("apiserver.crt").as_bytes(), "localhost");
        Self {
            api: Api::new(endpoint, pki("admin.token").trim()),
            relay,
            power,
            state,
        }
    }

    /// Where the machine sees a path under the node's `/var/lib`.
    pub fn var_lib(&self, path: &str) -> PathBuf {
        self.state.path().join("lib").join(path)
    }

    /// A program in the node's network, as a cluster administrator, with no setting from the user's environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = in_network_of(self.power.network_pid);
        command
            .env_clear()
            .env("HOME", self.state.path())
            .env("KUBECONFIG", self.var_lib("pki/admin.conf"))
            .arg(program);
        command
    }

    /// Runs Helm or kubectl as such a [command](Self::command).
    pub fn run(&self, tool: &str, arguments: &[&str], input: &str) -> Output {
        run(
            self.command(find_tool(tool).unwrap()).args(arguments),
            input,
        )
    }

    /// The same for a command line, which may also run `tenure`.
    pub fn shell(&self, line: &str) -> Output {
        let programs = [
            TENURE.into(),
            find_tool("kubectl").unwrap(),
            find_tool("helm").unwrap(),
        ];
        let directories = programs.iter().map(|program| program.parent().unwrap());
        let path = std::env::join_paths(directories.chain([Path::new("/usr/bin")])).unwrap();
        run(
            self.command("/bin/sh")
                .env("PATH", path)
                .args(["-ec", line]),
            "",
        )
    }

    /// The state of the pods, and the end of Tenure's logs, for the message of a test that has failed.
    pub fn describe(&self) -> String {
        let commands = [
            "get pods --all-namespaces --output=wide",
            "events --all-namespaces --types=Warning",
            "logs --namespace=tenure --selector=app.kubernetes.io/name=tenure --prefix --tail=15",
        ];
        let kubectl = |words: &str| {
            let arguments: Vec<&str> = words.split(' ').chain(["--request-timeout=10s"]).collect();
            let output = self.run("kubectl", &arguments, "");
            format!(
                "$ kubectl {words}\n{}{}",
                last_lines(&output.stdout, 30),
                output.stderr
            )
        };
        commands.map(kubectl).join("\n")
    }
}

/// The running `power.sh`. The node lasts until its standard input is closed.
struct Power {
    script: Child,
    logs: PathBuf,
    /// A process in the node's network namespace.
    network_pid: u32,
}

impl Power {
    fn on(state: &Path) -> Self {
        let logs = state.join("log");
        fs::create_dir_all(&logs).unwrap();
        let console_path = logs.join("console.log");
        let console = File::create(&console_path).unwrap();
        let kubelet = find_tool("kubelet").unwrap();

        // The lock keeps run.sh from removing the directory before the node is down.
        let mut script = command("flock");
        script
            .arg("--shared")
            .arg(prepared(""))
            .arg(repository("tests/node/scripts/power.sh"));
        script.args([
            state,
            &prepared("tools"),
            &prepared("images"),
            kubelet.parent().unwrap(),
        ]);
        script
            .stdin(Stdio::piped())
            .stdout(console.try_clone().unwrap())
            .stderr(console);
        // In a group of its own, the script outlasts a Ctrl-C and cleans up.
        let mut power = Self {
            script: script.process_group(0).spawn().unwrap(),
            logs,
            network_pid: 0,
        };

        eventually("the node's services to start", || {
            let console = fs::read_to_string(&console_path).unwrap();
            assert!(
                power.script.try_wait().unwrap().is_none(),
                "the node did not boot:\n{console}"
            );
            require(console.contains("services started"), console)
        });
        power.network_pid = fs::read_to_string(state.join("pid"))
            .unwrap()
            .trim()
            .parse()
            .unwrap();
        power
    }
}

impl Drop for Power {
    fn drop(&mut self) {
        // This closes standard input first.
        let _ = self.script.wait();
        if std::thread::panicking() {
            for entry in fs::read_dir(&self.logs).into_iter().flatten().flatten() {
                if let Ok(log) = fs::read_to_string(entry.path()) {
                    eprintln!(
                        "--- {}\n{}",
                        entry.file_name().display(),
                        last_lines(&log, 5)
                    );
                }
            }
        }
    }
}

fn last_lines(text: &str, count: usize) -> String {
    let skipped = text.lines().count().saturating_sub(count);
    text.lines()
        .skip(skipped)
        .map(|line| tenure::text::shorten(line, 400).into_owned() + "\n")
        .collect()
}
