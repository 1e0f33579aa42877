//! The edits as a unified diff that shows nothing of a Secret.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use similar::{Change, TextDiff};

use crate::sources::walk;
use crate::text::is_invisible;
use crate::yaml::SourceFile;
use crate::yaml::secrets::HIDDEN;

const CONTEXT_LINES: usize = 3;
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The folder that the diff is applied in: the working directory if it holds all the files, and
/// else the top of their Git repository.
pub fn top_folder<'a>(files: impl Iterator<Item = &'a Path>) -> Option<PathBuf> {
    let files: Vec<PathBuf> = files.filter_map(|file| file.canonicalize().ok()).collect();
    let here = std::env::current_dir().ok()?;
    let above = files.first()?.ancestors();
    let top = std::iter::once(here.as_path())
        .chain(above.filter(|folder| walk::is_repository(folder)))
        .find(|folder| files.iter().all(|file| file.starts_with(folder)));
    top.map(Path::to_owned)
}

/// `git apply` drops a name's first part and `patch -p0` keeps it, so `./` suits both. Neither
/// follows a link.
pub fn header_name(file: &Path, top: Option<&Path>) -> String {
    let below_top =
        || Some(Path::new(".").join(file.canonicalize().ok()?.strip_prefix(top?).ok()?));
    let path = below_top().unwrap_or_else(|| file.to_owned());
    match path.to_str() {
        // A tab ends a name that has spaces.
        Some(name) if !name.contains(is_invisible) && name.contains(' ') => format!("{name}\t"),
        Some(name) if !name.contains(is_invisible) => name.to_owned(),
        _ => {
            let escape = |byte: &u8| match byte {
                b' '..=b'~' if !b"\"\\".contains(byte) => char::from(*byte).to_string(),
                _ => format!("\\{byte:03o}"),
            };
            let name: String = path.as_os_str().as_bytes().iter().map(escape).collect();
            format!("\"{name}\"")
        }
    }
}

/// Near a Secret the diff has fewer lines of context, so that `patch` can still apply it. Only
/// where a changed line itself holds a Secret is that part hidden.
pub fn unified(name: &str, old: &SourceFile, new_text: &str) -> String {
    let new = SourceFile::new(&old.name, new_text.to_owned());
    let diff = TextDiff::from_lines(old.text.as_str(), new_text);
    let line_of = |change: &Change<&str>| match change.old_index() {
        Some(index) => (old, old.line_at(index)),
        None => (&new, new.line_at(change.new_index().unwrap_or_default())),
    };
    let is_clean = |context_lines: &usize| {
        diff.unified_diff()
            .context_radius(*context_lines)
            .iter_hunks()
            .all(|hunk| {
                let mut lines = hunk.iter_changes().map(|change| line_of(&change));
                lines.all(|(file, line)| file.secrets().within(line).next().is_none())
            })
    };
    let context_lines = (1..=CONTEXT_LINES).rev().find(is_clean).unwrap_or(0);

    let has_utf8_mark = old.encode("") == BYTE_ORDER_MARK.as_bytes();
    let mut text = format!("--- {name}\n+++ {name}\n");
    for hunk in diff
        .unified_diff()
        .context_radius(context_lines)
        .iter_hunks()
    {
        text.extend([&hunk.header().to_string(), "\n"]);
        for change in hunk.iter_changes() {
            let (file, line) = line_of(&change);
            text.push_str(&change.tag().to_string());
            if has_utf8_mark && line.start == 0 {
                text.push_str(BYTE_ORDER_MARK);
            }
            push_without_secrets(&mut text, file, line);
            if change.missing_newline() {
                text.push_str("\n\\ No newline at end of file\n");
            }
        }
    }
    text
}

fn push_without_secrets(shown: &mut String, file: &SourceFile, line: Range<usize>) {
    let text_end = line.start
        + file
            .slice(line.clone())
            .trim_end_matches(['\r', '\n'])
            .len();
    let mut copied = line.start;
    for hidden in file.secrets().within(line.start..text_end) {
        shown.extend([file.slice(copied..hidden.start), HIDDEN]);
        copied = hidden.end.min(text_end);
    }
    shown.push_str(file.slice(copied..line.end));
}
