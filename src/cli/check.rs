//! `tenure check`.

use std::path::PathBuf;

use anyhow::ensure;

use super::assumptions::{self, Context};
use super::baseline::Baseline;
use super::{Status, groups, start};
use crate::model::Strip;
use crate::report::{Report, Verdict};
use crate::sources::inputs::Input;
use crate::text::{count, quote};

/// Say whether manifests, charts and Kustomizations would be admitted, with no cluster
#[derive(clap::Args)]
#[command(after_help = "\
Exits with 0 if all is admitted, 1 if something is denied or can't start, and 2 if it could not check.

Examples:
  tenure check .
  tenure check --stock --require-scc restricted-v2 ./chart --values prod.yaml
  tenure check --stock --images deploy/
  tenure check --baseline baseline.json --format sarif deploy/ > tenure.sarif")]
#[group(id = "check")]
pub struct Arguments {
    #[command(flatten)]
    assumptions: assumptions::Arguments,
    /// The fields that Tenure strips: any of fsGroup,runAsUser,seLinuxOptions, or none
    #[arg(long, value_name = "LIST", conflicts_with = "stock")]
    strip: Option<Strip>,
    /// Fail the pods that need a grant of any other SCC; with restricted-v2, of any at all
    #[arg(long, value_name = "NAME")]
    require_scc: Option<String>,
    /// Accept the findings in this file, and fail only on new ones
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Save the findings to this file, and accept them
    #[arg(long, value_name = "FILE")]
    write_baseline: Option<PathBuf>,
    #[command(flatten)]
    start: start::Arguments,
    #[command(flatten)]
    report: super::printing::Arguments,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let assumptions = &arguments.assumptions;
    let context = assumptions.settle(arguments.strip)?;
    let mut baseline = match &arguments.baseline {
        Some(path) if arguments.write_baseline.is_none() => Some(Baseline::read(path)?),
        _ => None,
    };
    let repository = context.repository()?;
    let (groups, gaps) = groups::parse(&repository, &context);
    let inputs: Vec<&Input> = groups.iter().map(|group| &group.input).collect();
    // Pods that can't be judged get a report, which says where they are.
    if !gaps.iter().any(|gap| gap.reason.hides_pods()) {
        ensure_something(inputs.iter().copied())?;
    }
    let required_scc = arguments.require_scc.as_deref();
    let (existing, notes) = context.existing(&inputs)?;
    let images = arguments.start.read_images(&inputs, &existing);
    let extras = groups::Extras {
        required_scc,
        predicts_start: true,
        images: images.as_ref(),
    };
    let mut report = groups::judge(&repository, &groups, &existing, notes, extras);
    if let Some(name) = required_scc {
        ensure_known(name, &context, &report)?;
    }
    if let Some(coverage) = &mut report.coverage {
        coverage.not_judged.extend(gaps);
    }
    if let Some(path) = &arguments.write_baseline {
        baseline = Some(Baseline::write(path, &report)?);
    }
    if let Some(baseline) = baseline {
        baseline.apply(&mut report);
    }
    let status = arguments.report.print(&report);
    // The process is about to end, and freeing every tree would only delay that.
    std::mem::forget(report);
    std::mem::forget(groups);
    status
}

/// A failed `helm template |` must not pass.
pub fn ensure_something<'a>(inputs: impl IntoIterator<Item = &'a Input<'a>>) -> anyhow::Result<()> {
    let mut skipped = 0;
    for input in inputs {
        if !input.objects.is_empty() || !input.broken.is_empty() {
            return Ok(());
        }
        skipped += input.skipped;
    }
    let skipped = match skipped {
        0 => String::new(),
        files => format!(" (skipped {} that held none)", count(files, "file")),
    };
    anyhow::bail!("found no Kubernetes object to check{skipped}")
}

/// A mistyped name would otherwise act as `restricted-v2`.
fn ensure_known(name: &str, context: &Context, report: &Report) -> anyhow::Result<()> {
    let is_in_use = |verdict: &Verdict| {
        (verdict.kind == "SecurityContextConstraints" && verdict.name == name)
            || verdict.granted_sccs.iter().any(|used| *used.scc == *name)
    };
    ensure!(
        context.settings.sccs.iter().any(|scc| *scc.name == *name)
            || report.results.iter().any(is_in_use),
        "--require-scc: there is no SCC {}",
        quote(name)
    );
    Ok(())
}
