//! Added and dropped capabilities.

use serde_json::{Map, Value};

use super::{Check, Evaluation, Explanation, Place, only};
use crate::model::grant::Allowance;
use crate::model::{Class, Example, Input, Rule};
use crate::object::Capabilities;
use crate::text::quote;

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "scc/capabilities",
        class: Class::PodSecurity,
        what: "An added capability that the SCC doesn't allow",
        why: "Each capability is a part of root's power. `restricted-v2` allows only \
              `NET_BIND_SERVICE`.",
        fix: "Remove it from `capabilities.add`, or a Grant can allow `{capabilities: \
              [NET_ADMIN]}`.",
        example: Example {
            input: Input::Container,
            config: &[],
            diff: &[
                "- securityContext: {capabilities: {add: [NET_BIND_SERVICE, NET_ADMIN]}}",
                "+ securityContext: {capabilities: {add: [NET_BIND_SERVICE]}}",
            ],
        },
        upstream: Some(
            "https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/capabilities/mustrunas.go",
        ),
    },
    apply,
};

fn apply(evaluation: &mut Evaluation) {
    for &(place, container) in &evaluation.pod.containers {
        let written = container
            .security_context
            .as_ref()
            .and_then(|context| context.capabilities.as_ref());
        fill(evaluation, place, written);
        if let Some(written) = written {
            check(evaluation, place, written);
        }
    }
}

fn fill(evaluation: &mut Evaluation, place: Place, written: Option<&Capabilities>) {
    let adds = |name: &str| written.is_some_and(|written| written.add.has(name));
    let drops = |name: &str| written.is_some_and(|written| written.drop.has(name));
    let missing = |names: &[String], is_settled: &dyn Fn(&str) -> bool| -> Vec<Value> {
        names
            .iter()
            .filter(|name| !is_settled(name))
            .map(|name| name.as_str().into())
            .collect()
    };
    let add = missing(&evaluation.scc.default_add_capabilities, &|name| {
        adds(name) || drops(name)
    });
    // Runtimes drop after they add, so `drop: [ALL]` would take back all that a Grant lets it add.
    let keeps_all = adds("ALL") && evaluation.allow.covers(&Allowance::capability("ALL"));
    let drop = missing(&evaluation.scc.required_drop_capabilities, &|name| {
        keeps_all || drops(name)
    });

    let Some(written) = written else {
        let lists = [("add", add), ("drop", drop)]
            .into_iter()
            .filter(|(_, names)| !names.is_empty());
        let lists: Map<_, _> = lists
            .map(|(key, names)| (key.to_owned(), names.into()))
            .collect();
        if !lists.is_empty() {
            evaluation.set(place, "capabilities", lists);
        }
        return;
    };
    let lists = [
        (add, &written.add, "capabilities/add", "capabilities/add/-"),
        (
            drop,
            &written.drop,
            "capabilities/drop",
            "capabilities/drop/-",
        ),
    ];
    for (names, existing, whole, end) in lists {
        if !existing.is_empty() {
            for name in names {
                evaluation.set(place, end, name);
            }
        } else if !names.is_empty() {
            evaluation.set(place, whole, names);
        }
    }
}

fn check(evaluation: &mut Evaluation, place: Place, written: &Capabilities) {
    let allowed = &evaluation.scc.allowed_capabilities;
    let defaults = &evaluation.scc.default_add_capabilities;
    if allowed.has("*") {
        return;
    }
    for (index, name) in written
        .add
        .iter()
        .enumerate()
        .filter(|(_, name)| !allowed.has(name) && !defaults.has(name))
    {
        if evaluation.is_granted(Allowance::capability(name)) {
            continue;
        }
        evaluation.refuse(place, || {
            Explanation::new(
                format!("securityContext/capabilities/add/{index}"),
                name.as_str(),
                format!("adds the capability {}", quote(name)),
                only(allowed.iter().chain(defaults.iter())),
                "remove it from capabilities.add",
            )
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::tests::assert_example;

    #[test]
    fn the_case_of_a_name_matters() {
        let example = Example {
            input: Input::Container,
            config: &[],
            diff: &[
                "- securityContext: {capabilities: {add: [net_bind_service]}}",
                "+ securityContext: {capabilities: {add: [NET_BIND_SERVICE]}}",
            ],
        };
        assert_example(CHECK.rule, &example);
    }
}
