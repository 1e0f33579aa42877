use super::{Breach, Check, Place, Trial};
use crate::model::{Class, Rule};
use crate::object::annotation_pointer;

pub const CHECK: Check = Check {
    rule: &Rule { id: "baseline/appArmorProfile", class: Class::PodSecurity, what: "An unconfined AppArmor profile" },
    apply,
};

const ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

pub fn is_annotation(key: &str) -> bool {
    key.starts_with(ANNOTATION)
}

fn apply(trial: &mut Trial) {
    let pod = trial.pod;
    let breach = |field: String| {
        let allows = "allows only RuntimeDefault and Localhost";
        Breach::new(field, "Unconfined", "sets appArmorProfile: Unconfined", allows, "remove the profile")
    };
    let profile = |place| pod.context(place).and_then(|context| context.app_armor_profile.as_ref());
    let is_unconfined = |place| profile(place).is_some_and(|profile| profile.r#type == "Unconfined");

    if is_unconfined(Place::Pod) {
        trial.refuse(Place::Pod, || breach("securityContext/appArmorProfile".to_owned()));
    }
    for &(place, container) in &pod.containers {
        if is_unconfined(place) {
            trial.refuse(place, || breach("securityContext/appArmorProfile".to_owned()));
        } else if pod.meta.container_annotation(ANNOTATION, &container.name) == Some("unconfined") {
            let key = [ANNOTATION, &container.name].concat();
            trial.refuse(place, || breach(annotation_pointer(&key)));
        }
    }
}
