//! What `--values-out` and `--component-out` share: the first render, the report and the saving.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow};

use super::caution::Left;
use super::proof::Original;
use super::rendered::{Object, Reader};
use super::{Arguments, atomic};
use crate::cli::assumptions::Context;
use crate::cli::{Status, groups};
use crate::sources::inputs::File;
use crate::sources::repository::Repository;
use crate::yaml::SourceFile;

/// One chart or Kustomization that is being fixed.
pub struct Root<'a> {
    context: &'a Context<'a>,
    repository: Repository,
    pub reader: Reader<'a>,
}

/// What a fix comes to.
pub struct Outcome {
    /// What is rendered with it. `None` if that is what was rendered without.
    pub render: Option<SourceFile>,
    /// By the object's index in the render.
    pub left: Vec<(usize, Left)>,
    pub notes: Vec<String>,
}

impl<'a> Root<'a> {
    /// Renders it as it is. `file` is a `Chart.yaml`, an archive or a kustomization file.
    pub fn open(
        file: PathBuf,
        arguments: &'a Arguments,
        context: &'a Context<'a>,
    ) -> anyhow::Result<(Self, Vec<Object>)> {
        let walk = arguments.assumptions.walk()?;
        let repository = Repository::read(&[file], &walk, &context.release())?;
        let root = repository.roots.first();
        let root = root.context("a library chart or a component can't be rendered alone")?;
        let first = root.rendered.as_ref();
        let first = first.map_err(|error| anyhow!("{}: {error}", root.path.display()))?;
        let reader = Reader::new(first, context, arguments)?;
        let objects = reader.read(&first.source)?;
        let root = Self {
            context,
            repository,
            reader,
        };
        Ok((root, objects))
    }

    /// Reports what still fails, at the templates and files behind it.
    pub fn report(mut self, original: Original, outcome: Outcome) -> Status {
        if let (Some(root), Some(render)) = (self.repository.roots.first_mut(), outcome.render) {
            root.rendered = Ok(File::named(render, &root.path));
        }
        let (groups, mut gaps) = groups::parse(&self.repository, self.context);
        let Reader {
            existing,
            notes,
            images,
            ..
        } = self.reader;
        let mut report = groups::judge(
            &self.repository,
            &groups,
            &existing,
            notes,
            groups::Extras::after_fix(images.as_ref()),
        );
        if let Some(coverage) = &mut report.coverage {
            gaps.retain(|gap| gap.reason.hides_pods());
            coverage.not_judged.extend(gaps);
        }
        let objects = original.objects.into_iter().enumerate();
        let untouched = objects.filter_map(|(index, object)| Some((index, object.left?)));
        for (index, left) in untouched.chain(outcome.left) {
            let Some(verdict) = report.results.get_mut(index) else {
                continue;
            };
            let mut findings = verdict.findings.iter();
            let refusal = findings.find(|found| found.finding.path.starts_with(&left.pointer));
            let reported = match refusal.or(verdict.findings.first()) {
                Some(refusal) => left.reported(refusal.file, refusal.span.clone()),
                None => left.reported(None, 0..0),
            };
            verdict.findings.push(reported);
        }
        report.notes.extend(outcome.notes);
        super::print_report(&report)
    }
}

/// The real place of a file or folder that may not exist yet.
pub fn resolve(path: &Path) -> anyhow::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        if part == std::path::Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
            resolved = crate::sources::paths::canonical(&resolved).unwrap_or(resolved);
        }
    }
    Ok(resolved)
}

/// Writes the user's new file. `path` comes from [`resolve`].
pub fn save(path: &Path, text: &str) -> anyhow::Result<()> {
    atomic::write(path, text.as_bytes()).with_context(|| format!("can't write {}", path.display()))
}
