//! Verdicts recorded from OpenShift's SCC admission plugin.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use tenure::model::Scc;

use crate::support::server::Standalone;
use crate::support::*;

pub fn cases() -> &'static [Value] {
    static CASES: LazyLock<Vec<Value>> =
        LazyLock::new(|| json_lines(&repository("tests/conformance/scc.jsonl")));
    assert_eq!(CASES.len(), 2_400);
    &CASES
}

/// Each case gets a namespace of its own.
pub fn facts(case: &Value) -> Vec<Value> {
    let id = text(&case["id"]);
    let home = [
        mode("enforce"),
        annotations(case["namespaceAnnotations"].clone()),
    ]
    .into_iter()
    .fold(namespace(id), merged);
    let grants = items(&case["usable"])
        .iter()
        .map(|scc| binding(&format!("tenure:scc:{}", text(scc)), &account(id), None));
    [home]
        .into_iter()
        .chain(items(&case["customSccs"]).to_vec())
        .chain(grants)
        .collect()
}

pub fn pod_of(case: &Value) -> Value {
    merged(
        case["pod"].clone(),
        json!({"metadata": {"namespace": case["id"]}}),
    )
}

/// Absent, null and empty are alike, and capabilities are sets.
fn normal(value: &Value) -> Value {
    let field = |(key, value): (&String, &Value)| {
        let mut value = normal(value);
        if key == "add" || key == "drop" {
            value = items(&value)
                .iter()
                .map(text)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect();
        }
        (![json!(null), json!([]), json!({})].contains(&value)).then(|| (key.clone(), value))
    };
    value.as_object().map_or_else(
        || value.clone(),
        |fields| fields.iter().filter_map(field).collect(),
    )
}

/// A verdict in the form of `expected`.
fn outcome(admitted: Option<Value>) -> Value {
    let Some(pod) = admitted else {
        return json!({"allowed": false});
    };
    let containers = items(&pod["spec"]["initContainers"])
        .iter()
        .chain(items(&pod["spec"]["containers"]));
    let containers: Value = containers
        .map(|container| {
            (
                text(&container["name"]),
                container["securityContext"].clone(),
            )
        })
        .collect();
    let scc = &pod["metadata"]["annotations"]["openshift.io/scc"];
    normal(
        &json!({"allowed": true, "scc": scc, "pod": pod["spec"]["securityContext"], "containers": containers}),
    )
}

/// OpenShift admits the pod under an SCC whose IDs its user namespace can't map.
fn never_starts(case: &Value) -> bool {
    let name = &case["expected"]["scc"];
    if case["pod"]["spec"]["hostUsers"] != false || name.is_null() {
        return false;
    }
    let Some(custom) = items(&case["customSccs"])
        .iter()
        .find(|scc| scc["metadata"]["name"] == *name)
    else {
        return [
            "restricted",
            "restricted-v2",
            "hostnetwork",
            "hostnetwork-v2",
            "hostaccess",
        ]
        .contains(&text(name));
    };
    // With no ID of its own, a strategy takes the namespace's.
    let is_high = |id: &Value| id.as_i64().is_none_or(|id| id > 65_535);
    let user = &custom["runAsUser"];
    (user["type"] == "MustRunAs" && is_high(&user["uid"]))
        || (user["type"] == "MustRunAsRange" && is_high(&user["uidRangeMin"]))
        || [&custom["fsGroup"], &custom["supplementalGroups"]]
            .iter()
            .any(|groups| groups["type"] == "MustRunAs" && is_high(&groups["ranges"][0]["min"]))
}

#[track_caller]
fn assert_agrees(case: &Value, admitted: Option<Value>) {
    if never_starts(case) {
        return assert_ne!(outcome(admitted)["scc"], case["expected"]["scc"], "{case}");
    }
    let expected = normal(&merged(
        case["expected"].clone(),
        json!({"breaksRestrictedV2": null}),
    ));
    assert_eq!(outcome(admitted), expected, "{case}");
}

fn broken_scc_rules(result: &Value) -> BTreeSet<&str> {
    let errors = items(&result["findings"])
        .iter()
        .filter(|finding| finding["severity"] == "error");
    errors
        .filter_map(|finding| text(&finding["rule"]).strip_prefix("scc/"))
        .collect()
}

fn check_pods(objects: &[Value]) -> Vec<Value> {
    let report = tenure("check --strip none --format json -", stream(objects))
        .exits(1)
        .json();
    items(&report["results"])
        .iter()
        .filter(|result| result["kind"] == "Pod")
        .cloned()
        .collect()
}

#[test]
fn the_webhook_agrees_with_openshift() {
    let cases = cases();
    let tenure = Standalone::start(
        "strip: []",
        &cases.iter().flat_map(facts).collect::<Vec<_>>(),
    );
    let mut connection = tenure.https.connect().unwrap();
    let mut call = |path, pod: &Value| {
        connection
            .send(&http::post(path, review(pod, None).to_string().as_bytes()))
            .unwrap()
            .json()["response"]
            .take()
    };
    for case in cases {
        let written = pod_of(case);
        let pod = patched(&written, &call("/mutate", &written));
        assert_agrees(
            case,
            (call("/validate", &pod)["allowed"] == true).then_some(pod),
        );
    }
}

