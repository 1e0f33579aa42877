//! A pod as a kubelet gets it: stripped, and with its SCC's defaults.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::spec::{Container, Context, Spec, Volume};
use super::words::{Environment, Word, environment, expand_all};
use crate::model::image::Image;
use crate::model::{Finding, Rule};
use crate::object::json;
use crate::rules::pod_security::ids;
use crate::rules::pod_security::scc::{Evaluator, Outcome, Place};

/// What is worked out once for each container.
#[derive(Clone)]
struct Details {
    /// The JSON pointer, with a last `/`.
    pointer: String,
    title: String,
    is_init: bool,
    /// The UID that the manifest has for it, even if that is stripped.
    written_uid: Option<i64>,
    environment: Environment,
}

#[derive(Clone)]
pub(super) struct AdmittedPod {
    spec: Spec,
    details: Vec<Details>,
    /// Taken out of `spec`, by name.
    volumes: BTreeMap<String, Volume>,
    pub is_on_openshift: bool,
}

#[derive(Clone, Copy)]
pub(super) struct AdmittedContainer<'a> {
    pub pod: &'a AdmittedPod,
    pub spec: &'a Container,
    details: &'a Details,
}

impl AdmittedPod {
    /// `None` for a Windows pod, and for one with a malformed field.
    pub fn new(evaluator: &Evaluator, outcome: Outcome) -> Option<Self> {
        let pod = evaluator.pod;
        if pod.is_windows || pod.spec.containers.is_empty() {
            return None;
        }
        let tree = outcome.applied_to(pod.holder.object, pod).ok()?;
        let spec = tree.pointer(pod.pointer(Place::Pod, "").trim_end_matches('/'))?;
        let mut spec = Spec::deserialize(spec).ok()?;
        let volumes = spec.volumes.drain(..).map(|own| (own.name.clone(), own));
        let volumes = volumes.collect();
        let containers = spec.init_containers.iter().chain(&spec.containers);
        let details = (containers.zip(&pod.containers))
            .map(|(container, &(place, _))| Details {
                pointer: pod.pointer(place, ""),
                title: pod.describe(place),
                is_init: matches!(place, Place::Container("initContainers", _)),
                written_uid: ids::written_uid(pod, place),
                environment: environment(container),
            })
            .collect();
        Some(Self {
            spec,
            details,
            volumes,
            is_on_openshift: !evaluator.facts.settings.profile.admits_pods(),
        })
    }

    pub fn context(&self) -> &Context {
        &self.spec.security_context
    }

    /// Whether it names a runtime, which may start containers in its own way.
    pub fn has_own_runtime(&self) -> bool {
        !self.spec.runtime_class_name.is_empty()
    }

    /// Whether it must be on a node of one architecture, and so not of the other.
    pub fn asks_for(&self, architecture: &str, other: &str) -> bool {
        const LABELS: [&str; 2] = ["kubernetes.io/arch", "beta.kubernetes.io/arch"];
        const TERMS: &str =
            "/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
        let selects = |label: &&str| {
            self.spec
                .node_selector
                .get(*label)
                .is_some_and(|own| own == architecture)
        };
        let requires = |expression: &Value| {
            let text = |key| expression.get(key).and_then(Value::as_str);
            let has = |name: &str| {
                json::items(expression, "/values")
                    .iter()
                    .any(|own| own == name)
            };
            text("key").is_some_and(|key| LABELS.contains(&key))
                && match text("operator") {
                    Some("In") => has(architecture) && !has(other),
                    Some("NotIn") => has(other) && !has(architecture),
                    _ => false,
                }
        };
        let terms = json::items(&self.spec.affinity, TERMS);
        let is_narrow = |term| json::items(term, "/matchExpressions").iter().any(requires);
        LABELS.iter().any(selects) || (!terms.is_empty() && terms.iter().all(is_narrow))
    }

