//! The programs and files that a command's arguments name.

use super::command::COMMAND;
use super::files::Lookup;
use super::launch::Launch;
use super::obstacle::{Obstacle, Use};
use super::process::{Process, READ};
use super::words::{Word, behind_shell, is_shell, unwrapped};
use crate::model::{Class, Example, Finding, Input, Rule};

/// How many of a command's words are looked up as files.
const MAX_ARGUMENTS: usize = 64;

pub const UNREADABLE: &Rule = &Rule {
    id: "start/unreadable",
    class: Class::Start,
    what: "A file in the command's arguments that the pod's user can't read or run (warning)",
    why: "It is probably the program or its config, and only the image's own user can open it.",
    fix: "Give the file and its folders to group 0, with `chgrp -R 0` and `chmod -R g=u`, or keep \
          the image's user.",
    example: Example {
        input: Input::Image,
        config: &[],
        diff: &[
            "  COPY --chmod=755 server /bin/server",
            "- COPY --chown=1000:1000 --chmod=640 server.conf /etc/server.conf",
            "+ COPY --chown=1000:0 --chmod=640 server.conf /etc/server.conf",
            "  USER 1000",
            r#"  CMD ["/bin/server", "--config=/etc/server.conf"]"#,
        ],
    },
    upstream: None,
};

impl Launch<'_> {
    /// What will probably keep the command from using the files that its arguments name.
    pub fn check_arguments(&self) -> Option<Finding> {
        let own = Process::of_image(self.image)?;
        let in_shell = behind_shell(unwrapped(self.words));
        let words = unwrapped(in_shell.as_deref().unwrap_or(self.words));
        let (first, arguments) = words.split_first()?;
        let is_in_shell = in_shell.is_some();

        let program = || {
            let wrapper = self
                .words
                .get(..self.words.len().saturating_sub(words.len()))?;
            // With neither a shell nor a wrapper, this is the command, which has been checked.
            if !is_in_shell && wrapper.is_empty() {
                return None;
            }
            let is_sure = self.is_needed_path(first) || (!is_in_shell && ends_options(wrapper));
            self.cannot_run(first, &own, is_sure)
        };
        // An entry script usually ends with `exec "$@"`.
        let next_program = || {
            let script = self.program(first)?.entry.script()?;
            let next = arguments.first()?;
            let is_sure = !is_in_shell && script.runs_arguments && !next.text.starts_with('-');
            self.cannot_run(next, &own, is_sure)
        };
        let missing_script = || {
            let script = arguments.first()?;
            if !is_shell(first.name()) || !self.is_needed_path(script) {
                return None;
            }
            let obstacle = self.find(script, self.process).err()?;
            obstacle.is_missing.then_some(obstacle)
        };
        let closed_file = || {
            let mut arguments = arguments.iter().take(MAX_ARGUMENTS);
            arguments.find_map(|word| self.unreadable(word, &own))
        };
        let obstacle = program()
            .or_else(next_program)
            .or_else(missing_script)
            .or_else(closed_file)?;
        Some(obstacle.report(self.container, false))
    }

    /// Whether a word is an absolute path, and no other command could make up for it.
    fn is_needed_path(&self, word: &Word) -> bool {
        let joins_commands = |word: &Word| word.text.contains([';', '|', '&', '\n']);
        word.text.starts_with('/') && !self.words.iter().any(joins_commands)
    }

    /// `own` is the image's own user. `is_sure` says that the word is a program. Otherwise it may be
    /// an argument or one of the shell's own commands, and counts only if that user finds it.
    fn cannot_run(&self, word: &Word, own: &Process, is_sure: bool) -> Option<Obstacle> {
        if is_sure && let Some(obstacle) = self.check_projected(word, self.process) {
            return Some(obstacle);
        }
        let mut obstacle = self.obstacle(word, self.process)?;
        if obstacle.rule.id == COMMAND.id && !obstacle.is_missing {
            obstacle.rule = UNREADABLE;
        }
        (is_sure || self.find(word, own).is_ok()).then_some(obstacle)
    }

    /// Of an argument such as `server.js` or `--config=/etc/app.conf`.
    fn unreadable(&self, word: &Word, own: &Process) -> Option<Obstacle> {
        let path = word.text.rsplit('=').next()?;
        if !word.is_known || !path.contains(['/', '.']) {
            return None;
        }
        let Lookup::Found(file) = self.files.look_up(path, own) else {
            return None;
        };
        if !file.entry.is_file() || !own.may(READ, file.entry) {
            return None;
        }
        let mut obstacle = match self.files.look_up(path, self.process) {
            Lookup::Blocked(folder) => Obstacle::denied(self.process, Use::Enter, &folder),
            _ if self.process.may(READ, file.entry) => return None,
            _ => Obstacle::denied(self.process, Use::Read, &file),
        };
        obstacle.rule = UNREADABLE;
        Some(obstacle)
    }
}

/// Whether the word after a wrapper's own is a program that is looked for in the container's `PATH`.
/// After an option it may be that option's value, and `env` may set another `PATH`.
fn ends_options(wrapper: &[Word]) -> bool {
    let is_end = |last: &Word| last.text == "--" || !last.text.starts_with('-');
    wrapper.last().is_some_and(is_end) && !wrapper.iter().any(|word| word.text.contains('='))
}
