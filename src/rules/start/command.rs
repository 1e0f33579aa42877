//! Whether a container's command can be found and run, in the way that runc and Linux go about it.

use super::files::{Files, Lookup, describe};
use super::pod::{AdmittedContainer, Word};
use super::process::{EXECUTE, Process, READ};
use crate::model::image::{Image, Located};
use crate::model::{Class, Example, Finding, Input, Rule};
use crate::text::{list, quote, shell_word};

/// What a runtime searches if neither the pod nor the image has a `PATH`.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Programs that only run the command in their arguments.
const WRAPPERS: [&str; 5] = ["tini", "tini-static", "dumb-init", "catatonit", "env"];

pub const COMMAND: &Rule = &Rule {
    id: "start/command",
    class: Class::Start,
    what: "A command that can't be found, reached or executed under the pod's IDs",
    why: "The runtime fails to start the container. The assigned user owns none of the image's \
          files, and is in group 0.",
    fix: "Correct the command, or let everyone read and execute it and search the folders above it.",
    example: Example {
        input: Input::Image,
        config: &[],
        diff: &[
            "- COPY --chown=1000:1000 --chmod=750 server /bin/server",
            "+ COPY --chown=1000:0 --chmod=750 server /bin/server",
            "  USER 1000",
            r#"  CMD ["/bin/server"]"#,
        ],
    },
    upstream: Some(
        "https://github.com/opencontainers/runc/blob/main/libcontainer/standard_init_linux.go",
    ),
};

pub const FILE_CAPABILITIES: &Rule = &Rule {
    id: "start/file-capabilities",
    class: Class::Start,
    what: "A command whose file capabilities exceed the container's",
    why: "Linux refuses to run such a file, even if it would never use them. Where a script \
          runs it, this is a warning.",
    fix: "Add them to the container's `capabilities.add`, or remove them from the file. \
          `restricted-v2` allows only `NET_BIND_SERVICE`.",
    example: Example {
        input: Input::Image,
        config: &[],
        diff: &[
            "  COPY --chmod=755 server /bin/server",
            "- RUN setcap cap_net_bind_service=+ep /bin/server",
            r#"  CMD ["/bin/server"]"#,
        ],
    },
    upstream: None,
};

/// One container, about to start.
pub(super) struct Launch<'a> {
    pub container: AdmittedContainer<'a>,
    pub image: &'a Image,
    pub files: &'a Files<'a>,
    pub process: &'a Process,
    /// The program and its arguments.
    pub words: &'a [Word],
    pub scope: Scope,
}

/// Which findings are wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    All,
    /// Those that could justify a Grant: none that a volume's mode mends, and none that rests on
    /// a guess about a claim or a config file.
    ForGrant,
}

/// Why a program can't be run.
pub(super) struct Obstacle {
    pub rule: &'static Rule,
    problem: String,
    help: String,
    pub is_missing: bool,
    depends_on_path: bool,
}

impl Obstacle {
    pub fn new(problem: String, help: impl Into<String>) -> Self {
        Self {
            rule: COMMAND,
            problem,
            help: help.into(),
            is_missing: false,
            depends_on_path: false,
        }
    }

    /// A whole command line in one word may hold a password, so only its start is shown.
    fn missing(name: &str, place: &str) -> Self {
        let (shown, help) = match name.split_once([' ', '\t', '\n', '=']) {
            Some((start, _)) => (
                format!("{start}..."),
                "make each word of the command an item of its own, or run it with sh -c",
            ),
            None => (
                name.to_owned(),
                "correct the command or the PATH, or add the program to the image",
            ),
        };
        Self {
            is_missing: true,
            ..Self::new(format!("the program {} {place}", quote(&shown)), help)
        }
    }

    pub fn denied(process: &Process, verb: &str, file: &Located) -> Self {
        let path = shell_word(&file.path);
        let (wanted, letters) = if verb == "read" {
            (READ, "r")
        } else {
            (READ | EXECUTE, "rx")
        };
        let change = if process.groups.contains(&0) && (file.entry.mode >> 6) & wanted == wanted {
            format!("chgrp 0 {path} && chmod g=u {path}")
        } else {
            format!("chmod a+{letters} {path}")
        };
        Self::new(
            format!("{process} may not {verb} {}", describe(file)),
            format!("in the image, run: {change}"),
        )
    }
}

/// The command behind any init process that wraps it.
pub(super) fn unwrapped(mut words: &[Word]) -> &[Word] {
    while let [first, rest @ ..] = words
        && WRAPPERS.contains(&first.name())
    {
        let is_own = |word: &&Word| word.text.starts_with('-') || word.text.contains('=');
        let own = rest.iter().take_while(is_own).count();
        words = rest.get(own..).unwrap_or_default();
    }
    words
}

impl<'a> Launch<'a> {
    /// What keeps the runtime from running the first word.
    pub fn check_command(&self) -> Option<Finding> {
        let obstacle = match self.words.first() {
            None => Obstacle::new(
                "neither it nor its image has a command".into(),
                "set command",
            ),
            Some(word) => self
                .check_working_dir()
                .or_else(|| self.check_projected(word, &self.process.as_runtime()))
                .or_else(|| self.obstacle(word, &self.process.as_runtime()))?,
        };
        // A ConfigMap or a Secret could bring another PATH.
        let may_be_elsewhere = obstacle.depends_on_path
            && !self.container.spec.env_from.is_empty()
            && self.container.variable("PATH").is_none();
        let may_be_brought = obstacle.is_missing && self.container.has_device();
        let is_doubtful =
            may_be_elsewhere || may_be_brought || self.container.pod.has_own_runtime();
        Some(self.report(obstacle, !is_doubtful))
    }

