//! Finds the files with Flux's Kustomizations, which may deploy a folder from anywhere in a repository.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::sources::inputs::File;
use crate::sources::kustomize::FLUX_GROUP;
use crate::sources::{paths, read_file, walk};

/// The search sees this many files and folders of a Git repository at most.
const MAX_ENTRIES: usize = 200_000;

/// Those in the input, and in the Git repositories of the files that may be edited. All paths are canonical.
pub fn files(input: &[File], to_edit: &[&Path]) -> BTreeSet<PathBuf> {
    if to_edit.is_empty() {
        return BTreeSet::new();
    }
    let folders: BTreeSet<&Path> = to_edit.iter().filter_map(|file| file.parent()).collect();
    let tops: BTreeSet<&Path> = folders
        .into_iter()
        .filter_map(walk::repository_of)
        .collect();
    let candidates: Vec<PathBuf> = tops.into_iter().flat_map(manifests_in).collect();
    let has_flux =
        |path: &PathBuf| read_file(path).is_ok_and(|file| file.text.contains(FLUX_GROUP));
    let mut found: BTreeSet<PathBuf> = candidates.into_par_iter().filter(has_flux).collect();
    let given = input
        .iter()
        .filter(|file| file.source.text.contains(FLUX_GROUP));
    found.extend(given.flat_map(|file| paths::canonical(&file.path)));
    found
}

fn manifests_in(top: &Path) -> impl Iterator<Item = PathBuf> {
    let walk = ignore::WalkBuilder::new(top)
        .standard_filters(false)
        .filter_entry(|entry| !matches!(entry.file_name().to_str(), Some(".git" | "node_modules")))
        .build();
    let entries = walk.take(MAX_ENTRIES).flatten();
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    files
        .map(ignore::DirEntry::into_path)
        .filter(|path| walk::is_manifest(path))
}
