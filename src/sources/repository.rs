//! Sorts a command's paths into charts, Kustomizations and plain files, and renders the first two.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::chart::{self, CHART_FILE};
use super::chart_folders::{ChartFolders, take_charts, without_values};
use super::flux::Followed;
use super::inputs::{self, File};
use super::kustomize::{Graph, syntax};
use super::layers::Layers;
use super::paths::{self, canonical};
use super::render::{self, Release};
use super::templates::{Idle, Templates};
use super::walk::{self, Found, Listing, Walk, folder_of};
use crate::yaml::SourceFile;

/// All that one run of `check` reads.
#[derive(Default)]
pub struct Repository {
    /// The manifests that are part of no chart or Kustomization. They are judged together.
    pub plain: Vec<File>,
    /// Each is judged alone, as it is deployed alone.
    pub roots: Vec<Root>,
    /// The files that the Kustomizations are built from, by canonical path.
    pub bases: BTreeMap<PathBuf, SourceFile>,
    /// The kustomization files themselves.
    pub(super) layers: Layers,
    /// The files of components that no Kustomization here uses.
    pub unbuilt: Vec<SourceFile>,
    /// Links that lead nowhere, each as an empty file.
    pub dangling: Vec<SourceFile>,
    /// What a `.gitignore` matches though it may be tracked, each as an empty file.
    pub ignored: Vec<SourceFile>,
    /// Templates and programs that make manifests, other than a chart's.
    pub generators: Vec<SourceFile>,
    /// Every kustomization file, by its canonical folder.
    pub kustomizations: BTreeMap<PathBuf, PathBuf>,
    /// Empty until [`super::flux::follow`] has run.
    pub flux: Followed,
}

/// A chart, or a Kustomization that no other one uses.
pub struct Root {
    /// The folder or the archive.
    pub path: PathBuf,
    /// The `Chart.yaml`, the archive or the kustomization file, for what has no better place.
    pub marker: SourceFile,
    pub parts: Parts,
    pub rendered: Result<File, render::Error>,
}

/// What a root is made from.
pub enum Parts {
    Templates(Templates),
    /// Keys of [`Repository::bases`], from the overlay down.
    Bases(Vec<PathBuf>),
}

impl Repository {
    pub fn read(paths: &[PathBuf], walk: &Walk, release: &Release) -> anyhow::Result<Self> {
        let listing = walk.find(paths)?;
        let mut ignored = ignored_manifests(&listing);
        let mut generators: Vec<SourceFile> = (listing.generators.par_iter())
            .filter(|path| !path.ancestors().any(walk::is_chart))
            .map(|path| read_or_empty(path))
            .collect();
        let (dangling, found): (Vec<Found>, Vec<Found>) = listing
            .found
            .into_iter()
            .partition(|found| found.is_dangling);
        let found = without_values(found, &release.values);
        let (charts, found) = take_charts(found, paths);
        let (kustomizations, mut found) = take_kustomizations(found);

        let graph = Graph::of(kustomizations.keys().cloned());
        let folders: Vec<&Path> = kustomizations.keys().map(PathBuf::as_path).collect();
        let overlays: Vec<(&PathBuf, Vec<PathBuf>)> = graph
            .roots(&folders)
            .into_iter()
            .filter_map(|folder| Some((kustomizations.get(folder)?, graph.files_of(folder))))
            .collect();
        let built: BTreeSet<&PathBuf> = overlays.iter().flat_map(|(_, files)| files).collect();
        let used: HashSet<&PathBuf> = graph.all_files().collect();
        let data: HashSet<&PathBuf> = graph.data_files().collect();
        let mut unbuilt = Vec::new();
        if !used.is_empty() || !data.is_empty() {
            found.retain(|file| match canonical(&file.path) {
                Ok(path) if !file.is_named && used.contains(&path) => {
                    if !built.contains(&path) {
                        unbuilt.push(read_or_empty(&file.path));
                    }
                    false
                }
                Ok(path) => file.is_named || !data.contains(&path),
                Err(_) => true,
            });
            let is_data = |file: &SourceFile| {
                canonical(Path::new(&file.name)).is_ok_and(|path| data.contains(&path))
            };
            generators.retain(|file| !is_data(file));
            ignored.retain(|file| !is_data(file));
        }
        // Any that is left holds objects, and must not be skipped for its name.
        for file in &mut found {
            file.is_named |= walk::is_kustomization_file(&file.path);
        }
        let bases = built
            .into_par_iter()
            .map(|path| (path.clone(), read_or_empty(&walk::from_here(path))))
            .collect();

        let of_charts = charts.par_iter().map(|path| Root::chart(path, release));
        let of_overlays = overlays
            .into_par_iter()
            .map(|(file, parts)| Root::kustomization(file, parts));
        let mut roots: Vec<Root> = of_charts.chain(of_overlays).with_max_len(1).collect();
        roots.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(Self {
            plain: inputs::read_found(found)?,
            layers: Layers::read(kustomizations.keys().cloned().collect()),
            roots,
            bases,
            unbuilt,
            dangling: dangling.iter().map(|link| empty(&link.path)).collect(),
            ignored,
            generators,
            kustomizations,
            flux: Followed::default(),
        })
    }

