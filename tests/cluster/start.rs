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

        let line = format!("tenure audit -n {home} --images --format json");
        let report = plane.shell(&line, "").exits(code).json();

        assert_eq!(report["namespaces"][0]["enforce"], outlook);
        // The workload answers for its pod.
        let mut found = Vec::new();
        for result in items(&report["results"]) {
            let rules = items(&result["findings"])
                .iter()
                .map(|own| text(&own["rule"]));
            found.extend(rules.map(|rule| (text(&result["name"]), rule)));
        }
        assert_eq!(found, Vec::from_iter(rule.map(|rule| ("db", rule))));
    }
}
