//! The programs and files that a command's arguments name.

use super::command::{COMMAND, Launch, Obstacle, unwrapped};
use super::files::Lookup;
use super::pod::Word;
use super::process::{Process, READ};
use super::scripts::{behind_shell, is_shell};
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
        let behind_shell = behind_shell(unwrapped(self.words));
        let words = unwrapped(behind_shell.as_deref().unwrap_or(self.words));
        let own = Process::of_image(self.image)?;
        // An entry script usually ends with `exec "$@"`.
        let is_script = |word| {
            self.program(word)
                .is_some_and(|file| file.entry.script().is_some())
        };
        let programs = 1 + usize::from(words.first().is_some_and(is_script));
        let is_direct = behind_shell.is_none() && words.len() == self.words.len();
        let is_alone = !(self.words.iter()).any(|word| word.text.contains([';', '|', '&', '\n']));
        let is_path = |word: &Word| is_alone && word.text.starts_with('/');
        // After another option of a wrapper, a word may be that option's value.
        let wrapper = self
            .words
            .get(..self.words.len().saturating_sub(words.len()));
        let is_wrapped = behind_shell.is_none()
            && wrapper.is_some_and(|own| {
                !own.iter().any(|word| word.text.contains('='))
                    && own
                        .last()
                        .is_some_and(|last| last.text == "--" || !last.text.starts_with('-'))
            });
        let entry = words.first().and_then(|word| self.program(word));
        let runs_arguments = behind_shell.is_none()
            && entry.is_some_and(|file| file.entry.script().is_some_and(|own| own.runs_arguments));
        let cannot_run = |(index, word): (usize, &Word)| {
            let is_program = match index {
                0 => is_wrapped || is_path(word),
                _ => runs_arguments && !word.text.starts_with('-'),
            };
            if is_program && let Some(obstacle) = self.check_projected(word, self.process) {
                return Some(obstacle);
            }
            let mut obstacle = self.obstacle(word, self.process)?;
            if obstacle.rule.id == COMMAND.id && !obstacle.is_missing {
                obstacle.rule = UNREADABLE;
            }
            // What even the image's own user can't find may be an argument, or one of the shell's own commands.
            (self.find(word, &own).is_ok() || is_program).then_some(obstacle)
        };
        let missing_script = || match words {
            [shell, script, ..] if is_shell(shell.name()) && is_path(script) => self
                .find(script, self.process)
                .err()
                .filter(|obstacle| obstacle.is_missing),
            _ => None,
        };
        let programs = words.iter().take(programs).enumerate();
        let mut arguments = words.iter().skip(1).take(MAX_ARGUMENTS);
        let obstacle = (programs.skip(is_direct.into()).find_map(cannot_run))
            .or_else(missing_script)
            .or_else(|| arguments.find_map(|word| self.unreadable(word)))?;
        Some(self.report(obstacle, false))
    }

    /// Of an argument such as `server.js` or `--config=/etc/app.conf`.
    fn unreadable(&self, word: &Word) -> Option<Obstacle> {
        let path = word.text.rsplit('=').next()?;
        if !word.is_known || !path.contains(['/', '.']) {
            return None;
        }
        let own = Process::of_image(self.image)?;
        let Lookup::Found(file) = self.files.look_up(path, &own) else {
            return None;
        };
        if !file.entry.is_file() || !own.may(READ, file.entry) {
            return None;
        }
        let mut obstacle = match self.files.look_up(path, self.process) {
            Lookup::Blocked(folder) => Obstacle::denied(self.process, "enter", &folder),
            _ if self.process.may(READ, file.entry) => return None,
            _ => Obstacle::denied(self.process, "read", &file),
        };
        obstacle.rule = UNREADABLE;
        Some(obstacle)
    }
}
