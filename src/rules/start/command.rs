//! Whether a container's command can be found and run, in the way that runc and Linux go about it.

use super::files::Lookup;
use super::launch::Launch;
use super::obstacle::{Obstacle, Use};
use super::process::{EXECUTE, Process, READ};
use super::words::Word;
use crate::model::image::Located;
use crate::model::{Class, Example, Finding, Input, Rule};
use crate::text::{list, quote, shell_word};

/// What a runtime searches if neither the pod nor the image has a `PATH`.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Linux has no file with a longer name.
const MAX_NAME_BYTES: usize = 255;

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

impl<'a> Launch<'a> {
    /// What keeps the runtime from running the first word.
    pub fn check_command(&self) -> Option<Finding> {
        let obstacle = match self.words.first() {
            None => Obstacle::new(
                "",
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
        Some(obstacle.report(self.container, !is_doubtful))
    }

    /// The runtime makes one that is missing, and enters it as root.
    fn check_working_dir(&self) -> Option<Obstacle> {
        let root = Process::with_uid(0, None);
        match self.files.look_up(self.files.working_dir, &root) {
            Lookup::Found(file) if !file.entry.is_directory() => Some(Obstacle::new(
                &file.path,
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
        let Some(interpreter) = &script.interpreter else {
            // A shell would run it all the same, but the runtime is none.
            let is_first = self
                .words
                .first()
                .is_some_and(|first| first.text == word.text);
            return is_first.then(|| {
                let problem = format!("the script {} has no #! line", quote(&file.path));
                Obstacle::new(
                    &file.path,
                    problem,
                    "start it with #!/bin/sh, or run it through a shell",
                )
            });
        };
        if !self.process.may(READ, file.entry) {
            return Some(Obstacle::denied(self.process, Use::Read, &file));
        }
        let named_to_env = (script.argument.as_ref())
            .filter(|name| interpreter.ends_with("/env") && !name.contains([' ', '-', '=']));
        [interpreter]
            .into_iter()
            .chain(named_to_env)
            .find_map(|program| {
                let mut obstacle = match self.find(&Word::known(program), caller) {
                    Ok(found) => self.check_binary(&found?, caller)?,
                    Err(obstacle) => obstacle,
                };
                if program.ends_with('\r') {
                    obstacle.help = "save the script with Unix line endings".into();
                }
                Some(obstacle.needed_by(&file, "interpreter"))
            })
    }

    /// `Ok(None)` if a mount or an unknown variable decides.
    pub fn find(&self, word: &Word, caller: &Process) -> Result<Option<Located<'a>>, Obstacle> {
        if !word.is_known {
            return Ok(None);
        }
        let name = &word.text;
        let is_path = name.contains('/');
        let folders = match self.container.variable("PATH") {
            _ if is_path || name.len() > MAX_NAME_BYTES => "",
            Some(value) if !value.is_known => return Ok(None),
            Some(value) => &value.text,
            None => self.image.config.variable("PATH").unwrap_or(DEFAULT_PATH),
        };
        let mut denied = None;
        for folder in folders.split(':') {
            let path = &match folder {
                "" => name.clone(),
                _ => format!("{folder}/{name}"),
            };
            let obstacle = match self.files.look_up(path, caller) {
                Lookup::Mounted => return Ok(None),
                Lookup::Found(file) if !file.entry.is_file() => continue,
                Lookup::Found(file) if caller.may(EXECUTE, file.entry) => return Ok(Some(file)),
                Lookup::Found(file) => Obstacle::denied(caller, Use::Execute, &file),
                Lookup::Blocked(folder) if self.image.get(&self.files.absolute(path)).is_some() => {
                    Obstacle::denied(caller, Use::Enter, &folder)
                }
                Lookup::Blocked(_) | Lookup::Missing => continue,
            };
            denied.get_or_insert(obstacle);
        }
        let place = if is_path {
            "is not in the image"
        } else {
            "is in no folder of its PATH"
        };
        let obstacle = denied.unwrap_or_else(|| Obstacle::missing(name, place));
        Err(Obstacle {
            depends_on_path: !is_path,
            ..obstacle
        })
    }

    fn check_binary(&self, file: &Located, caller: &Process) -> Option<Obstacle> {
        let loader = file.entry.loader().filter(|path| path.starts_with('/'));
        if let Some(Err(mut obstacle)) = loader.map(|path| self.find(&Word::known(path), caller)) {
            if obstacle.is_missing {
                obstacle.help =
                    "link it statically, or use a base with the C library that it was built for"
                        .into();
            }
            return Some(obstacle.needed_by(file, "loader"));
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
                path,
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
