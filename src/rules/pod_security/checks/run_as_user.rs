//! The user that each container runs as.

use super::user_namespace::{can_map, granted_ids};
use super::{Check, Evaluation, Explanation, Place};
use crate::model::grant::Allowance;
use crate::model::scc::{Spec, Strategy};
use crate::model::{Class, Example, IdRange, Input, Ranges, Rule, Strippable};
use crate::object::Container;
use crate::rules::pod_security::scc::{Subject, mesh};
use crate::text::quote;

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "scc/runAsUser",
        class: Class::PodSecurity,
        what: "A UID outside the range, or root or a Windows administrator where the SCC forbids \
               root",
        why: "Each namespace has UIDs of its own, so a process that gets out of its container is \
              neither root nor another tenant.",
        fix: "Remove `runAsUser`, and a UID from the range is assigned. If the image needs its \
              own UID, a Grant can allow `{runAsUser: [999]}`. On Windows, run as \
              `ContainerUser`.",
        example: Example {
            input: Input::Container,
            config: &[],
            diff: &["- securityContext: {runAsUser: 999}"],
        },
        upstream: Some(
            "https://github.com/openshift/apiserver-library-go/tree/master/pkg/securitycontextconstraints/user",
        ),
    },
    apply,
};

/// Windows' counterparts of root. Its account names ignore case.
const WINDOWS_ADMINISTRATORS: [&str; 3] = ["ContainerAdministrator", "Administrator", "SYSTEM"];

#[derive(Clone, Copy, PartialEq)]
enum Allowed {
    Any,
    NonRoot,
    Range(IdRange),
}

impl Allowed {
    fn of(scc: &Spec, ranges: &Ranges) -> Self {
        let user = &scc.run_as_user;
        match (
            user.r#type,
            user.uid,
            user.uid_range_min.zip(user.uid_range_max),
        ) {
            (Some(Strategy::RunAsAny), ..) => Self::Any,
            (Some(Strategy::MustRunAsNonRoot), ..) => Self::NonRoot,
            (Some(Strategy::MustRunAs), Some(uid), _) => Self::Range(IdRange::only(uid)),
            (.., Some((min, max))) => Self::Range(IdRange { min, max }),
            _ => Self::Range(ranges.uids),
        }
    }

