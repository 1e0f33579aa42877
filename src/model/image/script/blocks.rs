//! The branches, loops and functions that a place in a shell script is in.

use super::conditions::{Condition, Guard};
use super::is_among;
use super::shell::{Command, Operator};
use super::state::State;

/// Deeper down, no test is followed.
const MAX_DEPTH: usize = 8;

/// How sure it is that a command is run.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    #[default]
    Always,
    /// In a branch, a loop or a function.
    Perhaps,
    /// Only if a variable asks for it, or a test has shown that it will work.
    Optional,
}

#[derive(Default)]
struct Block {
    reach: Reach,
    condition: Option<Condition>,
    /// What is known of the branch that follows this one.
    otherwise: Guard,
    /// Whether the arguments alone decide on this branch, and on those before it.
    is_by_argument: bool,
    is_case: bool,
}

impl Block {
    /// A test of the argument is left to the caller, as it counts only where it stands alone.
    fn put_under(&mut self, guard: Guard) {
        match guard {
            Guard::Optional => self.reach = Reach::Optional,
            Guard::Provided(condition) => self.condition = Some(condition),
            Guard::Argument(_) | Guard::Unknown => {}
        }
    }
}

/// Those that are open, the outermost first.
#[derive(Default)]
pub(super) struct Blocks(Vec<Block>);

impl Blocks {
    pub fn depth(&self) -> usize {
        self.0.len()
    }

    pub fn reach(&self) -> Reach {
        self.0.last().map_or(Reach::Always, |block| block.reach)
    }

    /// Whether nothing but the first argument decides if this place is reached.
    pub fn are_decided_by_argument(&self) -> bool {
        let is_decided = |block: &Block| block.is_by_argument && block.condition.is_some();
        self.0.len() <= MAX_DEPTH && self.0.iter().all(is_decided)
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        let followed = self.0.iter().take(MAX_DEPTH);
        followed.filter_map(|block| block.condition.as_ref())
    }

    /// Opens and closes blocks for the keywords before a command's words.
    pub fn follow_keywords(&mut self, keywords: &[&str], words: &[&str]) {
        // In `function name {`, the brace comes after a word.
        let late_brace = words.last().filter(|last| **last == "{");
        for &keyword in keywords.iter().chain(late_brace) {
            let mut closed = Block::default();
            if is_among(keyword, "elif else fi done esac }") {
                closed = self.0.pop().unwrap_or_default();
            }
            if is_among(keyword, "if elif else for while until case {") {
                let mut block = Block {
                    reach: self.reach().max(Reach::Perhaps),
                    is_by_argument: keyword == "if" || (keyword == "elif" && closed.is_by_argument),
                    ..Block::default()
                };
                block.put_under(closed.otherwise);
                self.0.push(block);
            }
        }
    }

    /// Notes what one command of a condition says of the block that the condition has opened.
    /// `list` is the whole condition.
    pub fn follow_condition(
        &mut self,
        keywords: &[&str],
        words: &[&str],
        list: &[Command],
        state: &State,
    ) {
        let Some(mut block) = self.0.pop() else {
            return;
        };
        // In a function, `$1` is another word.
        let knows_argument = self.are_decided_by_argument();
        let keyword = keywords.last().copied().unwrap_or_default();
        let is_negated = is_among(keyword, "! until");
        let is_alone = list.len() == 1;
        let may_be_by_argument = knows_argument && is_alone && is_among(keyword, "if elif");
        // The words of `(( $# < 1 ))` are not kept.
        let counts_arguments = words.is_empty() || words.contains(&"$#");

        match Guard::of(words, !is_negated, state) {
            // This is one of its first patterns.
            _ if block.is_case => {}
            _ if keyword == "case" => {
                block.is_case = true;
                let subject = words.first().copied().unwrap_or_default();
                block.is_by_argument = knows_argument && state.is_first_argument(subject);
            }
            // After another branch, "any other argument" would also leave out that one's.
            Guard::Argument(Condition::OtherArgument(_)) if keyword != "if" => {
                block.is_by_argument = false;
            }
            Guard::Argument(condition) if may_be_by_argument => block.condition = Some(condition),
            _ if may_be_by_argument && counts_arguments => {}
            Guard::Provided(_) if list.iter().any(|command| command.then == Operator::Or) => {
                block.is_by_argument = false;
            }
            guard => {
                block.is_by_argument = false;
                block.put_under(guard);
                if is_alone {
                    block.otherwise = Guard::of(words, is_negated, state);
                }
            }
        }
        self.0.push(block);
    }

    /// Notes a pattern such as `web|api)` in a `case` on the first argument.
    pub fn follow_pattern(&mut self, list: &[Command]) {
        let is_pattern = |command: &Command| {
            command.words.len() == 1 || command.words.first().is_some_and(|first| first == "case")
        };
        if let Some(block) = self.0.last_mut()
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
}
