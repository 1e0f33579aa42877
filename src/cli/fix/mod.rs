//! `tenure fix`.

mod caution;
mod diff;
mod plan;

use std::io::Write;
use std::sync::Arc;

use anyhow::Context;
use rayon::prelude::*;

use super::{Status, assumptions, check, output, verdicts};
use crate::engine::Offline;
use crate::model::{Finding, Strip};
use crate::object::field_name;
use crate::report::{self, Report, Reported};
use crate::rules::catalog;
use crate::settings::Settings;
use crate::sources::inputs::{self, File};
use crate::text::count;
use crate::yaml::SourceFile;
use caution::{Caution, KnownNamespaces, Left};
use plan::plan;

/// Remove the fsGroup, runAsUser and seLinuxOptions values that the SCC refuses
#[derive(clap::Args)]
#[command(after_help = "\
Where a container loses its last UID, runAsNonRoot: true is written. Kustomize patches are left alone,
and so are pods with persistent volumes, unless -n names their namespace or --cluster is given.
Exits with 0 if all is now admitted, 1 if something still fails or was left, and 2 if it could not
read or write.

Examples:
  tenure fix manifests/                         In place
  tenure fix --diff manifests/                  Only show the edits
  helm template app ./chart | tenure fix -      From standard input to standard output")]
#[group(id = "fix")]
pub struct Arguments {
    #[command(flatten)]
    assumptions: assumptions::Arguments,
    /// The fields that may be removed
    #[arg(long, value_name = "LIST", default_value_t = Strip::ALL)]
    strip: Strip,
    /// Print the edits as a unified diff, and change nothing
    #[arg(long)]
    diff: bool,
    /// Exit with 0 even if something still fails, and so leave the last word to the cluster
    #[arg(long)]
    exit_zero: bool,
    /// Accept input that holds no object, as Helm sends for a chart that renders none
    #[arg(long)]
    allow_empty: bool,
}

impl Arguments {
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
    let namespace = arguments.assumptions.default_namespace();
    let mut files =
        inputs::read_files(&arguments.assumptions.paths, &arguments.assumptions.walk()?)?;
    let (plans, is_whole) = {
        let input = inputs::parse(&files, &context.settings, namespace);
        if arguments.allow_empty && input.objects.is_empty() && input.broken.is_empty() {
            return pass_nothing_through(&files, arguments);
        }
        check::ensure_something([&input])?;
        let caution = Caution::new(&files, arguments.known_namespaces());
        (
            plan(
                &files,
                &input,
                &mut context.existing(&[&input])?.0,
                arguments.strip,
                &caution,
            ),
            input.broken.is_empty(),
        )
    };
    if arguments.diff {
        let diffs = files
            .par_iter()
            .zip(&plans)
            .filter_map(|(file, plan)| Some(diff::unified(&file.source, plan.text.as_ref()?)));
        for diff in diffs.collect::<Vec<_>>() {
            output::print(diff.as_bytes())?;
        }
    }
    let changed = plans.iter().filter(|plan| plan.text.is_some()).count();
    let removed = plans.iter().map(|plan| plan.removed).sum();
    let added = plans.iter().map(|plan| plan.added).sum();
    let mut left = Vec::new();
    for (file, plan) in files.iter_mut().zip(plans) {
        // Half of a stream must not be installed as if it were all of it.
        if !arguments.diff && (is_whole || file.source.name != "-") {
            save(file, plan.text.as_deref())
                .with_context(|| format!("can't write {}", file.source.name))?;
        }
        left.extend(plan.left);
        if let Some(text) = plan.text {
            file.source = SourceFile::new(&file.source.name, text);
        }
    }

    let input = inputs::parse(&files, &context.settings, namespace);
    let mut report = check::check(&context, &input)?;
    for (
        index,
        Left {
            pointer,
            reason,
            help,
        },
    ) in left
    {
        if let (Some(read), Some(verdict)) =
            (input.objects.get(index), report.results.get_mut(index))
        {
            let message = format!("{} was left as it is: {reason}", field_name(&pointer));
            let span = read.locator()(&pointer);
            verdict.findings.push(Reported {
                finding: Finding::error(catalog::UNSAFE_EDIT, pointer, message).help(help),
                file: None,
                span,
            });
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
    if added > 0 {
        let verb = if arguments.diff { "would set" } else { "set" };
        let fields = count(added, "field");
        report.notes.push(format!(
            "{verb} {fields} in their place, so that no pod gains root or loses a group"
        ));
    }
    let mut stderr = std::io::stderr();
    // If standard error is closed, there is nowhere to say so.
    let _ = report::text(&report, output::has_colour(&stderr), &mut stderr);
    Ok(match report.status(false) {
        Status::Denied if arguments.exit_zero => Status::Admitted,
        status => status,
    })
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
    let mut offline = Offline::new(settings);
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
    let caution = Caution::new(&files, KnownNamespaces::All);
    let text = plan(&files, &input, &mut offline, Strip::ALL, &caution)
        .pop()?
        .text?;
    diff::unified(&files.first()?.source, &text);
    Some(text)
}

/// Standard input goes to standard output, changed or not.
fn save(file: &File, text: Option<&str>) -> anyhow::Result<()> {
    if file.source.name == "-" {
        return Ok(output::print(&text.map_or_else(
            || file.source.original_bytes(),
            |text| file.source.encode(text),
        ))?);
    }
    text.map_or(Ok(()), |text| replace(file, text))
}

/// Atomically, through any symbolic link, and with the file's owner and permissions.
fn replace(file: &File, text: &str) -> anyhow::Result<()> {
    use std::os::unix::fs::MetadataExt;
    let path = file.path.canonicalize()?;
    let metadata = path.metadata()?;
    anyhow::ensure!(
        metadata.is_file(),
        "it is not a regular file; use - to read from a pipe"
    );
    let mut temporary = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    temporary.write_all(&file.source.encode(text))?;
    // Only root may give a file away, and only root would otherwise take it.
    let _ = std::os::unix::fs::fchown(
        temporary.as_file(),
        Some(metadata.uid()),
        Some(metadata.gid()),
    );
    temporary
        .as_file()
        .set_permissions(metadata.permissions())?;
    temporary.as_file().sync_data()?;
    temporary.persist(path)?;
    Ok(())
}
