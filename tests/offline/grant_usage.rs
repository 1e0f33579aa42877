//! `audit`'s advice on grants, held against what the webhook does once it is followed.

use std::collections::BTreeMap;

use tenure::engine::grants::{Mark, Sight, Source, Usage};
use tenure::model::grant::GrantSpec;
use tenure::object::{Item, Kind, Object};

use crate::grants::app_grant;
use crate::support::*;
use crate::webhook::Webhook;

struct Everything;

impl Sight for Everything {
    fn covers(&self, _: Option<&str>) -> bool {
        true
    }

    fn is_whole(&self, _: Option<&str>) -> bool {
        true
    }

    fn lacks_account(&self, _: &str, _: &str) -> bool {
        false
    }
}

/// The marks of each grant that has any, and the grants that are left once all the advice is followed.
fn advise(
    config: &str,
    grants: &[Value],
    objects: &[Value],
) -> (BTreeMap<String, &'static str>, Vec<Value>) {
    let facts = &Webhook::new(config, grants).0.facts;
    let mut usage = Usage::default();
    for stored in objects {
        let kind = Kind::of(text(&stored["apiVersion"]), text(&stored["kind"]));
        let json = stored.to_string();
        usage.add(Item::new(kind, &Object::parse(kind, &json).unwrap()), facts);
    }
    let mut marks = BTreeMap::new();
    let mut left = grants.to_vec();
    for review in usage.review(Usage::every_grant(facts, &Everything), facts, &Everything) {
        let name = match &review.source {
            Source::Grant(name) | Source::Scc(name) => name.to_string(),
            Source::Binding(binding) => binding.name().to_owned(),
        };
        let (word, specs) = match review.marks.last() {
            Some(Mark::Unused(_)) => ("unused", Vec::new()),
            Some(Mark::Replaceable(specs)) => ("replaceable", specs.clone()),
            Some(Mark::Spare { enough, .. }) => {
                let allow = enough.clone();
                let own = review.grant.unwrap().spec.clone();
                ("spare", vec![GrantSpec { allow, ..own }])
            }
            _ => continue,
        };
        left.retain(|own| own["metadata"]["name"] != name);
        for (index, spec) in specs.iter().enumerate() {
            let suffix = if word == "spare" {
                String::new()
            } else {
                format!("-{index}")
            };
            left.push(grant(&format!("{name}{suffix}"), json!(spec)));
        }
        marks.insert(name, word);
    }
    (marks, left)
}

fn bound(scc: &str, user: &str) -> Vec<Value> {
    let name = format!("use-{scc}");
    let mut role = cluster_role(
        &name,
        "security.openshift.io",
        &["securitycontextconstraints"],
        &["use"],
    );
    role["rules"][0]["resourceNames"] = json!([scc]);
    vec![role, binding(&name, user, None)]
}

#[test]
fn a_grant_is_unused_only_if_no_pod_would_notice_its_loss() {
    let any = |name, allow| app_grant(name, json!({"podSelector": {}, "allow": allow}));
    let until = |grant, year| {
        merged(
            grant,
            spec(json!({"expires": format!("{year}-01-01T00:00:00Z")})),
        )
    };
    let chown = json!({"capabilities": ["CHOWN"]});
    let plain = deployment("app", "web", json!({}));
    let adding = |names| {
        deployment(
            "app",
            "web",
            container(json!({"capabilities": {"add": names}})),
        )
    };
    let twins = [any("a", chown.clone()), any("b", chown.clone())];
    let renewed = [until(twins[0].clone(), 2900), until(twins[1].clone(), 2901)];
    let in_range = json!({"runAsUser": [1_000_650_005]});
    let defaulted = pod("app", "p", container(json!({"runAsUser": 1_000_650_005})));
    let logs = json!({"volumes": [{"name": "v", "hostPath": {"path": "/var/log"}}]});
    let cases: [(&[Value], Value, Value); 9] = [
        (&twins[..1], plain.clone(), json!({"a": "unused"})),
        (&twins, adding(json!(["CHOWN"])), json!({"b": "unused"})),
        (&renewed, adding(json!(["CHOWN"])), json!({})),
        // It is refused, but not for want of this.
        (&twins[..1], adding(json!(["CHOWN", "KILL"])), json!({})),
        (
            &[any("a", json!({"fsGroup": [999]}))],
            plain.clone(),
            json!({}),
        ),
        (
            &[any("a", json!({"unset": ["runAsUser"]}))],
            plain.clone(),
            json!({}),
        ),
        (&[any("a", in_range)], defaulted, json!({})),
        (
            &[any("a", json!({"hostPath": [{"pathPrefix": "/"}]}))],
            deployment("app", "web", logs),
            json!({"a": "spare"}),
        ),
        (
            &bound("anyuid", &account("app")),
            plain,
            json!({"use-anyuid:system:serviceaccount:app:default": "replaceable"}),
        ),
    ];
    let wide = app_grant(
        "a",
        json!({"scc": "privileged", "allow": {"hostPID": true}}),
    );
    let agent = deployment("app", "agent", privileged());
    // With an empty `allow`, it would be tried sooner.
    assert_eq!(json!(advise("", &[wide], &[agent]).0), json!({}));
    for (grants, workload, expected) in cases {
        assert_eq!(
            json!(advise("", grants, &[workload]).0),
            expected,
            "{grants:?}"
        );
    }
}

