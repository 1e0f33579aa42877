//! Finds the pods inside operators' kinds, such as a RayCluster or a Tekton Task.
//!
//! Tenure doesn't own these schemas, so nothing here fails: what can't be read is listed beside what can.

mod argo;
mod assembly;
mod cursor;
mod openshift;
mod shape;
mod strimzi;
mod tekton;

pub use openshift::SCC_ROLE_PREFIXES;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use self::assembly::Assembly;
use self::cursor::Cursor;
use super::template::MAX_TEMPLATES;
use super::{Container, Invalid, Kind, Object, Template, budget};

pub use shape::CONTAINER_LISTS;

/// Where a kind keeps its pods.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodPlaces {
    /// What stands at each JSON pointer. In a pointer, `*` is every item of a list or mapping.
    pub pods: BTreeMap<String, Layout>,
    #[serde(default)]
    pub account: Account,
    /// If one of these pointers leads to a value, the operator gives the pods persistent volumes.
    #[serde(default)]
    pub storage: Vec<String>,
    /// Its templates can't be changed once it has started, as a Job's can't.
    #[serde(default)]
    pub runs_once: bool,
}

/// How a value describes its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Layout {
    Template,
    /// A template that the operator merges with containers of its own.
    PartialTemplate,
    /// A PodSpec's fields among the operator's own settings.
    Fields,
    Container,
    RayCluster,
    ArgoWorkflow,
    TektonTask,
    TektonTaskRun,
    TektonPipeline,
    TektonPipelineRun,
    Strimzi,
    OlmInstall,
    /// A list of whole objects.
    Objects,
}

/// When the object settles its pods' service account.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Account {
    /// A pod that names none runs as `default`.
    #[default]
    Always,
    IfNamed,
    Never,
}

/// Why a pod may be admitted though it seems to break a rule. Its violations are then warnings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    UnknownAccount,
    OwnGrant,
    FoundByShape,
    MadeByController,
    Patched,
}

impl Doubt {
    pub fn reason(self) -> &'static str {
        match self {
            Self::UnknownAccount => "the pod's service account is not known here",
            Self::OwnGrant => "this object may grant the pod an SCC",
            Self::FoundByShape => "Tenure doesn't know which pods are made from this",
            Self::MadeByController => "this object's owner is judged in its place",
            Self::Patched => "a podSpecPatch may change the pod",
        }
    }
}

/// What is special about a pod inside an operator's kind.
#[derive(Debug, Default)]
pub struct Embedding {
    /// Its path, with names in place of indexes, so that it is found again after a list is reordered.
    pub id: String,
    /// For a pod that is put together from several places: where each part is written. A key is a
    /// path within the PodSpec, such as `containers/0`.
    pub origins: BTreeMap<String, String>,
    pub doubt: Option<Doubt>,
    /// Its operator adds a persistent volume.
    pub gets_storage: bool,
    /// The pointers to each `runAsUser` that overrides a default of 0, and so must stay.
    pub uids_over_root: BTreeSet<String>,
    /// An update must not strip a field that the stored object has.
    pub keeps_stored_fields: bool,
    /// The webhook never strips it.
    pub is_read_only: bool,
}

impl Embedding {
    /// The pointer to where a field of the PodSpec is written, if it has an origin of its own.
    pub fn locate(&self, field: &str) -> Option<String> {
        let mut part = field;
        loop {
            if let Some(origin) = self.origins.get(part) {
                return Some([origin, field.strip_prefix(part)?].concat());
            }
            part = part.rsplit_once('/')?.0;
        }
    }
}

/// Tells where the objects inside an OpenShift Template keep their pods.
pub type PlacesOf<'k> = &'k dyn Fn(Kind) -> Option<PodPlaces>;

/// The pods of one object.
#[derive(Debug, Default)]
pub struct Pods<'a> {
    pub found: Vec<Template<'a>>,
    /// Why each of the others can't be judged.
    pub unread: Vec<Invalid>,
}

impl<'a> Pods<'a> {
    /// Adds those at a kind's places, unless they were found already.
    pub fn add_at(&mut self, object: &Object<'a>, places: &PodPlaces, places_of: PlacesOf) {
        let root = Cursor::root(object);
        let searched = budget::within_limit(|| Search::run(self, &root, places, places_of));
        self.unread.extend(searched.err());
    }

    /// Keeps a pod, or the reason that it can't be read. An error ends the search.
    fn push(&mut self, path: &str, pod: Result<Template<'a>, Invalid>) -> Result<(), Invalid> {
        if self.found.len() + self.unread.len() >= MAX_TEMPLATES {
            let problem = format!("it is past the limit of {MAX_TEMPLATES} pod templates");
            return Err(Invalid::new(path, problem));
        }
        // The config's `workloads` may lead to the same place.
        let is_configured = |pod: &Template| {
            let mut configured = self.found.iter().filter(|other| !other.is_embedded());
            configured.any(|other| other.pod.spec.is_some() && other.spec_path == pod.spec_path)
        };
        match pod {
            Ok(pod) if pod.pod.spec.is_none() || is_configured(&pod) => {}
            Ok(pod) => self.found.push(pod),
            Err(invalid) => self.unread.push(invalid),
        }
        Ok(())
    }
}

