//! What a shell script has done so far to its options, arguments and variables.

use std::collections::{BTreeMap, BTreeSet};

use super::conditions::variable;

const MAX_PATH_BYTES: usize = 200;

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
pub(super) struct State {
    pub exits_on_error: bool,
    /// `shift` or `set --` may have changed `$1`.
    has_new_arguments: bool,
    /// The variables that hold the first argument.
    argument_copies: BTreeSet<String>,
    /// The variables that the script sets, with their values if those are plain paths.
    assigned: BTreeMap<String, Option<String>>,
    unknown: Unknown,
}

impl State {
    /// `is_sure` says whether the command always runs.
    pub fn follow(&mut self, words: &[&str], is_sure: bool) {
        match words {
            ["shift", ..] => self.has_new_arguments = true,
            ["set", options @ ..] => {
                let has_operand = (options.first()).is_some_and(|own| !own.starts_with(['-', '+']));
                self.has_new_arguments |=
                    has_operand || options.contains(&"--") || options.contains(&"-");
                self.set_options(options.iter().copied());
            }
            ["cd" | "pushd", ..] => self.unknown = self.unknown.max(Unknown::Folder),
            ["." | "source", ..] => self.unknown = Unknown::Everything,
            ["export" | "local" | "readonly" | "declare", pairs @ ..] | pairs => {
                let pairs = pairs.iter().filter(|word| !word.starts_with('-'));
                for (name, value) in pairs.map_while(|word| word.split_once('=')) {
                    self.assign(name, is_sure.then_some(value));
                }
            }
        }
    }

    /// With no value, the variable may or may not have changed.
    fn assign(&mut self, name: &str, value: Option<&str>) {
        if value.is_some_and(|value| self.is_first_argument(value)) {
            self.argument_copies.insert(name.to_owned());
        } else {
            self.argument_copies.remove(name);
        }
        let path = value.filter(|value| value.starts_with('/') && is_plain_path(value));
        self.assigned
            .insert(name.to_owned(), path.map(str::to_owned));
    }

    pub fn set_options<'a>(&mut self, options: impl Iterator<Item = &'a str>) {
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

    pub fn sets(&self, name: &str) -> bool {
        self.assigned.contains_key(name)
    }

    pub fn has_sourced_file(&self) -> bool {
        self.unknown == Unknown::Everything
    }

    /// Whether it still has the arguments, the folder and the `PATH` that it started with.
    pub fn is_as_started(&self) -> bool {
        !self.has_new_arguments && self.unknown == Unknown::Nothing && !self.sets("PATH")
    }

    pub fn is_first_argument(&self, word: &str) -> bool {
        variable(word).is_some_and(|name| {
            (name == "1" && !self.has_new_arguments) || self.argument_copies.contains(name)
        })
    }

    /// `None` if more than the container's environment decides where a word leads.
    pub fn path(&self, word: &str) -> Option<String> {
        let Some(reference) = word.strip_prefix('$') else {
            let has_moved = self.unknown >= Unknown::Folder;
            let is_known = is_plain_path(word) && (word.starts_with('/') || !has_moved);
            return (is_known && !word.starts_with("/dev/")).then(|| word.to_owned());
        };
        let (name, rest) = reference.split_at(reference.find('/').unwrap_or(reference.len()));
        let name = name.trim_matches(['{', '}']);
        if self.has_sourced_file() || !is_plain_path(name) || !is_plain_path(rest) {
            return None;
        }
        let path = match self.assigned.get(name) {
            Some(value) => format!("{}{rest}", value.as_ref()?),
            None => format!("${name}{rest}"),
        };
        (path.len() <= MAX_PATH_BYTES).then_some(path)
    }
}

fn is_plain_path(word: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte);
    word.len() <= MAX_PATH_BYTES && word.bytes().all(is_plain)
}
