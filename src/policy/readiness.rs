//! What `enforce` would do to a workload or pod that exists already, or to its manifest.

use std::sync::Arc;

use super::pod_security::{judge_in, volume_owner_change};
use super::scc::{Admission, Place, Subject};
use super::view::{Invalid, Kind, Template};
use super::{Advice, Finding, Item, catalog, tenancy};
use crate::config::{Strip, Strippable};
use crate::facts::{Facts, Namespace};
use crate::text::list;

#[derive(Debug, Default)]
pub struct Assessment {
    /// The SCC that would admit it.
    pub scc: Option<Arc<str>>,
    /// Errors if it would not restart, and a warning if the IDs on its volumes would change.
    pub findings: Vec<Finding>,
    pub advice: Option<Advice>,
    /// Its controller is a workload, which answers for whether it restarts.
    pub is_managed: bool,
}

#[derive(Default, serde::Deserialize)]
struct Scale {
    replicas: Option<i64>,
}

pub fn assess(item: Item, namespace: &Namespace, facts: &Facts) -> Result<Assessment, Invalid> {
    let is_managed = item.meta().controller().is_some_and(|owner| facts.config.workload(owner).is_some());
    let mut assessment = Assessment { is_managed, ..Assessment::default() };
    // Under a controller that we don't know, a ReplicaSet has to answer for its pods, unless it is an old one.
    if item.is_managed_replica_set() && (is_managed || item.object.field::<Scale>("spec")?.replicas == Some(0)) {
        return Ok(assessment);
    }
    let template = template_of(item, facts)?;
    assessment
        .findings
        .extend(template.iter().flat_map(|template| tenancy::contradictions(template, namespace, &facts.config)));
    let pod = subject(item, template.as_ref()).map(Subject::restarted);
    let Some(pod) = &pod else { return Ok(assessment) };
    let Some(judge) = judge_in(namespace, pod, facts, &mut assessment.findings) else {
        return Ok(assessment);
    };
    if let Some(Admission { scc, outcome }) = judge.admit(judge.strip) {
        assessment.scc = Some(scc.name.clone());
        // On OpenShift the IDs are OpenShift's in every mode.
        assessment.findings.extend(volume_owner_change(pod, &outcome).filter(|_| !facts.config.is_openshift()));
    } else {
        let refusal = judge.refusal();
        assessment.findings.extend(refusal.outcome.violations);
        assessment.advice = refusal.advice;
    }
    Ok(assessment)
}

/// JSON pointers to the fields of a manifest that its SCC refuses and that `strip` lists.
pub fn refused_fields(item: Item, namespace: &Namespace, facts: &Facts, strip: Strip) -> Result<Vec<String>, Invalid> {
    let template = template_of(item, facts)?.filter(|_| !item.is_managed_replica_set());
    let Some(pod) = subject(item, template.as_ref()).map(Subject::not_yet_created) else {
        return Ok(Vec::new());
    };
    let Some(mut judge) = judge_in(namespace, &pod, facts, &mut Vec::new()) else {
        return Ok(Vec::new());
    };
    judge.strip = strip;
    let outcome = judge.admit(strip).map_or_else(|| judge.refusal().outcome, |admission| admission.outcome);
    // Without its own UID, a container would run as the pod's root.
    let is_root = pod.context(Place::Pod).is_some_and(|context| context.run_as_user == Some(0));
    let safe = outcome.removals.iter().filter(|removal| !(is_root && removal.field == Strippable::RunAsUser));
    Ok(safe.map(|removal| removal.pointer(&pod)).collect())
}

fn template_of<'a>(item: Item<'a>, facts: &'a Facts) -> Result<Option<Template<'a>>, Invalid> {
    let workload = facts.config.workload(item.kind);
    workload.map_or(Ok(None), |workload| Template::find(item.object, &workload.template))
}

fn subject<'a>(item: Item<'a>, template: Option<&'a Template<'a>>) -> Option<Subject<'a>> {
    let pod = item.object.pod_spec.as_deref().map(|spec| Subject::pod(item.meta(), spec));
    pod.or_else(|| Subject::template(template?))
}

impl Assessment {
    /// The short form, for whoever switches the namespace to `enforce`.
    pub fn warning(&self, item: Item) -> Option<Finding> {
        let name = format!("{} {}", item.kind.name, item.meta().name.as_str());
        let mut broken: Vec<&str> = self.findings.iter().filter(|f| f.is_error()).map(|f| &*f.rule).collect();
        broken.dedup();
        if !broken.is_empty() && !self.is_managed {
            let message = format!("{name} would not restart: it breaks {}", list(broken));
            return Some(Finding::warning(catalog::ENFORCE, "", message));
        }
        let change = self.findings.iter().find(|finding| finding.rule == catalog::VOLUME_OWNER)?;
        (item.kind == Kind::POD || !self.is_managed)
            .then(|| Finding::warning(catalog::VOLUME_OWNER, "", format!("{name}: {}", change.message)))
    }
}
