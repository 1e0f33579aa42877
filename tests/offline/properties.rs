//! What must hold for any pod, on seeded random ones.

use fastrand::Rng;
use tenure::model::Phase;

use crate::support::*;
use crate::webhook::Webhook;

/// Some of the fields, each with one of its values.
fn some_of(rng: &mut Rng, choices: &Value) -> Value {
    let pick = |(key, values): (&String, &Value)| {
        (rng.u8(..4) == 0).then(|| (key.clone(), rng.choice(items(values)).unwrap().clone()))
    };
    choices
        .as_object()
        .unwrap()
        .iter()
        .filter_map(pick)
        .collect()
}

fn context(rng: &mut Rng, own: Value) -> Value {
    let shared = json!({
        "runAsUser": [0, 1000, 1337, 1_000_650_007, null],
        "runAsNonRoot": [true, true, false, null],
        "seLinuxOptions": [{}, {"level": "s0:c0,c26"}, {"type": "spc_t"}, null],
        "seccompProfile": [{"type": "RuntimeDefault", "unknown": 1}, {"type": "RuntimeDefault"}, {"type": "Unconfined"}, null],
        "unknown": [{"deep": [1]}],
    });
    if rng.u8(..6) == 0 {
        Value::Null
    } else {
        some_of(rng, &merged(shared, own))
    }
}

fn containers(rng: &mut Rng, names: &[&str]) -> Value {
    let own = json!({
        "capabilities": [null, {}, {"drop": null}, {"drop": [], "unknown": 1}, {"drop": ["ALL"]}, {"drop": ["KILL"], "add": ["NET_BIND_SERVICE"]}],
        "allowPrivilegeEscalation": [false, false, true, null],
        "privileged": [false, false, false, true],
    });
    let count = rng.usize(1..=names.len());
    names[..count]
        .iter()
        .map(|name| json!({"name": name, "unknown": name, "securityContext": context(rng, own.clone())}))
        .collect()
}

fn random_case(seed: u64) -> (Webhook, Value) {
    let rng = &mut Rng::with_seed(seed);
    let strip = rng
        .choice(["[]", "[fsGroup]", "[fsGroup, runAsUser, seLinuxOptions]"])
        .unwrap();
    let names = [
        "anyuid",
        "nonroot",
        "nonroot-v2",
        "restricted",
        "hostnetwork-v2",
        "nested-container",
        "privileged",
    ];
    let granted = names.into_iter().filter(|_| rng.u8(..6) == 0);
    let grants: Vec<Value> = granted
        .map(|scc| binding(&format!("tenure:scc:{scc}"), &account("app"), None))
        .collect();
    let webhook = Webhook::new(
        &format!("strip: {strip}\nsidecars: [{{name: proxy, uid: 1337}}]"),
        &grants,
    );

    let maps = json!({"labels": [null, {}, {"a/b~c": "d"}, {"tenure.dev/tenant": "other"}], "annotations": [null, {}, {"openshift.io/scc": "privileged"}]});
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "unknown": true, "metadata": some_of(rng, &maps)});
    pod["metadata"]["namespace"] = json!("app");
    pod["spec"] = some_of(
        rng,
        &json!({"hostUsers": [false, true], "unknown": ["x"], "volumes": [null, [{"name": "v"}]]}),
    );
    pod["spec"]["securityContext"] = context(
        rng,
        json!({"fsGroup": [0, 1000, 1_000_650_000, null], "supplementalGroups": [null, [], [2000]]}),
    );
    pod["spec"]["containers"] = containers(rng, &["app", "proxy"]);
    if rng.bool() {
        pod["spec"]["initContainers"] = containers(rng, &["init"]);
    }
    (webhook, pod)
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
    let (mut repaired, mut refused) = (0, 0);
    for seed in 0..1_500 {
        let (webhook, pod) = random_case(seed);
        let mutate = |pod: &Value| webhook.call(Phase::Mutate, &review(pod, None));
        let once = mutate(&pod).admitted();
        assert_eq!(
            mutate(&once).silently_admitted(),
            once,
            "seed {seed}: {pod}"
        );

        let (mut before, mut after) = (Vec::new(), Vec::new());
        unknown_fields(&pod, "", &mut before);
        unknown_fields(&once, "", &mut after);
        assert_eq!(before, after, "seed {seed}");

        // A template is judged as its pods will be.
        let mut template = merged(deployment("app", "d", json!({})), tenant("shop"));
        template["spec"]["template"]["spec"] = pod["spec"].clone();
        let verdict = webhook.validate(&once);
        assert_eq!(
            webhook.validate(&template).rules,
            verdict.rules,
            "seed {seed}: {pod}"
        );
        if once["spec"] != pod["spec"] {
            assert_eq!(verdict.code, 200, "seed {seed}: {pod}: {}", verdict.message);
            repaired += 1;
        } else if verdict.code != 200 {
            refused += 1;
        }
    }
    assert!(
        repaired > 300 && refused > 300,
        "the generator is lopsided: {repaired} repaired, {refused} refused"
    );
}

#[test]
fn no_value_in_any_place_panics() {
    fn places(value: &Value, path: &str, found: &mut Vec<String>) {
        found.push(path.to_owned());
        items(value)
            .iter()
            .enumerate()
            .for_each(|(index, item)| places(item, &format!("{path}/{index}"), found));
        for (key, item) in value
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| !key.contains(['/', '~']))
        {
            places(item, &format!("{path}/{key}"), found);
        }
    }
    let webhook = Webhook::plain();
    let odd = json!([null, true, -1, i64::MIN, u64::MAX, 0.5, "", "\u{1b}[2J/~", [], [null], [[]], {}, {"": {}}]);
    let objects = [
        random_case(1).1,
        deployment("app", "d", privileged()),
        app_namespace(),
        tapms_tenant("t", &["x"]),
        eck_operator_with_config("app"),
    ];
    let mut answered = 0;
    for review in objects.iter().flat_map(|object| {
        [
            review(object, None),
            review(object, Some(&merged(object.clone(), spec(json!(null))))),
        ]
    }) {
        let mut all = Vec::new();
        places(&review, "", &mut all);
        for (place, value) in all
            .iter()
            .flat_map(|place| items(&odd).iter().map(move |value| (place, value)))
        {
            let mut changed = review.clone();
            *changed.pointer_mut(place).unwrap() = value.clone();
            if tenure::server::envelope::parse(changed.to_string().as_bytes()).is_ok() {
                assert!(!webhook.send(changed).message.contains('\u{1b}'), "{place}");
                answered += 1;
            }
        }
    }
    assert!(answered > 1_000);
}
