//! Turns an evaluation's removals and defaults into patch operations.

use serde_json::Value;

use super::{FieldDefault, Place, Removal, Subject};
use crate::model::Ranges;
use crate::object::{Invalid, Object, Patch};

impl Removal {
    pub fn pointer(&self, pod: &Subject) -> String {
        pod.pointer(
            self.place,
            &["securityContext/", self.field.field()].concat(),
        )
    }
}

impl FieldDefault {
    /// The value for a message, which shows no ID or level that is unknown.
    pub fn describe_value(&self) -> String {
        let mut known = self.value.clone();
        Ranges::hide_unknown(&mut known);
        if known == self.value {
            known.to_string()
        } else {
            "the namespace's own".to_owned()
        }
    }

    pub fn pointer(&self, pod: &Subject) -> String {
        pod.pointer(self.place, &["securityContext/", self.field].concat())
    }
}

impl super::Outcome {
    /// The object once one of its pods has been stripped and defaulted.
    pub fn applied_to(mut self, object: &Object, pod: &Subject) -> Result<Value, Invalid> {
        // A container that an operator adds has no place in the object.
        self.defaults.retain(|default| {
            default.place == Place::Pod || pod.container(default.place).is_some()
        });
        let mut patch = Patch::to(object);
        self.write_to(&mut patch, pod);
        patch.applied_to(object)
    }

    pub fn write_to(mut self, patch: &mut Patch, pod: &Subject) {
        for removal in self.removals {
            patch.remove(removal.pointer(pod));
        }
        self.defaults.sort_by_key(|setting| setting.place);
        let mut defaults = self.defaults.into_iter().peekable();
        while let Some(first) = defaults.next() {
            if pod.context(first.place).is_some() {
                patch.add(first.pointer(pod), first.value);
                continue;
            }
            let place = first.place;
            let rest = std::iter::from_fn(|| defaults.next_if(|setting| setting.place == place));
            let context: Value = std::iter::once(first)
                .chain(rest)
                .map(|s| (s.field, s.value))
                .collect();
            patch.add(pod.pointer(place, "securityContext"), context);
        }
        // After the defaults, one of which may replace the list.
        if let Some(group) = self.moved_group {
            let list = pod.pointer(Place::Pod, "securityContext/supplementalGroups");
            if pod
                .context(Place::Pod)
                .is_some_and(|context| !context.supplemental_groups.is_empty())
            {
                patch.add(list + "/-", group.into());
            } else {
                patch.add(list, [group].into());
            }
        }
    }
}
