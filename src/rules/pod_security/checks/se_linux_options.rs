//! The SELinux label.

use serde_json::Value;

use super::{Check, Evaluation, Explanation, Place};
use crate::model::grant::{self, Allowance};
use crate::model::scc::Strategy;
use crate::model::{Class, Example, Input, Ranges, Rule, Strippable};
use crate::object::SeLinuxOptions;
use crate::text::quote;

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "scc/seLinuxOptions",
        class: Class::PodSecurity,
        what: "An SELinux user, role, type or level other than the SCC's",
        why: "On nodes with SELinux, the level keeps one namespace's pods from another's files, \
              and a type such as `spc_t` lifts the confinement.",
        fix: "Remove `seLinuxOptions`, and the allowed ones are assigned. Otherwise a Grant can \
              allow `{seLinuxOptions: [{type: spc_t}]}`.",
        example: Example {
            input: Input::Container,
            config: &[],
            diff: &["- securityContext: {seLinuxOptions: {type: spc_t}}"],
        },
        upstream: Some(
            "https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/selinux/mustrunas.go",
        ),
    },
    apply,
};

const PARTS: [&str; 4] = ["user", "role", "type", "level"];

/// The values of [`PARTS`].
type Label<'a> = [&'a str; 4];

fn apply(evaluation: &mut Evaluation) {
    if evaluation.scc.se_linux_context.r#type != Some(Strategy::MustRunAs) {
        return;
    }
    let pod = evaluation.pod;
    let own = &evaluation.scc.se_linux_context.se_linux_options;
    let level = if own.level.is_empty() {
        &evaluation.ranges.level
    } else {
        &own.level
    };
    let required: Label = [&own.user, &own.role, &own.r#type, level];
    let options = |place| {
        pod.context(place)
            .and_then(|context| context.se_linux_options.as_ref())
    };

    if !keeps(evaluation, Place::Pod, options(Place::Pod), required) {
        evaluation.set(Place::Pod, "seLinuxOptions", to_value(required));
    }
    for (place, context) in pod.container_contexts() {
        keeps(
            evaluation,
            place,
            context.se_linux_options.as_ref(),
            required,
        );
    }
}

/// Judges the options at a place, and says whether it still has any.
fn keeps(
    evaluation: &mut Evaluation,
    place: Place,
    options: Option<&SeLinuxOptions>,
    required: Label,
) -> bool {
    let Some(options) = options else { return false };
    if agrees(options, required) {
        return true;
    }
    let [user, role, r#type, level] = required;
    let allowance = |level: &str| {
        Allowance::SeLinuxOptions(Box::new(grant::SeLinuxOptions {
            user: options.user.to_string(),
            role: options.role.to_string(),
            r#type: options.r#type.to_string(),
            level: level.to_owned(),
        }))
    };
    // A Grant need not repeat the namespace's own level.
    let has_own_level = options.level == level;
    let needed = allowance(if has_own_level { "" } else { &options.level });
    if evaluation.allow.covers(&needed) || evaluation.allow.covers(&allowance(&options.level)) {
        return true;
    }
    let differs_in_level =
        !options.level.is_empty() && agrees(options, [user, role, r#type, &options.level]);
    if differs_in_level && evaluation.old_ids().is_some_and(|old| old.level) {
        evaluation.replace(
            place,
            "seLinuxOptions",
            &describe(label(options)),
            to_value(required),
        );
        return true;
    }
    if evaluation.strip(place, Strippable::SeLinuxOptions, || {
        describe(label(options))
    }) {
        return false;
    }
    if evaluation.is_granted(needed) {
        return true;
    }
    evaluation.refuse(place, || {
        Explanation::new(
            "securityContext/seLinuxOptions",
            describe(label(options)),
            format!("sets seLinuxOptions: {}", describe(label(options))),
            format!("allows only {}", describe(required)),
            "remove seLinuxOptions, and the allowed ones are assigned",
        )
    });
    true
}

fn label<'a>(options: &'a SeLinuxOptions) -> Label<'a> {
    [
        &options.user,
        &options.role,
        &options.r#type,
        &options.level,
    ]
}

fn agrees(options: &SeLinuxOptions, [user, role, r#type, level]: Label) -> bool {
    options.user == user
        && options.role == role
        && options.r#type == r#type
        // Sorting takes memory, so a level that is far too long must not get there.
        && options.level.len() == level.len()
        && (options.level == level || sorted(&options.level) == sorted(level))
}

/// A level's sensitivity and its categories, whose order doesn't matter.
fn sorted(level: &str) -> (&str, Option<Vec<&str>>) {
    let Some((sensitivity, categories)) = level.split_once(':') else {
        return (level, None);
    };
    let mut categories: Vec<&str> = categories.split(',').collect();
    categories.sort_unstable();
    (sensitivity, Some(categories))
}

fn set_parts(label: Label<'_>) -> impl Iterator<Item = (&'static str, &str)> {
    PARTS
        .into_iter()
        .zip(label)
        .filter(|(_, value)| !value.is_empty())
}

fn to_value(label: Label) -> Value {
    set_parts(label).collect()
}

fn describe(label: Label) -> String {
    let parts: Vec<String> = set_parts(label)
        .map(|(part, value)| match value {
            Ranges::UNKNOWN_LEVEL => format!("{part}: the namespace's"),
            _ => format!("{part}: {}", quote(value)),
        })
        .collect();
    format!("{{{}}}", parts.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::tests::assert_example;

    #[test]
    fn categories_may_be_in_any_order_but_not_missing() {
        let example = Example {
            input: Input::Container,
            config: &[],
            diff: &[
                "- securityContext: {seLinuxOptions: {}}",
                r#"+ securityContext: {seLinuxOptions: {level: "s0:c0,c26"}}"#,
            ],
        };
        assert_example(CHECK.rule, &example);
    }
}
