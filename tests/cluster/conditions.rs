//! The chart's `matchConditions`: a write that changes what the rules read reaches Tenure, and only once.

use crate::control_plane;
use crate::support::*;

const GROUP: &str = "example.com";

fn custom(kind: &str, name: &str, fields: Value) -> Value {
    merged(object("example.com/v1", kind, "app", name), spec(fields))
}

/// How the config names one of the test's kinds.
fn entry(kind: &str, rest: Value) -> Value {
    let resource = kind.to_lowercase() + "s";
    merged(
        json!({"group": GROUP, "kind": kind, "resource": resource}),
        rest,
    )
}

/// Asserts how many times the API server asks Tenure to validate the write.
#[track_caller]
fn validated(install: &Install, times: u64, write: impl FnOnce() -> Reply) -> Reply {
    let count = || install.replicas[0].count("tenure_requests_total{phase=\"validate\"");
    let before = count();
    let reply = write();
    assert_eq!(count() - before, times, "{reply:?}");
    reply
}

/// The rest of a key's path, and a value in which it finds `KEY`.
fn key_paths() -> Vec<(&'static str, Value)> {
    vec![
        (".größe", json!({"größe": "KEY"})),
        (".名前.x", json!({"名前": {"x": "KEY"}})),
        ("['with-dash']", json!({"with-dash": "KEY"})),
        ("['a.io/b'].c", json!({"a.io/b": {"c": "KEY"}})),
        ("[\"a.b\"]", json!({"a.b": "KEY"})),
        ("['a b']", json!({"a b": "KEY"})),
        ("['a','b']", json!({"b": "KEY"})),
        (
            ".namespace.in.true",
            json!({"namespace": {"in": {"true": "KEY"}}}),
        ),
        (".a__b", json!({"a__b": "KEY"})),
        ("[1].name", json!([{}, {"name": "KEY"}])),
        ("[-1]", json!([[], "KEY"])),
        ("[1:]", json!([[], "KEY"])),
        ("[*].name", json!([{"name": "KEY"}])),
        (".*.name", json!({"any": {"name": "KEY"}})),
        ("..name", json!({"a": [{"name": "KEY"}]})),
        (
            "[?(@.on == true)].name",
            json!([{"on": true, "name": "KEY"}]),
        ),
    ]
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn an_update_of_a_key_reaches_tenure_however_its_path_is_written() {
    let plane = control_plane!();
    let api = &plane.api;
    api.define(&crd(GROUP, "Site", "Namespaced", &["v1"]));
    // Each path has a field of its own, so that no condition covers for another.
    let mut keys: Vec<String> = key_paths()
        .iter()
        .enumerate()
        .map(|(index, (path, _))| format!("{{.spec.f{index}{path}}}"))
        .collect();
    keys.push("{ $$.spec.first }-{$.spec.second}".to_owned());
    let rule = json!({"name": "sites", "sources": [entry("Site", json!({"keys": keys}))]});
    let install = Install::running(&plane, json!({"ownership": {"rules": [rule]}}), 1);
    api.create(&namespace("app")).ok();

    let with_key = |index: usize, key: &str| {
        let value = key_paths()[index].1.to_string().replace("KEY", key);
        json!({format!("f{index}"): serde_json::from_str::<Value>(&value).unwrap()})
    };
    let all = |key: &str| {
        (0..key_paths().len()).fold(json!({"first": key, "second": "x"}), |all, index| {
            merged(all, with_key(index, key))
        })
    };
    let site = custom("Site", "site", all("free"));
    api.create(&custom("Site", "holder", all("taken"))).ok();
    api.create(&site).ok();
    let update =
        |times, fields: Value| validated(&install, times, || api.dry().patch(&site, spec(fields)));

    for (index, (path, _)) in key_paths().iter().enumerate() {
        println!("{path}");
        update(1, with_key(index, "taken")).refused(403, &["ownership/sites"]);
    }
    update(1, json!({"first": "taken"})).refused(403, &["taken-x"]);
    update(0, json!({"other": "taken"})).ok();
    // A value of another type on the way is for Tenure to judge, and no error in the condition.
    for value in [json!(["a"]), json!("a"), json!(1)] {
        update(1, json!({"f0": value})).ok();
    }
}

/// A kind, its pointers, and a `spec` with `POD` where a PodSpec stands.
fn workloads() -> Vec<(&'static str, Vec<&'static str>, Value)> {
    let template = || json!({"spec": "POD"});
    vec![
        (
            "Plain",
            vec!["/spec/template"],
            json!({"template": template()}),
        ),
        ("Bare", vec!["/spec/pod"], json!({"pod": "POD"})),
        (
            "Odd",
            vec!["/spec/größe/a~1b.c-d/in"],
            json!({"größe": {"a/b.c-d": {"in": template()}}}),
        ),
        (
            "Listed",
            vec!["/spec/groups/*/template"],
            json!({"groups": [{}, {"template": template()}]}),
        ),
        (
            "Mapped",
            vec!["/spec/*/template"],
            json!({"Worker": {"template": template()}}),
        ),
        (
            "Indexed",
            vec!["/spec/groups/1"],
            json!({"groups": [{}, template()]}),
        ),
        (
            "Numbered",
            vec!["/spec/groups/1"],
            json!({"groups": {"1": template()}}),
        ),
        (
            "Double",
            vec!["/spec/a", "/spec/b"],
            json!({"a": spec(container(json!({}))), "b": template()}),
        ),
    ]
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn an_update_of_a_workloads_pods_reaches_tenure_wherever_they_are() {
    let plane = control_plane!();
    let api = &plane.api;
    let mut entries = vec![entry("Loose", json!({"template": "/spec"}))];
    api.define(&crd(GROUP, "Loose", "Namespaced", &["v1"]));
    for (kind, pointers, _) in workloads() {
        api.define(&crd(GROUP, kind, "Namespaced", &["v1"]));
        entries.extend(
            pointers
                .iter()
                .map(|pointer| entry(kind, json!({"template": pointer}))),
        );
    }
    let install = Install::running(&plane, json!({"workloads": entries}), 1);
    api.create(&namespace("app")).ok();
    let update = |times, object: &Value, changes: Value| {
        validated(&install, times, || api.dry().patch(object, changes))
    };

    for (kind, _, fields) in workloads() {
        println!("{kind}");
        let with = |pod: Value| {
            let fields = fields.to_string().replace("\"POD\"", &pod.to_string());
            custom(kind, "w", serde_json::from_str(&fields).unwrap())
        };
        let stored = api.create(&with(container(json!({})))).ok();
        update(1, &stored, with(privileged())).refused(403, &["scc/privileged"]);
    }
    let loose = api
        .create(&custom("Loose", "w", json!({"securityContext": {}})))
        .ok();
    update(1, &loose, spec(json!({"hostNetwork": true}))).refused(403, &["hostNetwork"]);

    let plain = custom("Plain", "w", json!({}));
    let selector = json!({"selector": {"matchLabels": {"tenure.dev/tenant": "other"}}});
    update(1, &plain, spec(selector)).refused(403, &["the selector requires"]);
    update(1, &plain, spec(json!({"volumeClaimTemplates": [{}]}))).ok();
    let empty = api.create(&custom("Plain", "empty", json!({}))).ok();
    update(1, &empty, spec(json!({"elsewhere": privileged()}))).refused(400, &["input/pod-path"]);

    // Scaling doesn't depend on Tenure, though another kind's pointer is `/spec`.
    let web = api.create(&deployment("app", "web", json!({}))).ok();
    for object in [&plain, &web] {
        update(0, object, spec(json!({"replicas": 3}))).ok();
        update(0, object, annotations(json!({"note": "a"}))).ok();
    }
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_write_that_several_webhooks_cover_is_validated_once() {
    let plane = control_plane!();
    let api = &plane.api;
    api.define(&claim_crd());
    api.define(&crd(GROUP, "Pinned", "Namespaced", &["v1", "v2"]));
    let keys = json!(["{.metadata.annotations.key}"]);
    let sources = json!([
        {"kind": "Service", "resource": "services", "namespace": "app", "keys": keys},
        {"kind": "Namespace", "resource": "namespaces", "keys": keys},
        {"group": "apps", "kind": "StatefulSet", "resource": "statefulsets", "keys": keys},
        entry("Pinned", json!({"version": "v1", "keys": keys})),
    ]);
    let config = json!({
        "workloads": [entry("Pinned", json!({"template": "/spec"}))],
        // The first sweep, which writes to the ledger too, comes after about this limit.
        "ownership": {"requestLimit": "1h", "rules": [{"name": "keys", "sources": sources}]},
    });
    let install = Install::running(&plane, config, 1);
    for name in ["app", "other"] {
        api.create(&merged(namespace(name), tenant("shop"))).ok();
    }
    let create = |object: &Value| validated(&install, 1, || api.create(object));
    let keyed = |object: Value, key: &str| merged(object, annotations(json!({"key": key})));
    let service = |namespace: &str, name: &str| {
        merged(
            object("v1", "Service", namespace, name),
            spec(json!({"ports": [{"port": 80}]})),
        )
    };

    let writes = || install.replicas[0].count("tenure_ledger_writes_total");
    let before = writes();
    create(&keyed(service("app", "first"), "a")).ok();
    assert_eq!(writes() - before, 1);
    create(&keyed(service("app", "second"), "a")).refused(403, &["ownership/keys"]);
    create(&service("app", "keyless")).ok();
    create(&keyed(service("other", "holds-nothing"), "a")).ok();
    create(&keyed(namespace("keyed"), "b")).ok();
    create(&namespace("keyless")).ok();
    create(&eck_operator_for("app", "app")).ok();
    create(&keyed(eck_operator_for("other", "other"), "c")).ok();
    let pinned = |name: &str, pod| custom("Pinned", name, pod);
    create(&keyed(pinned("first", container(json!({}))), "d")).ok();

    // The one call applies the rules of the webhook that was left out.
    create(&keyed(
        workload("StatefulSet", "app", "root", privileged()),
        "e",
    ))
    .refused(403, &["scc/privileged"]);
    let bad_mode = merged(keyed(namespace("bad"), "f"), mode("bad"));
    create(&bad_mode).refused(403, &["tenancy/mode"]);
    let claim = create(&claim("app", "claim", "c1")).ok();
    assert_eq!(claim["metadata"]["labels"]["tenure.dev/tenant"], "shop");

    // In a version that the rule doesn't name, a write goes to both webhooks.
    let other_version = merged(
        keyed(pinned("second", container(json!({}))), "g"),
        json!({"apiVersion": "example.com/v2"}),
    );
    validated(&install, 2, || api.create(&other_version)).ok();
}

/// How many times the API server evaluates a webhook's conditions for the write. Each converts the object.
#[track_caller]
fn evaluations(api: &Api, write: impl FnOnce() -> Reply) -> u64 {
    let count = || -> u64 {
        let metrics = api.read("/metrics").ok();
        // It times only the evaluations that leave a request out, and counts the calls that the others lead to.
        let is_counted = |line: &&str| {
            line.starts_with("apiserver_admission_match_condition_evaluation_seconds_count")
                || (line.starts_with("apiserver_admission_webhook_request_total")
                    && line.contains("name=\"changes."))
        };
        let samples = text(&metrics).lines().filter(is_counted);
        samples
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
            .sum()
    };
    let before = count();
    write().ok();
    count() - before
}

/// The benchmark `overhead` measures what this saves.
fn the_commonest_writes_meet_few_conditions(api: &Api) {
    let web = deployment("enforced", "web", json!({}));
    let own = pod("enforced", "web", json!({}));
    let status = |object, fields: Value| {
        evaluations(api, || {
            api.patch_at(object, "/status", json!({"status": fields}))
        })
    };
    assert_eq!(evaluations(api, || api.create(&own)), 0);
    assert_eq!(evaluations(api, || api.create(&web)), 0);
    assert_eq!(status(&web, json!({"replicas": 1})), 0);
    assert_eq!(status(&own, json!({"phase": "Running"})), 1);
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn an_eck_operator_is_judged_in_every_mode_and_other_workloads_cost_little() {
    let plane = control_plane!();
    let api = &plane.api;
    let homes = [
        ("enforced", mode("enforce")),
        ("warned", mode("warn")),
        ("ignored", mode("off")),
        ("unlabelled", json!({})),
        ("misspelt", mode("enfroce")),
    ];
    for (home, labels) in &homes {
        api.create(&merged(namespace(home), labels.clone())).ok();
    }
    // The API server would count a sweep's writes too.
    let no_sweep = json!({"ownership": {"requestLimit": "1h"}});
    let mut install = Install::running(&plane, no_sweep, 1);
    api.create(&eck_operator_for("default", "taken")).ok();
    the_commonest_writes_meet_few_conditions(api);

    let label = || labels(json!({"control-plane": "elastic-operator"}));
    let unlabelled = |kind: &str, home: &str, scope: &str| {
        merged(
            eck_operator_for(home, scope),
            json!({"kind": kind, "metadata": {"labels": null}}),
        )
    };
    let is_taken = ["the ECK operator in namespace default"];
    for (home, _) in &homes {
        println!("{home}");
        for kind in ["Deployment", "StatefulSet"] {
            let rival = unlabelled(kind, home, "taken");
            let in_template = spec(json!({"template": label()}));
            for change in [label(), in_template.clone()] {
                api.dry()
                    .create(&merged(rival.clone(), change))
                    .refused(403, &is_taken);
            }
            api.create(&rival).ok();
            for change in [label(), in_template] {
                api.dry().patch(&rival, change).refused(403, &is_taken);
            }
            let through_status = api.dry().patch_at(&rival, "/status", label());
            if kind == "Deployment" {
                assert!(through_status.ok()["metadata"]["labels"].is_null());
            } else {
                through_status.refused(403, &is_taken);
            }
            api.delete(&rival).ok();
        }
        let own = api.create(&eck_operator_for(home, home)).ok();
        api.dry()
            .patch(&own, eck_operator_for(home, "taken"))
            .refused(403, &is_taken);
    }

    install.stop();
    for (home, _) in &homes {
        let operator = merged(unlabelled("Deployment", home, "free"), label());
        assert_contains(api.create(&operator).message(), &["failed calling webhook"]);
        api.patch(&eck_operator_for(home, home), spec(json!({"replicas": 0})))
            .ok();
    }
}
