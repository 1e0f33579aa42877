//! A first install.

use crate::harness::{Node, Release, first_uid, uid_pod};
use crate::support::{assert_contains, deployment, json, merged, mode, namespace, privileged};

#[test]
fn tenure_serves_as_soon_as_helm_returns() {
    let node = Node::boot();
    node.install(Release::Current, &json!({}));

    let shop = node.create_namespace("shop");

    assert_eq!(node.run_pod(&uid_pod("shop", "first")), first_uid(&shop));

    the_cron_jobs_pod_publishes_the_audit(&node);
}

fn the_cron_jobs_pod_publishes_the_audit(node: &Node) {
    let kubectl = |line: &str| {
        let words: Vec<&str> = line.split(' ').collect();
        node.run("kubectl", &words, "").exits(0).stdout
    };
    let old = merged(namespace("old"), mode("warn"));
    node.api.create(&old).ok();
    node.api
        .create(&deployment("old", "agent", privileged()))
        .ok();

    kubectl("-n tenure create job --from=cronjob/tenure-audit now");
    kubectl("-n tenure wait job/now --for=condition=Complete --timeout=5m");

    assert_contains(
        &kubectl("-n old describe deployment agent"),
        &["WouldBeRefused", "[scc/privileged]"],
    );
}
