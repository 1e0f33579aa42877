//! OpenShift's Templates and OLM's ClusterServiceVersions, each of which may also grant its pods an SCC.

use super::{Cursor, Doubt, Search};
use crate::object::{Invalid, Kind};

const SCC_RESOURCE: &str = "\"securitycontextconstraints\"";
/// How the names of the roles begin that OpenShift and the chart make for every SCC.
pub const SCC_ROLE_PREFIXES: [&str; 2] = ["system:openshift:scc:", "tenure:scc:"];

impl<'a> Search<'_, 'a> {
    pub(super) fn olm_install(&mut self, install: &Cursor<'a>) -> Result<(), Invalid> {
        let mut permissions = install.find("/permissions/*")?;
        permissions.extend(install.find("/clusterPermissions/*")?);
        let mut granted = Vec::new();
        for permission in &permissions {
            for rule in permission.find("/rules/*")? {
                if allows_use_of_sccs(&rule)? {
                    granted.push(permission.text("serviceAccountName"));
                }
            }
        }
        for at in install.find("/deployments/*/spec/template")? {
            let pod = at.template().map(|mut pod| {
                let spec = pod.pod.spec.as_ref();
                if spec.is_some_and(|spec| granted.iter().any(|name| name == spec.account())) {
                    pod.embedding.doubt = Some(Doubt::OwnGrant);
                }
                pod
            });
            self.add(&at, pod)?;
        }
        Ok(())
    }

    pub(super) fn objects(&mut self, list: &Cursor<'a>) -> Result<(), Invalid> {
        let objects = list.items()?;
        let has_grant = objects.iter().any(may_grant_an_scc);
        for object in &objects {
            let api_version = object.text("apiVersion");
            let name = object.text("kind");
            let kind = Kind::of(&api_version, &name);
            let Some(places) = (self.places_of)(kind) else {
                continue;
            };
            let first = self.pods.found.len();
            Search::run(self.pods, object, &places, self.places_of)?;
            for pod in self.pods.found.iter_mut().skip(first) {
                // OpenShift judges a bare pod before any webhook could strip it.
                pod.embedding.is_read_only |= kind == Kind::POD;
                if has_grant {
                    pod.embedding.doubt.get_or_insert(Doubt::OwnGrant);
                }
            }
        }
        Ok(())
    }
}

fn allows_use_of_sccs(rule: &Cursor) -> Result<bool, Invalid> {
    let lists = |field: &str, wanted: &str| {
        let json = rule.get(field)?.json;
        Ok::<_, Invalid>(json.contains(wanted) || json.contains("\"*\""))
    };
    Ok(lists("apiGroups", "\"security.openshift.io\"")?
        && lists("resources", SCC_RESOURCE)?
        && lists("verbs", "\"use\"")?)
}

fn may_grant_an_scc(object: &Cursor) -> bool {
    match object.text("kind").as_str() {
        "SecurityContextConstraints" => true,
        "Role" | "ClusterRole" => object.json.contains(SCC_RESOURCE),
        "RoleBinding" | "ClusterRoleBinding" => {
            (SCC_ROLE_PREFIXES.iter()).any(|prefix| object.json.contains(&format!("\"{prefix}")))
        }
        _ => false,
    }
}
