//! The edits as a unified diff that shows nothing of a Secret.

use std::ops::Range;

use similar::{Change, TextDiff};

use crate::text::printable;
use crate::yaml::SourceFile;
use crate::yaml::secrets::HIDDEN;

const CONTEXT_LINES: usize = 3;

/// Near a Secret the diff has fewer lines of context, so that `patch` can still apply it. Only
/// where a changed line itself holds a Secret is that part hidden.
pub fn unified(old: &SourceFile, new_text: &str) -> String {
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

    let name = printable(&old.name);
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
