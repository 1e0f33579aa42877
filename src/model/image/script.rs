//! What a shell script does about owners, users and files.
//!
//! Nothing is run, so this is evidence and not proof. Scripts may hold secrets, so only a command's
//! name and the user or the path that it names are kept.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::shell::{Command, Commands, Operator};
use crate::text::shorten;

const MAX_LINES: usize = 32;
const MAX_OPTIONS: usize = 16;
const MAX_WORD_CHARACTERS: usize = 60;
const MAX_PATH_BYTES: usize = 200;
/// Linux reads no more of a `#!` line.
const MAX_SHEBANG_CHARACTERS: usize = 255;

const OWNER_COMMANDS: [&str; 2] = ["chown", "chgrp"];
const USER_COMMANDS: &str =
    "gosu su-exec su sudo setpriv runuser setuidgid s6-setuidgid s6-overlay-suexec";
/// Words after which the next word is a command.
const PREFIXES: &str = "exec xargs env command eval tini dumb-init";
const KEYWORDS: &str = "if then elif else fi for while until do done case esac function { } !";
const TESTS: [&str; 3] = ["[", "[[", "test"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    /// The program on the `#!` line. As for the kernel, a carriage return is part of it.
    pub interpreter: Option<String>,
    /// The rest of that line, such as `bash` after `/usr/bin/env`.
    pub argument: Option<String>,
    /// Whether it asks who it runs as, as with `id -u`.
    pub tests_user: bool,
    /// The first few that matter, in order. Those that may fail, or that a setting turns on, are left out.
    pub lines: Vec<ScriptLine>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScriptLine {
    /// From 1.
    pub number: usize,
    pub action: ScriptAction,
    /// The path, which may start with a variable. Of an owner or a user, it is the command as far
    /// as that name, such as `chown -R redis`. Not yet printable.
    pub text: String,
    /// Whether the script ends, or skips what comes next, if this fails.
    pub is_vital: bool,
    /// Whether a test of the user could keep it from running, or decide what it does.
    pub may_be_guarded: bool,
}

/// Those about a path are kept only if they are vital and under no condition.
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
            reader.set_options(argument.split(' '));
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

/// How sure it is that a command is run.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    #[default]
    Always,
    /// In a branch, a loop or a function.
    Perhaps,
    /// Only if a variable asks for it, or a test has shown that it will work.
    Optional,
}

/// What the script may have changed in ways that aren't followed.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Unknown {
    #[default]
    Nothing,
    Folder,
    /// It has sourced another file.
    Everything,
}

#[derive(Default)]
struct Reader {
    script: Script,
    exits_on_error: bool,
    /// For each block that is open, the outermost first.
    blocks: Vec<Reach>,
    /// The variables that the script sets, with their values if those are plain paths.
    assigned: BTreeMap<String, Option<String>>,
    unknown: Unknown,
    /// Under some condition, the script has ended by now as the user that it started as.
    may_have_left: bool,
}

impl Reader {
    fn read_list(&mut self, list: &[Command], ends_script: bool) {
        // Everything before this has a way out that isn't the end of the script.
        let gives_up = |next: &Command| {
            next.words
                .iter()
                .any(|word| is_among(word, "exit die fail"))
        };
        let last_fallback = (list.iter().zip(list.iter().skip(1)))
            .rposition(|(command, next)| command.then == Operator::Or && !gives_up(next));
        let mut is_condition = false;
        let mut after_test = Reach::Always;
        for (index, command) in list.iter().enumerate() {
            let all: Vec<&str> = command.words.iter().map(String::as_str).collect();
            let keywords = all.iter().take_while(|word| is_among(word, KEYWORDS));
            let (keywords, words) = all.split_at(keywords.count());
            is_condition |= self.follow_blocks(keywords, words);
            self.script.tests_user |= tests_user(words);
            let is_test = words.first().is_some_and(|first| TESTS.contains(first));
            if is_condition && is_test && is_setting(words) {
                self.blocks.pop();
                self.blocks.push(Reach::Optional);
            }
            self.follow_state(words);
            let reach = after_test.max(self.reach());
            let leaves = words
                .first()
                .is_some_and(|first| is_among(first, "exec exit return"));
            if leaves && reach != Reach::Always {
                let (name, arguments) = program(words).unwrap_or_default();
                self.may_have_left |= about_users(name, arguments).is_none();
            }
            let may_fail = is_condition || last_fallback.is_some_and(|last| index <= last);
            if !is_test && !may_fail && reach != Reach::Optional {
                let is_vital = match command.then {
                    Operator::End => self.exits_on_error || ends_script,
                    Operator::And | Operator::Or => true,
                    Operator::Pipe | Operator::Background => false,
                };
                self.note(command, words, is_vital, reach);
            }
            if is_test && command.then == Operator::And && is_setting(words) {
                after_test = Reach::Optional;
            } else if is_test || command.then == Operator::Or {
                after_test = after_test.max(Reach::Perhaps);
            }
        }
    }

