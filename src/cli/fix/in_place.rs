//! `tenure fix PATH`, which edits the files themselves.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context as _;

use super::builds::{self, Builds};
use super::caution::Caution;
use super::plan::{Edited, Plan, plan};
use super::remains::{self, Facts, Unedited};
use super::{Arguments, atomic, diff, flux};
use crate::cli::assumptions::Context;
use crate::cli::{Status, check, groups, output, verdicts};
use crate::model::Strippable;
use crate::sources::chart_folders::ChartFolders;
use crate::sources::inputs::{self, File, Input};
use crate::sources::repository::{Parts, Repository, Root};
use crate::sources::{paths, walk};
use crate::text::count;

pub fn run(arguments: &Arguments, context: &Context) -> anyhow::Result<Status> {
    let named = &arguments.assumptions.paths;
    let mut files = inputs::read_files(named, &arguments.assumptions.walk()?)?;
    leave_out_charts(&mut files);
    let walked = walked(arguments);
    let mut repository = context.repository_at(&walked)?;

    let plain = std::mem::take(&mut repository.plain);
    let planned = plan_all(&files, &repository, &plain, arguments, context)?;
    repository.plain = plain;
    let Some((plans, facts)) = planned else {
        return pass_nothing_through(&files, arguments);
    };
    let mut notes = summary(&plans, arguments.diff);
    if arguments.diff {
        print_diff(&files, &plans)?;
    }
    let has_edits = plans.iter().any(|plan| plan.edited.is_some());
    let is_whole = !plans.iter().any(|plan| plan.is_broken);
    let mut edited_paths = HashSet::new();
    let mut unedited = Vec::new();
    for (file, plan) in files.iter_mut().zip(plans) {
        // Half of a stream must not be installed as if it were all of it.
        if !arguments.diff && (is_whole || file.source.name != "-") {
            let text = plan.edited.as_ref().map(|edited| &*edited.source.text);
            save(file, text).with_context(|| format!("can't write {}", file.source.name))?;
        }
        if let Some(edited) = plan.edited {
            file.source = edited.source;
            edited_paths.extend(paths::canonical(&file.path));
        }
        unedited.extend(Unedited::of(file, plan.left, plan.explained));
    }

    let is_outdated = |root: &Root| match &root.parts {
        Parts::Bases(files) => files.iter().any(|file| edited_paths.contains(file)),
        Parts::Templates(_) => false,
    };
    let outdated = repository.roots.extract_if(.., |root| is_outdated(root));
    let outdated = outdated.count();
    if outdated > 0 && arguments.diff {
        let builds = count(outdated, "Kustomization");
        notes.push(format!(
            "{builds} can be judged only once these edits are made"
        ));
    } else if outdated > 0 {
        repository = context.repository_at(&walked)?;
    }
    put_in(files, &mut repository);
    let status = remains::report(&repository, &unedited, facts, notes, arguments, context);
    Ok(match status {
        Status::Admitted if arguments.diff && has_edits => Status::Denied,
        status => status,
    })
}

/// The paths that may hold charts and Kustomizations. Any other may be a pipe, which can be read only once.
fn walked(arguments: &Arguments) -> Vec<PathBuf> {
    let is_walked = |path: &&PathBuf| path.is_dir() || walk::is_kustomization_file(path);
    let named = arguments.assumptions.paths.iter();
    named.filter(is_walked).cloned().collect()
}

/// A chart is never edited, even where its templates are plain YAML.
fn leave_out_charts(files: &mut Vec<File>) {
    let folders = ChartFolders::among(files.iter().map(|file| &file.path));
    files.retain(|file| file.is_named || !folders.hold(&file.path));
}

