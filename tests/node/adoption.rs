//! Real servers go into `enforce` and out of it again, and keep their data.

use crate::harness::{Node, Release, eventually, first_uid, require, shared_node, uid_pod};
use crate::support::*;

/// Runs a script in the first container of a workload's pod, until it succeeds.
#[track_caller]
fn exec(node: &Node, home: &str, workload: &str, script: &str) -> String {
    eventually(script, || {
        let output = node.run(
            "kubectl",
            &["exec", "-n", home, workload, "--", "sh", "-ec", script],
            "",
        );
        require(output.code == 0, &output.stderr).map(|()| output.stdout.trim().to_owned())
    })
}

fn apply(node: &Node, home: &str, file: &str) {
    let path = repository("tests/node/workloads").join(file);
    node.run(
        "kubectl",
        &["apply", "-n", home, "-f", path.to_str().unwrap()],
        "",
    )
    .exits(0);
}

/// Starts PostgreSQL on a volume of its own, and stores the namespace's name in it.
fn start_postgres(node: &Node, home: &str) {
    std::fs::create_dir(node.var_lib(home)).unwrap();
    let any_node =
        json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]});
    // Unlike a hostPath volume, a local one follows `fsGroup`.
    let volume = spec(json!({
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": format!("/var/lib/{home}")},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [any_node]}},
        "claimRef": {"namespace": home, "name": "data-pg-0"},
    }));
    node.api
        .create(&merged(object("v1", "PersistentVolume", "", home), volume))
        .ok();
    apply(node, home, "postgres.yaml");
    exec(
        node,
        home,
        "pg-0",
        &format!("psql -c \"create table if not exists kept as select '{home}' as name\""),
    );
}

fn restart_pods(node: &Node, home: &str) {
    node.run("kubectl", &["delete", "pods", "--all", "-n", home], "")
        .exits(0);
}

/// PostgreSQL reads and writes its old data, as this user.
#[track_caller]
fn assert_postgres_works(node: &Node, home: &str, uid: &str) {
    let script = "psql -qAt -c 'update kept set name = name returning name' -c checkpoint; stat -c %u /proc/1 $PGDATA";
    assert_eq!(
        exec(node, home, "pg-0", script),
        format!("{home}\n{uid}\n{uid}")
    );
}

#[test]
fn adopted_workloads_restart_as_they_were() {
    let node = shared_node();
    let home = "legacy";
    node.api.create(&merged(namespace(home), mode("warn"))).ok();
    node.wait_for_default_account(home);
    apply(&node, home, "legacy.yaml");
    start_postgres(&node, home);
    let assert_all_serve = || {
        let save = "redis-cli -e set key value; redis-cli -e save";
        assert_eq!(
            exec(&node, home, "deploy/nginx", "wget -qO- 127.0.0.1"),
            "hello"
        );
        assert_eq!(
            exec(&node, home, "deploy/redis", &format!("{save}; id -u")),
            "OK\nOK\n999"
        );
        assert_eq!(
            exec(&node, home, "deploy/pair", "touch /home/app/file; id -u"),
            "1000"
        );
        let ask = "printf 'save\\r\\nquit\\r\\n' | nc 127.0.0.1 6379 | grep -c OK";
        assert_eq!(exec(&node, home, "deploy/pair", ask), "2");
        assert_postgres_works(&node, home, "999");
    };
    assert_all_serve();

    eventually("the kubelet to report each user", || {
        let Output {
            code,
            stdout: audit,
            ..
        } = node.shell("tenure audit -n legacy");
        let told = [("redis", 999), ("nginx", 0), ("pg", 0), ("app", 1000)]
            .iter()
            .all(|(name, uid)| {
                audit.contains(&format!(
                    "\"{name}\" runs as {uid} today, and would run as 1"
                ))
            });
        require(told && code == 0, audit)
    });
    let list = "kubectl get -n legacy pods,replicasets -o jsonpath='{.items[*].metadata.uid}'";
    let before = node.shell(list).exits(0).stdout;
    node.shell(&documented("operations.md", "Moving a namespace to enforce").replace("shop", home))
        .exits(0);
    assert_eq!(node.shell(list).exits(0).stdout, before);

    node.shell(r#"kubectl patch -n legacy cronjob report -p '{"spec": {"suspend": false}}'"#)
        .exits(0);
    restart_pods(&node, home);
    node.shell("kubectl scale -n legacy deploy/idle --replicas=1")
        .exits(0);
    assert_all_serve();
    assert_eq!(
        exec(&node, home, "deploy/idle", "touch /home/app/file; id -u"),
        "1000"
    );
    let pods = || node.api.list("/api/v1/namespaces/legacy/pods");
    let report = eventually("the CronJob to run", || {
        let is_done = |pod: &Value| pod["status"]["phase"] == "Succeeded";
        pods()
            .into_iter()
            .find(is_done)
            .ok_or_else(|| node.describe())
    });
    assert_eq!(node.log(&report, "app"), "1000");
    assert!(
        pods()
            .iter()
            .all(|pod| pod["metadata"]["annotations"]["tenure.dev/grant"].is_string())
    );
    let root = merged(
        uid_pod(home, "root"),
        spec(json!({"securityContext": {"runAsUser": 0}})),
    );
    node.api.create(&root).refused(403, &["scc/runAsUser"]);
    assert_contains(
        &node.shell("tenure audit -n legacy").exits(0).stdout,
        &["enforce is safe"],
    );
    node.api.delete(&namespace(home)).ok();
}

#[test]
fn break_glass_and_uninstalling_leave_postgres_working() {
    let node = Node::boot();
    let install = || {
        node.install(Release::Current, &json!({}));
        node.wait_until_tenure_is_called();
    };
    let create = |home: &'static str| {
        let uid = first_uid(&node.create_namespace(home)).to_owned();
        start_postgres(&node, home);
        (home, uid)
    };
    let follow = |heading| node.shell(&documented("operations.md", heading)).exits(0);
    let assert_restarts = |(home, uid): &(&str, String), is_enforced: bool| {
        // The rollout that `pin` starts would end the pod in the middle of the check.
        node.shell(&format!(
            "kubectl rollout status -n {home} statefulset/pg --timeout=5m"
        ))
        .exits(0);
        restart_pods(&node, home);
        assert_postgres_works(&node, home, uid);
        let pod = node.api.get(&object("v1", "Pod", home, "pg-0"));
        assert_eq!(
            pod["metadata"]["annotations"]["openshift.io/scc"].is_string(),
            is_enforced
        );
    };
    install();
    let [shop, bank] = ["shop", "bank"].map(create);

    node.shell("kubectl scale -n tenure deploy/tenure --replicas=0")
        .exits(0);
    eventually("Tenure to be down", || {
        require(node.replicas().is_empty(), "it is up")
    });
    follow("Break glass: one namespace");
    assert_restarts(&shop, false);
    follow("Break glass: the whole cluster");
    assert_restarts(&bank, false);

    node.shell("kubectl scale -n tenure deploy/tenure --replicas=2")
        .exits(0);
    node.helm("upgrade --wait", Release::Current, &json!({}))
        .exits(0);
    node.wait_until_tenure_is_called();
    node.api.patch(&namespace("shop"), mode("enforce")).ok();
    let mart = create("mart");
    assert_restarts(&shop, true);
    assert_restarts(&bank, true);

    follow("Uninstalling");
    assert_restarts(&mart, false);
    install();
    assert_restarts(&mart, true);
}
