//! The templates of a chart and its subcharts: which one Helm means by a name, and which left a pod out.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::actions::{Parsed, PodWriters, container_lists};
use super::chart::{self, CHART_FILE, ChartFile, REQUIREMENTS_FILE};
use super::kustomize::syntax::{items, parse_documents};
use crate::yaml::{self, SourceFile};

/// A chart goes by its folder, which is the start of its files' names, up to and with a slash. Two
/// archives of one subchart differ in that, though not in their paths in the chart.
#[derive(Default)]
pub struct Templates {
    top: String,
    /// What is under `templates` and `crds`.
    files: Vec<Template>,
    by_name: HashMap<String, usize>,
    /// Each subchart's folder, by its parent's and by what Helm calls it there.
    subcharts: HashMap<(String, String), String>,
}

struct Template {
    source: SourceFile,
    chart: String,
}

/// The templates with a pod that a render doesn't have.
#[derive(Default)]
pub struct Idle<'a> {
    /// In subcharts that rendered nothing at all.
    pub in_idle_subcharts: Vec<&'a SourceFile>,
    pub others: Vec<&'a SourceFile>,
}

/// A chart, or an entry in its `dependencies`.
#[derive(Default)]
struct Identity {
    name: String,
    version: String,
    alias: Option<String>,
}

#[derive(Default)]
struct Metadata {
    own: Identity,
    dependencies: Vec<Identity>,
    parent: Option<String>,
}

impl Templates {
    pub fn read(chart: &Path) -> Self {
        let is_wanted = |path: &str| {
            let (_, inner) = split_chart(path);
            matches!(inner, CHART_FILE | REQUIREMENTS_FILE)
                || inner.starts_with("templates/")
                || inner.starts_with("crds/")
        };
        let mut templates = Self::default();
        let mut charts: HashMap<String, Metadata> = HashMap::new();
        let mut files = chart::files(chart, &is_wanted);
        files.sort_by(|one, other| one.source.name.cmp(&other.source.name));
        for ChartFile {
            path_in_chart,
            source,
        } in files
        {
            let (is_in_subchart, inner) = split_chart(&path_in_chart);
            let Some(folder) = source.name.strip_suffix(inner).map(str::to_owned) else {
                continue;
            };
            if !is_in_subchart {
                templates.top.clone_from(&folder);
            }
            if inner.contains('/') {
                let index = templates.files.len();
                templates.by_name.insert(source.name.clone(), index);
                templates.files.push(Template {
                    source,
                    chart: folder,
                });
            } else {
                let parent = is_in_subchart.then(|| parent_of(&folder)).flatten();
                let metadata = charts.entry(folder).or_default();
                metadata.parent = parent;
                metadata.add(&source.text);
            }
        }
        templates.subcharts = names_of_subcharts(&charts);
        templates
    }

    pub fn files(&self) -> impl Iterator<Item = &SourceFile> {
        self.files.iter().map(|template| &template.source)
    }

    /// The file behind a `# Source:` line, such as `shop/charts/cache/templates/master.yaml`.
    pub fn named(&self, helm_source: &str) -> Option<&SourceFile> {
        Some(&self.files.get(self.index_of(helm_source)?)?.source)
    }

    fn index_of(&self, helm_source: &str) -> Option<usize> {
        let (_chart, mut path) = helm_source.split_once('/')?;
        let mut folder = &self.top;
        while let Some((name, below)) = first_subchart(path) {
            folder = self.subcharts.get(&(folder.clone(), name.to_owned()))?;
            path = below;
        }
        self.by_name.get(&format!("{folder}{path}")).copied()
    }

    pub fn idle(&self, rendered: &str) -> Idle<'_> {
        // For each template that gave an object, the lists of containers in all that it gave.
        let mut written: HashMap<usize, usize> = HashMap::new();
        for document in yaml::split(rendered).unwrap_or_default() {
            if let Some(index) = document.helm_source().and_then(|name| self.index_of(name))
                && !document.is_blank()
            {
                *written.entry(index).or_default() += container_lists(document.text);
            }
        }
        let with_objects = written.keys().filter_map(|index| self.files.get(*index));
        let active: HashSet<&String> = with_objects.map(|template| &template.chart).collect();

