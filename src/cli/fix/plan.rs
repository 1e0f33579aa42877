//! Works out each file's new text, and proves it right before anything is written.

use crate::cli::inputs::{File, Input, Read};
use crate::cli::verdicts;
use crate::config::{Mode, Strip};
use crate::facts::Offline;
use crate::manifests::edit::{self, Unsafe};
use crate::manifests::{self, SourceFile};
use crate::policy::readiness;

/// The edits to one run's files.
#[derive(Default)]
pub struct Plan {
    /// For each file, its new text if that differs.
    pub texts: Vec<Option<String>>,
    pub removed: usize,
    /// By the object's index, which the edits don't change.
    pub refusals: Vec<(usize, Unsafe)>,
}

pub fn plan(files: &[File], input: &Input, offline: &mut Offline, strip: Strip) -> Plan {
    verdicts::learn(&input.objects, offline);
    let refused = |read: &Read| {
        let namespace = offline.namespace(&read.namespace);
        let is_judged = !offline.facts.is_exempt(&read.namespace) && namespace.mode != Mode::Off;
        let fields =
            || read.view(&read.json, |item| readiness::refused_fields(item, &namespace, &offline.facts, strip));
        is_judged.then(fields).and_then(Result::ok).unwrap_or_default()
    };
    let targets: Vec<Target> =
        input.objects.iter().enumerate().map(|(index, read)| Target { index, read, fields: refused(read) }).collect();
    let mut by_file = targets.chunk_by(|one, other| std::ptr::eq(one.read.file, other.read.file)).peekable();
    let mut plan = Plan::default();
    for File { source, .. } in files {
        let own = by_file
            .next_if(|targets| targets.iter().any(|target| std::ptr::eq(target.read.file, source)))
            .unwrap_or_default();
        let is_whole = !input.broken.iter().any(|broken| std::ptr::eq(broken.file, source));
        let documents =
            own.chunk_by(|one, other| one.read.document.start == other.read.document.start).filter(|_| is_whole);
        let ranges: Vec<_> = documents.flat_map(|targets| plan.document(source, targets)).collect();
        plan.texts.push((!ranges.is_empty()).then(|| edit::apply(source, 0..source.text.len(), ranges)));
    }
    plan
}

/// An object, and the JSON pointers of the fields that it should lose.
struct Target<'a> {
    index: usize,
    read: &'a Read<'a>,
    fields: Vec<String>,
}

impl Plan {
    /// The bytes to delete from one document, once reading the result has shown them to be right.
    fn document(&mut self, file: &SourceFile, targets: &[Target]) -> Vec<std::ops::Range<usize>> {
        let Some(document) = targets.iter().find(|target| !target.fields.is_empty()).map(|target| target.read.document)
        else {
            return Vec::new();
        };
        let Ok(parsed) = document.parse() else { return Vec::new() };
        let before = manifests::objects(parsed.root).unwrap_or_default();
        let (mut ranges, mut removed) = (Vec::new(), Vec::new());
        for (target, manifest) in targets.iter().zip(&before) {
            match edit::deletions(file, &manifest.node, &parsed.shared_anchors, &target.fields) {
                Ok(deletions) => {
                    ranges.extend(deletions);
                    removed.push(target.fields.as_slice());
                }
                Err(refusal) => {
                    self.refusals.push((target.index, refusal));
                    removed.push(&[]);
                }
            }
        }
        let text = edit::apply(file, document.start..document.start + document.text.len(), ranges.clone());
        let after =
            document.with_text(&text).parse().and_then(|parsed| manifests::objects(parsed.root)).unwrap_or_default();
        let is_exact = after.len() == before.len()
            && before
                .iter()
                .zip(&after)
                .zip(&removed)
                .all(|((before, after), fields)| edit::is_exact(&before.node, &after.node, fields));
        let reason = match (is_exact, file.is_lossy()) {
            (true, false) => {
                self.removed += removed.iter().map(|fields| fields.len()).sum::<usize>();
                return ranges;
            }
            (_, true) => "the file is not valid UTF-8 or UTF-16, so saving it would change other bytes",
            _ => "removing it would change what else the document says, as a duplicate key does",
        };
        let left =
            targets.iter().zip(removed).filter_map(|(target, fields)| Some((target.index, fields.first()?.clone())));
        self.refusals.extend(left.map(|(index, pointer)| (index, Unsafe { pointer, reason })));
        Vec::new()
    }
}