#[test]
fn on_openshift_role_bindings_and_an_sccs_own_users_are_reviewed() {
    let listing = |name, user: &str| {
        let any = json!({"type": "RunAsAny"});
        let fields =
            json!({"runAsUser": any, "seLinuxContext": any, "volumes": ["*"], "users": [user]});
        merged(
            object(
                "security.openshift.io/v1",
                "SecurityContextConstraints",
                "",
                name,
            ),
            fields,
        )
    };
    let facts = [
        bound("privileged", &account("app")).remove(0),
        binding("use-privileged", &account("app"), Some("app")),
        // This one gives nothing, as its account is in another namespace.
        binding("use-privileged", &account("other"), Some("app")),
        listing("custom", "system:serviceaccount:app:idle"),
        listing("of-the-system", &account("openshift-infra")),
        listing("of-a-person", "ann"),
    ];
    let marks = |workloads: &[Value]| json!(advise("platform: openshift", &facts, workloads).0);
    assert_eq!(
        marks(&[deployment("app", "agent", privileged())]),
        json!({"custom": "unused"})
    );
    assert_eq!(
        marks(&[]),
        json!({"custom": "unused", "use-privileged:system:serviceaccount:app:default": "unused"})
    );
}

#[test]
fn following_all_the_advice_at_once_changes_no_pod() {
    let contexts = [
        json!({}),
        json!({"runAsUser": 0}),
        json!({"runAsUser": 999}),
        json!({"runAsUser": 1_000_650_000}),
        json!({"capabilities": {"add": ["CHOWN"]}}),
        json!({"allowPrivilegeEscalation": true}),
        json!({"privileged": true}),
    ];
    let extras = [
        json!({}),
        json!({}),
        fs_group(999),
        json!({"hostNetwork": true}),
    ];
    let allows = [
        json!({"runAsUser": [999, 0]}),
        json!({"runAsUser": [1_000_650_000, 999]}),
        json!({"runAsUser": [0], "runAsGroup": [5]}),
        json!({"fsGroup": [5, 999]}),
        json!({"capabilities": ["ALL"]}),
        json!({"capabilities": ["CHOWN", "KILL"]}),
        json!({"hostNetwork": true, "allowPrivilegeEscalation": true}),
        json!({"unset": ["runAsUser", "fsGroup"], "runAsNonRoot": false}),
        json!({"privileged": true}),
        json!({}),
    ];
    let sccs = ["anyuid", "nonroot-v2", "hostnetwork-v2", "privileged"];
    let mut seen = BTreeMap::new();
    for seed in 0..rounds(100, 10_000) {
        let mut draws = 0;
        let mut below = |bound: usize| {
            draws += 1;
            tenure::text::stable_hash(&format!("{seed} {draws}")) as usize % bound
        };
        let mut pods = Vec::new();
        for index in 0..3 {
            let fields = merged(
                container(contexts[below(7)].clone()),
                extras[below(4)].clone(),
            );
            let own = labels(json!({"app": format!("a{}", below(2))}));
            pods.push(merged(pod("app", &format!("p{index}"), fields), own));
        }
        let mut grants = Vec::new();
        for index in 0..3 {
            let allow = merged(allows[below(10)].clone(), allows[below(10)].clone());
            let scope = match below(6) {
                0 => json!({}),
                1 => json!({"scc": sccs[below(4)]}),
                2 => json!({"podSelector": {}}),
                _ => json!({"podSelector": {"matchLabels": {"app": format!("a{}", below(2))}}}),
            };
            grants.push(app_grant(
                &format!("g{index}"),
                merged(scope, json!({"allow": allow})),
            ));
        }
        if below(3) == 0 {
            grants.extend(bound(sccs[below(4)], &account("app")));
        }

        let config = ["", "strip: []", "strip: [fsGroup, runAsUser]"][below(3)];
        let (marks, left) = advise(config, &grants, &pods);
        let left: Vec<Value> = left.iter().map(with_plain_name).collect();
        let is_exact = !marks.values().any(|word| *word == "replaceable");
        let (before, after) = (Webhook::new(config, &grants), Webhook::new(config, &left));
        for pod in &pods {
            let [old, new] = [&before, &after].map(|webhook| {
                let answer = webhook.create(pod);
                answer
                    .rules
                    .is_empty()
                    .then(|| essence(&answer.object, is_exact))
            });
            assert_eq!(
                old,
                new,
                "seed {seed}: {pod} under {}: {marks:?}",
                json!(grants)
            );
        }
        for word in marks.into_values() {
            *seen.entry(word).or_insert(0) += 1;
        }
    }
    assert!(
        seen.len() == 3 && seen.values().all(|times| *times > 10),
        "{seen:?}"
    );
}

/// A Grant that takes a binding's place can't have the colons of its name.
fn with_plain_name(object: &Value) -> Value {
    let name = text(&object["metadata"]["name"]).replace(':', "-");
    merged(object.clone(), json!({"metadata": {"name": name}}))
}

/// The pod's spec. Under another SCC, only its IDs must stay.
fn essence(pod: &Value, is_exact: bool) -> Value {
    let spec = &pod["spec"];
    if is_exact {
        return spec.clone();
    }
    let contexts = [
        &spec["securityContext"],
        &spec["containers"][0]["securityContext"],
    ];
    let ids = [
        "runAsUser",
        "runAsGroup",
        "fsGroup",
        "supplementalGroups",
        "seLinuxOptions",
    ];
    json!(contexts.map(|context| ids.map(|field| &context[field])))
}
