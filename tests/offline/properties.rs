//! What must hold for any pod. The seed is fixed, and proptest shrinks a pod that fails.

use std::cell::Cell;

use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};
use tenure::model::Phase;

use crate::support::*;
use crate::webhook::Webhook;

/// Runs `test` on `cases` values, and panics with the smallest one that fails.
#[track_caller]
pub fn for_any<S: Strategy>(cases: usize, strategy: &S, test: impl Fn(S::Value)) {
    let mut runner = TestRunner::new(ProptestConfig {
        cases: cases.try_into().unwrap(),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    });
    let outcome = runner.run(strategy, |value| {
        test(value);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}

/// An object with about a quarter of these fields, each with one of its values.
fn some_of(choices: &Value) -> impl Strategy<Value = Value> + use<> {
    let field = |(key, values): (&String, &Value)| {
        option::weighted(0.25, (Just(key.clone()), select(items(values).to_vec())))
    };
    let fields: Vec<_> = choices.as_object().unwrap().iter().map(field).collect();
    fields.prop_map(|fields| fields.into_iter().flatten().collect())
}

/// A security context, with `own` beside the fields that pods and containers have in common.
fn any_context(own: Value) -> impl Strategy<Value = Value> {
    let common = json!({
        "runAsUser": [0, 1000, 1337, 1_000_650_007, null],
        "runAsNonRoot": [true, true, false, null],
        "seLinuxOptions": [{}, {"level": "s0:c0,c26"}, {"type": "spc_t"}, null],
        "seccompProfile": [{"type": "RuntimeDefault", "unknown": 1}, {"type": "RuntimeDefault"}, {"type": "Unconfined"}, null],
        "unknown": [{"deep": [1]}],
    });
    prop_oneof![1 => Just(Value::Null), 5 => some_of(&merged(common, own))]
}

fn any_container(name: &'static str) -> impl Strategy<Value = Value> {
    any_context(json!({
        "capabilities": [null, {}, {"drop": null}, {"drop": [], "unknown": 1}, {"drop": ["ALL"]}, {"drop": ["KILL"], "add": ["NET_BIND_SERVICE"]}],
        "allowPrivilegeEscalation": [false, false, true, null],
        "privileged": [false, false, false, true],
    }))
    .prop_map(move |context| json!({"name": name, "unknown": name, "securityContext": context}))
}

prop_compose! {
    fn any_pod()(
        metadata in some_of(&json!({
            "labels": [null, {}, {"a/b~c": "d"}, {"tenure.dev/tenant": "other"}],
            "annotations": [null, {}, {"openshift.io/scc": "privileged"}],
        })),
        spec in some_of(&json!({"hostUsers": [false, true], "unknown": ["x"], "volumes": [null, [{"name": "v"}]]})),
        context in any_context(json!({"fsGroup": [0, 1000, 1_000_650_000, null], "supplementalGroups": [null, [], [2000]]})),
        app in any_container("app"),
        sidecar in option::of(any_container("proxy")),
        init in option::of(any_container("init")),
    ) -> Value {
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "unknown": true, "metadata": metadata, "spec": spec});
        pod["metadata"]["namespace"] = json!("app");
        pod["spec"]["securityContext"] = context;
        pod["spec"]["containers"] = [app].into_iter().chain(sidecar).collect();
        if let Some(init) = init {
            pod["spec"]["initContainers"] = json!([init]);
        }
        pod
    }
}

fn any_strip() -> impl Strategy<Value = &'static str> {
    select(vec![
        "[]",
        "[fsGroup]",
        "[fsGroup, runAsUser, seLinuxOptions]",
    ])
}

/// The SCCs that the pod's service account is granted.
fn any_grants() -> impl Strategy<Value = Vec<&'static str>> {
    const SCCS: [&str; 7] = [
        "anyuid",
        "nonroot",
        "nonroot-v2",
        "restricted",
        "hostnetwork-v2",
        "nested-container",
        "privileged",
    ];
    SCCS.map(|scc| option::weighted(1.0 / 6.0, Just(scc)))
        .prop_map(|sccs| sccs.into_iter().flatten().collect())
}

fn webhook_with(strip: &str, sccs: &[&str]) -> Webhook {
    let grant = |scc| binding(&format!("tenure:scc:{scc}"), &account("app"), None);
    Webhook::new(
        &format!("strip: {strip}\nsidecars: [{{name: proxy, uid: 1337}}]"),
        &sccs.iter().map(grant).collect::<Vec<_>>(),
    )
}

