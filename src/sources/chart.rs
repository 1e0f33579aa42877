//! Reads the files of a Helm chart, in a folder or an archive, and of its subcharts.

use std::io::Read;
use std::path::Path;

use flate2::read::GzDecoder;

use super::file::MAX_FILE_BYTES;
use super::kustomize::syntax::read_documents;
use super::paths;
use crate::yaml::SourceFile;

pub const CHART_FILE: &str = "Chart.yaml";
/// Where a chart with `apiVersion: v1` lists its dependencies.
pub const REQUIREMENTS_FILE: &str = "requirements.yaml";
/// Of archives inside archives.
const MAX_DEPTH: usize = 8;

pub struct ChartFile {
    /// As Helm knows it, such as `charts/redis/templates/master.yaml`.
    pub path_in_chart: String,
    /// In an archive, its name is the archive's path and then its own.
    pub source: SourceFile,
}

/// Helm renders a library only as a part of another chart.
pub fn is_library(folder: &Path) -> bool {
    let mut is_library = false;
    read_documents(&folder.join(CHART_FILE), |chart| {
        is_library |= chart.text("type").is_some_and(|word| word == "library");
    });
    is_library
}

/// Whether an archive holds a chart, and not something else.
pub fn is_archive_of_chart(path: &Path) -> bool {
    !files(path, &|name| name == CHART_FILE).is_empty()
}

/// The files whose path in the chart is wanted. Whatever can't be read is left out, as Helm reports that.
pub fn files(chart: &Path, is_wanted: &dyn Fn(&str) -> bool) -> Vec<ChartFile> {
    let mut reader = Reader {
        is_wanted,
        found: Vec::new(),
        bytes_left: MAX_FILE_BYTES,
    };
    if chart.is_dir() {
        reader.folder(chart);
    } else if let Ok(archive) = std::fs::File::open(chart) {
        reader.archive(archive, &paths::name(chart), "", 0);
    }
    reader.found
}

struct Reader<'a> {
    is_wanted: &'a dyn Fn(&str) -> bool,
    found: Vec<ChartFile>,
    bytes_left: u64,
}

impl Reader<'_> {
    fn folder(&mut self, chart: &Path) {
        let walk = ignore::WalkBuilder::new(chart)
            .standard_filters(false)
            .follow_links(true)
            .filter_entry(|entry| entry.file_name() != ".git")
            .build();
        for entry in walk.flatten().filter(|entry| entry.path().is_file()) {
            let path = entry.path();
            if let (Ok(inner), Ok(file)) = (path.strip_prefix(chart), std::fs::File::open(path)) {
                self.file(file, &paths::name(path), &paths::name(inner), 0);
            }
        }
    }

    /// An archive holds one folder, which is named after its chart. `parent` is the `charts` folder
    /// that the archive lies in, and is empty for the top chart.
    fn archive(&mut self, compressed: impl Read, name: &str, parent: &str, depth: usize) {
        let mut archive = tar::Archive::new(GzDecoder::new(compressed).take(self.bytes_left));
        for entry in archive
            .entries()
            .into_iter()
            .flatten()
            .map_while(Result::ok)
        {
            let inner = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let path_in_chart = match inner.split_once('/') {
                Some((_, below_top)) if parent.is_empty() => below_top.to_owned(),
                _ => format!("{parent}/{inner}"),
            };
            self.file(entry, &format!("{name}/{inner}"), &path_in_chart, depth + 1);
        }
    }

    fn file(&mut self, content: impl Read, name: &str, path_in_chart: &str, depth: usize) {
        let path = Path::new(path_in_chart);
        let parent = path.parent().unwrap_or(path);
        let is_subchart = parent.ends_with("charts") && super::walk::is_archive(path);
        if !is_subchart && !(self.is_wanted)(path_in_chart) {
            return;
        }
        let mut bytes = Vec::new();
        if content
            .take(self.bytes_left)
            .read_to_end(&mut bytes)
            .is_err()
        {
            return;
        }
        self.bytes_left -= bytes.len() as u64;
        if !is_subchart {
            self.found.push(ChartFile {
                path_in_chart: path_in_chart.to_owned(),
                source: SourceFile::decode(name, &bytes),
            });
        } else if depth < MAX_DEPTH {
            self.archive(bytes.as_slice(), name, &paths::name(parent), depth);
        }
    }
}