    fn reach(&self) -> Reach {
        self.blocks.last().copied().unwrap_or_default()
    }

    /// Says whether the keywords start a condition.
    fn follow_blocks(&mut self, keywords: &[&str], words: &[&str]) -> bool {
        // In `function name {`, the brace comes after a word.
        let late_brace = words.last().filter(|last| **last == "{");
        for keyword in keywords.iter().chain(late_brace) {
            if is_among(keyword, "elif else fi done esac }") {
                self.blocks.pop();
            }
            if is_among(keyword, "if elif else for while until case {") {
                self.blocks.push(self.reach().max(Reach::Perhaps));
            }
        }
        (keywords.iter()).any(|keyword| is_among(keyword, "if elif while until for case"))
    }

    fn follow_state(&mut self, words: &[&str]) {
        match words {
            ["set", options @ ..] => self.set_options(options.iter().copied()),
            ["cd" | "pushd", ..] => self.unknown = self.unknown.max(Unknown::Folder),
            ["." | "source", ..] => self.unknown = Unknown::Everything,
            ["export" | "local" | "readonly" | "declare", pairs @ ..] | pairs => {
                let pairs = pairs.iter().filter(|word| !word.starts_with('-'));
                for (name, value) in pairs.map_while(|word| word.split_once('=')) {
                    let is_sure = self.reach() == Reach::Always && value.starts_with('/');
                    let path = (is_sure && is_plain_path(value)).then(|| value.to_owned());
                    self.assigned.insert(name.to_owned(), path);
                }
            }
        }
    }

    fn set_options<'a>(&mut self, options: impl Iterator<Item = &'a str>) {
        let mut turns_on = true;
        for option in options.take_while(|option| *option != "--") {
            let letters = option.strip_prefix(['-', '+']);
            if letters.is_some() {
                turns_on = option.starts_with('-');
            }
            let has_e = |letters: &str| letters.contains('e') && !letters.starts_with('-');
            if option == "errexit" || letters.is_some_and(has_e) {
                self.exits_on_error = turns_on;
            }
        }
    }

    fn note(&mut self, command: &Command, words: &[&str], is_vital: bool, reach: Reach) {
        let (name, arguments) = program(words).unwrap_or_default();
        let mut found = Vec::from_iter(about_users(name, arguments));
        if is_vital && reach == Reach::Always {
            let outputs = command
                .outputs
                .iter()
                .map(|path| (ScriptAction::Writes, &**path));
            let paths = outputs
                .chain(about_paths(name, arguments))
                .take(MAX_OPTIONS);
            found.extend(paths.filter_map(|(action, word)| Some((action, self.path(word)?))));
        }
        let is_in_doubt =
            reach != Reach::Always || self.may_have_left || self.unknown == Unknown::Everything;
        for (action, text) in found {
            // Paths leave room for the owners and users, which tend to come last.
            let is_path = !matches!(
                action,
                ScriptAction::ChangesOwner | ScriptAction::SwitchesUser
            );
            if self.script.lines.len() < if is_path { MAX_LINES / 2 } else { MAX_LINES } {
                self.script.lines.push(ScriptLine {
                    number: command.line,
                    may_be_guarded: is_in_doubt || text.contains(['$', '`']),
                    action,
                    text,
                    is_vital,
                });
            }
        }
    }

    /// `None` if more than the container's environment decides where a word leads.
    fn path(&self, word: &str) -> Option<String> {
        let Some(reference) = word.strip_prefix('$') else {
            let has_moved = self.unknown >= Unknown::Folder;
            let is_known = is_plain_path(word) && (word.starts_with('/') || !has_moved);
            return (is_known && !word.starts_with("/dev/")).then(|| word.to_owned());
        };
        let (name, rest) = reference.split_at(reference.find('/').unwrap_or(reference.len()));
        let name = name.trim_matches(['{', '}']);
        if self.unknown == Unknown::Everything || !is_plain_path(name) || !is_plain_path(rest) {
            return None;
        }
        match self.assigned.get(name) {
            Some(value) => Some(format!("{}{rest}", value.as_ref()?)),
            None => Some(format!("${name}{rest}")),
        }
    }
}

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn is_plain_path(word: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte);
    word.len() <= MAX_PATH_BYTES && word.bytes().all(is_plain)
}

