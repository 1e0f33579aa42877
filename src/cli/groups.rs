//! Judges each chart and each Kustomization alone, and all plain files together.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rayon::prelude::*;

use super::assumptions::Context;
use super::outside::{self, Effect, Outside};
use super::{coverage, granted, start, verdicts};
use crate::engine::Offline;
use crate::report::{Coverage, Gap, NotJudged, Report, Verdict};
use crate::rules::start::Images;
use crate::sources::inputs::{self, Broken, Input, Read};
use crate::sources::repository::{Repository, Root};
use crate::sources::trace::{Place, Tracer};
use crate::sources::walk;
use crate::text::list;

/// Objects that are deployed together, so that one's grant or claim counts for the others.
pub struct Group<'a> {
    /// `None` for the plain files.
    pub root: Option<&'a Root>,
    pub input: Input<'a>,
}

/// What was found in one group.
struct Judged<'a> {
    results: Vec<Verdict<'a>>,
    coverage: Coverage<'a>,
    exempt_namespaces: BTreeSet<&'a str>,
    /// What the other groups' Namespaces and grants would change.
    effects: BTreeSet<Effect<'a>>,
}

/// What a check is asked beyond whether each object is admitted.
#[derive(Clone, Copy)]
pub struct Extras<'a> {
    pub required_scc: Option<&'a str>,
    /// Whether to say if the admitted pods will start.
    pub predicts_start: bool,
    pub images: Option<&'a Images>,
}

impl<'a> Extras<'a> {
    /// `fix` says whether pods will start only if it has their images.
    pub fn after_fix(images: Option<&'a Images>) -> Self {
        Self {
            required_scc: None,
            predicts_start: images.is_some(),
            images,
        }
    }
}

/// Parses all groups. Also gives what was seen on the way that can't be judged.
pub fn parse<'a>(
    repository: &'a Repository,
    context: &Context,
) -> (Vec<Group<'a>>, Vec<NotJudged<'a>>) {
    let settings = &context.settings;
    let namespace = context.namespace();
    let mut plain = inputs::parse(&repository.plain, settings, namespace);
    let mut gaps = coverage::gaps_in_files(repository, &plain);
    gaps.extend(coverage::take_encrypted(&mut plain));
    for link in &repository.dangling {
        if walk::is_manifest(Path::new(&link.name)) {
            let message = format!("can't read {}, a link that leads nowhere", link.name);
            plain.broken.push(Broken::whole(link, message));
        }
    }
    let parse_root = |root: &'a Root| {
        let mut input = Input::default();
        match &root.rendered {
            Ok(file) => input = inputs::parse(std::slice::from_ref(file), settings, namespace),
            Err(error) => input
                .broken
                .push(Broken::whole(&root.marker, error.to_string())),
        }
        let mut encrypted = coverage::take_encrypted(&mut input);
        for gap in &mut encrypted {
            gap.file = &root.marker;
            gap.offset = 0;
        }
        let root = Some(root);
        (Group { root, input }, encrypted)
    };
    let mut groups = vec![Group::plain(plain)];
    for (group, encrypted) in repository
        .roots
        .par_iter()
        .map(parse_root)
        .collect::<Vec<_>>()
    {
        groups.push(group);
        gaps.extend(encrypted);
    }
    for read in groups.iter_mut().flat_map(|group| &mut group.input.objects) {
        read.is_followed = repository.flux.has_judged(read);
    }
    (groups, gaps)
}

/// `existing` and `notes` are what [`Context::existing`] gives. Each group starts from those facts.
pub fn judge<'a>(
    repository: &'a Repository,
    groups: &'a [Group<'a>],
    existing: &Offline,
    notes: Vec<String>,
    extras: Extras,
) -> Report<'a> {
    let tracer = Tracer::new(repository);
    let outside = Outside::of(groups);
    let judge = |group: &'a Group| group.judge(existing.clone(), &tracer, &outside, extras);
    let mut report = Report {
        notes,
        ..Report::default()
    };
    let mut coverage = Coverage::default();
    let mut exempt_namespaces = BTreeSet::new();
    let mut effects: BTreeMap<Effect, BTreeSet<&str>> = BTreeMap::new();
    for (group, judged) in groups
        .iter()
        .zip(groups.par_iter().map(judge).collect::<Vec<_>>())
    {
        if report.results.is_empty() {
            report.results = judged.results;
        } else {
            report.results.extend(judged.results);
        }
        report.broken.extend(group.input.broken.iter().cloned());
        report.skipped += group.input.skipped;
        coverage.pods += judged.coverage.pods;
        coverage.not_judged.extend(judged.coverage.not_judged);
        exempt_namespaces.extend(judged.exempt_namespaces);
        let name = group.root_name().unwrap_or("the plain files");
        for effect in judged.effects {
            effects.entry(effect).or_default().insert(name);
        }
    }
    report.notes.extend(repository.flux.note());
    report.notes.extend(outside::notes(effects));
    report.notes.extend(note_on_exempt(exempt_namespaces));
    report.coverage = Some(coverage);
    report
}

