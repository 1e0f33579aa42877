//! Sorts the files in charts' folders: what Helm deploys, its values, and what only lies beside those.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::chart::{self, CHART_FILE};
use super::paths::canonical;
use super::walk::{self, Found, folder_of};

/// What Helm makes objects from.
pub const CHART_FOLDERS: [&str; 3] = ["charts", "crds", "templates"];

/// A file that is given with `--values` is no manifest, whatever keys it has.
pub fn without_values(mut found: Vec<Found>, values: &[PathBuf]) -> Vec<Found> {
    let values: HashSet<PathBuf> = values.iter().flat_map(|path| canonical(path)).collect();
    if !values.is_empty() {
        let is_values = |path: &Path| canonical(path).is_ok_and(|real| values.contains(&real));
        found.retain(|file| file.is_named || !is_values(&file.path));
    }
    found
}

/// A user who names a chart asks about what it deploys. Gives the rest of its folder, such as its
/// examples, and then all other files. What another of the `named` paths leads to is still judged.
pub fn take_undeployed(found: Vec<Found>, named: &[PathBuf]) -> (Vec<PathBuf>, Vec<Found>) {
    let is_chart = |path: &&Path| walk::is_chart(path) && !chart::is_library(path);
    let (charts, others): (HashSet<&Path>, HashSet<&Path>) =
        named.iter().map(PathBuf::as_path).partition(is_chart);
    if charts.is_empty() {
        return (Vec::new(), found);
    }
    let mut undeployed = Vec::new();
    let mut rest = Vec::new();
    let mut seen = HashSet::new();
    for file in found {
        let path = file.path.as_path();
        let chart = path.ancestors().find(|above| charts.contains(above));
        let inner = chart.and_then(|chart| path.strip_prefix(chart).ok());
        let is_beside_chart = inner.is_some_and(|inner| {
            inner != Path::new(CHART_FILE)
                && !CHART_FOLDERS.iter().any(|own| inner.starts_with(own))
        });
        if file.is_named || !is_beside_chart {
            rest.push(file);
        } else if others.contains(path) || !seen.insert(file.path.clone()) {
            // Two of the named paths lead to it, and it is taken once.
        } else if path.ancestors().any(|above| others.contains(above)) {
            rest.push(file);
        } else {
            undeployed.push(file.path);
        }
    }
    (undeployed, rest)
}

/// Gives the charts' folders and archives, and the files that are no part of them.
pub fn take_charts(found: Vec<Found>, named: &[PathBuf]) -> (Vec<PathBuf>, Vec<Found>) {
    let mut owned: HashSet<PathBuf> = HashSet::new();
    for file in found.iter().filter(|file| file.path.ends_with(CHART_FILE)) {
        let part = |name| file.path.with_file_name(name);
        owned.extend([part("templates"), part("crds")]);
        // Nothing renders a library's subcharts with it.
        if !chart::is_library(folder_of(&file.path)) {
            owned.insert(part("charts"));
        }
    }
    let mut charts = Vec::new();
    let mut rest = Vec::new();
    for file in found {
        let is_chart_file = file.path.ends_with(CHART_FILE);
        let folder = folder_of(&file.path);
        let is_named = file.is_named || (is_chart_file && named.iter().any(|path| path == folder));
        if !is_named && file.path.ancestors().any(|above| owned.contains(above)) {
            continue;
        }
        if is_chart_file {
            if !chart::is_library(folder) {
                charts.push(folder.to_owned());
            }
        } else if !walk::is_archive(&file.path) {
            rest.push(file);
        } else if file.is_named || chart::is_archive_of_chart(&file.path) {
            charts.push(file.path);
        }
    }
    charts.sort();
    charts.dedup();
    (charts, rest)
}
