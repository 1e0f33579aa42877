//! `tenure fix KUSTOMIZATION --component-out DIR`.

mod text;
mod trial;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow, ensure};
use serde_json::Value;

use super::Arguments;
use super::proof::Original;
use super::rendered::Reader;
use super::root::{self, Outcome, Root};
use crate::cli::Status;
use crate::cli::assumptions::Context;
use crate::object::json::text as text_at;
use crate::sources::{paths, read_file, walk};
use crate::text::count;
use crate::yaml::emit::word;
use crate::yaml::{self, SourceFile};
use text::{Renaming, Style};

const FILE_NAME: &str = "kustomization.yaml";

/// A component that was built with the overlay, and made all the repairs and no other change.
struct Component {
    text: String,
    usage: String,
    render: SourceFile,
}

struct Overlay<'a> {
    file: &'a Path,
    /// Canonical.
    folder: PathBuf,
    original: &'a Original,
    reader: &'a Reader<'a>,
}

pub fn run(arguments: &Arguments, context: &Context, out: &Path) -> anyhow::Result<Status> {
    let file = arguments.only_path().and_then(kustomization_at);
    let file = file.context("--component-out takes one folder with a kustomization.yaml")?;
    let folder = paths::canonical(&std::path::absolute(&file)?.with_file_name(""))?;
    let destination = root::resolve(out)?;
    ensure!(
        !folder.starts_with(&destination),
        "--component-out {} holds the Kustomization itself; name a new folder",
        out.display()
    );
    let (root, objects) = Root::open(file.clone(), arguments, context)?;
    let original = Original::new(objects, &[]);
    let mut outcome = Outcome {
        render: None,
        left: Vec::new(),
        notes: Vec::new(),
    };
    let removed = original.refused().count();
    if removed == 0 {
        let note = "wrote no component, as there is no field that it may remove";
        outcome.notes.push(note.to_owned());
        return Ok(root.report(original, outcome));
    }

    let overlay = Overlay {
        file: &file,
        folder,
        original: &original,
        reader: &root.reader,
    };
    let component = overlay
        .component_inside(&destination, Style::Plain)
        .or_else(|_| overlay.component_inside(&destination, Style::Repeatable))
        .or_else(|_| overlay.component_above(&destination, Style::Plain))
        .or_else(|_| overlay.component_above(&destination, Style::Repeatable))
        .map_err(|cause| match text::unlike_copies(&original.objects) {
            Some(copies) => anyhow!(
                "found no component that makes only the repairs: {copies} seem to be copies of one base \
                 that need different edits, and Kustomize gives the first one's patch to both; \
                 put each copy in an overlay of its own, and run this on that"
            ),
            None => cause.context("found no component that makes only the repairs"),
        })?;
    // One that is there may be in use, and then this build has shown none of the fields it removes.
    match walk::kustomization_in(&destination) {
        Some(old) => ensure!(
            read_file(&old)?.text == component.text,
            "--component-out {} has a kustomization already; remove it, or name a new folder",
            out.display()
        ),
        None => root::save(&destination.join(FILE_NAME), &component.text)?,
    }
    outcome.render = Some(component.render);
    outcome.notes = vec![
        format!(
            "wrote a component to {} that removes {}",
            out.display(),
            count(removed, "field")
        ),
        format!("to use it, {}", component.usage),
    ];
    Ok(root.report(original, outcome))
}

fn kustomization_at(path: &Path) -> Option<PathBuf> {
    if walk::is_kustomization_file(path) {
        Some(path.to_owned())
    } else {
        walk::kustomization_in(path)
    }
}

impl Overlay<'_> {
    /// For the overlay's own `components`. They apply before its patches, which may undo the repairs.
    fn component_inside(&self, destination: &Path, style: Style) -> anyhow::Result<Component> {
        let source = read_file(self.file)?;
        let documents = yaml::split(&source.text).unwrap_or_default();
        let mut parsed = documents.into_iter().filter_map(|part| part.parse().ok());
        let kustomization = parsed.find(|parsed| !parsed.root.is_null());
        let kustomization: Value = serde_json::to_value(kustomization.map(|parsed| parsed.root))?;
        let renaming = Renaming {
            prefix: text_at(&kustomization, "/namePrefix").unwrap_or_default(),
            suffix: text_at(&kustomization, "/nameSuffix").unwrap_or_default(),
        };
        let usage = format!(
            "add {} as the last of the components in {}",
            word(&trial::relative(destination, &self.folder)?),
            paths::name(self.file)
        );
        let text = text::write(&self.original.objects, &renaming, style, &usage);
        let render = trial::inside(&self.folder, &kustomization, &text)?;
        self.prove(text, usage, render)
    }

    /// For a new kustomization on top of the overlay, where the component has the last word.
    fn component_above(&self, destination: &Path, style: Style) -> anyhow::Result<Component> {
        // Any name will do that is not on the way to the component.
        let beside = self.folder.with_file_name("\0");
        let usage = format!(
            "deploy a new folder beside {} with this kustomization.yaml, as the component doesn't work from inside the overlay: {{resources: [{}], components: [{}]}}",
            paths::name(&walk::from_here(&self.folder)),
            word(&trial::relative(&self.folder, &beside)?),
            word(&trial::relative(destination, &beside)?),
        );
        let text = text::write(&self.original.objects, &Renaming::default(), style, &usage);
        let render = trial::above(&self.folder, &text)?;
        self.prove(text, usage, render)
    }

    fn prove(
        &self,
        text: String,
        usage: String,
        mut render: SourceFile,
    ) -> anyhow::Result<Component> {
        // The report names a render's root, which must not be the temporary folder.
        render.name = paths::name(walk::folder_of(self.file));
        let objects = self.reader.read(&render)?;
        let remaining = self.original.compare(&objects)?;
        ensure!(remaining.is_empty(), "a refused field would remain");
        for (old, new) in self.original.objects.iter().zip(&objects) {
            let mut additions = old.repair.iter().flat_map(|repair| &repair.additions);
            ensure!(
                additions.all(|addition| new
                    .value
                    .pointer(&addition.pointer)
                    .is_some_and(|now| { Some(now) != old.value.pointer(&addition.pointer) })),
                "a patch would undo what stands in for a removed field"
            );
        }
        Ok(Component {
            text,
            usage,
            render,
        })
    }
}
