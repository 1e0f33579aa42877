//! Finds the files to read, and tells manifests from the other YAML and JSON in a repository.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use globset::GlobSet;
use ignore::WalkBuilder;
use parking_lot::Mutex;

use super::paths::{canonical, here};
use crate::yaml::{Node, SourceFile};

const KUSTOMIZATION_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// Of the templates and programs that people make manifests with. Tenure runs none of them.
const GENERATOR_EXTENSIONS: [&str; 16] = [
    "cue",
    "dhall",
    "erb",
    "gotmpl",
    "in",
    "j2",
    "jinja",
    "jinja2",
    "jsonnet",
    "libsonnet",
    "pkl",
    "template",
    "tf",
    "tftpl",
    "tmpl",
    "tpl",
];
/// The search for kustomizations opens this many folders beyond the input's own, nearest first.
const MAX_SEARCHED_FOLDERS: usize = 20_000;
/// Outside a Git repository, it goes this many steps up or down: from `base` to `overlays/eu/prod/a`.
const MAX_STEPS_OUTSIDE_A_REPOSITORY: usize = 5;

#[derive(Debug)]
pub struct Found {
    pub path: PathBuf,
    /// The user named it, so it is never skipped.
    pub is_named: bool,
    /// It is a link that leads nowhere.
    pub is_dangling: bool,
}

/// All that a walk has found.
#[derive(Default)]
pub struct Listing {
    pub found: Vec<Found>,
    /// The files that a `.gitignore` matches, where Git can't say whether they are tracked.
    pub ignored: Vec<PathBuf>,
    /// The files in a language that manifests are generated from.
    pub generators: Vec<PathBuf>,
}

/// What is under one folder.
struct Entries {
    /// Files and links.
    kept: Vec<PathBuf>,
    /// As in [`Listing`].
    ignored: Vec<PathBuf>,
}

/// How to look through folders.
#[derive(Default)]
pub struct Walk {
    pub excluded: GlobSet,
    pub honours_gitignore: bool,
    /// Not for a command that writes, as a link may lead out of what the user has named.
    pub follows_links: bool,
}

impl Walk {
    /// The named files; and under the named folders, in a stable order, the YAML and JSON files,
    /// the archives and the dangling links.
    pub fn find(&self, paths: &[PathBuf]) -> anyhow::Result<Listing> {
        let visited = Visited::default();
        let mut listing = Listing::default();
        let mut links = VecDeque::new();
        for path in paths {
            if !path.is_dir() {
                listing.found.push(Found {
                    path: path.clone(),
                    is_named: true,
                    is_dangling: false,
                });
                continue;
            }
            let mut entries = self.entries(path, path, &visited, self.honours_gitignore)?;
            // A user who names a generated folder wants it read.
            if self.honours_gitignore && !entries.kept.iter().any(|entry| is_wanted(entry)) {
                entries = self.entries(path, path, &visited, false)?;
            }
            links.extend(listing.add(entries).map(|link| (path, link)));
        }
        // Links come last, so that a folder goes by its own name where the input has that.
        while self.follows_links
            && let Some((root, link)) = links.pop_front()
        {
            if !visited.lock().contains(&canonical(&link)?) {
                let entries = self.entries(root, &link, &visited, self.honours_gitignore)?;
                links.extend(listing.add(entries).map(|link| (root, link)));
            }
        }
        Ok(listing)
    }