fn exempt_namespaces<'a>(objects: &'a [Read], offline: &Offline) -> BTreeSet<&'a str> {
    let mut names: BTreeSet<&str> = objects.iter().map(|read| read.namespace.as_str()).collect();
    names.retain(|name| !name.is_empty() && offline.passes_over(name));
    names
}

fn note_on_exempt(namespaces: BTreeSet<&str>) -> Option<String> {
    const NOTE: &str = "pods were not judged in these namespaces, which are exempt or off";
    (!namespaces.is_empty()).then(|| format!("{NOTE}: {}", list(namespaces)))
}

impl<'a> Group<'a> {
    /// Files as they are, with nothing rendered.
    pub fn plain(input: Input<'a>) -> Self {
        Self { root: None, input }
    }

    /// The chart or Kustomization that it was rendered from.
    pub fn root_name(&self) -> Option<&'a str> {
        Some(&self.root?.rendered.as_ref().ok()?.source.name)
    }

    fn judge(
        &'a self,
        mut offline: Offline,
        tracer: &Tracer<'a>,
        outside: &Outside<'a>,
        extras: Extras,
    ) -> Judged<'a> {
        let objects = &self.input.objects;
        let mut results = verdicts::judge(objects, &mut offline);
        let needed = granted::needed(objects, &results, &mut offline);
        if let Some(required) = extras.required_scc {
            granted::require(required, objects, &mut results, &mut offline);
        }
        if extras.predicts_start {
            let predict = |(read, verdict): (&'a Read<'a>, &mut Verdict<'a>)| {
                if let Some(images) = extras.images {
                    let may_grant = extras.required_scc.is_none();
                    start::keep_needed_uids(read, verdict, &offline, images, may_grant);
                }
                start::predict(read, verdict, &offline, extras.images);
            };
            let pairs = objects.par_iter().zip(&mut results);
            pairs.for_each(predict);
        }
        let finish = |(read, verdict): (&'a Read<'a>, &mut Verdict<'a>)| {
            verdict.hide_secrets();
            if let Some(root) = self.root {
                point_at_sources(verdict, read, root, tracer);
            }
            Some(self.place(verdict.gap.as_ref()?, read, tracer))
        };
        let not_judged = objects
            .par_iter()
            .zip(&mut results)
            .filter_map(finish)
            .collect();
        for mut needed in needed {
            let maker = needed
                .granted_at
                .and_then(|index| results.get(index)?.origin);
            needed.grant.place = maker.map(|origin| (origin.file, origin.offset));
            if let Some(verdict) = results.get_mut(needed.index) {
                verdict.grants.push(needed.grant);
            }
        }
        offline.facts.scc_ceiling = extras.required_scc.map(Into::into);
        Judged {
            effects: outside.effects(self, &results, &offline),
            coverage: Coverage {
                pods: results.iter().map(|verdict| verdict.pods).sum(),
                not_judged,
            },
            results,
            exempt_namespaces: exempt_namespaces(objects, &offline),
        }
    }

    fn place(&self, gap: &Gap, read: &'a Read<'a>, tracer: &Tracer<'a>) -> NotJudged<'a> {
        let pointer = &gap.pointer;
        let span = read.locator()(pointer);
        let Place { file, span } = match self.root {
            Some(root) => tracer.trace(root, read, true).field(pointer, span.start),
            None => Place {
                file: read.file,
                span,
            },
        };
        NotJudged {
            reason: gap.reason,
            file,
            offset: span.start,
        }
    }
}

/// Moves a verdict's places from the rendered text, which nobody can open, to the files behind it.
fn point_at_sources<'a>(
    verdict: &mut Verdict<'a>,
    read: &Read<'a>,
    root: &'a Root,
    tracer: &Tracer<'a>,
) {
    let trace = tracer.trace(root, read, !verdict.findings.is_empty());
    for reported in &mut verdict.findings {
        let Place { file, span } = trace.field(&reported.finding.path, reported.span.start);
        reported.file = Some(file);
        reported.span = span;
    }
    if let Some(origin) = &mut verdict.origin {
        // The rendered text is named after its root.
        origin.root = Some(read.file);
        origin.file = trace.start.file;
        origin.offset = trace.start.span.start;
    }
}
