//! Works out each file's new text, and proves it right before anything is written.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use rayon::prelude::*;

use super::builds::Need;
use super::caution::{Caution, Left};
use crate::engine::{self, Offline, Repair};
use crate::model::Strip;
use crate::object::Item;
use crate::sources::inputs::{File, Input, Read};
use crate::sources::{self, Manifest};
use crate::yaml::edit::{self, Edits, Unsafe};
use crate::yaml::insert::{self, Splice};
use crate::yaml::{Node, SourceFile};

/// The edits to one file.
#[derive(Default)]
pub struct Plan {
    /// `None` if it stays as it is.
    pub edited: Option<Edited>,
    pub removed: usize,
    pub added: usize,
    /// By the object's index in the file, which the edits don't change.
    pub left: Vec<(usize, Left)>,
    /// Likewise, the objects that need an edit only if they are judged apart from their builds.
    pub explained: Vec<(usize, Left)>,
    /// Some of it can't be read.
    pub is_broken: bool,
}

/// A file after its edits.
pub struct Edited {
    pub source: SourceFile,
    /// The bytes of each document that changed, in the old text and in the new.
    pub documents: Vec<(Range<usize>, Range<usize>)>,
}

impl Edited {
    /// `replacements` are in the order of the text.
    fn new(file: &SourceFile, replacements: Vec<Splice>) -> Self {
        let mut documents: Vec<(Range<usize>, Range<usize>)> = Vec::new();
        for Splice { range, text } in &replacements {
            let start = match documents.last() {
                Some((old, new)) => new.end + range.start.saturating_sub(old.end),
                None => range.start,
            };
            documents.push((range.clone(), start..start + text.len()));
        }
        let text = insert::apply(file, 0..file.text.len(), replacements);
        Self {
            source: SourceFile::new(&file.name, text),
            documents,
        }
    }
}

/// One plan for each file. `offline` has the input's facts, and `need` speaks for an object's builds.
pub fn plan(
    files: &[File],
    input: &Input,
    offline: &Offline,
    strip: Strip,
    caution: &Caution,
    need: &(dyn Fn(&Read) -> Option<Need> + Sync),
) -> Vec<Plan> {
    let target = |read| {
        let mut target = Target {
            index: 0,
            read,
            repair: None,
            unused_uid: None,
            objection: None,
        };
        if !read.describes_pods(&offline.facts.settings) {
            return target;
        }
        match need(read) {
            Some(Need::Nothing(explanation)) => target.objection = explanation,
            Some(Need::Repair(repair, objection)) => {
                target.repair = Some(repair);
                target.objection = objection;
            }
            None => {
                target.repair = repair_of(read, offline, strip);
                target.objection = (target.repair.as_ref())
                    .and_then(|repair| caution.as_deployed(read, repair, offline, strip));
            }
        }
        if target.repair.is_none() && !offline.passes_over(&read.namespace) {
            let unused = read.view(&read.json, |item| engine::unused_uid(item, &offline.facts));
            target.unused_uid = unused.ok().flatten();
        }
        target
    };
    let mut targets: Vec<Target> = input.objects.par_iter().map(target).collect();
    for in_file in targets.chunk_by_mut(|one, other| std::ptr::eq(one.read.file, other.read.file)) {
        for (index, target) in in_file.iter_mut().enumerate() {
            target.index = index;
        }
    }
    let broken: HashSet<&str> = input
        .broken
        .iter()
        .map(|broken| broken.file.name.as_str())
        .collect();
    let mut by_file = targets
        .chunk_by(|one, other| std::ptr::eq(one.read.file, other.read.file))
        .peekable();
    let mut targets_in = |file: &SourceFile| {
        let own = by_file.next_if(|targets| {
            targets
                .first()
                .is_some_and(|first| std::ptr::eq(first.read.file, file))
        });
        match own {
            Some(targets) if !broken.contains(file.name.as_str()) => targets,
            _ => Default::default(),
        }
    };
    let work: Vec<_> = files
        .iter()
        .map(|file| (&file.source, targets_in(&file.source)))
        .collect();
    work.into_par_iter()
        .map(|(file, targets)| Plan {
            is_broken: broken.contains(file.name.as_str()),
            ..Plan::for_file(file, targets, caution)
        })
        .collect()
}

