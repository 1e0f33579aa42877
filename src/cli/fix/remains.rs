//! Reports what still fails after files were edited, as `check` would, and why it wasn't fixed.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::caution::{self, Left};
use super::{Arguments, plan};
use crate::cli::assumptions::Context;
use crate::cli::groups::{self, Extras, Group};
use crate::cli::{Status, verdicts};
use crate::engine::Offline;
use crate::model::Strip;
use crate::report::{Origin, Verdict};
use crate::rules::start::Images;
use crate::sources::inputs::{self, File, Read};
use crate::sources::repository::{Parts, Repository};
use crate::sources::{paths, walk};
use crate::text::count;
use crate::yaml::SourceFile;

/// What was read once, before the edits.
pub struct Facts {
    pub existing: Offline,
    /// What was assumed.
    pub notes: Vec<String>,
    pub images: Option<Images>,
}

/// A file with objects that were left as they are. Each goes by its index in the file.
pub struct Unedited {
    file: File,
    left: Vec<(usize, Left)>,
    /// These are no failures, and are told only of an object that is reported as refused.
    explained: Vec<(usize, Left)>,
}

impl Unedited {
    pub fn of(
        file: &File,
        left: Vec<(usize, Left)>,
        explained: Vec<(usize, Left)>,
    ) -> Option<Self> {
        (!left.is_empty() || !explained.is_empty()).then(|| Self {
            file: File {
                source: SourceFile::new(&file.source.name, file.source.text.clone()),
                path: file.path.clone(),
                is_named: file.is_named,
            },
            left,
            explained,
        })
    }
}

pub fn report(
    repository: &Repository,
    unedited: &[Unedited],
    facts: Facts,
    notes: Vec<String>,
    arguments: &Arguments,
    context: &Context,
) -> Status {
    let parse = |own| {
        inputs::parse(
            std::slice::from_ref(own),
            &context.settings,
            context.namespace(),
        )
    };
    let unedited_inputs: Vec<_> = unedited.iter().map(|own| parse(&own.file)).collect();
    let (groups, mut gaps) = groups::parse(repository, context);
    let extras = Extras::after_fix(facts.images.as_ref());
    let mut report = groups::judge(repository, &groups, &facts.existing, facts.notes, extras);
    // To say what was covered is for `check`. A post-renderer must let a HelmRelease through.
    if let Some(coverage) = report.coverage.take_if(|coverage| !coverage.lacks_images()) {
        gaps.extend(coverage.not_judged);
    }
    let unseen = gaps.iter().filter(|gap| gap.reason.hides_pods()).count();
    if unseen > 0 {
        let places = count(unseen, "place");
        report.notes.push(format!(
            "pods in {places} were not judged; `tenure check` lists them"
        ));
    }

    if !unedited.is_empty() {
        let index = Index::of(repository, &report.results);
        for (own, input) in unedited.iter().zip(&unedited_inputs) {
            index.add_reasons(own, &input.objects, &mut report.results);
        }
    }
    report.notes.extend(notes);
    let advice = |group| advice(group, &facts.existing, arguments.strip);
    report.notes.extend(groups.iter().filter_map(advice));
    super::print_report(&report)
}

/// How to fix a chart or a Kustomization that still renders a refused ID.
fn advice(group: &Group, existing: &Offline, strip: Strip) -> Option<String> {
    let root = group.root?;
    let objects = &group.input.objects;
    let mut offline = existing.clone();
    verdicts::learn(objects, &mut offline);
    objects
        .iter()
        .find_map(|read| plan::repair_of(read, &offline, strip))?;
    let path = caution::as_argument(&root.path);
    Some(match root.parts {
        Parts::Templates(_) => {
            format!("a chart is fixed through its values: tenure fix {path} --values-out FILE")
        }
        // Flux deploys it, and there is nothing to add a component to.
        Parts::Bases(_) if walk::kustomization_in(&root.path).is_none() => return None,
        Parts::Bases(_) => format!(
            "{path} still builds refused IDs; {}",
            caution::component_instead(&root.path)
        ),
    })
}

/// Finds the verdict on an object in a file, by its index in the report.
struct Index<'a> {
    /// By the file's name and the object's offset.
    plain: HashMap<(&'a str, usize), usize>,
    /// The refused objects of builds, by the canonical paths that their verdicts point at.
    refused: HashMap<PathBuf, Vec<usize>>,
    /// The files of the builds that were judged.
    built: HashSet<&'a Path>,
}

impl<'a> Index<'a> {
    fn of(repository: &'a Repository, verdicts: &[Verdict<'a>]) -> Self {
        let mut plain = HashMap::new();
        let mut refused: HashMap<_, Vec<_>> = HashMap::new();
        for (index, verdict) in verdicts.iter().enumerate() {
            let Some(origin) = verdict.origin else {
                continue;
            };
            if origin.root.is_none() {
                plain.insert((&*origin.file.name, origin.offset), index);
            } else if !verdict.is_allowed() {
                let files = verdict.findings.iter().filter_map(|found| found.file);
                let names: HashSet<&str> =
                    files.chain([origin.file]).map(|file| &*file.name).collect();
                for path in names
                    .into_iter()
                    .flat_map(|name| paths::canonical(Path::new(name)))
                {
                    refused.entry(path).or_default().push(index);
                }
            }
        }
        let mut built = HashSet::new();
        for root in &repository.roots {
            if let (Parts::Bases(files), Ok(_)) = (&root.parts, &root.rendered) {
                built.extend(files.iter().map(PathBuf::as_path));
            }
        }
        Self {
            plain,
            refused,
            built,
        }
    }

    /// A reason is left out if the object's builds are all admitted.
    fn add_reasons(
        &self,
        unedited: &'a Unedited,
        objects: &'a [Read<'a>],
        verdicts: &mut Vec<Verdict<'a>>,
    ) {
        let path = paths::canonical(&unedited.file.path).unwrap_or_default();
        let failures = unedited.left.iter().map(|left| (left, true));
        let explanations = unedited.explained.iter().map(|left| (left, false));
        for ((index, left), is_failure) in failures.chain(explanations) {
            let Some(read) = objects.get(*index) else {
                continue;
            };
            let span = read.locator()(&left.pointer);
            let reported = left.clone().reported(Some(read.file), span);
            let name = read.manifest.name.as_deref().unwrap_or_default();
            let is_its_build = |index: &&usize| {
                let verdict = verdicts.get(**index);
                is_failure
                    && verdict.is_some_and(|own| {
                        own.kind == read.manifest.kind_name && own.name.contains(name)
                    })
            };
            let own = (self.plain.get(&(&*read.file.name, read.manifest.start)))
                .or_else(|| self.refused.get(&path)?.iter().find(is_its_build));
            match own.and_then(|index| verdicts.get_mut(*index)) {
                Some(verdict) if is_failure || !verdict.is_allowed() => {
                    verdict.findings.push(reported)
                }
                None if is_failure && !self.built.contains(path.as_path()) => {
                    verdicts.push(Verdict {
                        origin: Some(Origin {
                            file: read.file,
                            offset: read.manifest.start,
                            root: None,
                            helm_source: None,
                        }),
                        kind: read.manifest.kind_name.clone(),
                        namespace: read.namespace.as_str().into(),
                        name: name.into(),
                        findings: vec![reported],
                        ..Verdict::default()
                    })
                }
                _ => {}
            }
        }
    }
}