    fn default(self) -> Option<i64> {
        match self {
            Self::Range(range) => Some(range.min),
            Self::Any | Self::NonRoot => None,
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

/// The range that the SCC assigns UIDs from, if it assigns any.
pub(super) fn range(scc: &Spec, ranges: &Ranges) -> Option<IdRange> {
    if let Allowed::Range(range) = Allowed::of(scc, ranges) {
        Some(range)
    } else {
        None
    }
}

pub fn refuses_uid(scc: &Spec, ranges: &Ranges, uid: i64) -> bool {
    Allowed::of(scc, ranges).refuses(uid)
}

fn apply(evaluation: &mut Evaluation) {
    let pod = evaluation.pod;
    let allowed = Allowed::of(evaluation.scc, evaluation.ranges);
    let pod_context = pod.context(Place::Pod);
    let written_on_pod = pod_context.and_then(|context| context.run_as_user);
    // The pod's value is judged once, and only if some container inherits it.
    let mut inherited: Option<Option<i64>> = None;
    let mut has_refused_pod = false;
    let granted_defaults = granted_defaults(evaluation, allowed);
    for &(place, container) in &pod.containers {
        let context = container.security_context.as_deref();
        let mut uid = context
            .and_then(|context| context.run_as_user)
            .and_then(|uid| check(evaluation, allowed, place, uid));
        if uid.is_none() {
            let judged =
                || written_on_pod.and_then(|uid| check(evaluation, allowed, Place::Pod, uid));
            uid = *inherited.get_or_insert_with(judged);
        }
        let own = context.and_then(|context| context.run_as_non_root);
        let non_root = own.or(pod_context.and_then(|context| context.run_as_non_root));
        if uid.is_none() && !evaluation.allow.leaves_unset("runAsUser") {
            let was_stripped = written_on_pod.is_some()
                || context.is_some_and(|context| context.run_as_user.is_some());
            let takes_root = !was_stripped && non_root != Some(true);
            let granted = granted_defaults
                .iter()
                .copied()
                .find(|uid| *uid != 0 || takes_root);
            uid = granted.or(allowed.default());
            if let Some(uid) = uid {
                evaluation.set(place, "runAsUser", uid);
            }
            if granted.is_some() {
                set_granted_group(evaluation, place);
            }
        }

        // With no UID, only `runAsNonRoot` keeps the image's user from being root.
        let forbids_root = (allowed == Allowed::NonRoot
            || (uid.is_none() && allowed != Allowed::Any))
            && !evaluation.allow.covers(&Allowance::RunAsRoot);
        match non_root {
            None if uid.map_or(forbids_root, |uid| uid > 0) => {
                evaluation.set(place, "runAsNonRoot", true)
            }
            Some(false)
                if forbids_root
                    && (own.is_some() || !has_refused_pod)
                    && !evaluation.is_granted(Allowance::RunAsRoot) =>
            {
                has_refused_pod |= own.is_none();
                evaluation.refuse(if own.is_some() { place } else { Place::Pod }, || {
                    let fix = "remove it, or set it to true";
                    Explanation::new(
                        "securityContext/runAsNonRoot",
                        false,
                        "sets runAsNonRoot: false",
                        "forbids root",
                        fix,
                    )
                });
            }
            _ => {}
        }
    }
    // OpenShift doesn't read the Windows user.
    if allowed.refuses(0) && evaluation.settings.profile.extends_sccs() {
        refuse_windows_administrators(evaluation);
    }
}

/// The Grant's UIDs that may be a default. One that this pod has for root, or for a mesh to know its
/// proxy by, would harm its other containers.
fn granted_defaults(evaluation: &Evaluation, allowed: Allowed) -> Vec<i64> {
    let pod = evaluation.pod;
    let Some(grant) = evaluation.grant else {
        return Vec::new();
    };
    if grant.keep_default_user && allowed.default().is_none_or(|uid| can_map(pod, uid)) {
        return Vec::new();
    }
    let is_named = |uid: i64, test: &dyn Fn(Place) -> bool| {
        let mut contexts = pod.contexts();
        contexts.any(|(place, context)| context.run_as_user == Some(uid) && test(place))
    };
    let is_reserved = |uid: i64| match uid {
        // A Grant with no selector may be reached by any pod, for something else that it allows.
        0 => grant.keep_default_user || !grant.is_targeted() || is_named(0, &|_| true),
        _ => is_named(uid, &|place| mesh::owns_uid_at(pod, place)),
    };
    let listed = granted_ids(pod, evaluation.allow, Allowance::RunAsUser);
    // The second is for containers that can't take the first, if that is root.
    listed.filter(|uid| !is_reserved(*uid)).take(2).collect()
}

/// A UID that replaces the image's `USER` also replaces the group that was named there.
fn set_granted_group(evaluation: &mut Evaluation, place: Place) {
    let has_group = [place, Place::Pod].into_iter().any(|place| {
        let context = evaluation.pod.context(place);
        context.is_some_and(|context| context.run_as_group.is_some())
    });
    if !has_group && let Some(group) = evaluation.allow.ids(Allowance::RunAsGroup).next() {
        evaluation.set(place, "runAsGroup", group);
    }
}

/// Gives the UID that the place is left with. Root is never stripped: such a container needs it.
fn check(evaluation: &mut Evaluation, allowed: Allowed, place: Place, uid: i64) -> Option<i64> {
    if !allowed.refuses(uid)
        || evaluation.allow.covers(&Allowance::RunAsUser(uid))
        || is_for_sidecars(evaluation, place, uid)
    {
        return Some(uid);
    }
    if let Allowed::Range(range) = allowed
        && let Some(new_uid) = evaluation
            .old_ids()
            .and_then(|old| old.new_uid(evaluation.pod, place, uid, range))
    {
        evaluation.replace(place, "runAsUser", &uid.to_string(), new_uid);
        return Some(new_uid);
    }
    if uid != 0 && evaluation.strip(place, Strippable::RunAsUser, || uid.to_string()) {
        return None;
    }
    if evaluation.is_granted(Allowance::RunAsUser(uid)) {
        return Some(uid);
    }
    let pod = evaluation.pod;
    evaluation.refuse(place, || explain_uid(pod, allowed, place, uid));
    Some(uid)
}

fn explain_uid(pod: &Subject, allowed: Allowed, place: Place, uid: i64) -> Explanation {
    let field = "securityContext/runAsUser";
    let mut does = format!("sets runAsUser: {uid}");
    let Allowed::Range(range) = allowed else {
        return Explanation::new(field, uid, does, "forbids root", "run as another user");
    };
    if range == IdRange::UNKNOWN {
        does.push_str(", which pins a UID");
    }
    let fix = if mesh::owns_uid_at(pod, place) {
        mesh::FIX
    } else if range.is_unknown() {
        "remove runAsUser, and an allowed UID is assigned; the range is unknown here, so to \
         check against it, pass --uid-range or --cluster"
    } else {
        "remove runAsUser, and an allowed UID is assigned"
    };
    Explanation::new(field, uid, does, format!("allows only {range}"), fix)
}

/// Whether the config's `sidecars` allow the UID to every container that takes it from this place.
fn is_for_sidecars(evaluation: &mut Evaluation, place: Place, uid: i64) -> bool {
    let pod = evaluation.pod;
    let settings = evaluation.settings;
    if !settings.profile.extends_sccs() {
        return false;
    }
    let is_listed = |container: &Container| {
        settings
            .sidecars
            .iter()
            .any(|sidecar| container.name == *sidecar.name && uid == i64::from(sidecar.uid))
    };
    if pod
        .container(place)
        .map_or_else(|| pod.is_pod_uid_only_for(is_listed), is_listed)
    {
        return true;
    }
    let is_assumed = evaluation.assumes_sidecars && uid > 0 && mesh::owns_uid_at(pod, place);
    if is_assumed {
        evaluation.assume_sidecar(place, uid);
    }
    is_assumed
}

fn refuse_windows_administrators(evaluation: &mut Evaluation) {
    let pod = evaluation.pod;
    for (place, context) in pod.contexts() {
        let Some(name) = context.windows_user() else {
            continue;
        };
        // The name may have a domain, as in `NT AUTHORITY\SYSTEM`.
        let account = name.rsplit('\\').next().unwrap_or(name).trim();
        if !WINDOWS_ADMINISTRATORS
            .iter()
            .any(|administrator| administrator.eq_ignore_ascii_case(account))
        {
            continue;
        }
        let inherits = |place| {
            pod.context(place)
                .is_none_or(|context| context.windows_user().is_none())
        };
        let is_used =
            place != Place::Pod || pod.containers.iter().any(|(place, _)| inherits(*place));
        if is_used && !evaluation.is_granted(Allowance::RunAsUserName(name.into())) {
            evaluation.refuse(place, || {
                Explanation::new(
                    "securityContext/windowsOptions/runAsUserName",
                    name,
                    format!("sets runAsUserName: {}", quote(name)),
                    "forbids root and Windows administrators",
                    "run as another user, such as ContainerUser",
                )
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::tests::assert_example;

    #[test]
    fn the_range_ends_at_its_last_uid() {
        let example = Example {
            input: Input::Container,
            config: &[],
            diff: &[
                "- securityContext: {runAsUser: 1000660000}",
                "+ securityContext: {runAsUser: 1000659999}",
            ],
        };
        assert_example(CHECK.rule, &example);
    }
}