    /// The templates and bases that only roots that failed to render are made from.
    pub fn unrendered(&self) -> Vec<&SourceFile> {
        let mut files = Vec::new();
        let mut bases: BTreeMap<&PathBuf, &SourceFile> = self.bases.iter().collect();
        for root in &self.roots {
            match (&root.parts, &root.rendered) {
                (Parts::Templates(templates), Err(_)) => {
                    files.extend(templates.files());
                }
                (Parts::Bases(paths), Ok(_)) => {
                    for path in paths {
                        bases.remove(path);
                    }
                }
                _ => {}
            }
        }
        files.extend(bases.into_values());
        files
    }

    pub fn has_chart(&self) -> bool {
        let is_chart = |root: &Root| matches!(root.parts, Parts::Templates(_));
        self.roots.iter().any(is_chart)
    }
}

impl Root {
    /// A chart's templates that left a pod out, as when a value turns it off.
    pub fn idle_templates(&self) -> Idle<'_> {
        match (&self.parts, &self.rendered) {
            (Parts::Templates(templates), Ok(rendered)) => templates.idle(&rendered.source.text),
            _ => Idle::default(),
        }
    }

    fn chart(path: &Path, release: &Release) -> Self {
        Self {
            path: path.to_owned(),
            marker: if path.is_dir() {
                read_or_empty(&path.join(CHART_FILE))
            } else {
                empty(path)
            },
            parts: Parts::Templates(Templates::read(path)),
            rendered: render::chart(path, release).map(|source| File::named(source, path)),
        }
    }

    fn kustomization(file: &Path, bases: Vec<PathBuf>) -> Self {
        let folder = folder_of(file);
        Self {
            path: folder.to_owned(),
            // Its generators may hold a Secret's values, so no report gets to quote it.
            marker: empty(file),
            parts: Parts::Bases(bases),
            rendered: render::kustomization(folder).map(|source| File::named(source, folder)),
        }
    }
}

/// Those of the ignored files that a check would have judged.
fn ignored_manifests(listing: &Listing) -> Vec<SourceFile> {
    // The user may have named one too.
    let named = listing.found.iter().filter(|file| file.is_named);
    let named: HashSet<PathBuf> = named
        .filter_map(|file| canonical(&file.path).ok())
        .collect();
    // Helm reads a chart's folder for itself, and so the dependencies that are fetched into it.
    let rendered = ChartFolders::among(listing.found.iter().map(|file| &file.path));
    let is_missed = |path: &&PathBuf| {
        !rendered.hold(path) && !canonical(path).is_ok_and(|real| named.contains(&real))
    };
    let missed = listing
        .ignored
        .par_iter()
        .filter(is_missed)
        .filter(|path| would_be_judged(path));
    let paths: BTreeSet<&PathBuf> = missed.collect();
    paths.into_iter().map(|path| empty(path)).collect()
}

/// Whether a file is a manifest, or stands for a chart or a Kustomization.
fn would_be_judged(path: &Path) -> bool {
    if walk::is_archive(path) {
        return chart::is_archive_of_chart(path);
    }
    if path.ends_with(CHART_FILE) || walk::is_kustomization_file(path) {
        return true;
    }
    let file = read_or_empty(path);
    walk::reads_like_object(&file.text) && !walk::is_values(path, &file)
}

/// Gives the kustomization files by their canonical folders, and the other files.
fn take_kustomizations(found: Vec<Found>) -> (BTreeMap<PathBuf, PathBuf>, Vec<Found>) {
    let mut kustomizations = BTreeMap::new();
    let mut rest = Vec::new();
    for file in found {
        if walk::is_kustomization_file(&file.path)
            && !syntax::holds_objects(&file.path)
            && let Ok(folder) = canonical(folder_of(&file.path))
        {
            kustomizations.insert(folder, file.path);
        } else {
            rest.push(file);
        }
    }
    (kustomizations, rest)
}

/// For a file that is only pointed at. If it can't be read, the tool that renders it says so.
pub(super) fn read_or_empty(path: &Path) -> SourceFile {
    // Opening a named pipe would block.
    let read = path.is_file().then(|| super::read_file(path).ok());
    read.flatten().unwrap_or_else(|| empty(path))
}

pub(super) fn empty(path: &Path) -> SourceFile {
    SourceFile::new(&paths::name(path), String::new())
}
