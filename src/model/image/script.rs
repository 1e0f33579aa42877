//! What a script does about owners and users.
//!
//! This looks at words and doesn't parse the shell's grammar, so it is evidence and not proof.
//! Scripts may hold secrets, so only a command's name and the user that it names are kept.

use serde::{Deserialize, Serialize};

use crate::text::shorten;

const MAX_LINES: usize = 32;
const MAX_WORD_CHARACTERS: usize = 60;
/// Linux reads no more of a `#!` line.
const MAX_SHEBANG_CHARACTERS: usize = 255;

const OWNER_COMMANDS: [&str; 2] = ["chown", "chgrp"];
const USER_COMMANDS: [&str; 8] = [
    "gosu",
    "su-exec",
    "su",
    "sudo",
    "setpriv",
    "runuser",
    "setuidgid",
    "s6-setuidgid",
];
/// Words after which the next word is a command.
const PREFIXES: [&str; 19] = [
    "if",
    "then",
    "elif",
    "else",
    "do",
    "while",
    "until",
    "!",
    "{",
    "exec",
    "-exec",
    "-execdir",
    "xargs",
    "env",
    "command",
    "eval",
    "--",
    "tini",
    "dumb-init",
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    /// The program on the `#!` line. As for the kernel, a carriage return is part of it.
    pub interpreter: Option<String>,
    /// The rest of that line, such as `bash` after `/usr/bin/env`.
    pub argument: Option<String>,
    /// Whether it sets `-e`, so that a command that fails ends it.
    pub exits_on_error: bool,
    /// The first few that matter, in order.
    pub lines: Vec<ScriptLine>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScriptLine {
    /// From 1.
    pub number: usize,
    pub action: ScriptAction,
    /// The command as far as the user that it names, such as `chown -R redis`. Not yet printable.
    pub text: String,
    /// Whether `||` follows on the line, so that the script expects it to fail.
    pub tolerated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ScriptAction {
    ChangesOwner,
    SwitchesUser,
    /// It asks who it runs as, with `id -u`, `whoami`, `$UID` or `$EUID`.
    TestsUser,
}

impl Script {
    /// Reads a file, or the argument of `sh -c`.
    pub fn read(text: &str) -> Self {
        let mut script = Self::default();
        let first = text.split('\n').next().unwrap_or("");
        if let Some(shebang) = first.strip_prefix("#!") {
            let shebang = shorten(shebang.trim_matches([' ', '\t']), MAX_SHEBANG_CHARACTERS);
            let (program, argument) = shebang.split_once([' ', '\t']).unwrap_or((&shebang, ""));
            let argument = argument.trim_start_matches([' ', '\t']);
            script.interpreter = (!program.is_empty()).then(|| program.to_owned());
            script.argument = (!argument.is_empty()).then(|| argument.to_owned());
            script.exits_on_error = argument.split(' ').any(is_errexit);
        }
        for (line, number) in text.lines().zip(1..) {
            script.read_line(line, number);
            if script.lines.len() >= MAX_LINES {
                script.lines.truncate(MAX_LINES);
                break;
            }
        }
        script
    }

    fn read_line(&mut self, line: &str, number: usize) {
        let line = line.trim_start();
        if line.starts_with('#') {
            return;
        }
        let line = line.split_once(" #").map_or(line, |(code, _)| code);
        let mut note = |action, text, tolerated| {
            self.lines.push(ScriptLine {
                number,
                action,
                text,
                tolerated,
            })
        };
        let last_alternative = line.rfind("||");
        let mut end = 0;
        for command in line.split([';', '|', '&', '(', ')', '`']) {
            end += command.len() + 1;
            let tolerated = last_alternative.is_some_and(|at| at + 1 >= end);
            let words: Vec<&str> = command.split_whitespace().collect();
            if let Some(test) = user_test(&words) {
                note(ScriptAction::TestsUser, test.to_owned(), false);
            }
            if let Some((action, text)) = call(&words) {
                note(action, text, tolerated);
            }
            if let ["set", options @ ..] = words.as_slice() {
                let mut options = options.iter().take_while(|option| **option != "--");
                self.exits_on_error |= options.any(|option| is_errexit(option));
            }
        }
    }
}

fn is_errexit(option: &str) -> bool {
    option == "errexit"
        || (option.starts_with('-') && !option.starts_with("--") && option.contains('e'))
}

fn base_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn user_test(words: &[&str]) -> Option<&'static str> {
    match words {
        [id, option, ..] if base_name(id) == "id" && option.starts_with("-u") => Some("id -u"),
        [whoami] if base_name(whoami) == "whoami" => Some("whoami"),
        _ => words.iter().find_map(|word| {
            let (_, variable) = word.split_once('$')?;
            let mut name = variable
                .trim_start_matches('{')
                .split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            match name.next()? {
                "UID" => Some("$UID"),
                "EUID" => Some("$EUID"),
                _ => None,
            }
        }),
    }
}

/// The first word that is run and changes an owner or the user.
fn call(words: &[&str]) -> Option<(ScriptAction, String)> {
    if matches!(words.first(), Some(&("echo" | "printf"))) {
        return None;
    }
    let mut is_command = true;
    let mut rest = words;
    while let [word, arguments @ ..] = rest {
        let name = base_name(word);
        if is_command && let Some(action) = action(name, arguments) {
            return Some((action, excerpt(name, arguments)));
        }
        // An option or an assignment may stand between a prefix and its command.
        is_command = PREFIXES.contains(&name)
            || (is_command && (word.starts_with('-') || word.contains('=')) && *word != "-v");
        rest = arguments;
    }
    None
}

fn action(command: &str, arguments: &[&str]) -> Option<ScriptAction> {
    let has = |option| arguments.iter().any(|word| word.starts_with(option));
    if OWNER_COMMANDS.contains(&command) {
        Some(ScriptAction::ChangesOwner)
    } else if USER_COMMANDS.contains(&command)
        || (command == "chroot" && has("--userspec"))
        || (command == "chpst" && has("-u"))
    {
        Some(ScriptAction::SwitchesUser)
    } else {
        None
    }
}

/// The command, its first options and its first operand. What it goes on to run is left out.
fn excerpt(command: &str, arguments: &[&str]) -> String {
    let is_plain = |word: &str| match word.split_once('=') {
        Some((option, _)) => matches!(option, "--userspec" | "--reuid" | "--regid" | "--user"),
        // `su -c` is followed by a command.
        None if word.starts_with("--") => !word.ends_with("command"),
        None if word.starts_with('-') => !word.contains('c'),
        None => !word.contains(['\'', '<', '>']),
    };
    let mut text = command.to_owned();
    for word in arguments.iter().take(4).take_while(|word| is_plain(word)) {
        text.push(' ');
        text.push_str(&shorten(word, MAX_WORD_CHARACTERS));
        if !word.starts_with('-') {
            break;
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_calls_are_kept_and_only_as_far_as_their_user() {
        let script = Script::read(
            r#"#!/usr/bin/env bash
set -Eeo pipefail
# chown in a comment
echo run chown first; command -v gosu
if [ "$(id -u)" = 0 ]; then
  find . \! -user redis -exec chown redis '{}' +
  /bin/chgrp -R 0 /data || true
  TOKEN=secret exec gosu redis login secret
  su -c 'login secret' redis
fi
[ "${EUID}" = 0 ] || chroot --userspec=1:1 / run "$UID_FILE"
"#,
        );
        assert_eq!(script.interpreter.as_deref(), Some("/usr/bin/env"));
        assert_eq!(script.argument.as_deref(), Some("bash"));
        assert!(script.exits_on_error);
        let lines: Vec<_> = (script.lines.iter())
            .map(|line| (line.number, &*line.text, line.tolerated))
            .collect();
        assert_eq!(
            lines,
            [
                (5, "id -u", false),
                (6, "chown redis", false),
                (7, "chgrp -R 0", true),
                (8, "gosu redis", false),
                (9, "su", false),
                (11, "$EUID", false),
                (11, "chroot --userspec=1:1 /", false),
            ]
        );
    }

    #[test]
    fn a_carriage_return_is_part_of_the_interpreter() {
        let script = Script::read("#! /bin/sh\r\nrun\r\n");
        assert_eq!(script.interpreter.as_deref(), Some("/bin/sh\r"));
        assert!(!script.exits_on_error);
    }
}