fn base_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn tests_user(words: &[&str]) -> bool {
    let Some(first) = words.first() else {
        return false;
    };
    if is_among(first, "echo printf log info") {
        return false;
    }
    let text = words.join(" ").replace("${", "$");
    let followers = |start| text.split(start).skip(1);
    // `id -u redis` asks about another user.
    let is_about_itself = |rest: &str| {
        let operand = rest
            .trim_start_matches(['u', 'g', 'G', 'n', 'r'])
            .trim_start();
        operand.is_empty() || operand.starts_with([')', '`', '|', '2', '-'])
    };
    let ends_name = |rest: &str| !rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
    followers("id -").any(is_about_itself)
        || text.contains("whoami")
        || followers("$UID").chain(followers("$EUID")).any(ends_name)
        || first.ends_with("i_root")
        || first.ends_with("is_root")
}

/// Whether a test is like `[ -n "$PUID" ]`, `[ "$FIX" = true ]` or `[ -w /data ]`.
fn is_setting(test: &[&str]) -> bool {
    let is_variable = |word: &str| {
        let name = word.strip_prefix('$').unwrap_or_default();
        (name.trim_start_matches('{')).starts_with(|c: char| c.is_ascii_uppercase())
            && !name.contains("UID}")
            && !is_among(name, "UID EUID")
    };
    match test.get(1..).unwrap_or_default() {
        ["-n", word, ..] | ["!", "-z", word, ..] => {
            word.starts_with('$') && !word.contains(['1', '@'])
        }
        [word, "=" | "==", ..] | [word, "]" | "]]"] => is_variable(word),
        ["-w" | "-O", ..] => true,
        _ => false,
    }
}

/// The program that a command comes to run, without its folder, and its arguments.
fn program<'a>(mut words: &'a [&'a str]) -> Option<(&'a str, &'a [&'a str])> {
    loop {
        let (word, arguments) = words.split_first()?;
        let name = base_name(word);
        words = arguments;
        // Only after `+` does `find` fail with what it runs.
        if name == "find" && arguments.last() == Some(&"+") {
            let option = arguments
                .iter()
                .position(|word| word.starts_with("-exec"))?;
            words = arguments.get(option + 1..)?;
        } else if *word == "-v" {
            // As in `command -v gosu`.
            return None;
        } else if !is_among(name, PREFIXES) && !word.starts_with('-') && !word.contains('=') {
            return Some((name, arguments));
        }
    }
}

fn about_users(program: &str, arguments: &[&str]) -> Option<(ScriptAction, String)> {
    let has = |option| (arguments.iter().take(MAX_OPTIONS)).any(|word| word.starts_with(option));
    let action = if arguments.is_empty() || has("--version") {
        return None;
    } else if OWNER_COMMANDS.contains(&program) {
        ScriptAction::ChangesOwner
    } else if is_among(program, USER_COMMANDS)
        || (program == "chroot" && has("--userspec"))
        || (program == "chpst" && has("-u"))
    {
        ScriptAction::SwitchesUser
    } else {
        return None;
    };
    Some((action, excerpt(program, arguments)))
}

fn about_paths<'a>(program: &str, arguments: &[&'a str]) -> Vec<(ScriptAction, &'a str)> {
    let (options, operands): (Vec<&str>, Vec<&str>) =
        arguments.iter().partition(|word| word.starts_with('-'));
    let has = |start| options.iter().any(|option| option.starts_with(start));
    let last = operands.len().saturating_sub(1).max(1);
    let (action, first) = match program {
        "touch" | "tee" if !has("-r") && !has("-d") && !has("-t") => (ScriptAction::Writes, 0),
        "cp" | "mv" if !has("-t") && !has("-n") => (ScriptAction::Writes, last),
        "mkdir" => (
            ScriptAction::MakesFolder,
            usize::from(options.iter().any(|option| option.ends_with('m'))),
        ),
        "chmod" => (ScriptAction::ChangesMode, 1),
        "sed" if has("-i") => (ScriptAction::Replaces, last),
        _ => return Vec::new(),
    };
    operands
        .into_iter()
        .skip(first)
        .map(|path| (action, path))
        .collect()
}

