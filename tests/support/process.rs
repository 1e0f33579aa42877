//! Child processes, none of which sees the user's kubeconfig.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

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

/// Looks in `KUBEBUILDER_ASSETS`, then where `tests/tools.sh` installs, and then on the path.
pub fn find_tool(name: &str) -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let directories = variable("KUBEBUILDER_ASSETS")
        .into_iter()
        .chain(cache.map(|cache| cache.join("tenure-tools/bin")));
    directories
        .chain(std::env::split_paths(&path))
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
}

pub fn tool(name: &str) -> Command {
    command(find_tool(name).unwrap_or_else(|| panic!("{name} is missing: run tests/tools.sh")))
}

/// False, and loudly, if one is missing. In CI that is a failure.
pub fn has_tools(names: &[&str]) -> bool {
    let Some(missing) = names.iter().find(|name| find_tool(name).is_none()) else {
        return true;
    };
    let message = format!(
        "{missing} is missing. Install micromamba and run `make test`, or set KUBEBUILDER_ASSETS"
    );
    assert!(std::env::var("CI").as_deref() != Ok("true"), "{message}");
    // Straight to the terminal, as the test runner hides what a passing test prints.
    let notice = format!(
        "\n*** SKIPPED {}: {message} ***\n",
        std::thread::current().name().unwrap_or("")
    );
    std::io::stderr().write_all(notice.as_bytes()).unwrap();
    false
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

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}
