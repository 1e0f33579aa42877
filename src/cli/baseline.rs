//! A file of findings that a team has accepted for now, so that only new ones fail.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use crate::model::{Class, Finding};
use crate::report::{Identity, Report, Verdict};
use crate::sources::paths;
use crate::text::count;

const FORMAT: u32 = 1;

pub struct Baseline {
    /// How often each finding may occur.
    accepted: BTreeMap<Identity, usize>,
    /// The file's canonical folder. Roots are named from there, and not from the working directory.
    folder: PathBuf,
}

#[derive(Deserialize, Serialize)]
struct Stored {
    format: u32,
    findings: Vec<Entry>,
}

#[derive(Deserialize, Serialize)]
struct Entry {
    #[serde(flatten)]
    identity: Identity,
    count: usize,
}

impl Baseline {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let file = crate::sources::read_file(path)?;
        let stored: Stored = serde_json::from_str(&file.text)
            .with_context(|| format!("{} is no baseline", file.name))?;
        ensure!(
            stored.format == FORMAT,
            "{} takes a newer Tenure",
            file.name
        );
        let mut baseline = Self::empty(path)?;
        let entries = stored.findings.into_iter();
        baseline.accepted = entries.map(|entry| (entry.identity, entry.count)).collect();
        Ok(baseline)
    }

    /// Saves a report's findings as a baseline.
    pub fn write(path: &Path, report: &Report) -> anyhow::Result<Self> {
        // With the file's name forgotten, as in `--write-baseline *.yaml`, this is a manifest.
        let has_content = path.metadata().is_ok_and(|file| file.len() > 0);
        ensure!(
            !has_content || Self::read(path).is_ok(),
            "{} exists, and is no baseline; name another file",
            path.display()
        );
        let mut baseline = Self::empty(path)?;
        for verdict in &report.results {
            for reported in &verdict.findings {
                if let Some(identity) = baseline.identity(verdict, &reported.finding) {
                    *baseline.accepted.entry(identity).or_default() += 1;
                }
            }
        }
        let entries = baseline.accepted.clone().into_iter();
        let stored = Stored {
            format: FORMAT,
            findings: entries
                .map(|(identity, count)| Entry { identity, count })
                .collect(),
        };
        std::fs::write(path, serde_json::to_string_pretty(&stored)? + "\n")
            .with_context(|| format!("can't write {}", path.display()))?;
        Ok(baseline)
    }

    /// Takes the accepted findings out of a report.
    pub fn apply(mut self, report: &mut Report) {
        let mut total = 0;
        for verdict in &mut report.results {
            for reported in std::mem::take(&mut verdict.findings) {
                let identity = self.identity(verdict, &reported.finding);
                match identity.and_then(|identity| self.accepted.get_mut(&identity)) {
                    Some(left) if *left > 0 => {
                        *left -= 1;
                        total += 1;
                        verdict.has_accepted_error |= reported.is_refusal();
                    }
                    _ => verdict.findings.push(reported),
                }
            }
        }
        report.baselined = Some(total);
        let mended = self.accepted.into_values().fold(0, usize::saturating_add);
        if mended > 0 {
            report.notes.push(format!(
                "the baseline has {} that this run lacks; --write-baseline keeps them from coming back",
                count(mended, "finding")
            ));
        }
    }

    fn empty(path: &Path) -> anyhow::Result<Self> {
        let absolute = std::path::absolute(path)?;
        let folder = paths::canonical(absolute.parent().unwrap_or(&absolute));
        Ok(Self {
            accepted: BTreeMap::new(),
            folder: folder.with_context(|| format!("can't find {}", path.display()))?,
        })
    }

    /// `None` for input that can't be read. That hides the object's other findings, so it is never accepted.
    fn identity(&self, verdict: &Verdict, finding: &Finding) -> Option<Identity> {
        if finding.is_error() && finding.rule.class() == Class::Input {
            return None;
        }
        let mut identity = Identity::of(verdict, finding);
        if let Some(root) = verdict.origin.and_then(|origin| origin.root)
            && let Ok(path) = paths::canonical(Path::new(&root.name))
            && let Some(relative) = pathdiff::diff_paths(path, &self.folder)
        {
            identity.root = Some(paths::name(&relative));
        }
        Some(identity)
    }
}
