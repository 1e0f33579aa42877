//! Argo Workflows: each template that runs something is a pod, with the workflow's fields as defaults.

use std::collections::{BTreeMap, BTreeSet};

use super::{Assembly, Cursor, Doubt, Search};
use crate::object::{Invalid, Template};

const TEMPLATES: [&str; 3] = [
    "/templates/*",
    "/templates/*/dag/tasks/*/inline",
    "/templates/*/steps/*/*/inline",
];
/// A template with one of these runs in a pod. The others only call further templates, or wait.
const RUNS_IN_A_POD: [&str; 5] = ["container", "script", "containerSet", "resource", "data"];
const MOUNTS: [&str; 6] = [
    "/container/volumeMounts/*",
    "/script/volumeMounts/*",
    "/containerSet/volumeMounts/*",
    "/containerSet/containers/*/volumeMounts/*",
    "/sidecars/*/volumeMounts/*",
    "/initContainers/*/volumeMounts/*",
];
/// A `podSpecPatch` with none of these words, such as one that sets resources, bears on no rule.
const WORDS_THAT_RULES_READ: [&str; 8] = [
    "securityContext",
    "serviceAccount",
    "hostNetwork",
    "hostPID",
    "hostIPC",
    "hostPort",
    "hostUsers",
    "volumes",
];

impl<'a> Search<'_, 'a> {
    pub(super) fn argo_workflow(&mut self, workflow: &Cursor<'a>) -> Result<(), Invalid> {
        let defaults = workflow.get("templateDefaults")?;
        let mut templates = Vec::new();
        for pointer in TEMPLATES {
            templates.extend(workflow.find(pointer)?);
        }
        templates.retain(|template| RUNS_IN_A_POD.iter().any(|field| template.has(field)));
        for template in &templates {
            let sources = [template, &defaults, workflow];
            let pod = Assembly::build(template, workflow, &sources, |pod| {
                fill(pod, template, &defaults, workflow)
            });
            self.add_patched(template, pod, &sources)?;
        }
        // Its templates are in another object, but its own fields still apply to their pods.
        if templates.is_empty() {
            let pod = Assembly::build(workflow, workflow, &[&defaults, workflow], |pod| {
                pod.add_metadata(&workflow.get("podMetadata")?)
            });
            self.add_patched(workflow, pod, &[&defaults, workflow])?;
        }
        // These run in the workflow's agent pod.
        for plugin in workflow.find("/executorPlugins/*/spec/sidecar/container")? {
            let pod = Assembly::build(&plugin, &plugin, &[], |pod| {
                pod.add_container(&plugin, "plugin", None)
            });
            self.add(&plugin, pod)?;
        }
        Ok(())
    }

    /// A `podSpecPatch` is text, which Argo fills in and applies last. It may break a rule or mend one.
    fn add_patched(
        &mut self,
        at: &Cursor<'a>,
        mut pod: Result<Template<'a>, Invalid>,
        holders: &[&Cursor<'a>],
    ) -> Result<(), Invalid> {
        for holder in holders {
            let patch = holder.get("podSpecPatch")?;
            let text: String = patch
                .read::<Option<String>>()
                .ok()
                .flatten()
                .unwrap_or_default();
            let is_parameter = text.trim_start().starts_with("{{");
            if !is_parameter && !WORDS_THAT_RULES_READ.iter().any(|word| text.contains(word)) {
                continue;
            }
            if let Ok(pod) = &mut pod {
                pod.embedding.doubt = Some(Doubt::Patched);
            }
            if !self.pods.unread.iter().any(|told| told.path == patch.path) {
                let problem = "Tenure doesn't apply this patch, which may set what a rule reads";
                self.pods
                    .push(&patch.path, Err(Invalid::new(&patch.path, problem)))?;
            }
        }
        self.add(at, pod)
    }
}

fn fill<'a>(
    pod: &mut Assembly<'a>,
    template: &Cursor<'a>,
    defaults: &Cursor<'a>,
    workflow: &Cursor<'a>,
) -> Result<(), Invalid> {
    pod.add_metadata(&template.get("metadata")?)?;
    pod.add_metadata(&defaults.get("metadata")?)?;
    pod.add_metadata(&workflow.get("podMetadata")?)?;
    pod.inherit_context(template, defaults)?;
    for field in ["container", "script"] {
        if template.has(field) {
            pod.add_container(&template.get(field)?, "main", Some(&defaults.get(field)?))?;
        }
    }
    for container in template.find("/containerSet/containers/*")? {
        pod.add_container(&container, "sidecar", None)?;
    }
    for (container, defaults) in merged_by_name(template, defaults, "/sidecars/*")? {
        pod.add_container(&container, "sidecar", defaults.as_ref())?;
    }
    for (container, defaults) in merged_by_name(template, defaults, "/initContainers/*")? {
        pod.add_init_container(&container, "init", defaults.as_ref())?;
    }
    pod.add_volumes_of(template)?;
    pod.add_volumes_of(defaults)?;
    // Of the workflow's volumes, a pod gets only those that it mounts.
    let mut mounted = BTreeSet::new();
    for pointer in MOUNTS {
        for holder in [template, defaults] {
            mounted.extend(holder.find(pointer)?.iter().map(|mount| mount.text("name")));
        }
    }
    for volume in workflow.find("/volumes/*")? {
        if mounted.contains(&volume.text("name")) {
            pod.add_volume(&volume)?;
        }
    }
    Ok(())
}

/// A list of the template's and the same of the defaults', which Argo merges by name. Gives each
/// container with the one that fills its gaps.
fn merged_by_name<'a>(
    template: &Cursor<'a>,
    defaults: &Cursor<'a>,
    pointer: &str,
) -> Result<Vec<(Cursor<'a>, Option<Cursor<'a>>)>, Invalid> {
    let mut inherited: BTreeMap<String, Vec<Cursor>> = BTreeMap::new();
    for container in defaults.find(pointer)? {
        inherited
            .entry(container.text("name"))
            .or_default()
            .push(container);
    }
    let mut containers = Vec::new();
    for own in template.find(pointer)? {
        let namesake = inherited.get_mut(&own.text("name")).and_then(Vec::pop);
        containers.push((own, namesake));
    }
    containers.extend(
        inherited
            .into_values()
            .flatten()
            .map(|container| (container, None)),
    );
    Ok(containers)
}