/// The changes that one object needs, given all the facts.
pub fn repair_of(read: &Read, offline: &Offline, strip: Strip) -> Option<Repair> {
    repair_in(&read.namespace, read, offline, strip)
}

/// The same if it is deployed in `namespace`, whatever it says itself.
pub fn repair_in(namespace: &str, read: &Read, offline: &Offline, strip: Strip) -> Option<Repair> {
    if !read.describes_pods(&offline.facts.settings) || offline.passes_over(namespace) {
        return None;
    }
    let repair = read.view(&read.json, |item| {
        let moved = Item { namespace, ..item };
        engine::repair(moved, &offline.namespace(namespace), &offline.facts, strip)
    });
    // The report that follows the edits tells of an object that is invalid.
    repair.ok().flatten()
}

/// An object, and the changes that it needs.
struct Target<'a> {
    /// Its place among the objects of its file.
    index: usize,
    read: &'a Read<'a>,
    repair: Option<Repair>,
    /// The pointer to a pod's UID that none of the containers in this manifest inherits.
    unused_uid: Option<String>,
    /// Why the repair would harm the pod as it is deployed. With no repair, why it needs none.
    objection: Option<Left>,
}

/// The edits to one document.
#[derive(Default)]
struct DocumentPlan<'a> {
    replacement: Option<Splice>,
    /// The repairs that the replacement makes.
    made: Vec<&'a Repair>,
    left: Vec<(usize, Left)>,
}

impl Plan {
    fn for_file(file: &SourceFile, targets: &[Target], caution: &Caution) -> Self {
        let documents =
            targets.par_chunk_by(|one, other| one.read.document.start == other.read.document.start);
        let mut plan = Self::default();
        let mut replacements = Vec::new();
        for part in documents
            .filter_map(|targets| DocumentPlan::new(file, targets, caution))
            .collect::<Vec<_>>()
        {
            plan.removed += part
                .made
                .iter()
                .map(|repair| repair.removals.len())
                .sum::<usize>();
            plan.added += part
                .made
                .iter()
                .map(|repair| repair.additions.len())
                .sum::<usize>();
            plan.left.extend(part.left);
            replacements.extend(part.replacement);
        }
        for target in targets {
            let left = target
                .unused_uid
                .as_ref()
                .and_then(|pointer| caution.unjudged_in_patch(target.read, pointer));
            plan.left.extend(left.map(|left| (target.index, left)));
            if let (None, Some(explanation)) = (&target.repair, &target.objection) {
                plan.explained.push((target.index, explanation.clone()));
            }
        }
        plan.edited = (!replacements.is_empty()).then(|| Edited::new(file, replacements));
        plan
    }
}

impl<'a> DocumentPlan<'a> {
    /// `None` if the document needs no change.
    fn new(file: &SourceFile, targets: &'a [Target], caution: &Caution) -> Option<Self> {
        let read = targets.iter().find(|target| target.repair.is_some())?.read;
        let document = read.document;
        let (root, shared_anchors) = as_written(read, targets.len())?;
        let before = objects_beside(read, root)?;

        // An object gets all of its repair or none of it.
        let mut plan = Self::default();
        let mut insertions = Vec::new();
        let mut removals = Edits::default();
        let mut accepted: Vec<Option<&Repair>> = Vec::new();
        for (target, manifest) in targets.iter().zip(&before) {
            let prepare = |repair: &'a Repair| {
                let objection = caution.as_written(target.read, repair);
                if let Some(objection) = objection.or_else(|| target.objection.clone()) {
                    return Err(objection);
                }
                let own = edit::remove(file, &manifest.node, &shared_anchors, &repair.removals)?;
                let add = |addition| insert::add(file, &manifest.node, &shared_anchors, addition);
                insertions.extend(
                    repair
                        .additions
                        .iter()
                        .map(add)
                        .collect::<Result<Vec<_>, _>>()?,
                );
                removals.extend(own);
                Ok(repair)
            };
            accepted.push(
                target
                    .repair
                    .as_ref()
                    .map(prepare)
                    .transpose()
                    .unwrap_or_else(|left| {
                        plan.left.push((target.index, left));
                        None
                    }),
            );
        }
        if accepted.iter().all(Option::is_none) {
            return Some(plan);
        }

