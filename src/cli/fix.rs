//! `tenure fix`.

use std::io::Write;
use std::sync::Arc;

use anyhow::Context;

use super::inputs::{self, File, Input, Read};
use super::report::Reported;
use super::{Status, assumptions, check, output, verdicts};
use crate::config::{Config, Mode, Strip};
use crate::facts::{Facts, Offline, Origin};
use crate::manifests::edit::{self, Unsafe};
use crate::manifests::{self, SourceFile};
use crate::policy::{Finding, catalog, field_name, readiness};
use crate::text::{count, printable};

/// Remove the fsGroup, runAsUser and seLinuxOptions values that the SCC refuses
#[derive(clap::Args)]
#[command(after_help = "\
Every other byte stays. Exits with 0 if all is now admitted, 1 if something still fails, and 2 if
it could not read or write.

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
}

/// The edits to one run's files.
#[derive(Default)]
struct Plan {
    /// For each file, its new text if that differs.
    texts: Vec<Option<String>>,
    removed: usize,
    /// By the object's index, which the edits don't change.
    refusals: Vec<(usize, Unsafe)>,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    // What is left afterwards has to pass without any stripping.
    let (setting, namespace) =
        (arguments.assumptions.settle(Some(Strip::NONE))?, &arguments.assumptions.namespace);
    let mut files =
        inputs::read_files(&arguments.assumptions.paths, &arguments.assumptions.excluded()?)?;
    let (plan, is_whole) = {
        let input = inputs::parse(&files, &setting.config, namespace);
        check::ensure_something(&input)?;
        (
            plan(&files, &input, &mut setting.existing(&input)?.0, arguments.strip),
            input.broken.is_empty(),
        )
    };
    let changed = plan.texts.iter().flatten().count();
    for (file, text) in files.iter_mut().zip(plan.texts) {
        let is_input = file.source.name == "-";
        match &text {
            Some(text) if arguments.diff => output::print(diff(&file.source, text).as_bytes())?,
            Some(text) if !is_input => {
                replace(file, text).with_context(|| format!("can't write {}", file.source.name))?
            }
            // Half of a stream must not be installed as if it were all of it.
            _ if is_input && is_whole && !arguments.diff => {
                output::print(&text.as_ref().map_or_else(
                    || file.source.original_bytes(),
                    |text| file.source.encode(text),
                ))?;
            }
            _ => {}
        }
        if let Some(text) = text {
            file.source = SourceFile::new(&file.source.name, text);
        }
    }

    let input = inputs::parse(&files, &setting.config, namespace);
    let mut report = check::check(&setting, &input)?;
    for (index, Unsafe { pointer, reason }) in plan.refusals {
        if let (Some(read), Some(verdict)) =
            (input.objects.get(index), report.results.get_mut(index))
        {
            let message = format!("{} was left as it is: {reason}", field_name(&pointer));
            let span = read.manifest.node.locate(&pointer);
            verdict.findings.push(Reported {
                finding: Finding::error(catalog::UNSAFE_EDIT, pointer, message)
                    .help("edit it by hand"),
                span,
            });
        }
    }
    let verb = if arguments.diff { "would remove" } else { "removed" };
    report.notes.push(format!(
        "{verb} {} from {}",
        count(plan.removed, "field"),
        count(changed, "file")
    ));
    output::print_aside(&super::report::text(&report, output::has_colour(&std::io::stderr())));
    Ok(match report.status(false) {
        Status::Denied if arguments.exit_zero => Status::Admitted,
        status => status,
    })
}

/// Fixes one text under the default settings. For tests and fuzzing, which need no files.
pub fn fix_text(source: SourceFile, config: Arc<Config>) -> Option<String> {
    let files = [File { source, path: "-".into(), is_named: true }];
    let input = inputs::parse(&files, &config, "default");
    let mut offline = Offline::new(Facts::new(config, Origin::Files.into()));
    verdicts::judge(&input.objects, &mut offline);
    plan(&files, &input, &mut offline, Strip::ALL).texts.pop().flatten()
}