    /// The same pod, with a change to the security context of one of its [`Self::containers`].
    pub fn edited(&self, index: usize, edit: impl FnOnce(&mut Context)) -> Self {
        let mut pod = self.clone();
        let mut all = (pod.spec.init_containers.iter_mut()).chain(&mut pod.spec.containers);
        if let Some(container) = all.nth(index) {
            edit(&mut container.security_context);
        }
        pod
    }

    pub fn volume(&self, name: &str) -> Option<&Volume> {
        self.volumes.get(name)
    }

    pub fn containers(&self) -> impl Iterator<Item = AdmittedContainer<'_>> {
        let all = self
            .spec
            .init_containers
            .iter()
            .chain(&self.spec.containers);
        all.zip(&self.details)
            .map(|(spec, details)| AdmittedContainer {
                pod: self,
                spec,
                details,
            })
    }

    /// The same pod, if no UID were stripped from it.
    pub fn with_written_uids(&self) -> Self {
        let mut pod = self.clone();
        let all = (pod.spec.init_containers.iter_mut()).chain(&mut pod.spec.containers);
        for (container, details) in all.zip(&pod.details) {
            let uid = &mut container.security_context.run_as_user;
            *uid = details.written_uid.or(*uid);
        }
        pod
    }
}

impl<'a> AdmittedContainer<'a> {
    pub fn image(self) -> &'a str {
        &self.spec.image
    }

    /// Such as `init container "setup"`.
    pub fn title(self) -> &'a str {
        &self.details.title
    }

    pub fn is_init(self) -> bool {
        self.details.is_init
    }

    pub fn pointer(self, field: &str) -> String {
        [&self.details.pointer, field].concat()
    }

    /// The field that says which program runs.
    pub fn command_field(self) -> &'static str {
        if self.spec.command.is_empty() {
            "image"
        } else {
            "command"
        }
    }

    /// A warning at one of its fields. `subject` is the path or the call that is at fault: findings
    /// are compared by that, whichever user they speak of.
    pub fn will_fail(
        self,
        rule: &'static Rule,
        field: &str,
        subject: &str,
        problem: &str,
    ) -> Finding {
        let message = format!("{} will probably fail: {problem}", self.title());
        Finding::warning(rule, self.pointer(field), message).about(
            Some(&self.spec.name),
            field,
            subject,
        )
    }

    /// The same as an error.
    pub fn cannot_start(
        self,
        rule: &'static Rule,
        field: &str,
        subject: &str,
        problem: &str,
    ) -> Finding {
        let message = format!("{} can't start: {problem}", self.title());
        Finding::error(rule, self.pointer(field), message).about(
            Some(&self.spec.name),
            field,
            subject,
        )
    }

    /// `None` if its image decides.
    pub fn uid(self) -> Option<i64> {
        self.inherited(|context| context.run_as_user)
    }

    /// A device's plugin may mount programs too, as NVIDIA's does.
    pub fn has_device(self) -> bool {
        let resources = &self.spec.resources;
        !resources.claims.is_empty() || resources.limits.keys().any(|name| name.contains('/'))
    }

    pub fn written_uid(self) -> Option<i64> {
        self.details.written_uid
    }

    /// A field of its security context, or else of the pod's.
    pub fn inherited<T>(self, field: impl Fn(&Context) -> Option<T>) -> Option<T> {
        field(&self.spec.security_context).or_else(|| field(self.pod.context()))
    }

    /// The value that the pod gives a variable.
    pub fn variable(self, name: &str) -> Option<&'a Word> {
        self.details.environment.get(name)
    }

    /// The program and its arguments. A `command` also sets the image's `CMD` aside.
    pub fn words(self, image: Option<&Image>) -> Vec<Word> {
        let own = |texts| expand_all(texts, self.spec, &self.details.environment);
        let (mut command, mut args) = (own(&self.spec.command), own(&self.spec.args));
        if let Some(image) = image
            && command.is_empty()
        {
            if image.config.entrypoint != [""] {
                command = Word::all_known(&image.config.entrypoint);
            }
            if args.is_empty() {
                args = Word::all_known(&image.config.cmd);
            }
        }
        command.extend(args);
        command
    }
}
