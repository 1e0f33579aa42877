//! What becomes of a file's objects in the Kustomizations that deploy it.
//!
//! A Kustomization may put an object in another namespace, beside a Grant, or under a patch. So a
//! field leaves a file only if it is refused in every build of that file.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::caution::{self, Caution, Left};
use super::plan;
use crate::cli::assumptions::Context;
use crate::cli::groups::Group;
use crate::cli::verdicts;
use crate::engine::{Offline, Repair};
use crate::model::Strip;
use crate::sources::flux::follow;
use crate::sources::inputs::Read;
use crate::sources::kustomize::Graph;
use crate::sources::paths;
use crate::sources::repository::{Parts, Repository, Root};
use crate::sources::trace::Tracer;
use crate::sources::walk::{self, Walk};

pub struct Builds<'a> {
    all: Vec<Build<'a>>,
    /// Indexes into `all`, by a file's canonical path.
    by_file: HashMap<&'a Path, Vec<usize>>,
    /// With the grants and Namespaces of the whole input, as any of them may reach the same cluster.
    everything: Offline,
}

struct Build<'a> {
    root: &'a Root,
    offline: Offline,
    /// Its objects that have pods, by the canonical path and the offset that they come from.
    workloads: HashMap<(&'a Path, usize), Vec<&'a Read<'a>>>,
    /// Those that come from no file that is known.
    untraced: Vec<&'a Read<'a>>,
}

/// What to do with an object in a file that is built.
pub enum Need {
    /// No build needs an edit. This says so to whoever finds the file refused when it is judged alone.
    Nothing(Option<Left>),
    /// With the objection to it, if there is one.
    Repair(Repair, Option<Left>),
}

/// One way in which an object is deployed.
struct Deployed<'a> {
    root: &'a Root,
    rendered: &'a Read<'a>,
    /// `false` if it goes by the facts of other builds too.
    is_alone: bool,
    /// What the object in the file needs there, and what the rendered one does.
    repairs: Option<(Repair, Repair)>,
}

/// The builds outside the input that use any of some canonical files. `walked` are the input's folders.
pub fn outside(
    files: &HashSet<&Path>,
    flux_files: &[PathBuf],
    input: &Repository,
    walked: &[PathBuf],
    context: &Context,
) -> anyhow::Result<Repository> {
    // Flux's Kustomizations may patch each other, so only a whole repository shows what they deploy.
    let mut tops: BTreeSet<&Path> = flux_files
        .iter()
        .filter_map(|file| walk::repository_of(file))
        .collect();
    for path in walked.iter().flat_map(|path| paths::canonical(path)) {
        tops.retain(|top| !top.starts_with(&path));
    }
    let mut named = overlays_outside(files, input);
    named.retain(|file| !tops.iter().any(|top| file.starts_with(top)));
    named.extend(tops.into_iter().map(Path::to_owned));
    let named: Vec<PathBuf> = (named.iter())
        .map(|path| Path::new(".").join(walk::from_here(path)))
        .collect();
    let walk = Walk {
        honours_gitignore: true,
        ..Walk::default()
    };
    let mut outside = Repository::read(&named, &walk, &context.release())?;
    follow(&mut outside, &named);
    outside.plain.clear();
    outside.roots.retain(|root| match &root.parts {
        Parts::Bases(used) => used.iter().any(|file| files.contains(file.as_path())),
        Parts::Templates(_) => false,
    });
    Ok(outside)
}

/// Gives canonical kustomization files.
fn overlays_outside(files: &HashSet<&Path>, input: &Repository) -> Vec<PathBuf> {
    let places: Vec<PathBuf> = (files.iter())
        .filter_map(|file| Some(file.parent()?.to_owned()))
        .collect();
    let near = walk::kustomizations_near(&places);
    let graph = Graph::of(near.iter().cloned());
    let built: HashSet<PathBuf> = (input.roots.iter())
        .filter_map(|root| paths::canonical(&root.path).ok())
        .collect();
    let is_wanted = |folder: &&Path| {
        let uses = |file: &PathBuf| files.contains(file.as_path());
        !built.contains(*folder) && graph.files_of(folder).iter().any(uses)
    };
    let near: Vec<&Path> = near.iter().map(PathBuf::as_path).collect();
    let roots = graph.roots(&near).into_iter().filter(is_wanted);
    roots.filter_map(walk::kustomization_in).collect()
}