fn plan(files: &[File], input: &Input, offline: &mut Offline, strip: Strip) -> Plan {
    verdicts::learn(&input.objects, offline);
    let refused = |read: &Read| {
        let namespace = offline.namespace(&read.namespace);
        let is_judged = !offline.facts.is_exempt(&read.namespace) && namespace.mode != Mode::Off;
        let fields = || {
            read.view(&read.json, |item| {
                readiness::refused_fields(item, &namespace, &offline.facts, strip)
            })
        };
        is_judged.then(fields).and_then(Result::ok).unwrap_or_default()
    };
    let targets: Vec<Target> = input
        .objects
        .iter()
        .enumerate()
        .map(|(index, read)| Target { index, read, fields: refused(read) })
        .collect();
    let mut by_file =
        targets.chunk_by(|one, other| std::ptr::eq(one.read.file, other.read.file)).peekable();
    let mut plan = Plan::default();
    for File { source, .. } in files {
        let own = by_file
            .next_if(|targets| targets.iter().any(|target| std::ptr::eq(target.read.file, source)))
            .unwrap_or_default();
        let is_whole = !input.broken.iter().any(|broken| std::ptr::eq(broken.file, source));
        let documents = own
            .chunk_by(|one, other| one.read.document.start == other.read.document.start)
            .filter(|_| is_whole);
        let ranges: Vec<_> = documents.flat_map(|targets| plan.document(source, targets)).collect();
        plan.texts
            .push((!ranges.is_empty()).then(|| edit::apply(source, 0..source.text.len(), ranges)));
    }
    plan
}

/// An object, and the JSON pointers of the fields that it should lose.
struct Target<'a> {
    index: usize,
    read: &'a Read<'a>,
    fields: Vec<String>,
}

impl Plan {
    /// The bytes to delete from one document, once reading the result has shown them to be right.
    fn document(&mut self, file: &SourceFile, targets: &[Target]) -> Vec<std::ops::Range<usize>> {
        let Some(document) = targets
            .iter()
            .find(|target| !target.fields.is_empty())
            .map(|target| target.read.document)
        else {
            return Vec::new();
        };
        let Ok(parsed) = document.parse() else { return Vec::new() };
        let before = manifests::objects(parsed.root).unwrap_or_default();
        let (mut ranges, mut removed) = (Vec::new(), Vec::new());
        for (target, manifest) in targets.iter().zip(&before) {
            match edit::deletions(file, &manifest.node, &parsed.shared_anchors, &target.fields) {
                Ok(deletions) => {
                    ranges.extend(deletions);
                    removed.push(target.fields.as_slice());
                }
                Err(refusal) => {
                    self.refusals.push((target.index, refusal));
                    removed.push(&[]);
                }
            }
        }
        let text =
            edit::apply(file, document.start..document.start + document.text.len(), ranges.clone());
        let after = document
            .with_text(&text)
            .parse()
            .and_then(|parsed| manifests::objects(parsed.root))
            .unwrap_or_default();
        let is_exact =
            after.len() == before.len()
                && before.iter().zip(&after).zip(&removed).all(|((before, after), fields)| {
                    edit::is_exact(&before.node, &after.node, fields)
                });
        let reason = match (is_exact, file.is_lossy()) {
            (true, false) => {
                self.removed += removed.iter().map(|fields| fields.len()).sum::<usize>();
                return ranges;
            }
            (_, true) => {
                "the file is not valid UTF-8 or UTF-16, so saving it would change other bytes"
            }
            _ => "removing it would change what else the document says, as a duplicate key does",
        };
        let left = targets
            .iter()
            .zip(removed)
            .filter_map(|(target, fields)| Some((target.index, fields.first()?.clone())));
        self.refusals.extend(left.map(|(index, pointer)| (index, Unsafe { pointer, reason })));
        Vec::new()
    }
}

fn diff(file: &SourceFile, text: &str) -> String {
    let name = printable(&file.name);
    similar::TextDiff::from_lines(file.text.as_str(), text)
        .unified_diff()
        .header(&name, &name)
        .to_string()
}

/// Atomically, through any symbolic link, and with the file's owner and permissions.
fn replace(file: &File, text: &str) -> anyhow::Result<()> {
    use std::os::unix::fs::MetadataExt;
    let path = file.path.canonicalize()?;
    let metadata = path.metadata()?;
    anyhow::ensure!(metadata.is_file(), "it is not a regular file; use - to read from a pipe");
    let mut temporary = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    temporary.write_all(&file.source.encode(text))?;
    // Only root may give a file away, and only root would otherwise take it.
    let _ =
        std::os::unix::fs::fchown(temporary.as_file(), Some(metadata.uid()), Some(metadata.gid()));
    temporary.as_file().set_permissions(metadata.permissions())?;
    temporary.as_file().sync_data()?;
    temporary.persist(path)?;
    Ok(())
}
