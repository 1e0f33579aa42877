//! What a shell script does about owners, users and files.
//!
//! Nothing is run, so this is evidence and not proof. Scripts may hold secrets, so only a command's
//! name and the user or the path that it names are kept.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::calls::{MAX_OPTIONS, about_paths, about_users, program, tests_user};
use super::conditions::{Condition, FirstArgument, is_setting};
use super::shell::{Command, Commands, Operator};
use crate::text::shorten;

const MAX_LINES: usize = 32;
/// Deeper down, no test is followed.
const MAX_DEPTH: usize = 8;
const MAX_PATH_BYTES: usize = 200;
/// Linux reads no more of a `#!` line.
const MAX_SHEBANG_CHARACTERS: usize = 255;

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
    /// The path, which may start with a variable. Of an owner or a user, it is the command as far
    /// as that name, such as `chown -R redis`. Not yet printable.
    pub text: String,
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

/// A branch, a loop or a function.
#[derive(Default)]
struct Block {
    reach: Reach,
    condition: Option<Condition>,
    /// Whether the arguments alone decide on this branch, and on those before it.
    is_by_argument: bool,
    is_case: bool,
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
    blocks: Vec<Block>,
    first_argument: FirstArgument,
    /// That of a test earlier in this list, as in `[ -z "$SKIP" ] && chown`.
    list_condition: Option<Condition>,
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
        self.list_condition = None;
        for (index, command) in list.iter().enumerate() {
            let all: Vec<&str> = command.words.iter().map(String::as_str).collect();
            let keywords = all.iter().take_while(|word| is_among(word, KEYWORDS));
            let (keywords, words) = all.split_at(keywords.count());
            is_condition |= self.follow_blocks(keywords, words);
            self.script.tests_user |= tests_user(words);
            let is_test = words.first().is_some_and(|first| TESTS.contains(first));
            if is_condition {
                self.follow_condition(keywords, words, list);
            }
            self.follow_state(words);
            let reach = after_test.max(self.reach());
            let leaves = words
                .first()
                .is_some_and(|first| is_among(first, "exec exit return"));
            if words == ["exec", "$@"] && reach == Reach::Always {
                self.script.runs_arguments = !self.first_argument.has_changed
                    && !self.may_have_left
                    && self.unknown == Unknown::Nothing
                    && !self.assigned.contains_key("PATH");
            }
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
                let is_sure = after_test == Reach::Always && self.is_decided_by_argument();
                self.note(command, words, is_vital, reach, is_sure);
            }
            if command.then != Operator::And {
                self.list_condition = None;
            } else if is_test {
                self.list_condition = self.unless(words).or(self.list_condition.take());
            }
            if is_test && command.then == Operator::And && is_setting(words) {
                after_test = Reach::Optional;
            } else if is_test || command.then == Operator::Or {
                after_test = after_test.max(Reach::Perhaps);
            }
        }
        self.follow_pattern(list);
    }

    fn reach(&self) -> Reach {
        self.blocks
            .last()
            .map_or(Reach::Always, |block| block.reach)
    }

    /// Whether nothing but the first argument decides if this place is reached.
    fn is_decided_by_argument(&self) -> bool {
        let is_decided = |block: &Block| block.is_by_argument && block.condition.is_some();
        self.blocks.len() <= MAX_DEPTH && self.blocks.iter().all(is_decided)
    }

    /// A variable that the script sets is not the pod's to decide.
    fn unless(&self, test: &[&str]) -> Option<Condition> {
        Condition::unless(test).filter(|condition| {
            matches!(condition, Condition::Unless { name, .. } if !self.assigned.contains_key(name))
        })
    }

    /// Notes what one command of a condition says of the block that it opens.
    fn follow_condition(&mut self, keywords: &[&str], words: &[&str], list: &[Command]) {
        let Some(mut block) = self.blocks.pop() else {
            return;
        };
        // In a function, `$1` is another word.
        let is_outermost = self.is_decided_by_argument();
        let is_test = words.first().is_some_and(|first| TESTS.contains(first));
        let is_plain = matches!(keywords.last(), Some(&("if" | "elif")));
        let is_alone = is_outermost && is_plain && list.len() == 1;
        let on_argument = self.first_argument.tested_by(words).filter(|_| is_alone);
        // The words of `(( $# < 1 ))` are not kept.
        let counts_arguments = is_alone && (words.is_empty() || words.contains(&"$#"));
        block.is_case = keywords.last() == Some(&"case");
        if block.is_case {
            let subject = words.first();
            block.is_by_argument =
                is_outermost && subject.is_some_and(|word| self.first_argument.is(word));
        } else if on_argument.is_some() || counts_arguments {
            block.condition = on_argument;
        } else {
            block.is_by_argument = false;
            if is_test && is_setting(words) {
                block.reach = Reach::Optional;
            } else if is_test && is_plain && list.iter().all(|own| own.then != Operator::Or) {
                block.condition = self.unless(words);
            }
        }
        self.blocks.push(block);
    }

    /// Notes a pattern such as `web|api)` in a `case` on the first argument.
    fn follow_pattern(&mut self, list: &[Command]) {
        let is_pattern = |command: &Command| {
            command.words.len() == 1 || command.words.first().is_some_and(|first| first == "case")
        };
        if let Some(block) = self.blocks.last_mut()
            && block.is_case
            && block.is_by_argument
            && list.last().is_some_and(|last| last.ends_in_bracket)
            && list.iter().all(is_pattern)
        {
            let patterns = list.iter().filter_map(|command| command.words.last());
            block.condition =
                Condition::argument(&patterns.map(String::as_str).collect::<Vec<_>>());
        }
    }

    /// Says whether the keywords start a condition.
    fn follow_blocks(&mut self, keywords: &[&str], words: &[&str]) -> bool {
        // In `function name {`, the brace comes after a word.
        let late_brace = words.last().filter(|last| **last == "{");
        for keyword in keywords.iter().chain(late_brace) {
            let mut is_by_argument = *keyword == "if";
            if is_among(keyword, "elif else fi done esac }") {
                let closed = self.blocks.pop();
                is_by_argument = *keyword == "elif" && closed.is_some_and(|own| own.is_by_argument);
            }
            if is_among(keyword, "if elif else for while until case {") {
                self.blocks.push(Block {
                    reach: self.reach().max(Reach::Perhaps),
                    is_by_argument,
                    ..Block::default()
                });
            }
        }
        (keywords.iter()).any(|keyword| is_among(keyword, "if elif while until for case"))
    }

    fn follow_state(&mut self, words: &[&str]) {
        match words {
            ["shift", ..] => self.first_argument.has_changed = true,
            ["set", options @ ..] => {
                let has_operand = options
                    .first()
                    .is_some_and(|own| !own.starts_with(['-', '+']));
                self.first_argument.has_changed |=
                    has_operand || options.contains(&"--") || options.contains(&"-");
                self.set_options(options.iter().copied());
            }
            ["cd" | "pushd", ..] => self.unknown = self.unknown.max(Unknown::Folder),
            ["." | "source", ..] => self.unknown = Unknown::Everything,
            ["export" | "local" | "readonly" | "declare", pairs @ ..] | pairs => {
                let pairs = pairs.iter().filter(|word| !word.starts_with('-'));
                for (name, value) in pairs.map_while(|word| word.split_once('=')) {
                    self.first_argument
                        .assign(name, value, self.blocks.is_empty());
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

    fn note(
        &mut self,
        command: &Command,
        words: &[&str],
        is_vital: bool,
        reach: Reach,
        is_sure: bool,
    ) {
        let (name, arguments) = program(words).unwrap_or_default();
        let mut found = Vec::from_iter(about_users(name, arguments));
        if is_vital && is_sure {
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
                let blocks = self.blocks.iter().take(MAX_DEPTH);
                let conditions = blocks.filter_map(|block| block.condition.clone());
                self.script.lines.push(ScriptLine {
                    conditions: conditions.chain(self.list_condition.clone()).collect(),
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

pub(super) fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn is_plain_path(word: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte);
    word.len() <= MAX_PATH_BYTES && word.bytes().all(is_plain)
}

#[cfg(test)]
mod tests;
