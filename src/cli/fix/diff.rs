//! The edits as a unified diff that shows nothing of a Secret.

use std::io::{self, Write};
use std::ops::{Index, Range};
use std::path::{Path, PathBuf};

use similar::udiff::UnifiedHunkHeader;
use similar::{Algorithm, DiffOp, DiffTag};

use super::plan::Edited;
use crate::sources::{paths, walk};
use crate::text::is_invisible;
use crate::yaml::SourceFile;
use crate::yaml::secrets::HIDDEN;

const CONTEXT_LINES: usize = 3;
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The folder that the diff is applied in: the working directory if it holds all the files, and
/// else the top of their Git repository.
pub fn top_folder<'a>(files: impl Iterator<Item = &'a Path>) -> Option<PathBuf> {
    let files: Vec<PathBuf> = files
        .filter_map(|file| paths::canonical(file).ok())
        .collect();
    let here = paths::here().ok()?;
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
        || Some(Path::new(".").join(paths::canonical(file).ok()?.strip_prefix(top?).ok()?));
    let path = below_top().unwrap_or_else(|| file.to_owned());
    let bytes = paths::name_bytes(&path);
    match str::from_utf8(&bytes) {
        // A tab ends a name that has spaces.
        Ok(name) if !name.contains(is_invisible) && name.contains(' ') => format!("{name}\t"),
        Ok(name) if !name.contains(is_invisible) => name.to_owned(),
        _ => {
            let escape = |byte: &u8| match byte {
                b' '..=b'~' if !b"\"\\".contains(byte) => char::from(*byte).to_string(),
                _ => format!("\\{byte:03o}"),
            };
            let name: String = bytes.iter().map(escape).collect();
            format!("\"{name}\"")
        }
    }
}

/// Near a Secret the diff has fewer lines of context, so that `patch` can still apply it. Only
/// where a changed line itself holds a Secret is that part hidden.
pub fn unified(
    name: &str,
    old: &SourceFile,
    edited: &Edited,
    out: &mut impl Write,
) -> io::Result<()> {
    let new = &edited.source;
    let operations = operations(old, edited);
    let hunks_with = |context_lines| similar::group_diff_ops(operations.clone(), context_lines);
    let is_clean = |hunks: &Vec<Vec<DiffOp>>| {
        let mut lines = hunks.iter().flat_map(|hunk| lines_of(hunk, old, new));
        lines.all(|(_, file, line)| file.secrets().within(line).next().is_none())
    };
    let clean = (1..=CONTEXT_LINES).rev().map(hunks_with).find(is_clean);

    let has_utf8_mark = old.encode("") == BYTE_ORDER_MARK.as_bytes();
    write!(out, "--- {name}\n+++ {name}\n")?;
    for hunk in clean.unwrap_or_else(|| hunks_with(0)) {
        let mut text = format!("{}\n", UnifiedHunkHeader::new(&hunk));
        for (sign, file, line) in lines_of(&hunk, old, new) {
            text.push(sign);
            if has_utf8_mark && line.start == 0 {
                text.push_str(BYTE_ORDER_MARK);
            }
            push_without_secrets(&mut text, file, line.clone());
            if !file.slice(line).ends_with(['\r', '\n']) {
                text.push_str("\n\\ No newline at end of file\n");
            }
        }
        out.write_all(text.as_bytes())?;
    }
    Ok(())
}

/// A file's lines, counted from 0.
struct Lines<'a>(&'a SourceFile);

impl Index<usize> for Lines<'_> {
    type Output = str;

    fn index(&self, index: usize) -> &str {
        self.0.slice(self.0.line_at(index))
    }
}

/// Compares each edited document alone. Comparing the whole files takes many times their memory.
fn operations(old: &SourceFile, edited: &Edited) -> Vec<DiffOp> {
    let new = &edited.source;
    let (old_lines, new_lines) = (Lines(old), Lines(new));
    let mut operations = Vec::new();
    // The first lines that no operation covers yet.
    let mut old_index = 0;
    let mut new_index = 0;
    let equal = |old_index, new_index, end: usize| {
        (end > old_index).then(|| DiffOp::Equal {
            old_index,
            new_index,
            len: end - old_index,
        })
    };
    for (before, after) in edited_lines(old, edited) {
        let found = similar::capture_diff(Algorithm::Myers, &old_lines, before, &new_lines, after);
        for change in found.into_iter().filter(|one| one.tag() != DiffTag::Equal) {
            operations.extend(equal(old_index, new_index, change.old_range().start));
            operations.push(change);
            old_index = change.old_range().end;
            new_index = change.new_range().end;
        }
    }
    let line_count = lines_around(old, 0..old.text.len()).end;
    operations.extend(equal(old_index, new_index, line_count));
    operations
}

/// Each edited document's lines, before and after. Documents that share a line count as one.
fn edited_lines(old: &SourceFile, edited: &Edited) -> Vec<(Range<usize>, Range<usize>)> {
    let new = &edited.source;
    let mut found: Vec<(Range<usize>, Range<usize>)> = Vec::new();
    for (before, after) in &edited.documents {
        // Unless both end with a line, the byte that follows them marks the same line in each.
        let ends_line = |file: &SourceFile, end| file.line(end).1.start == end;
        let more = usize::from(!ends_line(old, before.end) || !ends_line(new, after.end));
        let before = lines_around(old, before.start..before.end + more);
        let after = lines_around(new, after.start..after.end + more);
        match found.last_mut() {
            Some(last) if before.start < last.0.end => {
                last.0.end = before.end;
                last.1.end = after.end;
            }
            _ => found.push((before, after)),
        }
    }
    found
}

/// The indexes of the lines that hold some bytes.
fn lines_around(file: &SourceFile, bytes: Range<usize>) -> Range<usize> {
    let (first, _) = file.line(bytes.start);
    let (last, _) = file.line(bytes.end.min(file.text.len()).saturating_sub(1));
    first.saturating_sub(1)..last
}

/// Each line of a hunk: its sign, its file and its bytes.
fn lines_of<'a>(
    hunk: &'a [DiffOp],
    old: &'a SourceFile,
    new: &'a SourceFile,
) -> impl Iterator<Item = (char, &'a SourceFile, Range<usize>)> {
    hunk.iter().flat_map(move |operation| {
        let (sign, added) = match operation.tag() {
            DiffTag::Equal => (' ', 0..0),
            _ => ('-', operation.new_range()),
        };
        let of_old = operation
            .old_range()
            .map(move |index| (sign, old, old.line_at(index)));
        of_old.chain(added.map(move |index| ('+', new, new.line_at(index))))
    })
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
