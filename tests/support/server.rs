//! A running `tenure serve`.

use std::process::Command;

use super::http::Endpoint;
use super::process::{self, TENURE};
use super::{Process, Value, text, wait_for, wait_until, write};

pub struct Server {
    pub process: Process,
    pub port: u16,
    pub admin: Endpoint,
}

impl Server {
    /// Adds free ports to a `serve` command, and waits until they are bound.
    pub fn spawn(command: &mut Command) -> Self {
        let mut process =
            Process::spawn(command.args(["--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]));
        let listening: Value = wait_for("the server to listen", || {
            assert!(process.exit_code().is_none(), "{}", process.log());
            serde_json::from_str(
                process
                    .log()
                    .lines()
                    .find(|line| line.contains("\"listening\""))?,
            )
            .ok()
        });
        let [port, admin] = ["https", "admin"].map(|key| {
            text(&listening[key])
                .rsplit(':')
                .next()
                .unwrap()
                .parse()
                .unwrap()
        });
        Self {
            process,
            port,
            admin: Endpoint::plain(admin),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.admin.get("/readyz").unwrap().status == 200
    }

    pub fn wait_until_ready(&self) {
        wait_until("the server to be ready", || self.is_ready());
    }

    /// The sum of the samples that start with `name`.
    pub fn metric(&self, name: &str) -> f64 {
        let metrics = self.admin.get("/metrics").unwrap().text();
        metrics
            .lines()
            .filter(|line| line.starts_with(name))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    pub fn count(&self, name: &str) -> u64 {
        format!("{:.0}", self.metric(name).abs()).parse().unwrap()
    }
}

pub struct Standalone {
    pub server: Server,
    pub https: Endpoint,
    pub directory: tempfile::TempDir,
}

impl Standalone {
    pub fn start(config: &str, facts: &[Value]) -> Self {
        Self::start_with(process::command(TENURE), config, facts)
    }

    pub fn start_with(mut command: Command, config: &str, facts: &[Value]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        write(directory.path(), "tenure.yaml", config);
        write(directory.path(), "facts.yaml", super::stream(facts));
        let server = Server::spawn(command.current_dir(&directory).args([
            "serve",
            "--standalone",
            "--config=tenure.yaml",
            "--facts=facts.yaml",
        ]));
        server.wait_until_ready();
        let ca = std::fs::read(directory.path().join("certs/ca.crt")).unwrap();
        Self {
            https: Endpoint::trusting(server.port, &ca, "localhost"),
            server,
            directory,
        }
    }
}
