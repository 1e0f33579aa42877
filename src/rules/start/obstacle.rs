//! Why a program can't be run, or a file can't be read.

use super::command::COMMAND;
use super::files::describe;
use super::pod::AdmittedContainer;
use super::process::{EXECUTE, Process, READ};
use crate::model::image::Located;
use crate::model::{Finding, Rule};
use crate::text::{quote, shell_word};

pub(super) struct Obstacle {
    pub rule: &'static Rule,
    /// The path or the program.
    pub subject: String,
    pub problem: String,
    pub help: String,
    pub is_missing: bool,
    /// Whether another `PATH` could lead to another program.
    pub depends_on_path: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Use {
    Read,
    Execute,
    Enter,
}

impl Obstacle {
    pub fn new(subject: &str, problem: String, help: impl Into<String>) -> Self {
        Self {
            rule: COMMAND,
            subject: subject.to_owned(),
            problem,
            help: help.into(),
            is_missing: false,
            depends_on_path: false,
        }
    }

    /// `place` is such as `is not in the image`.
    pub fn missing(name: &str, place: &str) -> Self {
        let help = if name.contains([' ', '\t', '\n', '=']) {
            "make each word of the command an item of its own, or run it with sh -c"
        } else {
            "correct the command or the PATH, or add the program to the image"
        };
        let shown = shown_program(name);
        Self {
            is_missing: true,
            ..Self::new(
                &shown,
                format!("the program {} {place}", quote(&shown)),
                help,
            )
        }
    }

    pub fn denied(process: &Process, wanted: Use, file: &Located) -> Self {
        let (verb, bits, letters) = match wanted {
            Use::Read => ("read", READ, "r"),
            Use::Execute => ("execute", READ | EXECUTE, "rx"),
            Use::Enter => ("enter", READ | EXECUTE, "rx"),
        };
        let path = shell_word(&file.path);
        let change = if process.groups.contains(&0) && (file.entry.mode >> 6) & bits == bits {
            format!("chgrp 0 {path} && chmod g=u {path}")
        } else {
            format!("chmod a+{letters} {path}")
        };
        Self::new(
            &file.path,
            format!("{process} may not {verb} {}", describe(file)),
            format!("in the image, run: {change}"),
        )
    }

    /// Says that this is about what another file needs, such as its `interpreter`.
    pub fn needed_by(mut self, file: &Located, role: &str) -> Self {
        self.problem = format!(
            "{} needs its {role}, but {}",
            quote(&file.path),
            self.problem
        );
        self
    }

    pub fn report(self, container: AdmittedContainer, is_certain: bool) -> Finding {
        let field = container.command_field();
        let finding = if is_certain {
            container.cannot_start(self.rule, field, &self.subject, &self.problem)
        } else {
            container.will_fail(self.rule, field, &self.subject, &self.problem)
        };
        finding.help(self.help)
    }
}

/// A whole command line in one word, or a URL, may hold a password. So only its start is shown.
pub(super) fn shown_program(word: &str) -> String {
    match word.split_once([' ', '\t', '\n', '=', ':']) {
        Some((start, _)) => format!("{start}..."),
        None => word.to_owned(),
    }
}
