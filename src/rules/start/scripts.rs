//! The shell code that a container runs first: its command, and the scripts that the command names.

use super::files::{Lookup, real_path};
use super::launch::Launch;
use super::pod::AdmittedContainer;
use super::words::{Word, behind_shell, is_option, is_shell, shell_text, unwrapped};
use crate::model::image::{Condition, Located, Script, ScriptAction, ScriptLine};
use crate::text::{quote, shell_word};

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
            // With the argument unknown, a write is too unsure to tell of.
            let is_among = |values: &[String], wanted: bool| match first {
                Some(first) => values.iter().any(|own| own == first) == wanted,
                None => line.action.is_about_users(),
            };
            line.conditions.iter().all(|condition| match condition {
                Condition::Argument(values) => is_among(values, true),
                Condition::OtherArgument(values) => is_among(values, false),
                Condition::Exists(_) => true,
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

impl Launch<'_> {
    /// The scripts in the order in which they run, without the lines that won't.
    pub fn sources(&self) -> Vec<Source> {
        let is_unmet = |condition: &Condition| matches!(condition, Condition::Exists(path) if self.lacks(path));
        let mut sources = self.scripts();
        for source in &mut sources {
            (source.script.lines).retain(|line| !line.conditions.iter().any(is_unmet));
        }
        sources
    }

    /// Whether neither the image, nor a mount, nor the runtime puts anything at a path.
    fn lacks(&self, path: &str) -> bool {
        let real = real_path(self.image, path);
        matches!(self.files.look_up(path, self.process), Lookup::Missing)
            && !self.files.has_mount_below(&real)
            && !self.files.has_volume_below(&real)
    }

    fn scripts(&self) -> Vec<Source> {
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
