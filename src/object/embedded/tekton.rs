//! Tekton: a task's steps and sidecars are one pod, to which a run adds its account and `podTemplate`.

use super::{Assembly, Cursor, Search};
use crate::object::Invalid;

/// What one level of a run says of its pods.
#[derive(Clone)]
struct RunSettings<'a> {
    pod_template: Cursor<'a>,
    account: String,
    /// Only an entry of `taskRunSpecs` has any.
    metadata: Cursor<'a>,
}

impl<'a> RunSettings<'a> {
    fn read(holder: &Cursor<'a>) -> Result<Self, Invalid> {
        // In `taskRunSpecs`, v1beta1 has other names for both.
        let either = |name, old_name| if holder.has(old_name) { old_name } else { name };
        Ok(Self {
            pod_template: holder.get(either("podTemplate", "taskPodTemplate"))?,
            account: holder.text(either("serviceAccountName", "taskServiceAccountName")),
            metadata: holder.get("metadata")?,
        })
    }
}

struct PipelineTask<'a> {
    task: Cursor<'a>,
    /// It is in a pipeline that is itself a task.
    is_nested: bool,
}

/// The tasks that make a pod, at any depth.
fn tasks_of<'a>(pipeline: &Cursor<'a>) -> Result<Vec<PipelineTask<'a>>, Invalid> {
    let mut tasks = Vec::new();
    let mut pipelines = vec![(pipeline.clone(), false)];
    while let Some((pipeline, is_nested)) = pipelines.pop() {
        for pointer in ["/tasks/*", "/finally/*"] {
            for task in pipeline.find(pointer)? {
                let is_pipeline = task.has("pipelineSpec");
                if is_pipeline {
                    pipelines.push((task.get("pipelineSpec")?, true));
                }
                if !is_pipeline || task.has("taskSpec") {
                    tasks.push(PipelineTask { task, is_nested });
                }
            }
        }
    }
    Ok(tasks)
}

impl<'a> Search<'_, 'a> {
    pub(super) fn tekton_task(&mut self, task: &Cursor<'a>) -> Result<(), Invalid> {
        self.tekton_pod(task, task, task, &[])
    }

    pub(super) fn tekton_pipeline(&mut self, pipeline: &Cursor<'a>) -> Result<(), Invalid> {
        for PipelineTask { task, .. } in tasks_of(pipeline)? {
            for spec in task.find("/taskSpec")? {
                self.tekton_task(&spec)?;
            }
        }
        Ok(())
    }

    pub(super) fn tekton_task_run(&mut self, run: &Cursor<'a>) -> Result<(), Invalid> {
        self.tekton_pod(run, run, &run.get("taskSpec")?, &[RunSettings::read(run)?])
    }

    pub(super) fn tekton_pipeline_run(&mut self, run: &Cursor<'a>) -> Result<(), Invalid> {
        // v1beta1 has the same fields in the run's spec itself.
        let shared = if run.has("taskRunTemplate") {
            RunSettings::read(&run.get("taskRunTemplate")?)?
        } else {
            RunSettings::read(run)?
        };
        let mut overrides = Vec::new();
        for entry in run.find("/taskRunSpecs/*")? {
            overrides.push((entry.text("pipelineTaskName"), entry));
        }
        let tasks = tasks_of(&run.get("pipelineSpec")?)?;
        for PipelineTask { task, is_nested } in &tasks {
            let name = task.text("name");
            let mut settings = vec![shared.clone()];
            // The run of a nested pipeline gets only the shared settings.
            if !is_nested && let Some((_, own)) = overrides.iter().find(|(task, _)| *task == name) {
                settings.insert(0, RunSettings::read(own)?);
            }
            self.tekton_pod(task, run, &task.get("taskSpec")?, &settings)?;
        }
        // The pipeline is in another object, but the run's settings still apply to its pods.
        if tasks.is_empty() {
            let no_task = run.get("taskSpec")?;
            for (_, entry) in &overrides {
                let settings = [RunSettings::read(entry)?, shared.clone()];
                self.tekton_pod(entry, run, &no_task, &settings)?;
            }
            self.tekton_pod(run, run, &no_task, &[shared])?;
        }
        Ok(())
    }

    /// The first of `settings` to have a field decides it.
    fn tekton_pod(
        &mut self,
        at: &Cursor<'a>,
        whole: &Cursor<'a>,
        task: &Cursor<'a>,
        settings: &[RunSettings<'a>],
    ) -> Result<(), Invalid> {
        let sources: Vec<&Cursor> = settings.iter().map(|level| &level.pod_template).collect();
        let pod = Assembly::build(at, whole, &sources, |pod| {
            // Tekton copies all of these to the pod.
            for level in settings {
                pod.add_metadata(&level.metadata)?;
            }
            pod.add_metadata(&self.root.get("metadata")?)?;
            pod.add_metadata(&task.get("metadata")?)?;
            if let Some(level) = settings.iter().find(|level| !level.account.is_empty()) {
                pod.spec.service_account_name = level.account.clone().into();
            }
            let step_template = task.get("stepTemplate")?;
            for (index, step) in task.find("/steps/*")?.iter().enumerate() {
                pod.add_container(step, &format!("unnamed-{index}"), Some(&step_template))?;
            }
            for sidecar in task.find("/sidecars/*")? {
                pod.add_container(&sidecar, "sidecar", None)?;
            }
            let mut holders = sources.iter().copied().chain([task]);
            holders.try_for_each(|holder| pod.add_volumes_of(holder))
        });
        self.add(at, pod)
    }
}
