//! The shell code that a container runs first: its command, and the scripts that the command names.

use super::command::{Launch, unwrapped};
use super::files::Lookup;
use super::pod::{AdmittedContainer, Word};
use crate::model::image::{Condition, Located, Script, ScriptAction, ScriptLine};
use crate::text::{quote, shell_word};

const SHELLS: [&str; 5] = ["sh", "bash", "ash", "dash", "zsh"];

/// A script, or a command that is read as one.
pub(super) struct Source {
    pub script: Script,
    /// `None` if it stands in the command itself.
    pub path: Option<String>,
}

impl Source {
    /// `["chown", ...]`, or the text after `sh -c`.
    pub fn inline(words: &[Word]) -> Option<Self> {
        let (first, rest) = words.split_first()?;
        let text = if is_shell(first.name()) {
            let exits_on_error = rest.iter().any(|word| is_option(word, 'e'));
            let options = if exits_on_error { "set -e; " } else { "" };
            [options, &shell_text(rest)?.text].concat()
        } else {
            let quoted: Vec<_> = words.iter().map(|word| shell_word(&word.text)).collect();
            quoted.join(" ")
        };
        Some(Self {
            script: Script::read(&text),
            path: None,
        })
    }

    fn file(file: &Located) -> Option<Self> {
        let script = file.entry.script()?;
        // In another language, a word such as `su` may be anything.
        let programs = [&script.interpreter, &script.argument]
            .into_iter()
            .flatten();
        let mut names = programs.filter_map(|name| name.rsplit('/').next());
        (script.interpreter.is_none() || names.any(is_shell)).then(|| Self {
            script: script.clone(),
            path: Some(file.path.clone()),
        })
    }

    /// Leaves out the lines that a container's variables, or these arguments, turn off.
    pub fn given(mut self, container: AdmittedContainer, arguments: Option<&[Word]>) -> Self {
        let first = arguments.and_then(|words| match words.first() {
            Some(word) => word.is_known.then_some(&*word.text),
            None => Some(""),
        });
        self.script.lines.retain(|line| {
            let is_about_users = matches!(
                line.action,
                ScriptAction::ChangesOwner | ScriptAction::SwitchesUser
            );
            line.conditions.iter().all(|condition| match condition {
                Condition::Argument(values) => first.map_or(is_about_users, |first| {
                    values.iter().any(|own| own == first)
                }),
                Condition::Unless { name, value } => container.variable(name).is_none_or(|own| {
                    own.is_known
                        && value
                            .as_ref()
                            .map_or(own.text.is_empty(), |value| own.text != *value)
                }),
            })
        });
        self
    }

    /// The lines that will run. If a script asks who it is, its branches are taken to be for root.
    pub fn lines(&self, is_root: bool) -> impl Iterator<Item = &ScriptLine> {
        let is_unguarded = is_root || !self.script.tests_user;
        (self.script.lines.iter()).filter(move |line| is_unguarded || !line.may_be_guarded)
    }

    pub fn switches_user(&self) -> bool {
        (self.script.lines.iter()).any(|line| line.action == ScriptAction::SwitchesUser)
    }

    /// Such as `line 3 of "/start"`.
    pub fn place(&self, line: &ScriptLine) -> String {
        match &self.path {
            Some(path) => format!("line {} of {}", line.number, quote(path)),
            None => "its command".to_owned(),
        }
    }
}

pub(super) fn is_shell(name: &str) -> bool {
    SHELLS.contains(&name)
}

fn is_option(word: &Word, letter: char) -> bool {
    let letters = word.text.strip_prefix('-').unwrap_or_default();
    letters.contains(letter) && letters.chars().all(|c| c.is_ascii_alphabetic())
}

/// Given a shell's arguments, the script that follows `-c`.
fn shell_text(arguments: &[Word]) -> Option<&Word> {
    let mut from_option = arguments.iter().skip_while(|word| !is_option(word, 'c'));
    from_option.find(|word| !word.text.starts_with('-') && word.text != "pipefail")
}

/// Given `sh -c "exec server --port=1"`, the words `server` and `--port=1`.
pub(super) fn behind_shell(words: &[Word]) -> Option<Vec<Word>> {
    let (_, arguments) = words
        .split_first()
        .filter(|(first, _)| is_shell(first.name()))?;
    let text = &shell_text(arguments)?.text;
    let first_command = text.trim_start().split([';', '&', '|', '\n']).next()?;
    let words = first_command
        .split_whitespace()
        .skip_while(|word| *word == "exec");
    let word = |text: &str| Word {
        text: text.to_owned(),
        is_known: !text.contains(['$', '`', '*', '?', '"', '\'', '{', '<', '>']),
    };
    Some(words.map(word).collect())
}

impl Launch<'_> {
    pub fn sources(&self) -> Vec<Source> {
        let words = unwrapped(self.words);
        let inline = |words: &[Word]| Some(Source::inline(words)?.given(self.container, None));
        let mut sources = Vec::from_iter(inline(words));
        let inner = behind_shell(words);
        let words = inner.as_deref().unwrap_or(words);
        let Some((first, rest)) = words.split_first() else {
            return sources;
        };
        let script_of = |words: &[Word]| {
            let source = Source::file(&self.program(words.first()?)?)?;
            Some(source.given(self.container, words.get(1..)))
        };
        if is_shell(first.name()) {
            let options = rest.iter().take_while(|word| word.text.starts_with('-'));
            if let Some([path, arguments @ ..]) = rest.get(options.count()..)
                && let Lookup::Found(file) = self.files.look_up(&path.text, self.process)
            {
                let source = Source::file(&file);
                sources.extend(source.map(|own| own.given(self.container, Some(arguments))));
            }
        } else if let Some(entry) = script_of(words) {
            // An entry script usually ends with `exec "$@"`, but as whom is unknown if it switches.
            let keeps_user =
                !entry.switches_user() || (entry.script.tests_user && self.process.uid != 0);
            sources.push(entry);
            if keeps_user {
                sources.extend(inline(rest));
                sources.extend(script_of(rest));
            }
        }
        sources
    }
}
