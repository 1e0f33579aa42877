//! Notes the Namespaces and grants that would change a group's verdict, but stand outside it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use rayon::prelude::*;

use super::groups::Group;
use super::verdicts;
use crate::engine::Offline;
use crate::object::{Kind, SCC_ROLE_PREFIXES};
use crate::report::Verdict;
use crate::sources::inputs::Read;
use crate::text::{list, printable, shell_word};

/// The input's Namespaces and grants, by the namespace that they are for.
#[derive(Default)]
pub struct Outside<'a> {
    by_namespace: BTreeMap<String, Vec<Source<'a>>>,
}

/// What one file, or one root's build, has for one namespace.
struct Source<'a> {
    group: &'a Group<'a>,
    name: &'a str,
    /// The Namespace, the Grants and the RoleBindings.
    objects: Vec<&'a Read<'a>>,
    /// The SCCs and roles beside them, which those may refer to.
    referred: Vec<&'a Read<'a>>,
}

/// A source under which some pods of a group would get the other verdict.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Effect<'a> {
    source: &'a str,
    is_built: bool,
    would_admit: bool,
}

impl<'a> Outside<'a> {
    pub fn of(groups: &'a [Group<'a>]) -> Self {
        let mut outside = Self::default();
        if groups.len() < 2 {
            return outside;
        }
        for group in groups {
            let objects = &group.input.objects;
            for file in objects.chunk_by(|one, next| std::ptr::eq(one.file, next.file)) {
                outside.add(group, file);
            }
        }
        outside
    }

    fn add(&mut self, group: &'a Group<'a>, file: &'a [Read<'a>]) {
        let mut by_namespace: BTreeMap<String, Vec<&Read>> = BTreeMap::new();
        let is_about_sccs = |read: &&Read| {
            [Kind::SCC, Kind::CLUSTER_ROLE, Kind::ROLE].contains(&read.manifest.kind())
                && (read.json.to_lowercase()).contains("securitycontextconstraints")
        };
        let referred: Vec<&Read> = file.iter().filter(is_about_sccs).collect();
        // Each source is tried on each group, and nearly every root has RoleBindings that grant no SCC.
        let may_matter = |read: &&Read| {
            read.manifest.kind() != Kind::ROLE_BINDING
                || !referred.is_empty()
                || (SCC_ROLE_PREFIXES.iter()).any(|prefix| read.json.contains(prefix))
        };
        for read in file.iter().filter(may_matter) {
            if let Some(namespace) = namespace_served(read) {
                by_namespace.entry(namespace).or_default().push(read);
            }
        }
        for (namespace, objects) in by_namespace {
            let Some(first) = objects.first() else {
                continue;
            };
            let source = Source {
                group,
                name: &first.file.name,
                objects,
                referred: referred.clone(),
            };
            self.by_namespace.entry(namespace).or_default().push(source);
        }
    }

    /// Judges a group's pods again with each source for their namespace. `offline` has learnt the group.
    pub fn effects(
        &self,
        group: &'a Group<'a>,
        results: &[Verdict],
        offline: &Offline,
    ) -> BTreeSet<Effect<'a>> {
        let mut effects = BTreeSet::new();
        if self.by_namespace.is_empty() {
            return effects;
        }
        let mut workloads: BTreeMap<&str, Vec<&Read>> = BTreeMap::new();
        for (read, verdict) in group.input.objects.iter().zip(results) {
            if verdict.pods > 0 {
                workloads.entry(&read.namespace).or_default().push(read);
            }
        }
        // The group's own object would replace one of the same name from `--facts`.
        let own: HashSet<_> = group.input.objects.iter().map(identity).collect();
        for (namespace, workloads) in workloads {
            let admitted = |offline: &Offline| -> Vec<bool> {
                let is_admitted = |read: &&Read| verdicts::judge_one(read, offline).is_allowed();
                workloads.par_iter().map(is_admitted).collect()
            };
            let before = std::cell::LazyCell::new(|| admitted(offline));
            let mut tried = HashSet::new();
            for source in self.by_namespace.get(namespace).into_iter().flatten() {
                let is_new = |read: &&Read| !own.contains(&identity(read));
                let added: Vec<&Read> = source.objects.iter().copied().filter(is_new).collect();
                // A grant can only admit more.
                let may_matter = |read: &&Read| {
                    read.manifest.kind() == Kind::NAMESPACE || before.contains(&false)
                };
                let texts: Vec<&str> = added.iter().map(|read| read.json.as_str()).collect();
                if !added.iter().any(may_matter) || !tried.insert(texts) {
                    continue;
                }
                let mut trial = offline.clone();
                for read in source.referred.iter().copied().filter(is_new).chain(added) {
                    verdicts::learn(std::slice::from_ref(read), &mut trial);
                }
                for (was_admitted, would_admit) in before.iter().zip(admitted(&trial)) {
                    if *was_admitted != would_admit {
                        effects.insert(Effect {
                            source: source.name,
                            is_built: source.group.root_name().is_some(),
                            would_admit,
                        });
                    }
                }
            }
        }
        effects
    }
}

/// One note for each effect, with the groups that it would have it on.
pub fn notes(effects: BTreeMap<Effect, BTreeSet<&str>>) -> impl Iterator<Item = String> {
    effects.into_iter().map(|(effect, groups)| {
        let source = printable(effect.source);
        let groups = list(groups.into_iter().map(printable));
        let change = if effect.would_admit {
            "a Namespace or a grant that would admit"
        } else {
            "a Namespace that would refuse"
        };
        let advice = if effect.is_built {
            "save what it renders, and pass that with --facts".to_owned()
        } else {
            format!("pass --facts {}", shell_word(&source))
        };
        format!(
            "{source} has {change} pods of {groups}, but each chart and Kustomization is judged alone; if they share a cluster, {advice}"
        )
    })
}

/// The namespace whose pods an object may get another verdict for.
fn namespace_served(read: &Read) -> Option<String> {
    let kind = read.manifest.kind();
    if kind == Kind::GRANT {
        let grant = read.value().ok()?;
        return Some(grant.pointer("/spec/namespace")?.as_str()?.to_owned());
    }
    (kind == Kind::NAMESPACE || kind == Kind::ROLE_BINDING).then(|| read.home().to_owned())
}

fn identity<'a>(read: &'a Read) -> (&'a str, &'a str, Option<&'a str>) {
    let manifest = &read.manifest;
    (
        &manifest.kind_name,
        &read.namespace,
        manifest.name.as_deref(),
    )
}