        let range = document.start..document.start + document.text.len();
        let text = if insertions.is_empty() {
            Some(edit::apply(file, range.clone(), &removals))
        } else {
            let with_additions = insert::apply(file, range.clone(), insertions);
            without_removals(read, with_additions, &accepted)
        };
        let reason = match text {
            _ if file.is_lossy() => {
                "the file is not valid UTF-8 or UTF-16, so saving it would change other bytes"
            }
            Some(text) if is_exact(read, &before, &text, &accepted) => {
                plan.replacement = Some(Splice { range, text });
                plan.made = accepted.into_iter().flatten().collect();
                return Some(plan);
            }
            _ => "editing it would change what else the document says, as a duplicate key does",
        };
        for (target, repair) in targets.iter().zip(accepted) {
            let pointer = repair.and_then(|repair| repair.removals.first()).cloned();
            plan.left
                .extend(pointer.map(|pointer| (target.index, Unsafe { pointer, reason }.into())));
        }
        Some(plan)
    }
}

/// The tree of `read`'s document, which has so many objects, and the anchors that its aliases use.
fn as_written<'a>(read: &Read<'a>, objects: usize) -> Option<(Node<'a>, BTreeSet<usize>)> {
    let text = read.document.text;
    let may_have_aliases = text.contains('&') && text.contains('*');
    // A Template's own tree has its parameters filled in.
    if objects == 1 && !may_have_aliases && read.manifest.kind_name != "Template" {
        return Some((read.node().ok()?.into_owned(), BTreeSet::new()));
    }
    let parsed = read.document.parse().ok()?;
    Some((parsed.root, parsed.shared_anchors))
}

/// The objects in a tree of `read`'s document, which may be an item that leaves its kind to its List.
fn objects_beside<'a>(read: &Read, root: Node<'a>) -> Option<Vec<Manifest<'a>>> {
    sources::objects_in_item(root, &read.manifest.api_version, &read.manifest.kind_name).ok()
}

/// Removal comes second, on a fresh parse, so that it minds the commas and braces around the new entries.
fn without_removals(
    read: &Read,
    with_additions: String,
    repairs: &[Option<&Repair>],
) -> Option<String> {
    let file = SourceFile::new("", with_additions);
    let parsed = read.document.with_text(&file.text).parse().ok()?;
    let mut edits = Edits::default();
    for (manifest, repair) in objects_beside(read, parsed.root)?.iter().zip(repairs) {
        if let Some(repair) = repair {
            edits.extend(
                edit::remove(
                    &file,
                    &manifest.node,
                    &parsed.shared_anchors,
                    &repair.removals,
                )
                .ok()?,
            );
        }
    }
    Some(edit::apply(&file, 0..file.text.len(), &edits))
}

/// Whether the edited document has the same objects, changed by exactly their repairs.
fn is_exact(read: &Read, before: &[Manifest], edited: &str, repairs: &[Option<&Repair>]) -> bool {
    let parsed = read.document.with_text(edited).parse().ok();
    let Some(after) = parsed.and_then(|parsed| objects_beside(read, parsed.root)) else {
        return false;
    };
    let is_repaired = |old: &Manifest, new: &Manifest, repair: Option<&Repair>| {
        let (Ok(mut expected), Ok(actual)) = (
            serde_json::to_value(&old.node),
            serde_json::to_value(&new.node),
        ) else {
            return false;
        };
        repair.is_none_or(|repair| repair.apply(&mut expected).is_some()) && expected == actual
    };
    after.len() == before.len()
        && before
            .iter()
            .zip(&after)
            .zip(repairs)
            .all(|((old, new), repair)| is_repaired(old, new, *repair))
}

impl From<Unsafe> for Left {
    fn from(Unsafe { pointer, reason }: Unsafe) -> Self {
        Self {
            pointer,
            reason: reason.into(),
            help: "edit it by hand".to_owned(),
        }
    }
}
