use super::{Check, Evaluation, Explanation, Place};
use crate::model::{Class, Rule};
use crate::object::annotation_pointer;

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "baseline/appArmorProfile",
        class: Class::PodSecurity,
        what: "An unconfined AppArmor profile",
    },
    apply,
};

const ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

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

    if is_unconfined(Place::Pod) {
        evaluation.refuse(Place::Pod, || {
            explain("securityContext/appArmorProfile".to_owned())
        });
    }
    for &(place, container) in &pod.containers {
        if is_unconfined(place) {
            evaluation.refuse(place, || {
                explain("securityContext/appArmorProfile".to_owned())
            });
        } else if pod.meta.container_annotation(ANNOTATION, &container.name) == Some("unconfined") {
            let key = [ANNOTATION, &container.name].concat();
            evaluation.refuse(place, || explain(annotation_pointer(&key)));
        }
    }
}
