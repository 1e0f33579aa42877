//! Derives the few facts that are kept of a file, as it streams past.

use std::io::{self, BufRead, Read};

use super::archive::Member;
use super::elf;
use super::limits::MIB;
use crate::model::image::{Accounts, FileCapabilities, FileFacts, Format, Script};

/// Enough to tell text from a program, and for a `#!` line.
const START_BYTES: u64 = 512;
/// No more of a script is looked at, and a longer list of accounts counts as unknown.
const MAX_TEXT_BYTES: u64 = MIB;

pub fn read(member: &Member, content: &mut impl BufRead) -> io::Result<Option<FileFacts>> {
    let mut facts = FileFacts {
        capabilities: capabilities(member),
        has_acl: member.attributes.has_acl,
        ..FileFacts::default()
    };
    if !member.attributes.is_sparse {
        read_content(member, content, &mut facts)?;
    }
    Ok((facts != FileFacts::default()).then_some(facts))
}

fn read_content(
    member: &Member,
    content: &mut impl BufRead,
    facts: &mut FileFacts,
) -> io::Result<()> {
    let name = member.path.rsplit('/').next().unwrap_or("");
    let extension = name.rsplit_once('.').map(|(_, extension)| extension);
    let is_named_as_shell = matches!(extension, Some("sh" | "bash"));
    let mut bytes = Vec::with_capacity(512);
    content.take(START_BYTES).read_to_end(&mut bytes)?;
    let has_shebang = bytes.starts_with(b"#!");
    let may_be_run = member.mode & 0o111 != 0 || is_named_as_shell || has_shebang;
    let lists_accounts = Accounts::may_be_in(name) && member.size <= MAX_TEXT_BYTES;
    if !may_be_run && !lists_accounts {
        return Ok(());
    }
    if may_be_run && bytes.starts_with(elf::MAGIC) {
        (content.take(elf::START_BYTES - START_BYTES)).read_to_end(&mut bytes)?;
        let loader = elf::loader(&bytes).map(str::to_owned);
        facts.format = Some(Format::Elf { loader });
        return Ok(());
    }

    let is_text = has_shebang || !bytes.contains(&0);
    let first_line = bytes.split(|&byte| byte == b'\n').next();
    let shebang = first_line.filter(|_| has_shebang).unwrap_or(&[]);
    let shebang = String::from_utf8_lossy(shebang).into_owned();
    let is_shell = if has_shebang {
        shebang.contains("sh") || shebang.contains("execline")
    } else {
        may_be_run && (is_named_as_shell || extension.is_none())
    };
    if is_text && (is_shell || lists_accounts) {
        (content.take(MAX_TEXT_BYTES - START_BYTES)).read_to_end(&mut bytes)?;
    }
    if is_text && lists_accounts {
        facts.accounts = Some(Accounts::read(name, &String::from_utf8_lossy(&bytes)));
    }
    if may_be_run {
        facts.format = Some(if !is_text {
            Format::Other
        } else if is_shell {
            Format::Script(Script::read(&String::from_utf8_lossy(&bytes)))
        } else {
            Format::Script(Script::read(&shebang))
        });
    }
    Ok(())
}

/// Reads Linux's `vfs_ns_cap_data`, of `include/uapi/linux/capability.h`.
pub fn capabilities(member: &Member) -> Option<FileCapabilities> {
    let (words, []) = member.attributes.capabilities.as_ref()?.as_chunks() else {
        return None;
    };
    let words: Vec<u64> = (words.iter())
        .map(|word| u32::from_le_bytes(*word).into())
        .collect();
    let (magic, sets) = words.split_first()?;
    let (permitted, inheritable) = match (magic >> 24, sets) {
        (1, &[permitted, inheritable]) => (permitted, inheritable),
        // The third revision ends in the root of the user namespace for which they count.
        (2, &[permitted, inheritable, more_permitted, more_inheritable])
        | (3, &[permitted, inheritable, more_permitted, more_inheritable, 0]) => (
            permitted | more_permitted << 32,
            inheritable | more_inheritable << 32,
        ),
        _ => return None,
    };
    Some(FileCapabilities {
        permitted,
        inheritable,
        effective: magic & 1 == 1,
    })
}
