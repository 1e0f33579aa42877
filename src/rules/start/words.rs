//! The words of a command: as the kubelet expands them, and behind a wrapper or a shell.

use std::collections::BTreeMap;

use super::spec::Container;

/// Linux runs nothing with a longer argument or variable.
const MAX_WORD_BYTES: usize = 128 << 10;
/// All the variables of one container. Each may repeat the ones before it.
const MAX_ENVIRONMENT_BYTES: usize = 1 << 20;
/// Programs that only run the command in their arguments.
const WRAPPERS: [&str; 5] = ["tini", "tini-static", "dumb-init", "catatonit", "env"];
const SHELLS: [&str; 5] = ["sh", "bash", "ash", "dash", "zsh"];

/// An argument or a value, once the kubelet has replaced each `$(NAME)`.
#[derive(Clone)]
pub(super) struct Word {
    pub text: String,
    /// If not, some of it comes from a Secret, a ConfigMap or a field.
    pub is_known: bool,
}

impl Word {
    pub fn known(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            is_known: true,
        }
    }

    /// Of an image's command, in which nothing is replaced.
    pub fn all_known(texts: &[String]) -> Vec<Self> {
        texts.iter().map(|text| Self::known(text)).collect()
    }

    /// Without its folder.
    pub fn name(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }
}

/// A container's variables, by name.
pub(super) type Environment = BTreeMap<String, Word>;

pub(super) fn environment(container: &Container) -> Environment {
    let mut all = Environment::new();
    let mut room = MAX_ENVIRONMENT_BYTES;
    for variable in &container.env {
        let mut word = expand(&variable.value, container, &all, &mut room);
        word.is_known &= variable.value_from.is_none();
        all.insert(variable.name.clone(), word);
    }
    all
}

/// A container's `command` or its `args`.
pub(super) fn expand_all(
    texts: &[String],
    container: &Container,
    variables: &Environment,
) -> Vec<Word> {
    let mut room = MAX_ENVIRONMENT_BYTES;
    let expand = |text: &String| {
        let mut word = expand(text, container, variables, &mut room);
        // A tool such as Flux may fill this in before the cluster sees it.
        word.is_known &= !text.contains("${");
        word
    };
    texts.iter().map(expand).collect()
}

/// As the kubelet does: `$$` is `$`, the image's variables don't count, and an unknown name stays.
/// What doesn't fit in `room` is left unknown.
fn expand(text: &str, container: &Container, variables: &Environment, room: &mut usize) -> Word {
    let mut word = Word::known("");
    if text.len() > MAX_WORD_BYTES {
        word.is_known = false;
        return word;
    }
    // Past the last `)`, no `$(` needs a search for its end.
    let unclosed = text.rsplit(')').next().unwrap_or_default().len();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        word.text.push_str(before);
        let reference = match after.strip_prefix('(') {
            Some(name) if name.len() > unclosed => name.split_once(')'),
            _ => None,
        };
        let Some((name, after)) = reference else {
            word.text.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
            continue;
        };
        rest = after;
        match variables.get(name) {
            Some(value) if value.is_known && value.text.len() <= *room => {
                *room -= value.text.len();
                word.text.push_str(&value.text);
            }
            value => {
                word.is_known &= value.is_none() && container.env_from.is_empty();
                word.text.extend(["$(", name, ")"]);
            }
        }
    }
    word.text.push_str(rest);
    word
}

/// The command behind any init process that wraps it.
pub(super) fn unwrapped(mut words: &[Word]) -> &[Word] {
    while let [first, rest @ ..] = words
        && WRAPPERS.contains(&first.name())
    {
        let is_own = |word: &&Word| word.text.starts_with('-') || word.text.contains('=');
        let own = rest.iter().take_while(is_own).count();
        words = rest.get(own..).unwrap_or_default();
    }
    words
}

pub(super) fn is_shell(name: &str) -> bool {
    SHELLS.contains(&name)
}

/// Whether a word is a short option, or a group of them, with this letter.
pub(super) fn is_option(word: &Word, letter: char) -> bool {
    let letters = word.text.strip_prefix('-').unwrap_or_default();
    letters.contains(letter) && letters.chars().all(|c| c.is_ascii_alphabetic())
}

/// Given a shell's arguments, the script that follows `-c`.
pub(super) fn shell_text(arguments: &[Word]) -> Option<&Word> {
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
