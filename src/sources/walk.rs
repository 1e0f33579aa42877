//! Finds the files to read, and tells manifests from the other YAML and JSON in a repository.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::path::{Path, PathBuf};

use anyhow::Context;
use globset::GlobSet;
use walkdir::WalkDir;

use crate::yaml::{Node, SourceFile};

const KUSTOMIZATION_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The search for kustomizations opens this many folders beyond the input's own, nearest first.
const MAX_SEARCHED_FOLDERS: usize = 20_000;
/// Outside a Git repository, it goes this many steps up or down: from `base` to `overlays/eu/prod/a`.
const MAX_STEPS_OUTSIDE_A_REPOSITORY: usize = 5;

#[derive(Debug)]
pub struct Found {
    pub path: PathBuf,
    /// The user named it, so it is never skipped.
    pub is_named: bool,
}

/// The named files, and the YAML and JSON files under the named directories, in a stable order.
pub fn find(paths: &[PathBuf], excluded: &GlobSet) -> anyhow::Result<Vec<Found>> {
    let mut found = Vec::new();
    for root in paths {
        if !root.is_dir() {
            found.push(Found {
                path: root.clone(),
                is_named: true,
            });
            continue;
        }
        let is_excluded = |path: &Path| {
            let views = [
                Some(path),
                path.strip_prefix(".").ok(),
                path.strip_prefix(root).ok(),
                path.file_name().map(Path::new),
            ];
            path.ends_with(".git")
                || views
                    .into_iter()
                    .flatten()
                    .any(|view| excluded.is_match(view))
        };
        let entries = WalkDir::new(root).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(|entry| entry.depth() == 0 || !is_excluded(entry.path()))
        {
            let path = entry
                .with_context(|| format!("can't read {}", root.display()))?
                .into_path();
            let extension = path.extension().unwrap_or_default();
            if ["yaml", "yml", "json"]
                .iter()
                .any(|known| extension.eq_ignore_ascii_case(known))
                && (path.is_file() || !path.exists())
            {
                found.push(Found {
                    path,
                    is_named: false,
                });
            }
        }
    }
    Ok(found)
}

/// Whether its name or place says that a file is no manifest.
pub fn is_tooling(path: &Path, file: &SourceFile) -> bool {
    let is_chart = |directory: &Path| directory.join("Chart.yaml").is_file();
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let is_template = || {
        let path = std::path::absolute(path).unwrap_or_default();
        path.ancestors().any(|ancestor| {
            ancestor.ends_with("templates") && ancestor.parent().is_some_and(is_chart)
        })
    };
    matches!(&*stem, "Chart" | "kustomization")
        || (stem.starts_with("values") && path.parent().is_some_and(is_chart))
        || (file.text.contains("{{") && is_template())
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
    let is_repository = |folder: &Path| folder.join(".git").exists();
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