/// The search of one object.
struct Search<'s, 'a> {
    pods: &'s mut Pods<'a>,
    root: &'s Cursor<'a>,
    places: &'s PodPlaces,
    places_of: PlacesOf<'s>,
    has_storage: bool,
}

impl<'s, 'a> Search<'s, 'a> {
    fn run(
        pods: &'s mut Pods<'a>,
        root: &'s Cursor<'a>,
        places: &'s PodPlaces,
        places_of: PlacesOf<'s>,
    ) -> Result<(), Invalid> {
        let mut has_storage = false;
        for pointer in &places.storage {
            // If the way there can't be read, the pods still can, and their IDs may own data.
            has_storage |= !root.find(pointer).is_ok_and(|found| found.is_empty());
        }
        let mut search = Self {
            pods,
            root,
            places,
            places_of,
            has_storage,
        };
        for (pointer, layout) in &places.pods {
            for at in root.find(pointer)? {
                search.read(&at, *layout)?;
            }
        }
        Ok(())
    }

    fn read(&mut self, at: &Cursor<'a>, layout: Layout) -> Result<(), Invalid> {
        match layout {
            Layout::Template => self.add(at, at.template()),
            Layout::PartialTemplate => self.add(at, at.template().map(with_operators_containers)),
            Layout::Fields => self.add(at, at.pod_fields().map(with_operators_containers)),
            Layout::Container => {
                let pod = Assembly::build(at, at, &[], |pod| pod.add_container(at, "step", None));
                self.add(at, pod)
            }
            Layout::RayCluster => self.ray_cluster(at),
            Layout::ArgoWorkflow => self.argo_workflow(at),
            Layout::TektonTask => self.tekton_task(at),
            Layout::TektonTaskRun => self.tekton_task_run(at),
            Layout::TektonPipeline => self.tekton_pipeline(at),
            Layout::TektonPipelineRun => self.tekton_pipeline_run(at),
            Layout::Strimzi => self.strimzi(at),
            Layout::OlmInstall => self.olm_install(at),
            Layout::Objects => self.objects(at),
        }
    }

    fn add(&mut self, at: &Cursor<'a>, pod: Result<Template<'a>, Invalid>) -> Result<(), Invalid> {
        let pod = pod.map(|mut pod| {
            pod.embedding.keeps_stored_fields |= self.places.runs_once;
            pod.embedding.gets_storage = self.has_storage;
            let Some(spec) = &mut pod.pod.spec else {
                return pod;
            };
            // A parameter stands for the name: Argo's `{{x}}`, Tekton's `$(x)` or a Template's `${X}`.
            let is_parameter = spec.account().contains(['{', '$']);
            if is_parameter {
                spec.service_account_name = "default".into();
            }
            let is_known = match self.places.account {
                Account::Always => true,
                Account::IfNamed => spec.names_account(),
                Account::Never => false,
            };
            if is_parameter || !is_known {
                pod.embedding.doubt.get_or_insert(Doubt::UnknownAccount);
            }
            pod
        });
        self.pods.push(&at.path, pod)
    }

    fn object_name(&self) -> Result<String, Invalid> {
        Ok(self.root.get("metadata")?.text("name"))
    }

    fn ray_cluster(&mut self, cluster: &Cursor<'a>) -> Result<(), Invalid> {
        for head in cluster.find("/headGroupSpec/template")? {
            let mut pod = head.template();
            if cluster.get("enableInTreeAutoscaling")?.json == "true" {
                pod = pod.and_then(|pod| self.with_autoscaler(pod, cluster));
            }
            self.add(&head, pod)?;
        }
        for worker in cluster.find("/workerGroupSpecs/*/template")? {
            self.add(&worker, worker.template())?;
        }
        Ok(())
    }

    /// KubeRay adds the autoscaler to the head pod, and makes an account for it if the pod names none.
    fn with_autoscaler(
        &self,
        mut head: Template<'a>,
        cluster: &Cursor<'a>,
    ) -> Result<Template<'a>, Invalid> {
        let Some(spec) = &mut head.pod.spec else {
            return Ok(head);
        };
        let options = cluster.get("autoscalerOptions")?;
        if options.has("securityContext") {
            let place = format!("containers/{}", spec.containers.len());
            spec.containers.push(Container {
                name: "autoscaler".into(),
                ..options.read()?
            });
            head.embedding.origins.insert(place, options.path);
            head.embedding.keeps_stored_fields = true;
            head.json = cluster.json;
        }
        if !spec.names_account() {
            head = with_likely_account(head, self.object_name()?);
        }
        Ok(head)
    }
}

/// The operator's own containers inherit the pod's UID, even if each one that is written has its own.
fn with_operators_containers(mut pod: Template<'_>) -> Template<'_> {
    if let Some(spec) = &pod.pod.spec {
        let has_own_uid = |container: &Container| {
            let context = container.security_context.as_ref();
            context.is_some_and(|context| context.run_as_user.is_some())
        };
        if spec.containers.iter().all(has_own_uid) {
            pod.implied_container = Some(Container::default());
        }
    }
    pod
}

/// Judges a pod under the name that its operator usually gives the account, so that a grant to it counts.
fn with_likely_account(mut pod: Template<'_>, account: String) -> Template<'_> {
    if let Some(spec) = &mut pod.pod.spec {
        spec.service_account_name = account.into();
    }
    pod.embedding.doubt = Some(Doubt::UnknownAccount);
    pod
}