fn unknown_fields(value: &Value, path: &str, found: &mut Vec<(String, Value)>) {
    match value {
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| unknown_fields(item, &format!("{path}/{index}"), found)),
        Value::Object(fields) => {
            found.extend(
                fields
                    .get("unknown")
                    .map(|value| (path.to_owned(), value.clone())),
            );
            fields
                .iter()
                .for_each(|(key, value)| unknown_fields(value, &format!("{path}/{key}"), found));
        }
        _ => {}
    }
}

#[test]
fn patches_apply_once_satisfy_validation_and_keep_unknown_fields() {
    let cases = rounds(200, 20_000);
    let repaired = Cell::new(0);
    let refused = Cell::new(0);
    let strategy = (any_strip(), any_grants(), any_pod());
    for_any(cases, &strategy, |(strip, sccs, pod)| {
        let webhook = webhook_with(strip, &sccs);
        let mutate = |pod: &Value| webhook.call(Phase::Mutate, &review(pod, None));
        let once = mutate(&pod).admitted();
        assert_eq!(mutate(&once).silently_admitted(), once);

        let (mut before, mut after) = (Vec::new(), Vec::new());
        unknown_fields(&pod, "", &mut before);
        unknown_fields(&once, "", &mut after);
        assert_eq!(before, after);

        // A template gets the verdict that its pods will.
        let mut template = merged(deployment("app", "d", json!({})), tenant("shop"));
        template["spec"]["template"]["spec"] = pod["spec"].clone();
        let verdict = webhook.validate(&once);
        assert_eq!(webhook.validate(&template).rules, verdict.rules);
        if once["spec"] != pod["spec"] {
            assert_eq!(verdict.code, 200, "{}", verdict.message);
            repaired.update(|count| count + 1);
        } else if verdict.code != 200 {
            refused.update(|count| count + 1);
        }
    });
    assert!(
        repaired.get() > cases / 5 && refused.get() > cases / 5,
        "the generator is lopsided: {repaired:?} repaired, {refused:?} refused"
    );
}

/// The JSON pointers of a value and of everything in it.
fn places(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, item)| (index.to_string(), item))
            .collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key.replace('~', "~0").replace('/', "~1"), field))
            .collect(),
        _ => Vec::new(),
    };
    let mut found = vec![String::new()];
    for (step, child) in children {
        found.extend(places(child).iter().map(|rest| format!("/{step}{rest}")));
    }
    found
}

fn odd_values() -> Vec<Value> {
    let odd = json!([null, true, -1, i64::MIN, u64::MAX, 0.5, "", "\u{1b}[2J/~", [], [null], [[]], {}, {"": {}}]);
    items(&odd).to_vec()
}

/// Sends the review with `value` at `place`. False if that leaves no review to answer.
fn is_answered_with(webhook: &Webhook, review: &Value, place: &str, value: &Value) -> bool {
    let mut changed = review.clone();
    *changed.pointer_mut(place).unwrap() = value.clone();
    if tenure::server::envelope::parse(changed.to_string().as_bytes()).is_err() {
        return false;
    }
    assert!(!webhook.send(changed).message.contains('\u{1b}'), "{place}");
    true
}

fn creation_and_update(object: &Value) -> [Value; 2] {
    let old = merged(object.clone(), spec(Value::Null));
    [review(object, None), review(object, Some(&old))]
}

#[test]
fn no_value_in_any_place_of_any_pod_panics() {
    let webhook = Webhook::plain();
    let strategy = (any_pod(), any::<Index>(), select(odd_values()));
    let cases = rounds(1_000, 20_000);
    let answered = Cell::new(0);
    for_any(cases, &strategy, |(pod, index, value)| {
        let place = format!("/request/object{}", index.get(&places(&pod)));
        for review in creation_and_update(&pod) {
            if is_answered_with(&webhook, &review, &place, &value) {
                answered.update(|count| count + 1);
            }
        }
    });
    assert!(
        answered.get() > cases / 4,
        "only {answered:?} were answered"
    );
}

#[test]
fn no_value_in_any_place_of_a_review_panics() {
    let webhook = Webhook::plain();
    let objects = [
        pod("app", "p", merged(fs_group(1000), privileged())),
        deployment("app", "d", privileged()),
        app_namespace(),
        tapms_tenant("t", &["x"]),
        eck_operator_with_config("app"),
    ];
    let mut answered = 0;
    for review in objects.iter().flat_map(creation_and_update) {
        for place in places(&review) {
            for value in odd_values() {
                answered += usize::from(is_answered_with(&webhook, &review, &place, &value));
            }
        }
    }
    assert!(answered > 1_000);
}
