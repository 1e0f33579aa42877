//! The AppArmor profile.

use super::{Check, Evaluation, Explanation, Place};
use crate::model::grant::{Allowance, Profile};
use crate::model::{Class, Example, Input, Rule};
use crate::object::annotation_pointer;

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "baseline/appArmorProfile",
        class: Class::PodSecurity,
        what: "An unconfined AppArmor profile",
        why: "On nodes with AppArmor, the profile keeps a container from mounting filesystems \
              and from writing to much of `/proc` and `/sys`.",
        fix: "Remove the profile, or use `RuntimeDefault` or `Localhost`.",
        example: Example {
            input: Input::Container,
            config: &[],
            diff: &[
                "- securityContext: {appArmorProfile: {type: Unconfined}}",
                "+ securityContext: {appArmorProfile: {type: RuntimeDefault}}",
            ],
        },
        upstream: Some(
            "https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/pod-security-admission/policy/check_appArmorProfile.go",
        ),
    },
    apply,
};

pub const ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

pub fn is_annotation(key: &str) -> bool {
    key.starts_with(ANNOTATION)
}

fn apply(evaluation: &mut Evaluation) {
    let pod = evaluation.pod;
    let explain = |field: String| {
        let allows = "allows only RuntimeDefault and Localhost";
        Explanation::new(
            field,
            "Unconfined",
            "sets appArmorProfile: Unconfined",
            allows,
            "remove the profile",
        )
    };
    let profile = |place| {
        pod.context(place)
            .and_then(|context| context.app_armor_profile.as_ref())
    };
    let is_unconfined =
        |place| profile(place).is_some_and(|profile| profile.r#type == "Unconfined");

    let mut refuse = |place, field: String| {
        let unconfined = Profile {
            r#type: "Unconfined".to_owned(),
            localhost_profile: String::new(),
        };
        if !evaluation.is_granted(Allowance::AppArmorProfile(Box::new(unconfined))) {
            evaluation.refuse(place, || explain(field));
        }
    };
    if is_unconfined(Place::Pod) {
        refuse(Place::Pod, "securityContext/appArmorProfile".to_owned());
    }
    for &(place, container) in &pod.containers {
        if is_unconfined(place) {
            refuse(place, "securityContext/appArmorProfile".to_owned());
        } else if pod.meta.container_annotation(ANNOTATION, &container.name) == Some("unconfined") {
            let key = [ANNOTATION, &container.name].concat();
            refuse(place, annotation_pointer(&key));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::tests::assert_example;

    #[test]
    fn a_profile_of_the_node_is_allowed() {
        let example = Example {
            input: Input::Pod,
            config: &[],
            diff: &[
                "- spec: {securityContext: {appArmorProfile: {type: Unconfined}}}",
                "+ spec: {securityContext: {appArmorProfile: {type: Localhost}}}",
            ],
        };
        assert_example(CHECK.rule, &example);
    }
}
