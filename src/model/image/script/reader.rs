//! Goes through a script's commands in order, and keeps the lines that matter.

use super::blocks::{Blocks, Reach};
use super::calls::{about_paths, about_users, account, program, tests_user};
use super::conditions::{Condition, Guard};
use super::shell::{Command, Operator};
use super::state::State;
use super::{Script, ScriptAction, ScriptLine, is_among};

const MAX_LINES: usize = 32;
/// Paths leave room for the owners and users, which tend to come last.
const MAX_PATH_LINES: usize = MAX_LINES / 2;
/// Of the exits that the first argument decides on, no more are followed.
const MAX_EXITS: usize = 8;

const KEYWORDS: &str = "if then elif else fi for while until do done case esac function { } !";
const CONDITION_KEYWORDS: &str = "if elif while until for case";
/// Commands that are run for their answer, so that what follows `&&` is under a condition.
const QUESTIONS: &str = "[ [[ test grep getent id which type hash";

#[derive(Default)]
pub(super) struct Reader {
    pub script: Script,
    pub state: State,
    blocks: Blocks,
    /// What holds here, as the script would have ended otherwise.
    after_exits: Vec<Condition>,
    /// Under some condition, the script has ended by now as the user that it started as.
    may_have_left: bool,
}

/// What the commands before it in a list, such as `[ -z "$SKIP" ] &&`, say of a command.
#[derive(Default)]
struct InList {
    reach: Reach,
    condition: Option<Condition>,
}

impl Reader {
    /// Reads the commands up to a `;` or a line break.
    pub fn read_list(&mut self, list: &[Command], ends_script: bool) {
        let fallible = fallible_commands(list);
        let mut is_condition = false;
        let mut before = InList::default();
        for (index, command) in list.iter().enumerate() {
            let all: Vec<&str> = command.words.iter().map(String::as_str).collect();
            let keywords = all.iter().take_while(|word| is_among(word, KEYWORDS));
            let (keywords, words) = all.split_at(keywords.count());
            let first = words.first().copied().unwrap_or_default();

            self.blocks.follow_keywords(keywords, words);
            is_condition |= (keywords.iter()).any(|word| is_among(word, CONDITION_KEYWORDS));
            if is_condition {
                (self.blocks).follow_condition(keywords, words, list, &self.state);
            }
            self.script.tests_user |= tests_user(words);
            let reach = before.reach.max(self.blocks.reach());
            self.state.follow(words, reach == Reach::Always);

            let is_question = is_among(first, QUESTIONS) || words.starts_with(&["command", "-v"]);
            if !is_question && !is_condition && index >= fallible && reach != Reach::Optional {
                let is_vital = match command.then {
                    Operator::End => self.state.exits_on_error || ends_script,
                    Operator::And | Operator::Or => true,
                    Operator::Pipe | Operator::Background => false,
                };
                self.note(command, words, &before, is_vital);
            }
            if is_among(first, "exec exit return") && words != ["exec"] {
                self.follow_exit(words, &before, index);
            }

            let succeeds = (command.then == Operator::And) != (keywords.last() == Some(&"!"));
            if is_question || command.then == Operator::Or {
                before.reach = before.reach.max(Reach::Perhaps);
            }
            // After `a && b ||`, the next command also runs if `a` has failed.
            if command.then != Operator::And {
                before.condition = None;
            }
            if command.then == Operator::And || (command.then == Operator::Or && index == 0) {
                self.put_under(Guard::of(words, succeeds, &self.state), &mut before);
            }
        }
        self.blocks.follow_pattern(list);
    }

    fn put_under(&self, guard: Guard, rest: &mut InList) {
        match guard {
            Guard::Optional => rest.reach = Reach::Optional,
            Guard::Provided(condition) => rest.condition = Some(condition),
            // In a function, `$1` is another word.
            Guard::Argument(condition) if self.blocks.are_decided_by_argument() => {
                rest.condition = Some(condition);
            }
            Guard::Argument(_) | Guard::Unknown => {}
        }
    }

    /// `index` is the command's place in its list.
    fn follow_exit(&mut self, words: &[&str], before: &InList, index: usize) {
        if before.reach.max(self.blocks.reach()) == Reach::Always {
            if words == ["exec", "$@"] {
                self.script.runs_arguments = self.state.is_as_started() && !self.may_have_left;
            }
            return;
        }
        let (name, arguments) = program(words).unwrap_or_default();
        self.may_have_left |= about_users(name, arguments).is_none();

        let only_condition = match (self.blocks.depth(), index) {
            (0, 1) => before.condition.as_ref(),
            (1, 0) if self.blocks.are_decided_by_argument() => self.blocks.conditions().next(),
            _ => None,
        };
        if self.after_exits.len() < MAX_EXITS {
            self.after_exits
                .extend(only_condition.and_then(Condition::opposite));
        }
    }

    fn note(&mut self, command: &Command, words: &[&str], before: &InList, is_vital: bool) {
        let (name, arguments) = program(words).unwrap_or_default();
        let is_in_doubt = before.reach.max(self.blocks.reach()) != Reach::Always
            || self.may_have_left
            || self.state.has_sourced_file();
        let line = |action, program: &str, operand: String| {
            let conditions = self.after_exits.iter().chain(self.blocks.conditions());
            ScriptLine {
                number: command.line,
                action,
                program: program.to_owned(),
                may_be_guarded: is_in_doubt || operand.contains('$'),
                operand,
                is_vital,
                conditions: conditions.chain(&before.condition).cloned().collect(),
            }
        };

        let lines = &mut self.script.lines;
        if let Some(action) = about_users(name, arguments)
            && lines.len() < MAX_LINES
        {
            let account = account(name, arguments).unwrap_or_default();
            lines.push(line(action, name, account.to_owned()));
        }
        if is_vital && before.reach == Reach::Always && self.blocks.are_decided_by_argument() {
            let outputs = (command.outputs.iter()).map(|path| (ScriptAction::Writes, &**path));
            let paths = outputs
                .chain(about_paths(name, arguments))
                .filter_map(|(action, word)| Some(line(action, "", self.state.path(word)?)));
            lines.extend(paths.take(MAX_PATH_LINES.saturating_sub(lines.len())));
        }
    }
}

/// How many commands at the start of a list may fail, as a later `||` lets the script go on.
fn fallible_commands(list: &[Command]) -> usize {
    let gives_up = |next: &Command| (next.words.iter()).any(|word| is_among(word, "exit die fail"));
    let mut pairs = list.iter().zip(list.iter().skip(1));
    let fallback =
        pairs.rposition(|(command, next)| command.then == Operator::Or && !gives_up(next));
    fallback.map_or(0, |index| index + 1)
}