/// The command, its first options and its first operand. What it goes on to run is left out.
fn excerpt(command: &str, arguments: &[&str]) -> String {
    let is_plain = |word: &str| match word.split_once('=') {
        Some((option, _)) => matches!(option, "--userspec" | "--reuid" | "--regid" | "--user"),
        // `su -c` is followed by a command.
        None if word.starts_with("--") => !word.ends_with("command"),
        None if word.starts_with('-') => !word.contains('c'),
        None => !word.contains(char::is_whitespace),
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

    fn lines(text: &str) -> Vec<String> {
        let describe = |line: ScriptLine| {
            let mark = if line.is_vital { "!" } else { "" };
            format!("{} {:?} {}{mark}", line.number, line.action, line.text)
        };
        Script::read(text).lines.into_iter().map(describe).collect()
    }

    #[test]
    fn only_calls_are_kept_and_only_as_far_as_their_user() {
        let text = r#"#!/usr/bin/env bash
chown app /before
set -Eeo pipefail
# chown in a comment
echo "run; chown app first"; command -v gosu
cat <<-'END'
  su app
END
if [ "$1" = redis ]; then
  find . \! -user redis \
    -exec chown redis '{}' +
  /bin/chgrp -R 0 /data ||
    true
  if [ -n "$PUID" ]; then chown "$PUID" /data; else chown 7 /data || exit 1; fi
  TOKEN=secret exec gosu redis login secret
  su -c 'login secret' redis
fi
case $1 in su|sudo) ;; esac
set +e; chroot --userspec=1:1 / run "$UID_FILE"; true
"#;
        let expected = [
            "2 ChangesOwner chown app",
            "10 ChangesOwner chown redis!",
            "14 ChangesOwner chown 7!",
            "15 SwitchesUser gosu redis!",
            "16 SwitchesUser su!",
            "19 SwitchesUser chroot --userspec=1:1 /",
        ];
        assert_eq!(lines(text), expected);
        let script = Script::read(text);
        assert_eq!(script.interpreter.as_deref(), Some("/usr/bin/env"));
        assert_eq!(script.argument.as_deref(), Some("bash"));
        assert!(!script.tests_user);
    }

    #[test]
    fn a_path_is_kept_only_if_it_is_sure_to_be_written() {
        let text = r#"#!/bin/sh -e
LOGS=/var/log/app; OTHER=$(mktemp)
echo "a > b" $((1 > 2)) 2>/dev/null >&2 >>"$LOGS/out"
mkdir -p -m 700 "${DATA}/a" "$OTHER/b" && touch c
[ -f /d ] || touch /d
main() { touch /e; }
(touch /f) || true
sed -i 's/<a>/b/' /etc/g
cd /tmp; cp /from h; chmod 700 /i
"#;
        let expected = [
            "3 Writes /var/log/app/out!",
            "4 MakesFolder $DATA/a!",
            "4 Writes c!",
            "8 Replaces /etc/g!",
            "9 ChangesMode /i!",
        ];
        assert_eq!(lines(text), expected);
    }

    #[test]
    fn a_script_tests_its_user_only_if_it_asks_about_itself() {
        let tests = |text| Script::read(text).tests_user;
        let asking = [
            r#"[ "$(id -u)" = 0 ]"#,
            "user=`id -un`",
            "[[ ${EUID} -eq 0 ]]",
            "if am_i_root; then",
        ];
        assert_eq!(asking.map(tests), [true; 4]);
        let others = [
            r#"echo "I am $(id -u)""#,
            "chown $(id -u app) /data",
            "# id -u",
        ];
        assert_eq!(others.map(tests), [false; 3]);
    }

    #[test]
    fn any_text_is_read_to_its_end() {
        let pieces = [
            "\"", "'", "`", "\\", "$", "(", ")", "{", "<<", ">", "&", "|", "\n", "é=", "fi ",
        ];
        let longer = |text: String| pieces.map(|piece| [&*text, piece].concat());
        for text in longer("su app;".into())
            .into_iter()
            .flat_map(longer)
            .flat_map(longer)
        {
            let first = lines(&text).remove(0);
            assert!(first.starts_with("1 SwitchesUser su app"), "{text}");
        }
    }

    #[test]
    fn a_carriage_return_is_part_of_the_interpreter() {
        let script = Script::read("#! /bin/sh\r\nrun\r\n");
        assert_eq!(script.interpreter.as_deref(), Some("/bin/sh\r"));
    }
}
