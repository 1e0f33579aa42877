//! What the schema can't say about `sccs` and `grants`. The chart's `_checks.tpl` says it too.
//!
//! These read the file's own tree, so that they also report on a file that has other mistakes.

use std::collections::HashSet;

use serde_json::Value;

use crate::model::Scc;
use crate::object::Invalid;
use crate::object::json::{items, text};
use crate::text::quote;

pub fn check(config: &Value, standard: &[Scc], mistakes: &mut Vec<Invalid>) {
    let mut names = HashSet::new();
    for (index, scc) in items(config, "/sccs").iter().enumerate() {
        let mut report = |field: &str, problem: &str| {
            mistakes.push(Invalid::new(format!("/sccs/{index}/{field}"), problem));
        };
        if let Some(name) = text(scc, "/metadata/name")
            && !names.insert(name)
        {
            report(
                "metadata/name",
                &format!("another SCC is named {}", quote(name)),
            );
        }
        check_user(&scc["runAsUser"], &mut report);
        check_se_linux(&scc["seLinuxContext"], &mut report);
        for field in ["fsGroup", "supplementalGroups"] {
            check_groups(field, &scc[field], &mut report);
        }
    }
    names.extend(standard.iter().map(|scc| &*scc.name));
    for (index, grant) in items(config, "/grants").iter().enumerate() {
        if let Some(name) = text(grant, "/scc")
            && !names.contains(name)
        {
            mistakes.push(Invalid::new(
                format!("/grants/{index}/scc"),
                format!("there is no SCC {}", quote(name)),
            ));
        }
    }
}

/// OpenShift ignores the IDs that a strategy has no use for, and a range with one bound.
fn check_user(strategy: &Value, report: &mut impl FnMut(&str, &str)) {
    let has = |key: &str| !strategy[key].is_null();
    for (key, needed_type) in [
        ("uid", "MustRunAs"),
        ("uidRangeMin", "MustRunAsRange"),
        ("uidRangeMax", "MustRunAsRange"),
    ] {
        if has(key) && strategy["type"] != needed_type {
            report(
                &format!("runAsUser/{key}"),
                &format!("has no effect unless type is {needed_type}"),
            );
        }
    }
    if strategy["type"] == "MustRunAs" && !has("uid") {
        report("runAsUser/type", "MustRunAs needs a uid");
    }
    for (key, other) in [
        ("uidRangeMin", "uidRangeMax"),
        ("uidRangeMax", "uidRangeMin"),
    ] {
        if has(key) && !has(other) {
            report(
                &format!("runAsUser/{key}"),
                &format!("has no effect without {other}"),
            );
        }
    }
    if is_reversed(&strategy["uidRangeMin"], &strategy["uidRangeMax"]) {
        report("runAsUser/uidRangeMax", "is below uidRangeMin");
    }
}

fn check_se_linux(strategy: &Value, report: &mut impl FnMut(&str, &str)) {
    let mut options = strategy["seLinuxOptions"]
        .as_object()
        .into_iter()
        .flat_map(|options| options.values());
    if strategy["type"] != "MustRunAs" && options.any(|option| option != "") {
        report(
            "seLinuxContext/seLinuxOptions",
            "has no effect unless type is MustRunAs",
        );
    }
}

fn check_groups(field: &str, strategy: &Value, report: &mut impl FnMut(&str, &str)) {
    let ranges = items(strategy, "/ranges");
    if !ranges.is_empty() && strategy["type"] != "MustRunAs" {
        report(
            &format!("{field}/ranges"),
            "has no effect unless type is MustRunAs",
        );
    }
    for (index, range) in ranges.iter().enumerate() {
        if is_reversed(&range["min"], &range["max"]) {
            report(&format!("{field}/ranges/{index}/max"), "is below min");
        }
    }
}

fn is_reversed(min: &Value, max: &Value) -> bool {
    min.as_i64()
        .zip(max.as_i64())
        .is_some_and(|(min, max)| max < min)
}
