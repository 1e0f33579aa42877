//! Argo Workflows: each template that runs something is a pod, with the workflow's fields as defaults.

use std::collections::BTreeSet;

use super::{Assembly, Cursor, Search};
use crate::object::Invalid;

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
            self.add(template, pod)?;
        }
        // Its templates are in another object, but its own fields still apply to their pods.
        if templates.is_empty() {
            let pod = Assembly::build(workflow, workflow, &[&defaults, workflow], |pod| {
                pod.metadata = workflow.get("podMetadata")?.read()?;
                Ok(())
            });
            self.add(workflow, pod)?;
        }
        Ok(())
    }
}

fn fill<'a>(
    pod: &mut Assembly<'a>,
    template: &Cursor<'a>,
    defaults: &Cursor<'a>,
    workflow: &Cursor<'a>,
) -> Result<(), Invalid> {
    let own = template.get("metadata")?;
    pod.metadata = if own.has("annotations") {
        own.read()?
    } else {
        workflow.get("podMetadata")?.read()?
    };
    for field in ["container", "script"] {
        if template.has(field) {
            pod.add_container(&template.get(field)?, "main", Some(&defaults.get(field)?))?;
        }
    }
    let holder_of = |field| {
        if template.has(field) {
            template
        } else {
            defaults
        }
    };
    let in_set = template.find("/containerSet/containers/*")?;
    for container in in_set
        .iter()
        .chain(&holder_of("sidecars").find("/sidecars/*")?)
    {
        pod.add_container(container, "sidecar", None)?;
    }
    for container in holder_of("initContainers").find("/initContainers/*")? {
        pod.add_init_container(&container, "init")?;
    }
    pod.add_volumes_of(template)?;
    // Of the shared volumes, a pod gets only those that it mounts.
    let mut mounted = BTreeSet::new();
    for pointer in MOUNTS {
        for holder in [template, defaults] {
            mounted.extend(holder.find(pointer)?.iter().map(|mount| mount.text("name")));
        }
    }
    for holder in [defaults, workflow] {
        for volume in holder.find("/volumes/*")? {
            if mounted.contains(&volume.text("name")) {
                pod.add_volume(&volume)?;
            }
        }
    }
    Ok(())
}
