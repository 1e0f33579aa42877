//! OpenShift as far as a plain API server can play it: its CRDs and SCCs, with the test writing the
//! namespaces' annotations. OpenShift's own admission plugin is not here.

use std::time::{Duration, Instant};

use crate::control_plane;
use crate::ownership::real_crd;
use crate::support::*;

/// With a CRD that takes any fields, and no SCCs.
pub fn become_openshift(plane: &ControlPlane) {
    plane.api.define(&crd(
        "security.openshift.io",
        "SecurityContextConstraints",
        "Cluster",
        &["v1"],
    ));
    add_openshifts_apis_and_roles(&plane.api);
}

/// With OpenShift's own CRD and SCCs, from `../shared`.
pub fn become_openshift_with_real_sccs(plane: &ControlPlane) {
    plane.api.define(&real_crd(
        "security.openshift.io_securitycontextconstraints",
    ));
    add_openshifts_apis_and_roles(&plane.api);
    let create = format!("kubectl create -f '{}'", shared("upstream/sccs").display());
    plane.shell(&create, "").exits(0);
}

fn add_openshifts_apis_and_roles(api: &Api) {
    api.define(&crd(
        "security.internal.openshift.io",
        "RangeAllocation",
        "Cluster",
        &["v1"],
    ));
    api.define(&crd(
        "apps.openshift.io",
        "DeploymentConfig",
        "Namespaced",
        &["v1"],
    ));
    for scc in ["anyuid", "nonroot-v2", "privileged", "custom"] {
        let mut role = cluster_role(
            &format!("system:openshift:scc:{scc}"),
            "security.openshift.io",
            &["securitycontextconstraints"],
            &["use"],
        );
        role["rules"][0]["resourceNames"] = json!([scc]);
        api.create(&role).ok();
    }
}

fn project(api: &Api, name: &str) -> Value {
    let created = api.create(&merged(namespace(name), tenant("shop"))).ok();
    assert!(
        created["metadata"]["annotations"].is_null(),
        "Tenure assigned a range on OpenShift"
    );
    api.patch(&created, range()).ok()
}

fn custom_scc(allows_host_pid: bool) -> Value {
    let mut scc = object(
        "security.openshift.io/v1",
        "SecurityContextConstraints",
        "",
        "custom",
    );
    for off in [
        "allowHostDirVolumePlugin",
        "allowHostIPC",
        "allowHostNetwork",
        "allowHostPorts",
        "allowPrivilegedContainer",
        "readOnlyRootFilesystem",
    ] {
        scc[off] = json!(false);
    }
    let lists = json!({"allowedCapabilities": [], "defaultAddCapabilities": [], "requiredDropCapabilities": [], "volumes": ["*"], "priority": 0});
    merged(
        merged(scc, lists),
        json!({"allowHostPID": allows_host_pid, "runAsUser": {"type": "RunAsAny"}, "seLinuxContext": {"type": "RunAsAny"}}),
    )
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn live_sccs_grants_and_ranges_decide() {
    let plane = control_plane!();
    become_openshift(&plane);
    live_objects_decide(&plane, |_| {});
}

#[test]
#[cfg_attr(
    any(no_control_plane, no_shared),
    ignore = "needs a control plane and ../shared"
)]
fn openshifts_own_sccs_decide_and_a_deleted_one_is_gone() {
    let plane = control_plane!();
    become_openshift_with_real_sccs(&plane);
    live_objects_decide(&plane, |api| {
        let in_user_namespace = deployment(
            "shop",
            "d",
            merged(
                json!({"hostUsers": false}),
                container(json!({"runAsUser": 1000})),
            ),
        );
        api.delete(&object(
            "security.openshift.io/v1",
            "SecurityContextConstraints",
            "",
            "restricted-v3",
        ))
        .ok();
        wait_until("the built-in one not to stand in", || {
            !api.dry().create(&in_user_namespace).is_ok()
        });
    });
}

/// `while_watching` runs before the replica's watches are stalled.
fn live_objects_decide(plane: &ControlPlane, while_watching: impl FnOnce(&Api)) {
    let api = &plane.api;
    let mut tenure = Install::chart(plane, json!({}));
    let wire = tenure.start_wired(plane);
    tenure.wait_until_called();
    project(api, "shop");
    let dry_runs = ["is given a mode", "a Deployment in shop is refused"];
    crate::status::status_says(plane, "tenure status", 0, &dry_runs);

    pods_are_only_labelled_and_templates_stripped(api);
    a_custom_scc_counts_while_it_is_granted(api);
    while_watching(api);
    grants_and_ranges_count_before_a_watch_tells(plane, &wire);

    let old = [mode("warn"), range()]
        .into_iter()
        .fold(namespace("old"), merged);
    api.create(&old).ok();
    api.create(&deployment("old", "web", json!({}))).ok();
    let adopted = plane.shell("tenure adopt -n old", "").exits(0);
    assert_contains(&adopted.stderr, &["under SCCs already"]);
    assert_eq!(
        adopted.stdout,
        "namespace old (warn): switched to enforce\n"
    );

    api.create(&namespace("openshift-thing")).ok();
    tenure.stop();
    api.create(&deployment("openshift-thing", "agent", privileged()))
        .ok();
}

