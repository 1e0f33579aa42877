//! Tells a pod that can only run on Windows.
//!
//! Such a pod gets no Linux defaults, so the answer must be certain. It is: a kubelet rejects a pod
//! whose `os`, node selector or required node affinity doesn't match its node, however it got there.

use crate::object::{List, PodSpec, Requirement, StringMap, parse, view};
use crate::raw_json::RawJson;

const OS_LABELS: [&str; 2] = ["kubernetes.io/os", "beta.kubernetes.io/os"];

view! {
    struct Affinity<'a> {
        node_affinity: Option<NodeAffinity<'a>>,
    }
}

view! {
    struct NodeAffinity<'a> {
        required_during_scheduling_ignored_during_execution: Option<NodeSelector<'a>>,
    }
}

view! {
    struct NodeSelector<'a> {
        node_selector_terms: List<Term<'a>>,
    }
}

view! {
    struct Term<'a> {
        match_expressions: List<Requirement<'a>>,
    }
}

pub fn runs_only_on_windows(spec: &PodSpec) -> bool {
    if spec.os.is_some() {
        return spec.is_windows();
    }
    let selects = |selector: StringMap| {
        OS_LABELS
            .iter()
            .any(|key| selector.get(*key).is_some_and(|os| os == "windows"))
    };
    read(spec.node_selector).is_some_and(selects)
        || read(spec.affinity).is_some_and(requires_windows)
}

/// Most pods don't mention Windows, and then nothing is parsed. What can't be read counts as Linux.
fn read<'a, T: serde::Deserialize<'a>>(field: Option<RawJson<'a>>) -> Option<T> {
    let json = field
        .map(RawJson::get)
        .filter(|json| json.contains("windows"))?;
    parse(json, "").ok()
}

/// A node has to match only one of the terms, so each must ask for Windows.
fn requires_windows(affinity: Affinity) -> bool {
    let required = affinity
        .node_affinity
        .and_then(|node| node.required_during_scheduling_ignored_during_execution);
    let terms = required.unwrap_or_default().node_selector_terms;
    let is_windows = |requirement: &Requirement| {
        OS_LABELS.contains(&requirement.key.as_str())
            && requirement.operator == "In"
            && matches!(&*requirement.values, [only] if only == "windows")
    };
    !terms.is_empty()
        && terms
            .iter()
            .all(|term| term.match_expressions.iter().any(is_windows))
}
