//! What the survey says of stored workloads, and what becomes of their pods under the Grants that it makes.

use tenure::engine::{Keeping, Survey};
use tenure::object::{Item, Kind, Object};

use crate::support::*;
use crate::webhook::Webhook;

struct Surveyed {
    /// Each workload's change of IDs.
    changes: String,
    blocked: Vec<String>,
    grants: Vec<Value>,
    unkept: String,
}

/// Surveys the namespace `app`, which has these changes. Owners must come first.
fn survey(namespace: Value, facts: &[Value], objects: &[Value]) -> Surveyed {
    let mut webhook = Webhook::new("", facts);
    webhook.learn(&merged(app_namespace(), namespace));
    let home = webhook.0.namespace("app");
    let mut survey = Survey::for_grants();
    let mut blocked = Vec::new();
    for stored in objects {
        let kind = Kind::of(text(&stored["apiVersion"]), text(&stored["kind"]));
        let json = stored.to_string();
        let object = Object::parse(kind, &json).unwrap();
        let item = Item::new(kind, &object);
        if survey
            .assess(item, &home, &webhook.0.facts)
            .unwrap()
            .is_blocked()
        {
            blocked.push(item.reference().to_string());
        }
    }
    let changes = survey.id_changes(&home).into_iter();
    let Keeping { proposals, unkept } = survey.keep(&home, &mut webhook.0.facts, true);
    Surveyed {
        changes: changes
            .flat_map(|(object, own)| [format!("{object}: {}", own.message), "\n".into()])
            .collect(),
        blocked,
        grants: proposals.iter().map(|own| own.grant.to_object()).collect(),
        unkept: unkept
            .iter()
            .flat_map(|(object, why)| [format!("{object}: {why}"), "\n".into()])
            .collect(),
    }
}

fn in_warn(objects: &[Value]) -> Surveyed {
    survey(mode("warn"), &[], objects)
}

fn stateful(name: &str, changes: Value) -> Value {
    workload("StatefulSet", "app", name, changes)
}

fn pod_of(owner: &Value, changes: Value) -> Value {
    let template = &owner["spec"]["template"];
    let name = format!("{}-0", text(&owner["metadata"]["name"]));
    let pod = merged(pod("app", &name, json!({})), template.clone());
    owned_by(owner, merged(pod, spec(changes)))
}

fn containers(names: &[&str]) -> Value {
    let all = names
        .iter()
        .map(|name| json!({"name": name, "image": name}));
    json!({"containers": all.collect::<Value>()})
}

fn allow_of<'a>(surveyed: &'a Surveyed, name: &str) -> &'a Value {
    let mut grants = surveyed.grants.iter();
    &grants
        .find(|own| own["metadata"]["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {:?}", surveyed.grants))["spec"]["allow"]
}

/// The pod is admitted under the Grants, and gets only seccomp, its level and these UIDs.
#[track_caller]
fn assert_kept(surveyed: &Surveyed, pod: &Value, uids: &Value) {
    let admitted = Webhook::new("", &surveyed.grants)
        .create(pod)
        .silently_admitted();
    let contexts = items(&admitted["spec"]["containers"])
        .iter()
        .map(|own| &own["securityContext"]);
    assert_eq!(
        contexts
            .clone()
            .map(|own| own["runAsUser"].clone())
            .collect::<Value>(),
        *uids
    );
    for context in contexts {
        assert!(
            context["capabilities"].is_null() && context["allowPrivilegeEscalation"].is_null(),
            "{context}"
        );
        assert!(
            context["runAsNonRoot"].is_null() || context["runAsUser"].is_number(),
            "{context}"
        );
    }
    let fs_group = |pod: &Value| pod["spec"]["securityContext"]["fsGroup"].clone();
    assert_eq!(fs_group(&admitted), fs_group(pod));
}

