//! Works out each file's new text, and proves it right before anything is written.

use std::collections::HashSet;

use rayon::prelude::*;

use crate::cli::inputs::{File, Input, Read};
use crate::cli::verdicts;
use crate::config::{Mode, Strip};
use crate::facts::Offline;
use crate::manifests::edit::{self, Edits, Unsafe};
use crate::manifests::{self, SourceFile};
use crate::policy::readiness;
use crate::policy::view::Kind;

/// The edits to one file.
#[derive(Default)]
pub struct Plan {
    /// Its new text, if that differs.
    pub text: Option<String>,
    pub removed: usize,
    /// By the object's index in the input, which the edits don't change.
    pub refusals: Vec<(usize, Unsafe)>,
    edits: Edits,
}

/// One plan for each file.
pub fn plan(files: &[File], input: &Input, offline: &mut Offline, strip: Strip) -> Vec<Plan> {
    verdicts::learn(&input.objects, offline);
    let target = |(index, read): (usize, _)| Target { index, read, fields: refused_fields(read, offline, strip) };
    let targets: Vec<Target> = input.objects.par_iter().enumerate().map(target).collect();
    let broken: HashSet<&str> = input.broken.iter().map(|broken| broken.file.name.as_str()).collect();
    let mut by_file = targets.chunk_by(|one, other| std::ptr::eq(one.read.file, other.read.file)).peekable();
    let mut targets_in = |file: &SourceFile| {
        let own = by_file.next_if(|targets| targets.first().is_some_and(|first| std::ptr::eq(first.read.file, file)));
        own.filter(|_| !broken.contains(file.name.as_str())).unwrap_or_default()
    };
    let work: Vec<_> = files.iter().map(|file| (&file.source, targets_in(&file.source))).collect();
    work.into_par_iter().map(|(file, targets)| Plan::for_file(file, targets)).collect()
}

fn refused_fields(read: &Read, offline: &Offline, strip: Strip) -> Vec<String> {
    let (facts, kind) = (&offline.facts, read.manifest.kind());
    if (kind != Kind::POD && facts.config.workload(kind).is_none()) || facts.is_exempt(&read.namespace) {
        return Vec::new();
    }
    let namespace = offline.namespace(&read.namespace);
    let fields = read.view(&read.json, |item| readiness::refused_fields(item, &namespace, facts, strip));
    fields.ok().filter(|_| namespace.mode != Mode::Off).unwrap_or_default()
}

/// An object, and the JSON pointers of the fields that it should lose.
struct Target<'a> {
    index: usize,
    read: &'a Read<'a>,
    fields: Vec<String>,
}

impl Plan {
    fn for_file(file: &SourceFile, targets: &[Target]) -> Self {
        let documents = targets.par_chunk_by(|one, other| one.read.document.start == other.read.document.start);
        let mut plan = Self::default();
        for part in documents.filter_map(|targets| Self::for_document(file, targets)).collect::<Vec<_>>() {
            plan.removed += part.removed;
            plan.refusals.extend(part.refusals);
            plan.edits.extend(part.edits);
        }
        plan.text = (plan.removed > 0).then(|| edit::apply(file, 0..file.text.len(), &plan.edits));
        plan
    }

    /// `None` if the document has nothing to lose.
    fn for_document(file: &SourceFile, targets: &[Target]) -> Option<Self> {
        let document = targets.iter().find(|target| !target.fields.is_empty())?.read.document;
        let parsed = document.parse().ok()?;
        let before = manifests::objects(parsed.root).ok()?;
        let mut plan = Self::default();
        let mut edited: Vec<&[String]> = Vec::new();
        for (target, manifest) in targets.iter().zip(&before) {
            let edits = edit::remove(file, &manifest.node, &parsed.shared_anchors, &target.fields);
            edited.push(if edits.is_ok() { &target.fields } else { &[] });
            match edits {
                Ok(edits) => plan.edits.extend(edits),
                Err(refusal) => plan.refusals.push((target.index, refusal)),
            }
        }

        let text = edit::apply(file, document.start..document.start + document.text.len(), &plan.edits);
        let after =
            document.with_text(&text).parse().and_then(|parsed| manifests::objects(parsed.root)).unwrap_or_default();
        let mut versions = before.iter().zip(&after).zip(&edited);
        let reason = if file.is_lossy() {
            "the file is not valid UTF-8 or UTF-16, so saving it would change other bytes"
        } else if after.len() == before.len()
            && versions.all(|((old, new), fields)| edit::is_exact(&old.node, &new.node, fields))
        {
            return Some(Self { removed: edited.iter().map(|fields| fields.len()).sum(), ..plan });
        } else {
            "removing it would change what else the document says, as a duplicate key does"
        };
        let left =
            targets.iter().zip(edited).filter_map(|(target, fields)| Some((target.index, fields.first()?.clone())));
        plan.refusals.extend(left.map(|(index, pointer)| (index, Unsafe { pointer, reason })));
        Some(Self { edits: Edits::default(), ..plan })
    }
}
