//! `tenure fix CHART --values-out FILE`.

mod search;
mod secrecy;
mod switches;
mod text;
mod tree;

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, ensure};

use super::Arguments;
use super::proof::Original;
use super::rendered::{Object, Reader};
use super::root::{self, Outcome, Root};
use crate::cli::assumptions::Context;
use crate::cli::{Status, output};
use crate::sources::chart::CHART_FILE;
use crate::sources::render::{self, Release};
use crate::sources::walk;
use crate::text::{count, list};
use crate::yaml::SourceFile;
use search::Search;
use tree::{Settings, Tree};

/// A chart that can be rendered with more values.
struct Chart<'a> {
    path: &'a Path,
    release: Release,
    values: Tree,
    reader: &'a Reader<'a>,
}

impl Chart<'_> {
    fn file_with(&self, settings: &Settings, offers: &Settings) -> String {
        text::write(&self.values.with_whole_lists(settings), offers)
    }

    fn render(&self, values_file: &str) -> anyhow::Result<SourceFile> {
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(values_file.as_bytes())?;
        let mut release = self.release.clone();
        release.values.push(file.path().to_owned());
        Ok(render::chart(self.path, &release)?)
    }

    fn objects(&self, settings: &Settings) -> anyhow::Result<Vec<Object>> {
        let file = self.file_with(settings, &Settings::new());
        self.reader.read(&self.render(&file)?)
    }
}

/// The folder or the archive, if `path` names a chart.
pub fn chart_at(path: &Path) -> Option<PathBuf> {
    if path.ends_with(CHART_FILE) {
        return Some(walk::folder_of(path).to_owned());
    }
    let is_chart = path.join(CHART_FILE).is_file() || (path.is_file() && walk::is_archive(path));
    is_chart.then(|| path.to_owned())
}

pub fn run(arguments: &Arguments, context: &Context, out: &Path) -> anyhow::Result<Status> {
    let path = arguments.only_path().and_then(chart_at);
    let path =
        path.context("--values-out takes one chart: a folder with a Chart.yaml, or a .tgz")?;
    let release = context.release();
    let destination = if out == Path::new("-") {
        None
    } else {
        Some(destination(out, &path, &release.values)?)
    };
    let file = if path.is_dir() {
        path.join(CHART_FILE)
    } else {
        path.clone()
    };
    let (root, objects) = Root::open(file, arguments, context)?;
    let chart = Chart {
        path: &path,
        values: Tree::read(&path, &release.values)?,
        release,
        reader: &root.reader,
    };
    let original = Original::new(objects, &chart.objects(&Settings::new())?);
    let search = Search::run(&chart, &original);
    let render = chart.render(&chart.file_with(&search.settings, &Settings::new()))?;
    let objects = root.reader.read(&render)?;
    let remaining = original.compare(&objects);
    let remaining = remaining.context("the chart doesn't render the same way twice")?;
    let offers = switches::offers(&chart, &search.settings, &objects);
    let text = chart.file_with(&search.settings, &offers);
    if !chart.release.values.is_empty() {
        let whole = chart.values.with_whole_lists(&search.settings);
        if let Some(key) = secrecy::list_with_secret(&whole, &objects) {
            anyhow::bail!(
                "the file would have to copy the list {key}, which holds a Secret's value; remove the IDs from that list yourself"
            );
        }
    }
    match destination {
        Some(destination) => {
            ensure_nothing_is_lost(&destination, &text)?;
            root::save(&destination, &text)?;
        }
        None => output::print(text.as_bytes())?,
    }

    let mut notes = vec![format!(
        "wrote {} to {}, and the chart renders without {}",
        count(search.settings.len(), "value"),
        out.display(),
        count(
            original.refused().count() - remaining.len(),
            "refused field"
        ),
    )];
    notes.extend(search.note_on_groups(&objects));
    if !offers.is_empty() {
        let keys = list(offers.keys().map(|key| key.join(".")));
        notes.push(format!("to turn off what still fails, uncomment {keys}"));
    }
    let outcome = Outcome {
        render: Some(render),
        left: search.left(),
        notes,
    };
    Ok(root.report(original, outcome))
}

/// Where to write, if that harms no input and nothing that a person wrote.
fn destination(out: &Path, chart: &Path, values_files: &[PathBuf]) -> anyhow::Result<PathBuf> {
    let name = out.display();
    let destination = root::resolve(out)?;
    let parts = ["values.yaml", "templates", "charts", "crds"].map(|part| chart.join(part));
    for input in parts.iter().chain(values_files) {
        ensure!(
            !destination.starts_with(root::resolve(input)?),
            "--values-out {name} is an input of the chart; name another file"
        );
    }
    let is_replaceable = |old: Vec<u8>| old.is_empty() || old.starts_with(text::HEADER.as_bytes());
    ensure!(
        !destination.exists()
            || (destination.is_file() && std::fs::read(&destination).is_ok_and(is_replaceable)),
        "--values-out {name} exists, and tenure fix didn't write it; name another file"
    );
    Ok(destination)
}

/// The user owns the file, and may have edited it since an earlier run wrote it.
fn ensure_nothing_is_lost(destination: &Path, new: &str) -> anyhow::Result<()> {
    if !destination.exists() {
        return Ok(());
    }
    let old = crate::sources::read_file(destination)?;
    let kept: HashSet<&str> = new.lines().collect();
    match old.text.lines().position(|line| !kept.contains(line)) {
        Some(index) => anyhow::bail!(
            "writing {} again would lose its line {}; delete it first, or name another file",
            old.name,
            index + 1
        ),
        None => Ok(()),
    }
}