#[test]
fn check_agrees_with_openshift() {
    let cases = cases();
    let objects: Vec<Value> = cases
        .iter()
        .map(pod_of)
        .chain(cases.iter().flat_map(facts))
        .collect();
    let results = check_pods(&objects);
    assert_eq!(results.len(), cases.len());
    for (case, result) in cases.iter().zip(results) {
        let mut pod = pod_of(case);
        json_patch::patch(
            &mut pod,
            &serde_json::from_value::<json_patch::Patch>(result["patch"].clone()).unwrap(),
        )
        .unwrap();
        assert_agrees(case, (result["allowed"] == true).then_some(pod));
        assert_eq!(
            result["scc"] == case["expected"]["scc"],
            !never_starts(case),
            "{case}"
        );
    }
}

#[test]
fn stock_gives_openshifts_answer_and_warns_of_pods_that_never_start() {
    let cases = cases();
    let input = stream(
        &cases
            .iter()
            .map(pod_of)
            .chain(cases.iter().flat_map(facts))
            .collect::<Vec<_>>(),
    );
    let report = tenure(
        "check --stock --format json -",
        input.replace("tenure:scc:", "system:openshift:scc:"),
    )
    .exits(1)
    .json();
    let results: Vec<&Value> = items(&report["results"])
        .iter()
        .filter(|result| result["kind"] == "Pod")
        .collect();
    assert_eq!(results.len(), cases.len());
    for (case, result) in cases.iter().zip(results) {
        assert_eq!(result["scc"], case["expected"]["scc"], "{case}");
        let is_warned = items(&result["findings"])
            .iter()
            .any(|finding| finding["severity"] == "warning");
        assert_eq!(is_warned, never_starts(case), "{case}");
    }
    assert_eq!(cases.iter().filter(|case| never_starts(case)).count(), 79);
}

#[test]
fn denials_name_the_rules_that_openshift_does() {
    let denied: Vec<&Value> = cases()
        .iter()
        .filter(|case| case["expected"]["allowed"] == false)
        .collect();
    // The rules were recorded with this as the pod's only annotation.
    let required = annotations(json!({"openshift.io/required-scc": "restricted-v2"}));
    let pods = denied.iter().map(|case| {
        [annotations(Value::Null), required.clone()]
            .into_iter()
            .fold(pod_of(case), merged)
    });
    let results = check_pods(
        &pods
            .chain(denied.iter().copied().flat_map(facts))
            .collect::<Vec<_>>(),
    );
    assert_eq!(results.len(), denied.len());
    for (case, result) in denied.iter().zip(&results) {
        let mut expected: BTreeSet<&str> = items(&case["expected"]["breaksRestrictedV2"])
            .iter()
            .map(text)
            .collect();
        // OpenShift would admit it, with IDs that its user namespace can't map.
        if expected.is_empty() && case["pod"]["spec"]["hostUsers"] == false {
            expected.insert("hostUsers");
        }
        assert_eq!(broken_scc_rules(result), expected, "{case}");
    }
}

#[test]
#[cfg_attr(no_shared, ignore = "needs ../shared")]
fn check_agrees_with_openshift_on_real_charts() {
    let charts = shared("upstream/charts");
    let expected = json_lines(&shared("conformance/charts.jsonl"));
    for strip in ["none", "fsGroup", "fsGroup,runAsUser,seLinuxOptions"] {
        let words =
            format!("check -n app --uid-range 1000650000/10000 --strip {strip} --format json .");
        let report = process::tenure_in(&charts, &words).exits(1).json();
        for case in &expected {
            let is_it = |result: &&Value| {
                text(&result["source"]).ends_with(text(&case["file"]))
                    && result["kind"] == case["kind"]
                    && result["name"] == case["name"]
            };
            let result = items(&report["results"]).iter().find(is_it).unwrap();
            assert_eq!(
                broken_scc_rules(result),
                items(&case["breaks"][strip]).iter().map(text).collect(),
                "{strip}: {case}"
            );
        }
    }
}

#[test]
#[cfg_attr(no_shared, ignore = "needs ../shared")]
fn the_built_in_sccs_are_openshifts() {
    let directory = shared("upstream/sccs");
    let built_in = crate::webhook::config("");
    let describe = |scc: &Scc| {
        let mut spec = scc.spec.clone();
        spec.volumes.as_mut().unwrap().sort();
        spec.allow_privilege_escalation.get_or_insert(true);
        // Nobody is listed in ours, on purpose.
        (spec.users, spec.groups) = Default::default();
        // An absent strategy for groups means RunAsAny.
        format!("{} {} {spec:?}", scc.priority, scc.score).replace(
            "GroupStrategy { type: None",
            "GroupStrategy { type: Some(RunAsAny)",
        )
    };
    let files: Vec<_> = std::fs::read_dir(directory).unwrap().collect();
    assert_eq!(files.len(), built_in.sccs.len());
    for file in files {
        let object = read_objects(&std::fs::read_to_string(file.unwrap().path()).unwrap())
            .unwrap()
            .remove(0);
        let theirs: Scc = serde_json::from_value(object).unwrap();
        assert_eq!(
            describe(
                built_in
                    .sccs
                    .iter()
                    .find(|ours| ours.name == theirs.name)
                    .unwrap()
            ),
            describe(&theirs)
        );
    }
}
