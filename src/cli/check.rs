//! `tenure check`.

use std::collections::BTreeSet;

use super::assumptions::{self, Context};
use super::{Status, verdicts};
use crate::model::{Mode, Strip};
use crate::report::{Report, Verdict};
use crate::sources::inputs::{self, Input};
use crate::text::list;

/// Say whether manifests would be admitted, with no cluster
#[derive(clap::Args)]
#[command(after_help = "\
Exits with 0 if all is admitted, 1 if something is denied, and 2 if it could not check.

Examples:
  tenure check manifests/
  helm template app ./chart | tenure check --stock -
  tenure check --format sarif deploy/ > tenure.sarif")]
#[group(id = "check")]
pub struct Arguments {
    #[command(flatten)]
    assumptions: assumptions::Arguments,
    /// The fields that Tenure strips: any of fsGroup,runAsUser,seLinuxOptions, or none
    #[arg(long, value_name = "LIST", conflicts_with = "stock")]
    strip: Option<Strip>,
    #[command(flatten)]
    report: super::printing::Arguments,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let context = arguments.assumptions.settle(arguments.strip)?;
    let files = inputs::read_files(
        &arguments.assumptions.paths,
        &arguments.assumptions.excluded()?,
    )?;
    let input = inputs::parse(
        &files,
        &context.settings,
        arguments.assumptions.default_namespace(),
    );
    let report = check(&context, &input)?;
    let status = arguments.report.print(&report);
    // The process is about to end, and freeing every tree would only delay that.
    std::mem::forget(report);
    std::mem::forget(input);
    status
}

pub fn check<'a>(context: &Context, input: &'a Input<'a>) -> anyhow::Result<Report<'a>> {
    ensure_something(input)?;
    let (mut offline, mut notes) = context.existing(input)?;
    let mut results = verdicts::judge(&input.objects, &mut offline);
    results.iter_mut().for_each(Verdict::hide_secrets);
    let namespaces: BTreeSet<&str> = input
        .objects
        .iter()
        .map(|read| read.namespace.as_str())
        .filter(|name| !name.is_empty())
        .collect();
    let unjudged: Vec<_> = namespaces
        .into_iter()
        .filter(|name| offline.facts.is_exempt(name) || offline.namespace(name).mode == Mode::Off)
        .collect();
    // OpenShift applies its SCCs in those too.
    if !unjudged.is_empty() && context.settings.profile.admits_pods() {
        notes.push(format!(
            "pods were not judged in these namespaces, which are exempt or off: {}",
            list(unjudged)
        ));
    }
    Ok(Report {
        results,
        broken: &input.broken,
        skipped: input.skipped,
        notes,
        namespaces: None,
    })
}

/// A failed `helm template |` must not pass.
pub fn ensure_something(input: &Input) -> anyhow::Result<()> {
    let skipped = match input.skipped {
        0 => String::new(),
        files => format!(
            " (skipped {} that held none; render charts first)",
            crate::text::count(files, "file")
        ),
    };
    anyhow::ensure!(
        !input.objects.is_empty() || !input.broken.is_empty(),
        "found no Kubernetes object to check{skipped}"
    );
    Ok(())
}
