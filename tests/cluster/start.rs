//! `audit --images`. `tests/node/starts.rs` holds its findings against a real runtime.

use crate::support::containerfile::Containerfile;
use crate::support::registry::{Auth, Registry};
use crate::support::*;

#[test]
#[cfg_attr(
    any(no_control_plane, no_registry),
    ignore = "needs a control plane and docker-registry"
)]
fn a_namespace_is_safe_only_if_its_images_are_read_and_can_start() {
    let plane = &shared_cluster().plane;
    let registry = Registry::start(Auth::None);
    let push = |name, mode| {
        let steps = format!("COPY --chown=9:9 --chmod={mode} server /server\nCMD [\"/server\"]");
        let file = Containerfile::parse(&steps);
        let layers = [file.layer(b"\0").gzip()];
        registry.push(name, &file.config(), &layers).reference
    };
    // The namespace's outlook, and each finding's object and rule.
    let audit = |home: &str, code| {
        let line = format!("tenure audit -n {home} --images --format json");
        let report = plane.shell(&line, "").exits(code).json();
        let mut found = Vec::new();
        for result in items(&report["results"]) {
            let name = text(&result["name"]);
            let findings = items(&result["findings"]).iter();
            found.extend(findings.map(|own| format!("{name} {}", text(&own["rule"]))));
        }
        found.sort();
        (text(&report["namespaces"][0]["enforce"]).to_owned(), found)
    };
    let cases = [
        ("image-open", push("open", 755), 0, "safe", None),
        (
            "image-closed",
            push("closed", 700),
            1,
            "blocks",
            Some("start/command"),
        ),
        (
            "image-gone",
            format!("{}/gone:1", registry.host()),
            2,
            "unknown",
            Some("start/unread-image"),
        ),
    ];
    for (home, image, code, outlook, rule) in cases {
        let api = &plane.api;
        api.create(&merged(namespace(home), mode("enforce"))).ok();
        api.create(&object("v1", "ServiceAccount", home, "default"))
            .ok();
        let fields = json!({"containers": [{"name": "app", "image": image}]});
        let set = api
            .create(&workload("StatefulSet", home, "db", fields.clone()))
            .ok();
        api.create(&owned_by(&set, pod(home, "db-0", fields))).ok();

        // The workload answers for its pod.
        let expected = Vec::from_iter(rule.map(|rule| format!("db {rule}")));
        assert_eq!(audit(home, code), (outlook.to_owned(), expected));
    }

    // A Deployment answers for its present ReplicaSet, but not for an old one that still has replicas.
    let (api, home) = (&plane.api, "image-old");
    api.create(&merged(namespace(home), mode("enforce"))).ok();
    let with = |image: &str| json!({"containers": [{"name": "app", "image": image}]});
    let (open, closed) = (with(&push("open", 755)), with(&push("closed", 700)));
    for (name, present) in [("mended", &open), ("broken", &closed)] {
        let paused = json!({"spec": {"paused": true, "replicas": 0}});
        let owner = merged(deployment(home, name, present.clone()), paused);
        let owner = api.create(&owner).ok();
        for replicas in [0, 1] {
            let set = workload(
                "ReplicaSet",
                home,
                &format!("{name}-{replicas}"),
                closed.clone(),
            );
            let set = merged(set, json!({"spec": {"replicas": replicas}}));
            api.create(&owned_by(&owner, set)).ok();
        }
    }
    let expected = ["broken start/command", "mended-1 start/command"];
    assert_eq!(
        audit(home, 1),
        ("blocks".to_owned(), expected.map(String::from).into())
    );
}