fn pods_are_only_labelled_and_templates_stripped(api: &Api) {
    let defaults = json!({"securityContext": {"fsGroup": 1_000_650_000, "seLinuxOptions": {"level": "s0:c26,c0"}, "seccompProfile": {"type": "RuntimeDefault"}}});
    let own = container(
        json!({"runAsUser": 1_000_650_000, "runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}),
    );
    let defaulted = merged(
        pod("shop", "p", merged(defaults, own)),
        annotations(json!({"openshift.io/scc": "restricted-v2"})),
    );
    let (stored, untouched) = (
        api.create(&defaulted).ok(),
        api.dry()
            .create(&merged(
                defaulted,
                json!({"metadata": {"namespace": "kube-system"}}),
            ))
            .ok(),
    );
    assert_eq!(
        (&stored["spec"], &stored["metadata"]["annotations"]),
        (&untouched["spec"], &untouched["metadata"]["annotations"])
    );
    assert_eq!(
        stored["metadata"]["labels"],
        json!({"tenure.dev/tenant": "shop"})
    );
    let config = api
        .create(&workload("DeploymentConfig", "shop", "dc", fs_group(1000)))
        .warned(&["was removed"]);
    assert_eq!(
        config["spec"]["template"]["spec"]["securityContext"],
        json!({})
    );
}

fn a_custom_scc_counts_while_it_is_granted(api: &Api) {
    let needy = deployment("shop", "needy", json!({"hostPID": true}));
    let eventually = |is_admitted: bool| {
        wait_until("the change to take effect", || {
            api.dry().create(&needy).is_ok() == is_admitted
        })
    };
    api.create(&custom_scc(false)).ok();
    api.bind(
        "system:openshift:scc:custom",
        &account("shop"),
        Some("shop"),
    );
    eventually(false);
    api.patch(&custom_scc(true), custom_scc(true)).ok();
    eventually(true);
    api.delete(&binding(
        "system:openshift:scc:custom",
        &account("shop"),
        Some("shop"),
    ))
    .ok();
    eventually(false);
    api.patch(
        &custom_scc(true),
        json!({"groups": ["system:serviceaccounts:shop"]}),
    )
    .ok();
    eventually(true);
    api.delete(&custom_scc(true)).ok();
    eventually(false);
}

fn grants_and_ranges_count_before_a_watch_tells(plane: &ControlPlane, wire: &proxy::Wire) {
    let api = &plane.api;
    let refusal = api
        .create(&deployment("shop", "agent", privileged()))
        .refused(403, &["required-scc=tenure.shop.deployment.agent"]);
    plane.shell(refusal.lines().last().unwrap(), "").exits(0);
    let required =
        annotations(json!({"openshift.io/required-scc": "tenure.shop.deployment.agent"}));
    let mut agent = deployment("shop", "agent", privileged());
    agent["spec"]["template"] = merged(agent["spec"]["template"].take(), required);
    wait_until("the new SCC to count", || api.create(&agent).is_ok());
    wire.stall(proxy::Stall::Watches);
    api.grant_with("system:serviceaccount:shop:database", Some("shop"), || {
        plane
            .shell(&documented("openshift.md", "Granting an SCC"), "")
            .exits(0);
    });
    let kept = api
        .create(&deployment(
            "shop",
            "db",
            merged(fs_group(1000), json!({"serviceAccountName": "database"})),
        ))
        .ok();
    assert_eq!(
        kept["spec"]["template"]["spec"]["securityContext"]["fsGroup"],
        1000
    );

    api.create(&namespace("young")).ok();
    api.create(&deployment("young", "early", json!({})))
        .refused(403, &["yet to give it a range; retry"]);
    let mut names = (0..).map(|round| format!("patient-{round}"));
    let stored = wait_for("a range to be given in time", || {
        create_before_the_range(api, wire, &names.next().unwrap())
    });
    assert_eq!(
        stored["spec"]["template"]["spec"]["securityContext"]["fsGroup"],
        1_000_650_000
    );
}

/// Gives a new namespace its range while Tenure holds a Deployment there, and gives that as stored.
/// `None` if this machine took longer over it than Tenure waits.
fn create_before_the_range(api: &Api, wire: &proxy::Wire, home: &str) -> Option<Value> {
    const PATIENCE: Duration = Duration::from_secs(3);
    let young = api.create(&namespace(home)).ok();
    wire.take_calls();
    let started = Instant::now();
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| api.create(&deployment(home, "web", fs_group(1_000_650_000))));
        let lookup = format!("namespaces/{home}");
        wait_until("Tenure to look", || {
            wire.take_calls().iter().any(|call| call.contains(&lookup))
        });
        api.patch(&young, range()).ok();
        let is_in_time = started.elapsed() < PATIENCE;
        let reply = waiting.join().unwrap();
        is_in_time.then(|| reply.ok())
    })
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_wider_strip_admits_pinned_ids_and_starts_no_rollout() {
    let plane = control_plane!();
    become_openshift(&plane);
    // These have the same faults as ClearML's chart.
    let pinned = merged(fs_group(1001), container(json!({"runAsUser": 1001})));
    let objects = [
        deployment("app", "rel-mongodb", pinned.clone()),
        workload("StatefulSet", "app", "clearml-elastic-master", privileged()),
        workload("StatefulSet", "app", "rel-redis-master", pinned),
    ];
    a_wider_strip_admits_all_but_one(plane, &objects);
}

