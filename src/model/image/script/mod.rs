//! What a shell script does about owners, users and files.
//!
//! Nothing is run, so this is evidence and not proof. Scripts may hold secrets, so only a command's
//! name and the user or the path that it names are kept.

mod blocks;
mod calls;
mod conditions;
mod reader;
mod shell;
mod state;

use serde::{Deserialize, Serialize};

pub use calls::OWNER_COMMANDS;
pub use conditions::Condition;

use crate::text::shorten;
use reader::Reader;
use shell::Commands;

/// Linux reads no more of a `#!` line.
const MAX_SHEBANG_CHARACTERS: usize = 255;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    /// The program on the `#!` line. As for the kernel, a carriage return is part of it.
    pub interpreter: Option<String>,
    /// The rest of that line, such as `bash` after `/usr/bin/env`.
    pub argument: Option<String>,
    /// Whether it asks who it runs as, as with `id -u`.
    pub tests_user: bool,
    /// Whether it is sure to end with `exec "$@"`, with the arguments and the `PATH` that it was given.
    pub runs_arguments: bool,
    /// The first few that matter, in order. Those that may fail, or that a setting turns on, are left out.
    pub lines: Vec<ScriptLine>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScriptLine {
    /// From 1.
    pub number: usize,
    pub action: ScriptAction,
    /// What changes the owner or the user, such as `chown`. Empty for any other action.
    pub program: String,
    /// The path, which may start with a variable. Or the user, as in `redis:redis`, if it is named.
    pub operand: String,
    /// Whether the script ends, or skips what comes next, if this fails.
    pub is_vital: bool,
    /// Whether a test of the user could keep it from running, or decide what it does.
    pub may_be_guarded: bool,
    /// Those of the conditions above it that a pod decides.
    pub conditions: Vec<Condition>,
}

/// Those about a path are kept only if they are vital, and under no condition but the first argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ScriptAction {
    ChangesOwner,
    SwitchesUser,
    ChangesMode,
    MakesFolder,
    Writes,
    /// It puts a new file in the place of one, as `sed -i` does.
    Replaces,
}

impl ScriptAction {
    /// If not, it is about a path.
    pub fn is_about_users(self) -> bool {
        matches!(self, Self::ChangesOwner | Self::SwitchesUser)
    }
}

impl Script {
    /// Reads a file, or the argument of `sh -c`.
    pub fn read(text: &str) -> Self {
        let mut reader = Reader::default();
        let first = text.split('\n').next().unwrap_or("");
        if let Some(shebang) = first.strip_prefix("#!") {
            let shebang = shorten(shebang.trim_matches([' ', '\t']), MAX_SHEBANG_CHARACTERS);
            let (program, argument) = shebang.split_once([' ', '\t']).unwrap_or((&shebang, ""));
            let argument = argument.trim_start_matches([' ', '\t']);
            reader.script.interpreter = (!program.is_empty()).then(|| program.to_owned());
            reader.script.argument = (!argument.is_empty()).then(|| argument.to_owned());
            reader.state.set_options(argument.split(' '));
        }
        let mut commands = Commands::new(text);
        let mut list = commands.next_list();
        while !list.is_empty() {
            let next = commands.next_list();
            reader.read_list(&list, next.is_empty());
            list = next;
        }
        reader.script
    }
}

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

#[cfg(test)]
mod tests;