    /// The files and links under `top`, which is the named folder `root` or a link under that.
    fn entries(
        &self,
        root: &Path,
        top: &Path,
        visited: &Visited,
        honours_gitignore: bool,
    ) -> anyhow::Result<Entries> {
        let real_top = canonical(top)?;
        let is_in_repository = real_top.ancestors().any(is_repository);
        visited.lock().insert(real_top);
        let is_excluded = self.exclusion(root);
        let is_link = top != root;
        let folders = visited.clone();
        let is_kept = move |entry: &ignore::DirEntry| {
            if is_excluded(entry.path()) {
                return false;
            }
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            match is_folder.then(|| canonical(entry.path())) {
                Some(Ok(real)) => folders.lock().insert(real) || !is_link,
                _ => true,
            }
        };
        let walk = WalkBuilder::new(top)
            // Only `.gitignore` files count, and not a user's own settings, so that CI reads the same files.
            .standard_filters(false)
            .git_ignore(honours_gitignore)
            .parents(honours_gitignore && is_in_repository)
            .require_git(is_in_repository)
            .filter_entry(is_kept)
            .build();
        let mut kept = Vec::new();
        // Git knows only its own repository's files, and not those of a submodule.
        let mut repositories = Vec::from_iter(is_in_repository.then(|| top.to_owned()));
        for entry in walk {
            match entry {
                Ok(entry) if entry.depth() == 0 => {}
                Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_dir()) => {
                    if is_repository(entry.path()) {
                        repositories.push(entry.into_path());
                    }
                }
                Ok(entry) => kept.push(entry.into_path()),
                // A bad pattern in a `.gitignore` matches nothing, as in Git.
                Err(error) if !error.is_io() => {}
                Err(error) => {
                    return Err(error).with_context(|| format!("can't read {}", top.display()));
                }
            }
        }
        let mut ignored = Vec::new();
        if honours_gitignore {
            let is_excluded = self.exclusion(root);
            let is_wanted_here = |file: &PathBuf| {
                let mut below_top = file.ancestors().take_while(|path| *path != top);
                !below_top.any(&is_excluded)
            };
            let mut has_answered = HashMap::new();
            for repository in &repositories {
                let tracked = super::ignored::but_tracked(repository);
                has_answered.insert(repository.as_path(), tracked.is_some());
                kept.extend(tracked.into_iter().flatten().filter(is_wanted_here));
            }
            // A download of a repository has its `.gitignore` files, and only tracked files.
            let has_patterns = || kept.iter().any(|file| file.ends_with(".gitignore"));
            if has_answered.values().any(|has| !has) || (!is_in_repository && has_patterns()) {
                let is_known = |file: &Path| {
                    let nearest = file.ancestors().find_map(|above| has_answered.get(above));
                    nearest == Some(&true)
                };
                let seen: HashSet<&PathBuf> = kept.iter().collect();
                ignored = self.every_file(root, top);
                ignored.retain(|file| !seen.contains(file) && !is_known(file));
            }
        }
        kept.sort();
        kept.dedup();
        Ok(Entries { kept, ignored })
    }

    /// The files under `top` that would be read with no `.gitignore`.
    fn every_file(&self, root: &Path, top: &Path) -> Vec<PathBuf> {
        let is_excluded = self.exclusion(root);
        let walk = WalkBuilder::new(top)
            .standard_filters(false)
            .filter_entry(move |entry| !is_excluded(entry.path()))
            .build();
        let paths = walk.flatten().map(ignore::DirEntry::into_path);
        paths
            .filter(|path| is_wanted(path) && path.is_file())
            .collect()
    }

    /// Tells whether `--exclude` matches a path under `root`, in any way that a user might write it.
    fn exclusion(&self, root: &Path) -> impl Fn(&Path) -> bool + use<> {
        let excluded = self.excluded.clone();
        let root = root.to_owned();
        move |path| {
            let views = [
                Some(path),
                path.strip_prefix(".").ok(),
                path.strip_prefix(&root).ok(),
                path.file_name().map(Path::new),
            ];
            let mut views = views.into_iter().flatten();
            path.ends_with(".git") || views.any(|view| excluded.is_match(view))
        }
    }
}

/// The canonical folders that have been walked.
type Visited = Arc<Mutex<HashSet<PathBuf>>>;

impl Listing {
    /// Adds the files to read and the dangling links. Gives the folders that are still to be walked:
    /// links, and submodules that a `.gitignore` matches.
    fn add(&mut self, entries: Entries) -> impl Iterator<Item = PathBuf> + use<> {
        self.ignored.extend(entries.ignored);
        let mut folders = Vec::new();
        for path in entries.kept {
            let is_dangling = path.is_symlink() && !path.exists();
            if is_dangling || (is_wanted(&path) && path.is_file()) {
                self.found.push(Found {
                    path,
                    is_named: false,
                    is_dangling,
                });
            } else if path.is_dir() {
                folders.push(path);
            } else if has_extension(&path, &GENERATOR_EXTENSIONS) {
                self.generators.push(path);
            }
        }
        folders.into_iter()
    }
}

fn is_wanted(path: &Path) -> bool {
    is_manifest(path) || is_archive(path) || is_kustomization_file(path)
}

pub fn is_repository(folder: &Path) -> bool {
    folder.join(".git").exists()
}

/// The top of the Git repository that a canonical path lies in.
pub fn repository_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|above| is_repository(above))
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let own = path.extension().unwrap_or_default();
    extensions
        .iter()
        .any(|known| own.eq_ignore_ascii_case(known))
}

pub fn is_manifest(path: &Path) -> bool {
    has_extension(path, &["yaml", "yml", "json"])
}

pub fn is_archive(path: &Path) -> bool {
    let stem = Path::new(path.file_stem().unwrap_or_default());
    has_extension(path, &["tgz"]) || (has_extension(path, &["gz"]) && has_extension(stem, &["tar"]))
}

pub fn is_kustomization_file(path: &Path) -> bool {
    KUSTOMIZATION_NAMES.iter().any(|name| path.ends_with(name))
}

/// A file's folder, which is `.` for a bare name.
pub fn folder_of(file: &Path) -> &Path {
    let parent = file.parent().filter(|parent| *parent != Path::new(""));
    parent.unwrap_or(Path::new("."))
}

/// A canonical path, relative to the working directory if it lies below that.
pub fn from_here(path: &Path) -> PathBuf {
    let here = here().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).to_owned()
}