/// One plan for each file. `None` if the input is empty, and may be. `plain` was taken out of `repository`.
fn plan_all(
    files: &[File],
    repository: &Repository,
    plain: &[File],
    arguments: &Arguments,
    context: &Context,
) -> anyhow::Result<Option<(Vec<Plan>, Facts)>> {
    let parse = |files| inputs::parse(files, &context.settings, context.namespace());
    let input = parse(files);
    if repository.roots.is_empty() {
        if arguments.allow_empty && input.objects.is_empty() && input.broken.is_empty() {
            return Ok(None);
        }
        check::ensure_something([&input])?;
    }
    // The others are parsed already. These lie behind a link, and are only reported on.
    let names: HashSet<&str> = files.iter().map(|file| &*file.source.name).collect();
    let linked = plain
        .iter()
        .filter(|file| !names.contains(&*file.source.name));
    let linked: Vec<Input> = linked.map(std::slice::from_ref).map(parse).collect();

    let with_ids = canonical_paths_with_ids(files);
    let to_edit: Vec<&Path> = with_ids.values().map(PathBuf::as_path).collect();
    let flux_files = Vec::from_iter(flux::files(files, &to_edit));
    let to_edit = HashSet::from_iter(to_edit);
    let outside = builds::outside(
        &to_edit,
        &flux_files,
        repository,
        &walked(arguments),
        context,
    )?;
    let (own_groups, _) = groups::parse(repository, context);
    let (outside_groups, _) = groups::parse(&outside, context);
    let rendered = own_groups.iter().chain(&outside_groups);
    let all_inputs: Vec<&Input> = (rendered.map(|group| &group.input))
        .chain(&linked)
        .chain([&input])
        .collect();
    let (existing, notes) = context.existing(&all_inputs)?;
    let images = arguments.start.read_images(&all_inputs, &existing);

    let mut offline = existing.clone();
    verdicts::learn(&input.objects, &mut offline);
    let repositories = [(repository, &*own_groups), (&outside, &*outside_groups)];
    let builds = Builds::new(&repositories, &existing, offline.clone());
    let caution = Caution::new(
        files,
        flux_files,
        arguments.known_namespaces(),
        images.as_ref(),
    );
    let need = |read: &inputs::Read| {
        let path = with_ids.get(&*read.file.name)?;
        builds.need(path, read, arguments.strip, &caution)
    };
    let plans = plan(files, &input, &offline, arguments.strip, &caution, &need);
    let facts = Facts {
        existing,
        notes,
        images,
    };
    Ok(Some((plans, facts)))
}

/// The files that may have something to edit, by their names. Only those pay for a search for builds.
fn canonical_paths_with_ids(files: &[File]) -> HashMap<&str, PathBuf> {
    let has_ids = |file: &&File| {
        let mut fields = Strippable::ALL.into_iter().map(Strippable::field);
        file.path != Path::new("-") && fields.any(|field| file.source.text.contains(field))
    };
    let with_ids = files.iter().filter(has_ids);
    with_ids
        .filter_map(|file| Some((&*file.source.name, paths::canonical(&file.path).ok()?)))
        .collect()
}

/// Makes the repository what `check` would read once the edits are made.
fn put_in(files: Vec<File>, repository: &mut Repository) {
    let (named, found): (Vec<File>, Vec<File>) = files.into_iter().partition(|file| file.is_named);
    let mut found: HashMap<PathBuf, _> = (found.into_iter())
        .map(|file| (file.path, file.source))
        .collect();
    for file in &mut repository.plain {
        if let Some(source) = found.remove(&file.path) {
            file.source = source;
        }
    }
    let is_plain = |file: &File| !walk::is_kustomization_file(&file.path);
    repository.plain.extend(named.into_iter().filter(is_plain));
}

fn summary(plans: &[Plan], is_diff: bool) -> Vec<String> {
    let (remove, set) = if is_diff {
        ("would remove", "would set")
    } else {
        ("removed", "set")
    };
    let changed = plans.iter().filter(|plan| plan.edited.is_some()).count();
    let removed = count(plans.iter().map(|plan| plan.removed).sum(), "field");
    let mut notes = vec![format!(
        "{remove} {removed} from {}",
        count(changed, "file")
    )];
    let added = plans.iter().map(|plan| plan.added).sum();
    if added > 0 {
        let fields = count(added, "field");
        notes.push(format!(
            "{set} {fields} in their place, so that no pod gains root or loses a group"
        ));
    }
    notes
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

fn pass_nothing_through(files: &[File], arguments: &Arguments) -> anyhow::Result<Status> {
    // Helm takes blank output for a post-renderer's failure.
    if !arguments.diff && files.iter().any(|file| file.source.name == "-") {
        output::print(b"# no objects\n")?;
    }
    output::tell("note: found no Kubernetes object to fix");
    Ok(Status::Admitted)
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
