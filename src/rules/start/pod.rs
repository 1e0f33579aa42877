//! A pod as a kubelet gets it: stripped, and with its SCC's defaults.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::model::image::Image;
use crate::object::json;
use crate::rules::pod_security::ids;
use crate::rules::pod_security::scc::{Evaluator, Outcome, Place};

/// Linux runs nothing with a longer argument or variable.
const MAX_WORD_BYTES: usize = 128 << 10;
/// All the variables of one container. Each may repeat the ones before it.
const MAX_ENVIRONMENT_BYTES: usize = 1 << 20;

/// Declares a part of a PodSpec, in which any field may be missing or null.
macro_rules! part {
    ($name:ident { $($field:ident: $type:ty,)* }) => {
        #[derive(Clone, Default, Deserialize)]
        #[allow(clippy::struct_field_names, reason = "they are Kubernetes' names")]
        #[serde(default, rename_all = "camelCase")]
        pub(super) struct $name {
            $(#[serde(deserialize_with = "or_default")] pub $field: $type,)*
        }
    };
}

fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

part!(Spec {
    security_context: Context,
    init_containers: Vec<Container>,
    containers: Vec<Container>,
    volumes: Vec<Volume>,
    runtime_class_name: String,
    node_selector: BTreeMap<String, Value>,
    affinity: Value,
});
part!(Container {
    image: String,
    command: Vec<String>,
    args: Vec<String>,
    working_dir: String,
    env: Vec<Variable>,
    env_from: Vec<IgnoredAny>,
    ports: Vec<Port>,
    resources: Resources,
    volume_mounts: Vec<Mount>,
    security_context: Context,
});
part!(Context {
    run_as_user: Option<i64>,
    run_as_group: Option<i64>,
    run_as_non_root: Option<bool>,
    fs_group: Option<i64>,
    supplemental_groups: Vec<i64>,
    supplemental_groups_policy: String,
    sysctls: Vec<Variable>,
    privileged: bool,
    allow_privilege_escalation: Option<bool>,
    read_only_root_filesystem: bool,
    capabilities: Capabilities,
});
part!(Capabilities { add: Vec<String>, drop: Vec<String>, });
part!(Variable { name: String, value: String, value_from: Option<IgnoredAny>, });
part!(Resources { limits: BTreeMap<String, Value>, claims: Vec<IgnoredAny>, });
part!(Port {
    container_port: i64,
});
part!(Mount {
    name: String,
    mount_path: String,
    read_only: bool,
});
part!(Volume {
    name: String,
    empty_dir: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
    config_map: Option<Projection>,
    secret: Option<Projection>,
    projected: Option<Projection>,
    persistent_volume_claim: Option<IgnoredAny>,
});
part!(Projection { default_mode: Option<i64>, items: Vec<Item>, sources: Vec<BTreeMap<String, Option<Projection>>>, });
part!(Item { mode: Option<i64>, });

/// An argument or a value, once the kubelet has replaced each `$(NAME)`.
#[derive(Clone)]
pub(super) struct Word {
    pub text: String,
    /// If not, some of it comes from a Secret, a ConfigMap or a field.
    pub is_known: bool,
}

impl Word {
    pub fn known(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            is_known: true,
        }
    }

    /// Without its folder.
    pub fn name(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }
}

/// What is worked out once for each container.
#[derive(Clone)]
struct Details {
    /// The JSON pointer, with a last `/`.
    pointer: String,
    title: String,
    is_init: bool,
    /// The UID that the manifest has for it, even if that is stripped.
    written_uid: Option<i64>,
    environment: BTreeMap<String, Word>,
}

#[derive(Clone)]
pub(super) struct AdmittedPod {
    spec: Spec,
    details: Vec<Details>,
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
        let spec = Spec::deserialize(spec).ok()?;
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
        self.spec.volumes.iter().find(|volume| volume.name == name)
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

    /// The pointer to what says which program runs.
    pub fn command_pointer(self) -> String {
        self.pointer(if self.spec.command.is_empty() {
            "image"
        } else {
            "command"
        })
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
        let own = |words: &[String]| -> Vec<Word> {
            let mut room = MAX_ENVIRONMENT_BYTES;
            let expand = |text: &String| {
                let mut word = expand(text, self.spec, &self.details.environment, &mut room);
                // A tool such as Flux may fill this in before the cluster sees it.
                word.is_known &= !text.contains("${");
                word
            };
            words.iter().map(expand).collect()
        };
        let (mut command, mut args) = (own(&self.spec.command), own(&self.spec.args));
        if let Some(image) = image
            && command.is_empty()
        {
            let as_written =
                |words: &[String]| words.iter().map(|word| Word::known(word)).collect();
            if image.config.entrypoint != [""] {
                command = as_written(&image.config.entrypoint);
            }
            if args.is_empty() {
                args = as_written(&image.config.cmd);
            }
        }
        command.extend(args);
        command
    }
}

fn environment(container: &Container) -> BTreeMap<String, Word> {
    let mut all = BTreeMap::new();
    let mut room = MAX_ENVIRONMENT_BYTES;
    for variable in &container.env {
        let mut word = expand(&variable.value, container, &all, &mut room);
        word.is_known &= variable.value_from.is_none();
        all.insert(variable.name.clone(), word);
    }
    all
}

/// As the kubelet does: `$$` is `$`, the image's variables don't count, and an unknown name stays.
/// What doesn't fit in `room` is left unknown.
fn expand(
    text: &str,
    container: &Container,
    variables: &BTreeMap<String, Word>,
    room: &mut usize,
) -> Word {
    let mut word = Word::known("");
    if text.len() > MAX_WORD_BYTES {
        word.is_known = false;
        return word;
    }
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        word.text.push_str(before);
        let reference = after
            .strip_prefix('(')
            .and_then(|name| name.split_once(')'));
        let Some((name, after)) = reference else {
            word.text.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
            continue;
        };
        rest = after;
        match variables.get(name) {
            Some(value) if value.is_known && value.text.len() <= *room => {
                *room -= value.text.len();
                word.text.push_str(&value.text);
            }
            value => {
                word.is_known &= value.is_none() && container.env_from.is_empty();
                word.text.extend(["$(", name, ")"]);
            }
        }
    }
    word.text.push_str(rest);
    word
}
