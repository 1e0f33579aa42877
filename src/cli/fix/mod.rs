//! `tenure fix`.

mod atomic;
mod builds;
mod caution;
mod component;
mod diff;
mod flux;
mod in_place;
mod plan;
mod proof;
mod remains;
mod rendered;
mod root;
mod users;
mod values;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Status, assumptions, output, start, verdicts};
use crate::engine::Offline;
use crate::model::Strip;
use crate::report::{self, Report};
use crate::settings::Settings;
use crate::sources::inputs::{self, File};
use crate::sources::paths;
use crate::text::shell_word;
use crate::yaml::SourceFile;
use caution::{Caution, KnownNamespaces};
use plan::plan;

/// Remove the fsGroup, runAsUser and seLinuxOptions values that the SCC refuses
#[derive(clap::Args)]
#[command(after_help = "\
Where a container loses its last UID, runAsNonRoot: true is written. Kustomize patches are left alone,
and so are pods with persistent volumes, unless -n names their namespace or --cluster is given.
A field leaves a Kustomization's file only if every build of that file refuses it.
Exits with 0 if all is now admitted, 1 if something still fails or was left or if --diff has edits,
and 2 if it could not read or write.

Examples:
  tenure fix manifests/                         In place
  tenure fix --diff manifests/                  Only show the edits
  helm template app ./chart | tenure fix -      From standard input to standard output
  tenure fix ./chart --values-out ids.yaml      As a values file
  tenure fix prod/ --component-out ids/         As a Kustomize component")]
#[group(id = "fix")]
pub struct Arguments {
    #[command(flatten)]
    assumptions: assumptions::Arguments,
    /// The fields that may be removed
    #[arg(long, value_name = "LIST", default_value_t = Strip::ALL)]
    strip: Strip,
    #[command(flatten)]
    start: start::Arguments,
    /// Print the edits as a unified diff, and change nothing
    #[arg(long)]
    diff: bool,
    /// For a chart: write a values file that removes the fields; - is standard output
    #[arg(long, value_name = "FILE", conflicts_with_all = ["diff", "allow_empty"])]
    values_out: Option<PathBuf>,
    /// For a Kustomization: write a component that removes the fields
    #[arg(long, value_name = "DIR", conflicts_with_all = ["diff", "allow_empty", "values_out"])]
    component_out: Option<PathBuf>,
    /// Exit with 0 even if something still fails, and so leave the last word to the cluster
    #[arg(long)]
    exit_zero: bool,
    /// Accept input that holds no object, as Helm sends for a chart that renders none
    #[arg(long)]
    allow_empty: bool,
}

impl Arguments {
    fn only_path(&self) -> Option<&Path> {
        match self.assumptions.paths.as_slice() {
            [path] => Some(path),
            _ => None,
        }
    }

    fn known_namespaces(&self) -> KnownNamespaces<'_> {
        match &self.assumptions.namespace {
            _ if self.assumptions.cluster => KnownNamespaces::All,
            Some(name) => KnownNamespaces::Named(name),
            None => KnownNamespaces::None,
        }
    }
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    // What is left afterwards has to pass without any stripping.
    let context = arguments.assumptions.settle(Some(Strip::NONE))?;
    let status = if let Some(out) = &arguments.values_out {
        values::run(arguments, &context, out)?
    } else {
        ensure_no_chart(arguments, &context)?;
        match &arguments.component_out {
            Some(out) => component::run(arguments, &context, out)?,
            None => in_place::run(arguments, &context)?,
        }
    };
    Ok(match status {
        Status::Denied if arguments.exit_zero => Status::Admitted,
        status => status,
    })
}

fn ensure_no_chart(arguments: &Arguments, context: &assumptions::Context) -> anyhow::Result<()> {
    let mut named = arguments.assumptions.paths.iter();
    if let Some(chart) = named.find_map(|path| values::chart_at(path)) {
        let chart = paths::name(&chart);
        anyhow::bail!(
            "a chart is fixed through its values: tenure fix {} --values-out FILE",
            shell_word(&chart)
        );
    }
    anyhow::ensure!(
        context.release().values.is_empty(),
        "--values is for one chart, with --values-out"
    );
    Ok(())
}

fn print_report(report: &Report) -> Status {
    let mut stderr = std::io::stderr();
    // If standard error is closed, there is nowhere to say so.
    let _ = report::text(report, output::has_colour(&stderr), &mut stderr);
    report.status(false)
}

/// Reports on one text and fixes it, with no file or terminal. The fuzzer enters here.
pub fn check_and_fix(source: SourceFile, settings: Arc<Settings>) -> Option<String> {
    let files = [File {
        source,
        path: "-".into(),
        is_named: true,
    }];
    let input = inputs::parse(&files, &settings, "default");
    let mut offline = Offline::new(settings, jiff::Timestamp::now);
    let results = verdicts::judge(&input.objects, &mut offline);
    report::text(
        &Report {
            results,
            broken: input.broken.clone(),
            ..Report::default()
        },
        false,
        &mut std::io::sink(),
    )
    .ok()?;
    let caution = Caution::new(&files, Vec::new(), KnownNamespaces::All, None);
    let edited = plan(&files, &input, &offline, Strip::ALL, &caution, &|_| None)
        .pop()?
        .edited?;
    diff::unified("-", &files.first()?.source, &edited, &mut std::io::sink()).ok()?;
    Some(edited.source.text)
}
