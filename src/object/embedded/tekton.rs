//! Tekton: a task's steps and sidecars are one pod, to which a run adds its account and `podTemplate`.

use super::{Assembly, Cursor, Search};
use crate::object::Invalid;

/// What one level of a run says of its pods.
#[derive(Clone)]
struct RunSettings<'a> {
    pod_template: Cursor<'a>,
    account: String,
}

impl<'a> RunSettings<'a> {
    fn read(holder: &Cursor<'a>) -> Result<Self, Invalid> {
        // In `taskRunSpecs`, v1beta1 has other names for both.
        let either = |name, old_name| if holder.has(old_name) { old_name } else { name };
        Ok(Self {
            pod_template: holder.get(either("podTemplate", "taskPodTemplate"))?,
            account: holder.text(either("serviceAccountName", "taskServiceAccountName")),
        })
    }
}

impl<'a> Search<'_, 'a> {
    pub(super) fn tekton_task(&mut self, task: &Cursor<'a>) -> Result<(), Invalid> {
        self.tekton_pod(task, task, task, &[])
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
        let mut tasks = run.find("/pipelineSpec/tasks/*")?;
        tasks.extend(run.find("/pipelineSpec/finally/*")?);
        for task in &tasks {
            let name = task.text("name");
            let mut settings = vec![shared.clone()];
            if let Some((_, own)) = overrides.iter().find(|(task, _)| *task == name) {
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
            // Tekton copies an object's annotations to its pods.
            pod.metadata = self.root.get("metadata")?.read()?;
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
