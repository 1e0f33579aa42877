//! `tenure fix`.

mod atomic;
mod caution;
mod component;
mod diff;
mod plan;
mod proof;
mod rendered;
mod root;
mod users;
mod values;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;

use super::groups::{self, Extras, Group};
use super::{Status, assumptions, check, output, start, verdicts};
use crate::engine::Offline;
use crate::model::Strip;
use crate::report::{self, Report};
use crate::settings::Settings;
use crate::sources::inputs::{self, File};
use crate::sources::paths;
use crate::sources::repository::Repository;
use crate::text::{count, list, shell_word};
use crate::yaml::SourceFile;
use caution::{Caution, KnownNamespaces};
use plan::{Edited, Plan, plan};

/// Remove the fsGroup, runAsUser and seLinuxOptions values that the SCC refuses
#[derive(clap::Args)]
#[command(after_help = "\
Where a container loses its last UID, runAsNonRoot: true is written. Kustomize patches are left alone,
and so are pods with persistent volumes, unless -n names their namespace or --cluster is given.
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
            None => edit_files(arguments, &context)?,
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

fn edit_files(arguments: &Arguments, context: &assumptions::Context) -> anyhow::Result<Status> {
    let namespace = arguments.assumptions.default_namespace();
    let mut files =
        inputs::read_files(&arguments.assumptions.paths, &arguments.assumptions.walk()?)?;
    let (plans, is_whole, existing, notes, images) = {
        let input = inputs::parse(&files, &context.settings, namespace);
        if arguments.allow_empty && input.objects.is_empty() && input.broken.is_empty() {
            return pass_nothing_through(&files, arguments);
        }
        check::ensure_something([&input])?;
        let (existing, notes) = context.existing(&[&input])?;
        let images = arguments.start.read_images(&[&input], &existing);
        let caution = Caution::new(&files, arguments.known_namespaces(), images.as_ref());
        let plans = plan(
            &files,
            &input,
            &mut existing.clone(),
            arguments.strip,
            &caution,
        );
        (plans, input.broken.is_empty(), existing, notes, images)
    };
    if arguments.diff {
        print_diff(&files, &plans)?;
    }
    let changed = plans.iter().filter(|plan| plan.edited.is_some()).count();
    let removed = plans.iter().map(|plan| plan.removed).sum();
    let added = plans.iter().map(|plan| plan.added).sum();
    let mut left = Vec::new();
    for (file, plan) in files.iter_mut().zip(plans) {
        // Half of a stream must not be installed as if it were all of it.
        if !arguments.diff && (is_whole || file.source.name != "-") {
            save(
                file,
                plan.edited.as_ref().map(|edited| &*edited.source.text),
            )
            .with_context(|| format!("can't write {}", file.source.name))?;
        }
        left.extend(plan.left);
        if let Some(edited) = plan.edited {
            file.source = edited.source;
        }
    }

    let edited = [Group::plain(inputs::parse(
        &files,
        &context.settings,
        namespace,
    ))];
    let nothing_rendered = Repository::default();
    let mut report = groups::judge(
        &nothing_rendered,
        &edited,
        &existing,
        notes,
        Extras::after_fix(images.as_ref()),
    );
    // To say what was covered is for `check`. A post-renderer must let a HelmRelease through.
    report.coverage.take_if(|coverage| !coverage.lacks_images());
    let [Group { input, .. }] = &edited;
    for (index, left) in left {
        if let (Some(read), Some(verdict)) =
            (input.objects.get(index), report.results.get_mut(index))
        {
            let span = read.locator()(&left.pointer);
            verdict.findings.push(left.reported(None, span));
        }
    }
    let verb = if arguments.diff {
        "would remove"
    } else {
        "removed"
    };
    report.notes.push(format!(
        "{verb} {} from {}",
        count(removed, "field"),
        count(changed, "file")
    ));
    let charts = files.iter().filter_map(|file| values::chart_at(&file.path));
    let charts: Vec<String> = charts.map(|chart| chart.display().to_string()).collect();
    if !charts.is_empty() {
        report.notes.push(format!(
            "charts were neither judged nor fixed; give each to --values-out: {}",
            list(charts)
        ));
    }
    if added > 0 {
        let verb = if arguments.diff { "would set" } else { "set" };
        let fields = count(added, "field");
        report.notes.push(format!(
            "{verb} {fields} in their place, so that no pod gains root or loses a group"
        ));
    }
    Ok(match print_report(&report) {
        Status::Admitted if arguments.diff && changed > 0 => Status::Denied,
        status => status,
    })
}

fn print_diff(files: &[File], plans: &[Plan]) -> std::io::Result<()> {
    let edits: Vec<(&File, &Edited)> = (files.iter().zip(plans))
        .filter_map(|(file, plan)| Some((file, plan.edited.as_ref()?)))
        .collect();
    let top = diff::top_folder(edits.iter().map(|(file, _)| file.path.as_path()));
    let mut out = output::stream();
    for (file, edited) in edits {
        let name = diff::header_name(&file.path, top.as_deref());
        diff::unified(&name, &file.source, edited, &mut out)?;
    }
    out.flush()
}

fn print_report(report: &Report) -> Status {
    let mut stderr = std::io::stderr();
    // If standard error is closed, there is nowhere to say so.
    let _ = report::text(report, output::has_colour(&stderr), &mut stderr);
    report.status(false)
}

fn pass_nothing_through(files: &[File], arguments: &Arguments) -> anyhow::Result<Status> {
    // Helm takes blank output for a post-renderer's failure.
    if !arguments.diff && files.iter().any(|file| file.source.name == "-") {
        output::print(b"# no objects\n")?;
    }
    output::tell("note: found no Kubernetes object to fix");
    Ok(Status::Admitted)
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
    let caution = Caution::new(&files, KnownNamespaces::All, None);
    let edited = plan(&files, &input, &mut offline, Strip::ALL, &caution)
        .pop()?
        .edited?;
    diff::unified("-", &files.first()?.source, &edited, &mut std::io::sink()).ok()?;
    Some(edited.source.text)
}

/// Standard input goes to standard output, changed or not.
fn save(file: &File, text: Option<&str>) -> anyhow::Result<()> {
    if file.source.name == "-" {
        return Ok(output::print(&text.map_or_else(
            || file.source.original_bytes(),
            |text| file.source.encode(text),
        ))?);
    }
    match text {
        Some(text) => atomic::write(&paths::canonical(&file.path)?, &file.source.encode(text)),
        None => Ok(()),
    }
}
