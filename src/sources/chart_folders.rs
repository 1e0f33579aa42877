//! Sorts the files in charts' folders: what Helm deploys, and its values.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::chart::{self, CHART_FILE};
use super::paths::canonical;
use super::walk::{self, Found, folder_of};

/// The folders that Helm makes objects from, of each chart that has its `Chart.yaml` among some files.
pub struct ChartFolders(HashSet<PathBuf>);

impl ChartFolders {
    pub fn among<'a>(files: impl Iterator<Item = &'a PathBuf>) -> Self {
        let folders =
            |file: &PathBuf| ["charts", "crds", "templates"].map(|name| file.with_file_name(name));
        let charts = files.filter(|file| file.ends_with(CHART_FILE));
        Self(charts.flat_map(folders).collect())
    }

    pub fn hold(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.0.contains(above))
    }
}

/// A file that is given with `--values` is no manifest, whatever keys it has.
pub fn without_values(mut found: Vec<Found>, values: &[PathBuf]) -> Vec<Found> {
    let values: HashSet<PathBuf> = values.iter().flat_map(|path| canonical(path)).collect();
    if !values.is_empty() {
        let is_values = |path: &Path| canonical(path).is_ok_and(|real| values.contains(&real));
        found.retain(|file| file.is_named || !is_values(&file.path));
    }
    found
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
