//! Stored objects that are padded, or past a limit. Neither is the same as absent.

use crate::control_plane;
use crate::support::*;

fn many_owners() -> Value {
    let owner =
        |index| json!({"apiVersion": "v1", "kind": "K", "name": "n", "uid": format!("{index}")});
    json!({"metadata": {"ownerReferences": (0..10_001).map(owner).collect::<Value>()}})
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn padding_hides_nothing_and_what_cant_be_read_is_an_error() {
    let plane = control_plane!();
    let api = &plane.api;
    api.define(&claim_crd());
    for name in ["old", "other"] {
        api.create(&namespace(name)).ok();
    }
    api.create(&merged(
        deployment("old", "agent", privileged()),
        many_owners(),
    ))
    .ok();
    api.create(&merged(eck_operator_for("old", "shared"), many_owners()))
        .ok();
    api.create(&merged(
        claim("old", "padded", "c1"),
        spec(json!({"padding": vec![json!({"a": 1}); 100_000]})),
    ))
    .ok();
    assert_contains(
        &plane.shell("tenure audit", "").exits(1).stdout,
        &["enforce would block Deployment agent"],
    );

    let tenure = Install::running(&plane, json!({}), 1);
    api.create(&eck_operator_for("other", "shared"))
        .refused(403, &["the ECK operator in namespace old"]);
    api.create(&claim("other", "rival", "c1"))
        .refused(403, &["ClusterClaim old/padded"]);

    let huge = eck_config("other", &format!("namespaces: [{}]", "a,".repeat(500_000)));
    api.dry().create(&huge).refused(400, &["limit of 64 KiB"]);
    let unjudged = api.as_user("administrator", &["system:masters", "tenure:break-glass"]);
    unjudged.create(&huge).ok();
    wait_until("the metric", || {
        tenure.replicas[0].count("tenure_unreadable_objects") == 1
    });
    assert!(tenure.replicas[0].process.memory("VmHWM") < 96.0);
    assert_contains(
        &plane.shell("tenure audit -n other", "").exits(2).stdout,
        &["would block ConfigMap elastic-operator"],
    );
    let input = pod("other", "p", json!({})).to_string();
    assert_contains(
        &plane
            .shell("tenure check --cluster -", input)
            .exits(2)
            .stderr,
        &["can't read ConfigMap other/"],
    );
    api.replace(&eck_config("other", "namespaces: [own]")).ok();

    let crowded = container(json!({"capabilities": {"drop": vec!["ALL"; 10_001]}}));
    api.create(&pod("other", "crowded", crowded.clone()))
        .refused(400, &["limit of 10000"]);
    api.patch(&namespace("other"), mode("off")).ok();
    wait_until("the namespace to be off", || {
        api.create(&pod("other", "crowded", crowded.clone()))
            .is_ok()
    });
    api.patch(&namespace("other"), mode("warn")).ok();
    assert_contains(
        &plane.shell("tenure audit -n other", "").exits(2).stdout,
        &["would block Pod crowded"],
    );
    api.dry()
        .patch(&namespace("other"), mode("enforce"))
        .warned(&["Pod other/crowded can't be read"]);
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn small_requests_cant_make_a_replica_read_or_keep_much() {
    let plane = control_plane!();
    let api = &plane.api;
    let repeated = vec!["default"; 9_999].join(",");
    for index in 0..12 {
        let padded =
            json!({"containers": [{"name": "app", "image": "app", "args": ["x".repeat(1 << 20)]}]});
        api.create(&deployment("default", &format!("padded-{index}"), padded))
            .ok();
        let name = json!({"metadata": {"name": format!("operator-{index}")}});
        api.create(&merged(eck_operator_for("default", &repeated), name))
            .ok();
    }
    // A list's first page has only the small ones, so its second is too large and is asked for again.
    api.define(&claim_crd());
    for index in 10..42 {
        let padding = "x".repeat(if index < 30 { 0 } else { 1 << 19 });
        let held = claim("default", &format!("n{index}"), &format!("c{index}"));
        api.create(&merged(held, spec(json!({"padding": padding}))))
            .ok();
    }
    let tenure = Install::running(&plane, json!({}), 1);
    api.create(&claim("default", "rival", "c41"))
        .refused(403, &["held by ClusterClaim default/n41"]);
    // Each has the replica list 12 MiB. On a busy machine even one list can outlast the webhook's timeout.
    wait_until("a whole burst to be admitted", || {
        let replies = at_once(16, |_| {
            api.dry().create(&eck_config("default", "namespaces: [a]"))
        });
        replies.iter().all(Reply::is_ok)
    });
    assert!(tenure.replicas[0].process.memory("VmHWM") < 128.0);
}
