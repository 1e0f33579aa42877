//! What a tenant's pod can do to Tenure over a network that enforces no policy.

use crate::harness::{CLIENT, Node, eventually, first_uid, pod_of, require, shared_node, uid_pod};
use crate::support::*;

/// Posts the review in `$1` to each of the other arguments, and prints for each whether a verdict came back.
const POST_REVIEWS: &str = r#"
for address in "${@:2}"; do
  reply=$(curl --silent --insecure --max-time 30 --json "$1" "https://$address/validate")
  [[ $reply == *scc/runAsUser* ]] && echo answered || echo refused
done"#;

/// Holds more connections to the address `$1` than the admin port takes in all. It keeps them busy, as Tenure
/// closes idle ones to make room, and replaces each that is closed.
const HOLD_CONNECTIONS: &str = r#"
trap '' PIPE
ulimit -n 2048
declare -a sockets=()
while true; do
  for index in {1..1100}; do
    socket=${sockets[index]}
    printf 'GET /livez HTTP/1.1\r\nHost: tenure\r\n\r\n' >&"$socket" && continue
    [[ -z $socket ]] || exec {socket}>&-
    exec {socket}<>"/dev/tcp/$1/8080" && sockets[index]=$socket || sockets[index]=
  done 2>/dev/null
  echo "${sockets[@]}" | wc -w
  sleep 0.1
done"#;

#[test]
fn a_tenants_pod_gets_no_review_answered() {
    let node = shared_node();
    node.create_namespace("caller");
    let review = review(
        &pod("caller", "root", container(json!({"runAsUser": 0}))),
        None,
    )
    .to_string();
    let service = node.api.get(&object("v1", "Service", "tenure", "tenure"));
    let mut addresses = vec![text(&service["spec"]["clusterIP"]).to_owned()];
    addresses.extend(
        node.replicas()
            .iter()
            .map(|pod| format!("{}:10250", text(&pod["status"]["podIP"]))),
    );
    let caller = |namespace, name: &str, addresses: &[String]| {
        bash_pod(
            namespace,
            name,
            POST_REVIEWS,
            &[std::slice::from_ref(&review), addresses].concat(),
        )
    };

    // A pod in an exempt namespace is served, which shows that the requests are sound and the addresses right.
    assert_eq!(
        node.run_pod(&caller("kube-system", "caller", &addresses)),
        "answered\nanswered\nanswered"
    );

    // Each pod posts as it starts, which is before the kubelet has reported its address. Each begins at another target.
    for index in 0..addresses.len() {
        let pod = caller("caller", &format!("caller-{index}"), &addresses);
        assert_eq!(
            node.run_pod(&pod),
            "refused\nrefused\nrefused",
            "from {addresses:?}"
        );
        addresses.rotate_left(1);
    }

    node.api
        .create(&pod("caller", "privileged", privileged()))
        .refused(403, &["scc/privileged"]);
}

#[test]
fn a_tenant_who_claims_the_api_servers_address_does_not_get_it_refused() {
    let node = shared_node();
    let api = &node.api;
    let forger = node.create_namespace("forger");
    api.create(&cluster_role(
        "status-writer",
        "",
        &["pods/status"],
        &["patch"],
    ))
    .ok();
    api.bind("status-writer", "mallory", Some("forger"));
    // On a node with no kubelet, nothing corrects the pod's status.
    api.create(&object("v1", "Node", "", "node2")).ok();
    let pod = merged(
        uid_pod("forger", "forged"),
        spec(json!({"nodeName": "node2"})),
    );
    api.create(&pod).ok();
    let status =
        json!({"phase": "Running", "podIP": Node::ADDRESS, "podIPs": [{"ip": Node::ADDRESS}]});
    api.as_user("mallory", &[])
        .patch_at(&pod, "/status", json!({"status": status}))
        .ok();

    assert_eq!(
        node.run_pod(&uid_pod("forger", "before-restart")),
        first_uid(&forger)
    );

    // New replicas see the forged status before the API server first calls them.
    let old_replicas = node.replicas();
    node.run(
        "kubectl",
        &[
            "rollout",
            "restart",
            "--namespace=tenure",
            "deployment/tenure",
        ],
        "",
    )
    .exits(0);
    node.wait_for_rollout(&old_replicas);

    assert_eq!(
        node.run_pod(&uid_pod("forger", "after-restart")),
        first_uid(&forger)
    );
    assert_eq!(api.get(&pod)["status"]["podIP"], Node::ADDRESS);
    api.delete(&pod).ok();
}

#[test]
fn a_pod_that_floods_the_admin_port_fails_no_probe() {
    let node = shared_node();
    node.create_namespace("flood");
    let replica = &node.replicas()[0];
    let flood = bash_pod(
        "flood",
        "flood",
        HOLD_CONNECTIONS,
        &[text(&replica["status"]["podIP"]).to_owned()],
    );
    let failed_before = probes(&node, replica, "failed");

    node.api.create(&flood).ok();
    eventually("the connections", || {
        let log = node.log(&flood, "app");
        require(log.lines().any(|count| count == "1100"), log)
    });
    let finished = || probes(&node, replica, "successful") + probes(&node, replica, "failed");
    let finished_before = finished();
    eventually("six more probes", || {
        require(finished() >= finished_before + 6, "too few so far")
    });
    let failed = probes(&node, replica, "failed") - failed_before;
    node.api.delete(&flood).ok();

    assert_eq!(failed, 0, "probes failed");
}

fn bash_pod(namespace: &str, name: &str, script: &str, arguments: &[String]) -> Value {
    let command = ["bash", "-c", script, "bash"];
    pod_of(
        namespace,
        name,
        &[json!({"name": "app", "image": CLIENT, "command": command, "args": arguments})],
    )
}

/// How many of the kubelet's probes of a pod have had this result.
fn probes(node: &Node, pod: &Value, result: &str) -> u64 {
    let metrics = node
        .api
        .read("/api/v1/nodes/node1/proxy/metrics/probes")
        .ok();
    let labels = [
        format!("pod_uid={}", pod["metadata"]["uid"]),
        format!("result=\"{result}\""),
    ];
    let counters = text(&metrics)
        .lines()
        .filter(|line| line.starts_with("prober_probe_total"));
    counters
        .filter(|line| labels.iter().all(|label| line.contains(label)))
        .map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap())
        .sum()
}
