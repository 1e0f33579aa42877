//! The seccomp profile.

use serde_json::{Value, json};

use super::{Check, Evaluation, Explanation, Place, only};
use crate::model::grant::{self, Allowance};
use crate::model::{Class, Example, Input, Rule};
use crate::object::{Profile, annotation_pointer};
use crate::text::quote;

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "scc/seccompProfile",
        class: Class::PodSecurity,
        what: "A seccomp profile that the SCC doesn't list",
        why: "The profile blocks system calls that few programs need and many kernel exploits \
              use.",
        fix: "Remove the profile, or set one that the SCC lists: `restricted-v2` lists \
              `RuntimeDefault`. Otherwise a Grant can allow `{seccompProfile: [{type: \
              Unconfined}]}`.",
        example: Example {
            input: Input::Container,
            config: &[],
            diff: &[
                "- securityContext: {seccompProfile: {type: Unconfined}}",
                "+ securityContext: {seccompProfile: {type: RuntimeDefault}}",
            ],
        },
        upstream: Some(
            "https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/seccomp/strategy.go",
        ),
    },
    apply,
};

pub const POD_ANNOTATION: &str = "seccomp.security.alpha.kubernetes.io/pod";
pub const CONTAINER_ANNOTATION: &str = "container.seccomp.security.alpha.kubernetes.io/";

pub fn is_annotation(key: &str) -> bool {
    key == POD_ANNOTATION || key.starts_with(CONTAINER_ANNOTATION)
}

#[derive(Clone, Copy, PartialEq)]
enum Seccomp<'a> {
    RuntimeDefault,
    Unconfined,
    Localhost(&'a str),
    Unknown(&'a str),
}

impl<'a> Seccomp<'a> {
    /// Reads the spelling of SCCs and of the old annotations.
    fn from_name(name: &'a str) -> Self {
        match name {
            "runtime/default" | "docker/default" => Self::RuntimeDefault,
            "unconfined" => Self::Unconfined,
            _ => name
                .strip_prefix("localhost/")
                .map_or(Self::Unknown(name), Self::Localhost),
        }
    }

    fn from_field(profile: &'a Profile) -> Self {
        match profile.r#type.as_str() {
            "RuntimeDefault" => Self::RuntimeDefault,
            "Unconfined" => Self::Unconfined,
            "Localhost" => Self::Localhost(&profile.localhost_profile),
            other => Self::Unknown(other),
        }
    }

    fn to_field(self) -> Option<Value> {
        match self {
            Self::RuntimeDefault => Some(json!({"type": "RuntimeDefault"})),
            Self::Unconfined => Some(json!({"type": "Unconfined"})),
            Self::Localhost(path) => Some(json!({"type": "Localhost", "localhostProfile": path})),
            Self::Unknown(_) => None,
        }
    }

    fn to_allowance(self) -> Option<Allowance> {
        let profile: grant::Profile = serde_json::from_value(self.to_field()?).ok()?;
        Some(Allowance::SeccompProfile(Box::new(profile)))
    }

    fn describe(self) -> String {
        match self {
            Self::RuntimeDefault => "RuntimeDefault".to_owned(),
            Self::Unconfined => "Unconfined".to_owned(),
            Self::Localhost(path) => format!("Localhost {}", quote(path)),
            Self::Unknown(name) => quote(name),
        }
    }
}

fn apply(evaluation: &mut Evaluation) {
    let pod = evaluation.pod;
    let scc = evaluation.scc;
    let field = |place| {
        pod.context(place)
            .and_then(|c| c.seccomp_profile.as_ref())
            .map(Seccomp::from_field)
    };
    let annotated = |value: Option<_>| {
        value
            .filter(|name: &&str| !name.is_empty())
            .map(Seccomp::from_name)
    };
    let default = scc
        .seccomp_profiles
        .iter()
        .find(|name| *name != "*")
        .map(|name| Seccomp::from_name(name));

    let annotation = annotated(pod.meta.annotation(POD_ANNOTATION));
    check(
        evaluation,
        Place::Pod,
        field(Place::Pod),
        annotation,
        || POD_ANNOTATION.to_owned(),
    );
    if field(Place::Pod).is_none() {
        set(evaluation, Place::Pod, annotation.or(default));
    }
    for &(place, container) in &pod.containers {
        let annotation = annotated(
            pod.meta
                .container_annotation(CONTAINER_ANNOTATION, &container.name),
        );
        check(evaluation, place, field(place), annotation, || {
            [CONTAINER_ANNOTATION, &container.name].concat()
        });
        if field(place).is_none() {
            set(evaluation, place, annotation);
        }
    }
}

fn set(evaluation: &mut Evaluation, place: Place, profile: Option<Seccomp>) {
    if let Some(value) = profile.and_then(Seccomp::to_field) {
        evaluation.set(place, "seccompProfile", value);
    }
}

fn is_allowed(evaluation: &mut Evaluation, profile: Seccomp) -> bool {
    let is_listed = evaluation
        .scc
        .seccomp_profiles
        .iter()
        .any(|name| name == "*" || Seccomp::from_name(name) == profile);
    is_listed
        || profile
            .to_allowance()
            .is_some_and(|allowance| evaluation.is_granted(allowance))
}

fn check(
    evaluation: &mut Evaluation,
    place: Place,
    field: Option<Seccomp>,
    annotation: Option<Seccomp>,
    key: impl FnOnce() -> String,
) {
    let Some(profile) = [field, annotation]
        .into_iter()
        .flatten()
        .find(|profile| !is_allowed(evaluation, *profile))
    else {
        return;
    };
    let listed = &evaluation.scc.seccomp_profiles;
    evaluation.refuse(place, || {
        let path = if Some(profile) == field {
            "securityContext/seccompProfile".to_owned()
        } else {
            annotation_pointer(&key())
        };
        let allows = only(
            listed
                .iter()
                .map(|name| Seccomp::from_name(name).describe()),
        );
        Explanation::new(
            path,
            profile.describe(),
            format!("sets seccompProfile: {}", profile.describe()),
            allows,
            "remove the profile",
        )
    });
}