        let templates =
            || (self.files.iter().enumerate()).filter(|(_, file)| file.is_in("templates/"));
        let parsed: Vec<Parsed> = templates()
            .map(|(_, template)| Parsed::of(&template.source.text))
            .collect();
        let writers = PodWriters::among(&parsed);
        let mut idle = Idle::default();
        for ((index, template), parsed) in templates().zip(&parsed) {
            let pods = writers.pods_in(&parsed.printed);
            let leaves_out_pod = match written.get(&index) {
                Some(lists) => *lists < pods,
                // An operator's kind may have no list of containers.
                None => pods > 0 || template.source.text.contains("securityContext"),
            };
            if !leaves_out_pod || template.is_helper() {
                continue;
            }
            if template.chart == self.top || active.contains(&template.chart) {
                idle.others.push(&template.source);
            } else {
                idle.in_idle_subcharts.push(&template.source);
            }
        }
        idle
    }
}

impl Template {
    fn is_in(&self, folder: &str) -> bool {
        let inner = self.source.name.strip_prefix(&self.chart);
        inner.is_some_and(|inner| inner.starts_with(folder))
    }

    /// Helm prints neither a partial nor the notes.
    fn is_helper(&self) -> bool {
        let name = self.source.name.rsplit('/').next().unwrap_or_default();
        name.starts_with('_') || name.ends_with("NOTES.txt")
    }
}

impl Metadata {
    /// Takes the text of a `Chart.yaml` or a `requirements.yaml`.
    fn add(&mut self, text: &str) {
        let identity = |node: &yaml::Node| {
            let text = |key| node.text(key).map(ToString::to_string);
            Some(Identity {
                name: text("name")?,
                version: text("version").unwrap_or_default(),
                alias: text("alias"),
            })
        };
        parse_documents(text, |root| {
            if let Some(own) = identity(root) {
                self.own = own;
            }
            let dependencies = items(root, "dependencies").filter_map(identity);
            self.dependencies.extend(dependencies);
        });
    }
}

/// Helm calls a subchart by its alias, or else by the name in its `Chart.yaml`, and never by its folder.
/// A name that could mean several is left out, so that none of them passes for rendered.
fn names_of_subcharts(charts: &HashMap<String, Metadata>) -> HashMap<(String, String), String> {
    let mut namesakes: HashMap<(&String, &String), Vec<(&String, &Identity)>> = HashMap::new();
    for (folder, chart) in charts {
        if let Some(parent) = &chart.parent {
            let all = namesakes.entry((parent, &chart.own.name)).or_default();
            all.push((folder, &chart.own));
        }
    }
    let mut names = HashMap::new();
    for ((parent, name), all) in &namesakes {
        if let [(folder, _)] = all.as_slice() {
            names.insert(((*parent).clone(), (*name).clone()), (*folder).clone());
        }
    }
    for (parent, chart) in charts {
        for used in &chart.dependencies {
            let found = match namesakes.get(&(parent, &used.name)).map(Vec::as_slice) {
                Some([only]) => Some(only),
                all => (all.into_iter().flatten()).find(|(_, own)| own.version == used.version),
            };
            if let Some((folder, _)) = found {
                let name = used.alias.as_ref().unwrap_or(&used.name);
                names.insert((parent.clone(), name.clone()), (*folder).clone());
            }
        }
    }
    names
}

/// `redis` and `templates/a.yaml` for `charts/redis/templates/a.yaml`.
fn first_subchart(path: &str) -> Option<(&str, &str)> {
    path.strip_prefix("charts/")?.split_once('/')
}

/// Whether a path in a chart leads into a subchart, and the path within the innermost chart.
fn split_chart(path: &str) -> (bool, &str) {
    let mut inner = path;
    while let Some((_, below)) = first_subchart(inner) {
        inner = below;
    }
    (inner.len() < path.len(), inner)
}

/// `shop/` for `shop/charts/redis/`, and for `shop/charts/redis-1.0.0.tgz/redis/`.
fn parent_of(subchart: &str) -> Option<String> {
    let (above, _name) = subchart.strip_suffix('/')?.rsplit_once('/')?;
    let charts = if super::walk::is_archive(Path::new(above)) {
        above.rsplit_once('/')?.0
    } else {
        above
    };
    charts.strip_suffix("charts").map(str::to_owned)
}