#[test]
fn real_ids_are_told_and_kept() {
    let redis = stateful("redis", fs_group(999));
    let nginx = stateful("nginx", json!({}));
    let pair = stateful("pair", containers(&["one", "two"]));
    let idle = deployment("app", "idle", json!({}));
    let strict = json!({"runAsUser": 1_000_650_001, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let fine = deployment("app", "fine", container(strict));
    let pods = [
        running_as(pod_of(&redis, json!({})), &[(999, 998)]),
        running_as(pod_of(&nginx, json!({})), &[(0, 0)]),
        running_as(pod_of(&pair, json!({})), &[(1000, 1000), (2000, 2000)]),
    ];
    let surveyed = in_warn(&[&[redis, nginx, pair, idle, fine], &pods[..]].concat());

    assert_contains(
        &surveyed.changes,
        &[
            "StatefulSet app/redis: container \"app\" runs as 999 today, and would run as 1000650000; its fsGroup is 999 today",
            "app/nginx: container \"app\" runs as 0 today",
            "app/idle: container \"app\" runs as its image's user, which isn't known",
        ],
    );
    assert_eq!(surveyed.changes.lines().count(), 4, "{}", surveyed.changes);
    assert_eq!((surveyed.grants.len(), &*surveyed.unkept), (4, ""));
    assert_eq!(
        *allow_of(&surveyed, "app.statefulset.redis"),
        json!({"runAsUser": [999], "runAsGroup": [998], "fsGroup": [999], "unset": ["allowPrivilegeEscalation", "capabilities"]})
    );
    for (pod, uids) in pods
        .iter()
        .zip([json!([999]), json!([null]), json!([null, null])])
    {
        assert_kept(&surveyed, pod, &uids);
    }
    let again = survey(mode("warn"), &surveyed.grants, &pods);
    assert_eq!((&*again.changes, again.grants.len()), ("", 0));
}

#[test]
fn a_grant_covers_sidecars_old_revisions_and_unknown_controllers() {
    let meshed = stateful("meshed", json!({}));
    let proxy =
        json!({"name": "istio-proxy", "image": "p", "securityContext": {"runAsUser": 1337}});
    let with_proxy = json!({"containers": [{"name": "app", "image": "app"}, proxy]});
    let logged = stateful("logged", json!({}));
    let web = deployment("app", "web", json!({}));
    let old_template = json!({"hostPID": true, "serviceAccountName": "old"});
    let old = merged(
        deployment("app", "web", old_template),
        json!({"kind": "ReplicaSet", "metadata": {"name": "web-abc"}}),
    );
    let old = owned_by(&web, old);
    let cluster = object("example.com/v1", "Cluster", "app", "db");
    let primary = merged(
        pod("app", "db-1", json!({})),
        labels(json!({"role": "primary"})),
    );
    let pods = [
        running_as(pod_of(&meshed, with_proxy), &[(101, 101), (1337, 1337)]),
        running_as(
            pod_of(&logged, containers(&["app", "shipper"])),
            &[(101, 101), (0, 0)],
        ),
        running_as(pod_of(&old, json!({})), &[(5, 5)]),
        running_as(owned_by(&cluster, primary), &[(26, 26)]),
    ];
    let surveyed = in_warn(&[&[meshed.clone(), logged, web, old], &pods[..]].concat());

    assert_eq!(surveyed.unkept, "");
    assert_kept(&surveyed, &pod_of(&meshed, json!({})), &json!([101]));
    let expected = [
        json!([101, 1337]),
        json!([null, null]),
        json!([5]),
        json!([26]),
    ];
    for (pod, uids) in pods.iter().zip(expected) {
        assert_kept(&surveyed, pod, &uids);
    }
    let failed_over = merged(pods[3].clone(), labels(json!({"role": "replica"})));
    assert_kept(&surveyed, &failed_over, &json!([26]));
    let stranger = pod("app", "stranger", container(json!({"runAsUser": 0})));
    Webhook::new("", &surveyed.grants)
        .create(&stranger)
        .denied(&["scc/runAsUser"]);
}

#[test]
fn an_unknown_controller_at_zero_is_kept_by_its_newest_replica_set() {
    let owner = object("example.com/v1", "Canary", "app", "web");
    let set = |name, year, changes| {
        let created = json!({"metadata": {"creationTimestamp": format!("{year}-01-01T00:00:00Z")}});
        let set = merged(workload("ReplicaSet", "app", name, changes), created);
        owned_by(&owner, merged(set, spec(json!({"replicas": 0}))))
    };
    let newest = set("b", 2026, fs_group(7));
    let surveyed = in_warn(&[
        set("a", 2025, privileged()),
        newest.clone(),
        set("c", 2024, privileged()),
    ]);
    assert_contains(&surveyed.changes, &["ReplicaSet app/b", "isn't known"]);
    assert!(allow_of(&surveyed, "app.canary.web")["privileged"].is_null());
    assert_kept(&surveyed, &pod_of(&newest, json!({})), &json!([null]));
}

#[test]
fn what_has_ended_or_is_settled_is_not_warned_of() {
    let web = stateful("web", json!({}));
    let before = running_as(pod_of(&web, json!({})), &[(999, 999)]);
    let admitted = Webhook::plain().create(&pod_of(&web, json!({}))).admitted();
    let ended = json!({"status": {"phase": "Succeeded", "conditions": [{"type": "Complete", "status": "True"}]}});
    let job = merged(workload("Job", "app", "once", privileged()), ended.clone());
    let finished = merged(pod("app", "once", privileged()), ended);
    let mirror = merged(
        pod("app", "static", json!({})),
        annotations(json!({"kubernetes.io/config.mirror": "1"})),
    );
    for (mode_now, objects) in [
        ("enforce", vec![web.clone()]),
        ("enforce", vec![web.clone(), admitted.clone()]),
        ("off", vec![web.clone(), admitted]),
        ("warn", vec![job, finished, mirror]),
    ] {
        let surveyed = survey(mode(mode_now), &[], &objects);
        assert_eq!(
            (
                &*surveyed.changes,
                surveyed.blocked.len(),
                surveyed.grants.len()
            ),
            ("", 0, 0),
            "{objects:?}"
        );
    }
    let surveyed = survey(mode("enforce"), &[], &[web, before.clone()]);
    assert_contains(&surveyed.changes, &["runs as 999 today"]);
    assert_kept(&surveyed, &before, &json!([999]));
}

#[test]
fn what_no_grant_can_keep_is_named() {
    let baseline = merged(
        mode("warn"),
        labels(json!({"pod-security.kubernetes.io/enforce": "baseline"})),
    );
    let privileged_scc = grant("all", json!({"namespace": "app", "scc": "privileged"}));
    let agent = deployment("app", "agent", json!({"hostPID": true}));
    let barred = survey(baseline, &[privileged_scc], &[agent]);
    assert_eq!(barred.blocked, ["Deployment app/agent"]);
    assert_contains(&barred.unkept, &["Pod Security's baseline level"]);

    let web = [deployment("app", "web", json!({}))];
    let first = grant(
        "a",
        json!({"namespace": "app", "podSelector": {}, "allow": {"runAsUser": [7]}}),
    );
    let shadowed = survey(mode("warn"), &[first], &web);
    assert_contains(&shadowed.unkept, &["Grant a is tried first"]);

    let elsewhere = grant(
        "app.deployment.web",
        json!({"namespace": "other", "scc": "anyuid"}),
    );
    let renamed = survey(mode("warn"), &[elsewhere], &web);
    assert_eq!((renamed.grants.len(), &*renamed.unkept), (1, ""));
    assert_ne!(renamed.grants[0]["metadata"]["name"], "app.deployment.web");
}

#[test]
fn an_old_revision_that_still_makes_pods_blocks() {
    let web = deployment("app", "web", json!({}));
    let old = owned_by(&web, workload("ReplicaSet", "app", "web-abc", privileged()));
    let at = |replicas: i64| merged(old.clone(), spec(json!({"replicas": replicas})));
    assert_eq!(
        in_warn(&[web.clone(), at(1)]).blocked,
        ["ReplicaSet app/web-abc"]
    );
    assert!(in_warn(&[web, at(0)]).blocked.is_empty());

    let partition = |first| json!({"type": "RollingUpdate", "rollingUpdate": {"partition": first}});
    for (strategy, is_blocked) in [
        (partition(1), true),
        (partition(0), false),
        (json!({"type": "RollingUpdate"}), true),
        (json!({"type": "OnDelete"}), false),
    ] {
        let status = json!({"currentRevision": "a", "updateRevision": "b", "currentReplicas": 1});
        let changes = json!({"spec": {"updateStrategy": strategy}, "status": status});
        let set = merged(stateful("db", json!({})), changes);
        let revision = labels(json!({"controller-revision-hash": "a"}));
        let old_pod = merged(pod_of(&set, privileged()), revision);
        let blocked = in_warn(&[set, old_pod]).blocked;
        assert_eq!(!blocked.is_empty(), is_blocked, "{strategy}");
    }
}

#[test]
fn a_grant_that_comes_or_goes_changes_the_ids_in_an_enforced_namespace() {
    let claim =
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    let status = json!({"status": {"updateRevision": "a"}});
    let set = merged(stateful("db", claim), status);
    let revision = labels(json!({"controller-revision-hash": "a"}));
    let request = merged(pod_of(&set, json!({})), revision);
    let adopted = |user| in_warn(&[set.clone(), running_as(request.clone(), &[user])]).grants;
    let mut expired = adopted((999, 998));
    expired[0]["spec"]["expires"] = json!("2020-01-01T00:00:00Z");
    let anyuid = vec![grant("any", json!({"namespace": "app", "scc": "anyuid"}))];
    let assigned = (1_000_650_000, 0);
    for (then, now, user, change) in [
        (adopted((0, 0)), vec![], (0, 0), "runs as 0 today"),
        (adopted((999, 998)), vec![], (999, 998), "runs as 999 today"),
        (
            adopted((999, 998)),
            expired,
            (999, 998),
            "runs as 999 today",
        ),
        (vec![], anyuid, assigned, "would run as its image's user"),
    ] {
        let admitted = Webhook::new("", &then).create(&request).admitted();
        let objects = [set.clone(), running_as(admitted.clone(), &[user])];
        let undisturbed = survey(mode("enforce"), &then, &objects);
        assert_eq!((&*undisturbed.changes, undisturbed.grants.len()), ("", 0));

        let surveyed = survey(mode("enforce"), &now, &objects);
        assert_contains(&surveyed.changes, &["persistent volume", change]);
        assert_eq!((surveyed.blocked.len(), &*surveyed.unkept), (0, ""));
        let grants = [now, surveyed.grants].concat();
        let restarted = Webhook::new("", &grants).create(&request).admitted();
        let ids = |pod: &Value| {
            let own = &pod["spec"]["containers"][0]["securityContext"];
            json!([
                own["runAsUser"],
                own["capabilities"],
                pod["spec"]["securityContext"]["fsGroup"]
            ])
        };
        assert_eq!(ids(&restarted), ids(&admitted), "{change}: {grants:?}");
    }
}

#[test]
fn one_grant_covers_every_run_of_generated_pods() {
    let run = |number: u8| {
        let named =
            json!({"metadata": {"generateName": "etl-", "labels": {"batch": number.to_string()}}});
        merged(pod("app", &format!("etl-{number}"), json!({})), named)
    };
    let surveyed = in_warn(&[0, 1].map(|number| running_as(run(number), &[(50_000, 0)])));
    assert_eq!(surveyed.grants.len(), 1, "{:?}", surveyed.grants);
    assert_kept(&surveyed, &run(2), &json!([50_000]));
}
