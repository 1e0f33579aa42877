use super::{Breach, Place, Rule, Trial};
use crate::config::Strippable;
use crate::policy::scc::IdRange;
use crate::policy::scc::constraints::Strategy;
use crate::policy::view::Container;

pub const RULE: Rule =
    Rule { id: "scc/runAsUser", summary: "A UID outside the range, or root where the SCC forbids it", apply };

#[derive(Clone, Copy, PartialEq)]
enum Allowed {
    Any,
    NonRoot,
    Range(IdRange),
}

impl Allowed {
    fn of(trial: &Trial) -> Self {
        let user = &trial.scc.run_as_user;
        match (user.r#type, user.uid, user.uid_range_min.zip(user.uid_range_max)) {
            (Some(Strategy::RunAsAny), ..) => Self::Any,
            (Some(Strategy::MustRunAsNonRoot), ..) => Self::NonRoot,
            (Some(Strategy::MustRunAs), Some(uid), _) => Self::Range(IdRange::only(uid)),
            (.., Some((min, max))) => Self::Range(IdRange { min, max }),
            _ => Self::Range(trial.ranges.uids),
        }
    }

    fn refuses(self, uid: i64) -> bool {
        match self {
            Self::Any => false,
            Self::NonRoot => uid == 0,
            Self::Range(range) => !range.contains(uid),
        }
    }
}

fn apply(trial: &mut Trial) {
    let (pod, allowed) = (trial.pod, Allowed::of(trial));
    let pod_context = pod.context(Place::Pod);
    let written_on_pod = pod_context.and_then(|context| context.run_as_user);
    // The pod's value is judged once, and only if some container inherits it.
    let mut inherited: Option<Option<i64>> = None;
    let mut has_refused_pod = false;
    for &(place, container) in &pod.containers {
        let context = container.security_context.as_deref();
        let mut uid = context.and_then(|context| context.run_as_user);
        if !is_allowed_sidecar(trial, container, uid) {
            uid = uid.and_then(|uid| judge(trial, allowed, place, uid));
        }
        if uid.is_none() {
            let judged = || written_on_pod.and_then(|uid| judge(trial, allowed, Place::Pod, uid));
            uid = *inherited.get_or_insert_with(judged);
        }
        if let (None, Allowed::Range(range)) = (uid, allowed) {
            uid = Some(range.min);
            trial.set(place, "runAsUser", range.min);
        }

        let own = context.and_then(|context| context.run_as_non_root);
        match own.or(pod_context.and_then(|context| context.run_as_non_root)) {
            None if uid.map_or(allowed == Allowed::NonRoot, |uid| uid > 0) => trial.set(place, "runAsNonRoot", true),
            Some(false) if allowed == Allowed::NonRoot && (own.is_some() || !has_refused_pod) => {
                has_refused_pod |= own.is_none();
                trial.refuse(if own.is_some() { place } else { Place::Pod }, || {
                    let fix = "remove it, or set it to true";
                    Breach::new("securityContext/runAsNonRoot", "sets runAsNonRoot: false", "forbids root", fix)
                });
            }
            _ => {}
        }
    }
}

/// Gives the UID back unless it was stripped. Root is never stripped: such a container needs it.
fn judge(trial: &mut Trial, allowed: Allowed, place: Place, uid: i64) -> Option<i64> {
    if allowed.refuses(uid) {
        if uid != 0 && trial.strip(place, Strippable::RunAsUser, || uid.to_string()) {
            return None;
        }
        trial.refuse(place, || {
            let (allows, fix) = match allowed {
                Allowed::Range(range) => {
                    (format!("allows only {range}"), "remove runAsUser, and an allowed UID is assigned")
                }
                _ => ("forbids root".to_owned(), "run as another user"),
            };
            Breach::new("securityContext/runAsUser", format!("sets runAsUser: {uid}"), allows, fix)
        });
    }
    Some(uid)
}

fn is_allowed_sidecar(trial: &Trial, container: &Container, uid: Option<i64>) -> bool {
    let mut sidecars = trial.config.sidecars.iter();
    !trial.config.is_openshift()
        && sidecars.any(|sidecar| container.name == *sidecar.name && uid == Some(sidecar.uid.into()))
}
