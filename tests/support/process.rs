//! Child processes, none of which sees the user's kubeconfig.

use std::ffi::OsStr;
use std::io::Write;
use std::net::UdpSocket;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

pub use super::tools::{find_tool, is_oldest};
use super::{Value, wait_for};

pub const TENURE: &str = env!("CARGO_BIN_EXE_tenure");

pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command
        .env("KUBECONFIG", "/nonexistent")
        .env_remove("KUBERNETES_SERVICE_HOST")
        .env_remove("CLICOLOR_FORCE");
    command
}

pub fn tool(name: &str) -> Command {
    command(find_tool(name).unwrap_or_else(|| panic!("{name} is missing: run tests/tools.sh")))
}

/// Whether all of these are installed. A test has no use for this: it says what it needs with
/// `#[cfg_attr(no_helm, ignore = "needs Helm")]` or the like. See `build.rs`.
pub fn has_tools(names: &[&str]) -> bool {
    names.iter().all(|name| find_tool(name).is_some())
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code, code,
            "stdout: {}\nstderr: {}",
            self.stdout, self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

pub fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Output {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Output {
        code: output.status.code().unwrap_or(-1),
        stdout,
        stderr,
    }
}

/// Runs the real binary. `words` are split on spaces.
pub fn tenure(words: &str, input: impl AsRef<[u8]>) -> Output {
    run(command(TENURE).args(words.split_whitespace()), input)
}

pub fn tenure_in(directory: &Path, words: &str) -> Output {
    run(
        command(TENURE)
            .current_dir(directory)
            .args(words.split_whitespace()),
        "",
    )
}

/// The same, with Helm and kubectl on the path.
pub fn tenure_with_tools(directory: &Path, words: &str) -> Output {
    run(tenure_command(directory).args(words.split_whitespace()), "")
}

pub fn tenure_command(directory: &Path) -> Command {
    let folders = ["helm", "kubectl", "git"].map(|name| {
        let tool =
            find_tool(name).unwrap_or_else(|| panic!("{name} is missing: run tests/tools.sh"));
        tool.parent().unwrap().to_owned()
    });
    let mut tenure = command(TENURE);
    tenure.env("PATH", std::env::join_paths(folders).unwrap());
    tenure.current_dir(directory);
    tenure
}

/// A server, which is ended by its id when this is dropped.
pub struct Process {
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let file = || log.as_file().try_clone().unwrap();
        Self {
            child: command
                .stdin(Stdio::null())
                .stdout(file())
                .stderr(file())
                .spawn()
                .unwrap(),
            log,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub fn log_path(&self) -> &Path {
        self.log.path()
    }

    pub fn signal(&self, name: &str) {
        run(
            command("sh").args(["-c", &format!("kill -{name} {}", self.id())]),
            "",
        )
        .exits(0);
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        self.child
            .try_wait()
            .unwrap()
            .map(|status| status.code().unwrap_or(-1))
    }

    pub fn wait(&mut self) -> i32 {
        wait_for("a process to end", || self.exit_code())
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// A line of `/proc/PID/status`, such as `VmHWM`, in MiB.
    pub fn memory(&self, key: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(key)).unwrap();
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<f64>()
            .unwrap()
            / 1024.0
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let last: Vec<&str> = log.lines().rev().take(8).collect();
            last.iter()
                .rev()
                .for_each(|line| eprintln!("[{}] {}", self.id(), tenure::text::shorten(line, 300)));
        }
    }
}

/// A port that nothing listens on, and that no other test will take.
///
/// It lies below the range that the kernel gives to outgoing connections and to port 0. Holding the
/// UDP port of the same number reserves it against other tests, in this process or another.
pub fn free_port() -> u16 {
    static RESERVED: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    for port in 20_000..30_000 {
        if let Ok(reservation) = UdpSocket::bind(("127.0.0.1", port))
            && can_bind(port)
        {
            RESERVED.lock().unwrap().push(reservation);
            return port;
        }
    }
    panic!("no port is free");
}

/// This never listens. A child that another thread is starting holds a copy of the socket for a
/// moment, and a listening one would keep the port from its server.
fn can_bind(port: u16) -> bool {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], port).into()).is_ok()
}