    pub fn report(&self, obstacle: Obstacle, is_certain: bool) -> Finding {
        let fate = if is_certain {
            "can't start"
        } else {
            "will probably fail"
        };
        let message = format!("{} {fate}: {}", self.container.title(), obstacle.problem);
        Finding::error(obstacle.rule, self.container.command_pointer(), message)
            .error_if(is_certain)
            .help(obstacle.help)
    }

    /// The runtime makes one that is missing, and enters it as root.
    fn check_working_dir(&self) -> Option<Obstacle> {
        let root = Process::with_uid(0, None);
        match self.files.look_up(self.files.working_dir, &root) {
            Lookup::Found(file) if !file.entry.is_directory() => Some(Obstacle::new(
                format!("its working directory {} is a file", quote(&file.path)),
                "set workingDir to a folder",
            )),
            _ => None,
        }
    }

    /// The file of the image that a word runs, if that is known.
    pub fn program(&self, word: &Word) -> Option<Located<'a>> {
        self.find(word, &self.process.as_runtime()).ok()?
    }

    /// `caller` is the process that runs the word.
    pub fn obstacle(&self, word: &Word, caller: &Process) -> Option<Obstacle> {
        let file = match self.find(word, caller) {
            Ok(file) => file?,
            Err(obstacle) => return Some(obstacle),
        };
        let Some(script) = file.entry.script() else {
            return self.check_binary(&file, caller);
        };
        let name = quote(&file.path);
        let Some(interpreter) = &script.interpreter else {
            // A shell would run it all the same, but the runtime is none.
            let is_first = self
                .words
                .first()
                .is_some_and(|first| first.text == word.text);
            return is_first.then(|| {
                let problem = format!("the script {name} has no #! line");
                Obstacle::new(
                    problem,
                    "start it with #!/bin/sh, or run it through a shell",
                )
            });
        };
        if !self.process.may(READ, file.entry) {
            return Some(Obstacle::denied(self.process, "read", &file));
        }
        let named_to_env = (script.argument.as_ref())
            .filter(|name| interpreter.ends_with("/env") && !name.contains([' ', '-', '=']));
        [interpreter]
            .into_iter()
            .chain(named_to_env)
            .find_map(|program| {
                let mut obstacle = match self.find(&Word::known(program), caller) {
                    Ok(file) => self.check_binary(&file?, caller)?,
                    Err(obstacle) => obstacle,
                };
                obstacle.problem =
                    format!("{name} needs its interpreter, but {}", obstacle.problem);
                if program.ends_with('\r') {
                    obstacle.help = "save the script with Unix line endings".into();
                }
                Some(obstacle)
            })
    }

    /// `Ok(None)` if a mount or an unknown variable decides.
    pub fn find(&self, word: &Word, caller: &Process) -> Result<Option<Located<'a>>, Obstacle> {
        if !word.is_known {
            return Ok(None);
        }
        let name = &word.text;
        let (paths, place) = if name.contains('/') {
            (vec![name.clone()], "is not in the image")
        } else {
            let folders = match self.container.variable("PATH") {
                Some(value) if !value.is_known => return Ok(None),
                Some(value) => &value.text,
                None => self.image.config.variable("PATH").unwrap_or(DEFAULT_PATH),
            };
            let join = |folder: &str| match folder {
                "" => name.clone(),
                _ => format!("{folder}/{name}"),
            };
            (
                folders.split(':').map(join).collect(),
                "is in no folder of its PATH",
            )
        };
        let mut denied = None;
        for path in &paths {
            let obstacle = match self.files.look_up(path, caller) {
                Lookup::Mounted => return Ok(None),
                Lookup::Found(file) if !file.entry.is_file() => continue,
                Lookup::Found(file) if caller.may(EXECUTE, file.entry) => return Ok(Some(file)),
                Lookup::Found(file) => Obstacle::denied(caller, "execute", &file),
                Lookup::Blocked(folder) if self.image.get(&self.files.absolute(path)).is_some() => {
                    Obstacle::denied(caller, "enter", &folder)
                }
                Lookup::Blocked(_) | Lookup::Missing => continue,
            };
            denied.get_or_insert(obstacle);
        }
        let obstacle = denied.unwrap_or_else(|| Obstacle::missing(name, place));
        Err(Obstacle {
            depends_on_path: !name.contains('/'),
            ..obstacle
        })
    }

    fn check_binary(&self, file: &Located, caller: &Process) -> Option<Obstacle> {
        let loader = file.entry.loader().filter(|path| path.starts_with('/'));
        if let Some(Err(mut obstacle)) = loader.map(|path| self.find(&Word::known(path), caller)) {
            obstacle.problem = format!(
                "{} needs its loader, but {}",
                quote(&file.path),
                obstacle.problem
            );
            if obstacle.is_missing {
                obstacle.help =
                    "link it statically, or use a base with the C library that it was built for"
                        .into();
            }
            return Some(obstacle);
        }
        self.check_capabilities(file)
    }

    fn check_capabilities(&self, file: &Located) -> Option<Obstacle> {
        let wanted = file.entry.capabilities().filter(|set| set.effective)?;
        let missing = self.process.bounding.lacks(wanted.permitted);
        if missing.is_empty() {
            return None;
        }
        let (names, path) = (list(&missing), &file.path);
        let grant = if missing == ["NET_BIND_SERVICE"] {
            ""
        } else {
            ", which takes a Grant"
        };
        Some(Obstacle {
            rule: FILE_CAPABILITIES,
            ..Obstacle::new(
                format!(
                    "{} has file capabilities that the container lacks: {names}",
                    quote(path)
                ),
                format!(
                    "add {names} to capabilities.add{grant}, or in the image run: setcap -r {}",
                    shell_word(path)
                ),
            )
        })
    }
}