#[test]
#[cfg_attr(
    any(no_control_plane, no_shared),
    ignore = "needs a control plane and ../shared"
)]
fn a_wider_strip_admits_clearml_and_starts_no_rollout() {
    let plane = control_plane!();
    become_openshift_with_real_sccs(&plane);
    let chart = std::fs::read_to_string(shared("upstream/charts/clearml--clearml.yaml")).unwrap();
    let mut objects = read_objects(&chart).unwrap();
    objects.retain(|object| object["kind"] != "Pod");
    a_wider_strip_admits_all_but_one(plane, &objects);
}

fn a_wider_strip_admits_all_but_one(mut plane: ControlPlane, objects: &[Value]) {
    plane.start_controllers();
    let api = &plane.api;
    api.create(&merged(namespace("old"), range())).ok();
    let older = deployment("old", "older", fs_group(1000));
    plane
        .shell("kubectl apply -f -", older.to_string())
        .exits(0);
    let _tenure = Install::running(&plane, json!({}), 2);
    api.patch(&namespace("old"), merged(mode("enforce"), tenant("shop")))
        .ok();
    project(api, "app");

    let chart = stream(objects);
    let apply = || {
        plane
            .shell("kubectl apply -n app -f -", &chart)
            .exits(1)
            .stderr
    };
    let refusals = apply();
    assert_eq!(
        (
            refusals.matches("denied the request").count(),
            refusals.matches("A wider strip would admit it").count()
        ),
        (3, 2),
        "{refusals}"
    );
    plane
        .shell(
            &documented("openshift.md", "Stripping more").replace("shop", "app"),
            "",
        )
        .exits(0);
    let pinned = deployment("app", "probe", container(json!({"runAsUser": 1})));
    wait_until("both replicas to know", || {
        at_once(8, |_| api.dry().create(&pinned).is_ok())
            .into_iter()
            .all(|is_ok| is_ok)
    });
    let refusals = apply();
    assert!(
        refusals.matches("denied the request").count() == 1 && refusals.contains("scc/privileged"),
        "{refusals}"
    );

    let stored = "kubectl get deployments,statefulsets -n app -o json";
    plane
        .shell(
            &format!("{stored} | tenure check --stock --uid-range 1000650000/10000 -"),
            "",
        )
        .exits(0);
    let specs = || {
        items(&plane.shell(stored, "").json()["items"])
            .iter()
            .map(|item| json!([item["metadata"]["generation"], item["spec"]]))
            .collect::<Vec<_>>()
    };
    let before = specs();
    assert_eq!(
        before.len(),
        objects
            .iter()
            .filter(|object| object["spec"]["template"].is_object())
            .count()
            - 1
    );
    apply();
    assert_eq!(specs(), before);

    plane
        .shell(
            "kubectl apply -f - && kubectl scale -n old deployment/older --replicas 2",
            merged(older.clone(), tenant("shop")).to_string(),
        )
        .exits(0);
    wait_until("the older Deployment to scale", || {
        api.get(&older)["status"]["replicas"] == 2
    });
    assert_eq!(
        api.list("/apis/apps/v1/namespaces/old/replicasets").len(),
        1
    );
    let count = |resource: &str| {
        api.list(&format!("/apis/apps/v1/namespaces/app/{resource}"))
            .len()
    };
    wait_until("one ReplicaSet for each Deployment", || {
        count("replicasets") == count("deployments")
    });
}
