//! What one command of a shell script does about owners, users and files.

use super::{ScriptAction, is_among};

const MAX_OPTIONS: usize = 16;
const MAX_ACCOUNT_BYTES: usize = 60;

pub const OWNER_COMMANDS: [&str; 2] = ["chown", "chgrp"];
const USER_COMMANDS: &str =
    "gosu su-exec su sudo setpriv runuser setuidgid s6-setuidgid s6-overlay-suexec";
/// Words after which the next word is a command.
const PREFIXES: &str = "exec xargs env command eval tini dumb-init";

fn base_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// Whether a command asks who the script runs as.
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

/// Whether a call changes owners or switches user.
pub(super) fn about_users(program: &str, arguments: &[&str]) -> Option<ScriptAction> {
    let has = |option| (arguments.iter().take(MAX_OPTIONS)).any(|word| word.starts_with(option));
    let switches = is_among(program, USER_COMMANDS)
        || (program == "chroot" && has("--userspec"))
        || (program == "chpst" && has("-u"));
    if arguments.is_empty() || has("--version") {
        None
    } else if OWNER_COMMANDS.contains(&program) {
        Some(ScriptAction::ChangesOwner)
    } else {
        switches.then_some(ScriptAction::SwitchesUser)
    }
}

/// The user or the group that such a call names. No other word of it is kept, as one may be a password.
pub(super) fn account<'a>(program: &str, arguments: &[&'a str]) -> Option<&'a str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.:${}".contains(&byte);
    account_word(program, arguments)
        .filter(|word| word.len() <= MAX_ACCOUNT_BYTES && word.bytes().all(is_plain))
}

fn account_word<'a>(program: &str, arguments: &[&'a str]) -> Option<&'a str> {
    let is_su = is_among(program, "su runuser");
    let mut words = arguments.iter().copied().take(MAX_OPTIONS);
    while let Some(word) = words.next() {
        if !word.starts_with('-') {
            // For these, the first operand is the command, or a folder.
            let takes_option = is_among(program, "sudo setpriv chroot chpst s6-overlay-suexec");
            return (!takes_option).then_some(word);
        }
        let (option, value) = match word.split_once('=') {
            Some((option, value)) => (option, Some(value)),
            None => (word, None),
        };
        if is_among(option, "-u --user --userspec --reuid") {
            return value.or_else(|| words.next());
        }
        if option == "--reference" {
            return None;
        }
        let takes_value = if option.starts_with("--") {
            is_among(option, "--command --session-command --shell --group")
        } else {
            option.ends_with(['c', 's', 'g', 'G', 'w'])
        };
        if is_su && takes_value && value.is_none() {
            words.next();
        }
    }
    None
}

/// The paths that a call makes, writes or changes the mode of.
pub(super) fn about_paths<'a>(
    program: &str,
    arguments: &[&'a str],
) -> Vec<(ScriptAction, &'a str)> {
    let (options, operands): (Vec<&str>, Vec<&str>) =
        arguments.iter().partition(|word| word.starts_with('-'));
    // One of these letters, also in a group such as `-rt`, or one of these long options.
    let has = |letters: &str, names: &str| {
        (options.iter()).any(|option| match option.strip_prefix("--") {
            Some(name) => is_among(name.split('=').next().unwrap_or(name), names),
            None => option.contains(|letter| letters.contains(letter)),
        })
    };
    let last = operands.len().saturating_sub(1).max(1);
    let (action, first) = match program {
        "touch" | "tee" if !has("cdrt", "no-create date reference") => (ScriptAction::Writes, 0),
        "cp" | "mv" if has("nt", "no-clobber target-directory") => return Vec::new(),
        "cp" => (ScriptAction::Writes, last),
        "mv" => (ScriptAction::Replaces, last),
        "sed" if has("i", "in-place") => (ScriptAction::Replaces, last),
        "mkdir" => {
            let is_before_mode = |option: &&str| option.ends_with('m') || *option == "--mode";
            let modes = usize::from(options.iter().any(is_before_mode));
            (ScriptAction::MakesFolder, modes)
        }
        "chmod" => (ScriptAction::ChangesMode, 1),
        _ => return Vec::new(),
    };
    let paths = operands.into_iter().skip(first);
    paths.map(|path| (action, path)).collect()
}
