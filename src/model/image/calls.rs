//! What one command of a shell script does about owners, users and files.

use super::script::{ScriptAction, is_among};
use crate::text::shorten;

pub(super) const MAX_OPTIONS: usize = 16;
const MAX_WORD_CHARACTERS: usize = 60;

const OWNER_COMMANDS: [&str; 2] = ["chown", "chgrp"];
const USER_COMMANDS: &str =
    "gosu su-exec su sudo setpriv runuser setuidgid s6-setuidgid s6-overlay-suexec";
/// Words after which the next word is a command.
const PREFIXES: &str = "exec xargs env command eval tini dumb-init";

fn base_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

pub(super) fn tests_user(words: &[&str]) -> bool {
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

/// The program that a command comes to run, without its folder, and its arguments.
pub(super) fn program<'a>(mut words: &'a [&'a str]) -> Option<(&'a str, &'a [&'a str])> {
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

pub(super) fn about_users(program: &str, arguments: &[&str]) -> Option<(ScriptAction, String)> {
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

pub(super) fn about_paths<'a>(
    program: &str,
    arguments: &[&'a str],
) -> Vec<(ScriptAction, &'a str)> {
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