impl<'a> Builds<'a> {
    /// `everything` has the facts of the files as they are written.
    pub fn new(
        repositories: &[(&'a Repository, &'a [Group<'a>])],
        existing: &Offline,
        everything: Offline,
    ) -> Self {
        let mut builds = Self {
            all: Vec::new(),
            by_file: HashMap::new(),
            everything,
        };
        for (repository, groups) in repositories {
            builds.add(repository, groups, existing);
        }
        builds
    }

    fn add(&mut self, repository: &'a Repository, groups: &'a [Group<'a>], existing: &Offline) {
        let tracer = Tracer::new(repository);
        let bases = repository.bases.iter();
        let by_name: HashMap<&str, &Path> = bases
            .map(|(path, file)| (file.name.as_str(), path.as_path()))
            .collect();
        for group in groups {
            let objects = &group.input.objects;
            verdicts::learn(objects, &mut self.everything);
            let Some(root) = group.root else {
                continue;
            };
            let Parts::Bases(files) = &root.parts else {
                continue;
            };
            let mut build = Build {
                root,
                offline: existing.clone(),
                workloads: HashMap::new(),
                untraced: Vec::new(),
            };
            verdicts::learn(objects, &mut build.offline);
            for read in objects
                .iter()
                .filter(|read| read.describes_pods(&existing.facts.settings))
            {
                let start = tracer.trace(root, read, false).start;
                match by_name.get(start.file.name.as_str()) {
                    Some(path) => {
                        let copies = build.workloads.entry((path, start.span.start));
                        copies.or_default().push(read);
                    }
                    None => build.untraced.push(read),
                }
            }
            for file in files {
                self.by_file.entry(file).or_default().push(self.all.len());
            }
            self.all.push(build);
        }
    }

    /// `None` if no Kustomization uses the object's file, whose canonical path is `path`.
    pub fn need(&self, path: &Path, read: &Read, strip: Strip, caution: &Caution) -> Option<Need> {
        let (path, indexes) = self.by_file.get_key_value(path)?;
        let mut ways = Vec::new();
        let mut doubt = None;
        for build in indexes.iter().filter_map(|index| self.all.get(*index)) {
            let copies = build.workloads.get(&(*path, read.manifest.start));
            if copies.is_none() && doubt.is_none() {
                doubt = build.doubt_about(read).map(|reason| (build.root, reason));
            }
            for rendered in copies.into_iter().flatten() {
                for (offline, is_alone) in [(&build.offline, true), (&self.everything, false)] {
                    let of_file = plan::repair_in(&rendered.namespace, read, offline, strip);
                    ways.push(Deployed {
                        root: build.root,
                        rendered,
                        is_alone,
                        repairs: of_file.zip(plan::repair_of(rendered, offline, strip)),
                    });
                }
            }
        }
        let as_written = || plan::repair_of(read, &self.everything, strip);
        let needy = ways
            .iter()
            .find_map(|way| Some((way, &way.repairs.as_ref()?.0)));
        if let Some((root, reason)) = doubt {
            let repair = needy.map(|(_, repair)| repair.clone()).or_else(as_written);
            return Some(repair.map_or(Need::Nothing(None), |repair| {
                let help = match &root.rendered {
                    Ok(_) => caution::component_instead(&root.path),
                    Err(_) => "make it build, or pass the file through `tenure fix -`".to_owned(),
                };
                let left = Left::of(&repair, reason, help);
                Need::Repair(repair, left)
            }));
        }
        let Some((needy, repair)) = needy else {
            let explain = |(way, repair): (&Deployed, Repair)| {
                let help = format!("judge it as it is deployed: tenure check {}", way.name());
                Left::of(&repair, way.needs_no_edit(), help)
            };
            return Some(Need::Nothing(
                ways.first().zip(as_written()).and_then(explain),
            ));
        };
        let objection = |way: &Deployed| match &way.repairs {
            Some((own, rendered)) if own == repair && way.refuses_all(read, own, rendered) => {
                let left = caution.as_deployed(way.rendered, rendered, &self.everything, strip)?;
                Left::of(repair, left.reason.into_owned(), left.help)
            }
            _ if way.is_alone => {
                let help = caution::component_instead(&needy.root.path);
                Left::of(repair, way.needs_no_edit(), help)
            }
            _ => Left::of(
                repair,
                "a grant or a Namespace elsewhere in the input may allow it".to_owned(),
                format!(
                    "if that is for the same cluster, give it to --facts, and if not, {}",
                    caution::component_instead(&way.root.path)
                ),
            ),
        };
        let (alone, shared): (Vec<_>, Vec<_>) = ways.iter().partition(|way| way.is_alone);
        let left = alone.into_iter().chain(shared).find_map(objection);
        Some(Need::Repair(repair.clone(), left))
    }
}

impl Build<'_> {
    /// Why it may deploy an object to which nothing in it was traced. `None` if it has deleted that.
    fn doubt_about(&self, read: &Read) -> Option<String> {
        let root = caution::as_argument(&self.root.path);
        if let Err(error) = &self.root.rendered {
            return Some(format!(
                "{root} may deploy it where that is allowed, and {error}"
            ));
        }
        let name = read.manifest.name.as_deref().unwrap_or_default();
        let has_name = |other: &&&Read| {
            let other = other.manifest.name.as_deref();
            other.is_some_and(|other| other.contains(name))
        };
        let namesakes = self.workloads.values().flatten().filter(has_name);
        let mut candidates = self.untraced.iter().chain(namesakes);
        candidates
            .any(|other| other.manifest.kind() == read.manifest.kind())
            .then(|| format!("there is no telling which object of {root} it becomes"))
    }
}

impl Deployed<'_> {
    fn name(&self) -> String {
        caution::as_argument(&self.root.path)
    }

    fn needs_no_edit(&self) -> String {
        let namespace = &self.rendered.namespace;
        format!(
            "{} deploys it in {namespace}, and doesn't need this edit there",
            self.name()
        )
    }

    /// Whether each field that would leave the file is refused in the build too.
    fn refuses_all(&self, read: &Read, of_file: &Repair, of_build: &Repair) -> bool {
        let (Ok(written), Ok(rendered)) = (read.value(), self.rendered.value()) else {
            return false;
        };
        fields(of_file, &written).is_subset(&fields(of_build, &rendered))
    }
}

/// The fields that a repair removes, each with its container's name, as Kustomize may reorder containers.
fn fields<'r>(repair: &'r Repair, object: &'r Value) -> HashSet<(Vec<&'r str>, Option<&'r str>)> {
    let field = |pointer: &'r String| {
        let is_key = |step: &&str| step.parse::<usize>().is_err();
        let owner = pointer.rsplit_once("/securityContext/");
        let name = owner.and_then(|(owner, _)| object.pointer(owner)?["name"].as_str());
        (pointer.split('/').filter(is_key).collect(), name)
    };
    repair.removals.iter().map(field).collect()
}
