//! The objects that a chart or a Kustomization renders, with what each of them needs.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, bail};
use serde_json::Value;

use super::Arguments;
use super::caution::{self, KnownNamespaces, Left};
use super::plan;
use crate::cli::assumptions::Context;
use crate::cli::{check, coverage, verdicts};
use crate::engine::{Offline, Repair};
use crate::model::{Finding, Strip};
use crate::report::Verdict;
use crate::rules::start::Images;
use crate::settings::Settings;
use crate::sources::inputs::{self, File, Input, Read};
use crate::yaml::SourceFile;

pub struct Object {
    pub value: Value,
    /// The template that Helm made it from, such as `shop/charts/redis/templates/master.yaml`.
    pub template: String,
    /// The changes that it needs and may get.
    pub repair: Option<Repair>,
    /// Set instead of `repair` if it must stay as it is.
    pub left: Option<Left>,
    pub errors: Vec<Finding>,
    /// How many of its pods or pod templates were judged.
    pub pods: usize,
}

impl Object {
    pub fn text(&self, pointer: &str) -> &str {
        crate::object::json::text(&self.value, pointer).unwrap_or_default()
    }

    pub fn kind(&self) -> &str {
        self.text("/kind")
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// The pointers to the fields that should go.
    pub fn removals(&self) -> &[String] {
        self.repair.as_ref().map_or(&[], |repair| &repair.removals)
    }
}

/// Reads any number of renders against the same facts, so that a cluster is asked only once.
pub struct Reader<'a> {
    settings: Arc<Settings>,
    namespace: &'a str,
    pub existing: Offline,
    /// What was assumed of those facts.
    pub notes: Vec<String>,
    strip: Strip,
    known_namespaces: KnownNamespaces<'a>,
    pub images: Option<Images>,
}

impl<'a> Reader<'a> {
    pub fn new(
        first_render: &File,
        context: &'a Context,
        arguments: &'a Arguments,
    ) -> anyhow::Result<Self> {
        let files = std::slice::from_ref(first_render);
        let input = inputs::parse(files, &context.settings, context.namespace());
        check::ensure_something([&input])?;
        let (existing, notes) = context.existing(&[&input])?;
        Ok(Self {
            settings: context.settings.clone(),
            namespace: context.namespace(),
            images: arguments.start.read_images(&[&input], &existing),
            existing,
            notes,
            strip: arguments.strip,
            known_namespaces: arguments.known_namespaces(),
        })
    }

    pub fn read(&self, render: &SourceFile) -> anyhow::Result<Vec<Object>> {
        let copy = SourceFile::new(&render.name, render.text.clone());
        let files = [File::named(copy, Path::new(&render.name))];
        let mut input = inputs::parse(&files, &self.settings, self.namespace);
        // The report leaves these out too, and goes by the same indexes.
        coverage::take_encrypted(&mut input);
        let Input {
            objects, broken, ..
        } = input;
        if let Some(broken) = broken.first() {
            bail!("can't read what it renders: {}", broken.problem.message);
        }
        let mut offline = self.existing.clone();
        let verdicts = verdicts::judge(&objects, &mut offline);
        let mut found = Vec::new();
        for (read, verdict) in objects.iter().zip(verdicts) {
            found.push(self.object(read, &offline, verdict)?);
        }
        Ok(found)
    }

    fn object(&self, read: &Read, offline: &Offline, verdict: Verdict) -> anyhow::Result<Object> {
        let node = read.node().ok().context("can't read what it renders")?;
        let repair = plan::repair_of(read, offline, self.strip);
        let left = repair.as_ref().and_then(|repair| {
            caution::for_image(read, offline, self.strip, self.images.as_ref())
                .or_else(|| self.known_namespaces.objection(read, repair))
        });
        let findings = verdict.findings.into_iter().map(|found| found.finding);
        Ok(Object {
            value: serde_json::to_value(node)?,
            template: read.document.helm_source().unwrap_or_default().to_owned(),
            repair: if left.is_some() { None } else { repair },
            left,
            errors: findings.filter(Finding::is_error).collect(),
            pods: verdict.pods,
        })
    }
}