/// Whether its name or place says that a file is no manifest.
pub fn is_tooling(path: &Path, file: &SourceFile) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    // A chart's templates may render any other file of the chart.
    let is_template = || {
        let path = std::path::absolute(path).unwrap_or_default();
        let is_in_templates = path.ancestors().any(|ancestor| {
            ancestor.ends_with("templates") && ancestor.parent().is_some_and(is_chart)
        });
        is_in_templates || (path.ancestors().any(is_chart) && !is_yaml(&file.text))
    };
    matches!(&*stem, "Chart" | "kustomization")
        || is_values(path, file)
        || (file.text.contains("{{") && is_template())
}

/// Values may have a `kind`, or `metadata`. Those for a chart's tests are in its folder `ci`.
pub fn is_values(path: &Path, file: &SourceFile) -> bool {
    let folder = folder_of(path);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let may_be_values =
        (name.contains("values") || folder.ends_with("ci")) && folder.ancestors().any(is_chart);
    let is_object = || file.text.contains("apiVersion") && file.text.contains("kind");
    is_values_of_chart(path) || (may_be_values && !is_object())
}

pub fn is_values_of_chart(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("values") && path.parent().is_some_and(is_chart)
}

pub fn is_chart(folder: &Path) -> bool {
    folder.join(super::chart::CHART_FILE).is_file()
}

fn is_yaml(text: &str) -> bool {
    crate::yaml::split(text).is_ok_and(|all| all.into_iter().all(|one| one.parse().is_ok()))
}

pub fn kustomization_in(folder: &Path) -> Option<PathBuf> {
    KUSTOMIZATION_NAMES
        .iter()
        .map(|name| folder.join(name))
        .find(|file| file.is_file())
}

/// The folders with a kustomization that may refer to files in `places`, which are canonical: all
/// that are above them, and the rest of their Git repository, or else of their neighbourhood.
pub fn kustomizations_near(places: &[PathBuf]) -> Vec<PathBuf> {
    let places: BTreeSet<&Path> = places.iter().map(PathBuf::as_path).collect();
    let above: BTreeSet<&Path> = places.iter().flat_map(|place| place.ancestors()).collect();
    let mut found: Vec<PathBuf> = above
        .into_iter()
        .filter(|folder| kustomization_in(folder).is_some())
        .map(Path::to_owned)
        .collect();

    let steps_from = |place: &Path| {
        if place.ancestors().any(is_repository) {
            usize::MAX
        } else {
            MAX_STEPS_OUTSIDE_A_REPOSITORY
        }
    };
    let mut queue: VecDeque<_> = places
        .iter()
        .map(|place| (place.to_path_buf(), steps_from(place)))
        .collect();
    let mut seen = HashSet::new();
    while let Some((folder, steps_left)) = queue.pop_front() {
        // The root of the file system holds the machine's folders, and not the user's.
        let Some(parent) = folder.parent() else {
            continue;
        };
        if seen.len() >= places.len() + MAX_SEARCHED_FOLDERS || !seen.insert(folder.clone()) {
            continue;
        }
        let mut next = Vec::new();
        let mut is_top_of_repository = false;
        for entry in std::fs::read_dir(&folder).into_iter().flatten().flatten() {
            match entry.file_name().to_str() {
                Some(".git") => is_top_of_repository = true,
                Some("node_modules") => {}
                Some(name) if KUSTOMIZATION_NAMES.contains(&name) => found.push(folder.clone()),
                _ if entry.file_type().is_ok_and(|kind| kind.is_dir()) => next.push(entry.path()),
                _ => {}
            }
        }
        next.sort();
        next.extend((!is_top_of_repository).then(|| parent.to_owned()));
        if let Some(steps_left) = steps_left.checked_sub(1) {
            queue.extend(next.into_iter().map(|folder| (folder, steps_left)));
        }
    }
    found
}

pub fn is_kustomization(root: &Node) -> bool {
    root.text("apiVersion")
        .is_some_and(|version| version.starts_with("kustomize.config.k8s.io/"))
}

/// Whether a document means to be a Kubernetes object, even if it lacks a part.
pub fn is_meant_as_object(root: &Node) -> bool {
    let has = |key| root.get(key).is_some();
    [
        has("apiVersion"),
        has("kind"),
        has("metadata") || has("items"),
    ]
    .into_iter()
    .filter(|has| *has)
    .count()
        >= 2
}

/// The same question of text that can't be parsed.
pub fn reads_like_object(text: &str) -> bool {
    let has = |key: &str| {
        let starts_line = |line: &str| {
            line.strip_prefix(key)
                .is_some_and(|rest| rest.trim_start().starts_with(':'))
        };
        text.split(['\n', '\r']).any(starts_line)
    };
    // UTF-16 with no byte order mark, which kubectl can't read either.
    let is_wide = text.contains("a\0p\0i\0V\0");
    let marks = ["apiVersion", "kind", "metadata"];
    is_wide
        || (text.contains("apiVersion") && text.contains("kind"))
        || marks.into_iter().filter(|key| has(key)).count() >= 2
}
