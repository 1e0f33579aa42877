//! What admission costs the API server itself: its allocations for each write, and for a whole rollout.
//!
//! Each sort of admission gets a new control plane. Allocations hardly depend on how busy the
//! machine is or on how Tenure was built, which times do.

use std::path::Path;
use std::time::Duration;

use base64::Engine;

use crate::rollout::Rollouts;
use crate::support::proxy::RoundRobin;
use crate::support::*;
use crate::{canned, median, ms, row, time};

/// Of each sort. Reading the counter is off by some 20,000 allocations, and these make millions.
const WRITES: usize = 1_000;
/// A ConfigMap's update allocates much less, so it takes more of them to be as exact.
const CONFIG_MAP_WRITES: usize = 4_000;
/// Updates take turns among this many objects. The API server would find its cache stale, and
/// start again, if one came right after another to the same object.
const UPDATED_OBJECTS: usize = 50;
const ROLLOUTS: usize = 3;
const REPLICAS: usize = 50;
const HOME: &str = "shop";
/// The CEL policies need these, and every control plane gets them.
const FLAGS: [&str; 2] = [
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
];

#[derive(Clone, Copy)]
struct Cost {
    allocations: f64,
    milliseconds: f64,
}

/// Under one sort of admission.
struct Costs {
    pod: Cost,
    deployment: Cost,
    deployment_status: Cost,
    pod_status: Cost,
    config_map: Cost,
    rollout: Cost,
}

pub fn run() {
    let answers = tempfile::tempdir().unwrap();
    let (tenure, admitted) = {
        let plane = start();
        let install = Install::running(&plane, json!({}), 1);
        let admitted = record_answers(&plane.api, &install, answers.path());
        (measure(plane, &admitted), admitted)
    };
    let bare = {
        let plane = start();
        let _server = register_bare_webhooks(&plane.api, answers.path());
        wait_until("the bare webhooks to admit the same pod", || {
            plane.api.dry().create(&new_pod()).body["spec"] == admitted["spec"]
        });
        measure(plane, &admitted)
    };
    let cel = {
        let plane = start();
        apply_cel_policies(&plane);
        measure(plane, &admitted)
    };
    let none = measure(start(), &admitted);

    let beside_none = ("no admission", &none);
    let beside_bare = ("bare webhooks", &bare);
    let beside_cel = ("CEL policies", &cel);
    let allocations = |case: &str, of: fn(&Costs) -> Cost, (name, peer): (&str, &Costs), target| {
        let [own, peer] = [&tenure, peer].map(|costs| of(costs).allocations);
        let case = format!("{case}, allocations");
        let beside = format!("{name} {peer:.0}");
        row(
            &case,
            &format!("{own:.0}"),
            &beside,
            Some(own / peer),
            target,
        );
    };
    let times = |case: &str, of: fn(&Costs) -> Cost| {
        for (name, peer) in [beside_bare, beside_cel, beside_none] {
            let [own, peer] = [&tenure, peer].map(|costs| of(costs).milliseconds);
            let beside = format!("{name} {}", ms(peer));
            row(
                &format!("{case}, time"),
                &ms(own),
                &beside,
                Some(own / peer),
                "",
            );
        }
    };
    let beside_all = |case: &str, of: fn(&Costs) -> Cost, target| {
        allocations(case, of, beside_bare, target);
        allocations(case, of, beside_cel, "");
        allocations(case, of, beside_none, "");
    };
    let rollout = format!("A rollout of {REPLICAS} pods");
    beside_all("Creating a pod", |costs| costs.pod, "1.05x");
    beside_all("Creating a Deployment", |costs| costs.deployment, "1.05x");
    allocations(
        "A Deployment's status update",
        |costs| costs.deployment_status,
        beside_none,
        "1.02x",
    );
    allocations(
        "A pod's status update",
        |costs| costs.pod_status,
        beside_none,
        "1.25x",
    );
    allocations(
        "A ConfigMap's update",
        |costs| costs.config_map,
        beside_none,
        "1.25x",
    );
    beside_all(&rollout, |costs| costs.rollout, "");
    times("Creating a pod", |costs| costs.pod);
    times(&rollout, |costs| costs.rollout);
}

/// A control plane with an enforced namespace, which the CEL policies select too.
fn start() -> ControlPlane {
    let plane = ControlPlane::start_with(&FLAGS);
    let home = [
        app_namespace(),
        namespace(HOME),
        labels(json!({"peer": "cel"})),
    ];
    plane
        .api
        .create(&home.into_iter().reduce(merged).unwrap())
        .ok();
    plane
}

fn new_deployment(name: &str) -> Value {
    let resources =
        json!({"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}});
    let container = json!({
        "name": "app",
        "image": "app:0",
        "ports": [{"containerPort": 8080}],
        "env": [{"name": "LOG_LEVEL", "value": "info"}],
        "resources": resources,
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
    });
    // With no grace period, a deleted pod doesn't wait for a kubelet.
    let pod = json!({"containers": [container], "terminationGracePeriodSeconds": 0});
    merged(deployment(HOME, name, pod), labels(json!({"app": name})))
}

fn new_pod() -> Value {
    let template = new_deployment("web")["spec"]["template"].take();
    merged(template, object("v1", "Pod", HOME, "web"))
}

/// Writes Tenure's answers where the canned server reads them, and gives the pod as Tenure admits it.
fn record_answers(api: &Api, tenure: &Install, directory: &Path) -> Value {
    let unjudged = api.as_user("admin", &["system:masters", "tenure:break-glass"]);
    for (suffix, written) in [("-pod", new_pod()), ("", new_deployment("web"))] {
        // This fills in the API server's defaults, as a webhook sees them.
        let mut object = unjudged.dry().create(&written).ok();
        for route in ["mutate", "validate"] {
            let request = review(&object, None).to_string();
            let answer = tenure
                .endpoint(0)
                .post(&format!("/{route}"), request.as_bytes())
                .unwrap();
            write(directory, &format!("{route}{suffix}"), &answer.body);
            object = patched(&object, &answer.json()["response"]);
        }
    }
    api.dry().create(&new_pod()).ok()
}

/// One mutating and one validating webhook for creations, with no selector and no condition.
/// Like Tenure, they are reached through the proxy that stands for a Service.
fn register_bare_webhooks(api: &Api, directory: &Path) -> (Process, RoundRobin) {
    tenure::certs::files::create(directory, &["localhost".into()], Duration::from_hours(1))
        .unwrap();
    let (server, port) = canned::start(
        process::command(std::env::current_exe().unwrap()),
        directory,
    );
    let service = RoundRobin::start();
    service.backends.lock().unwrap().push(port);
    let bundle =
        base64::prelude::BASE64_STANDARD.encode(std::fs::read(directory.join("ca.crt")).unwrap());
    for (sort, route) in [("Validating", "validate"), ("Mutating", "mutate")] {
        let rule = |group: &str, resources: &[&str]| json!({"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": resources});
        let webhook = json!({
            "name": "bare.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": format!("https://localhost:{}/{route}", service.listening.port), "caBundle": bundle},
            "rules": [rule("", &["pods"]), rule("apps", &["deployments", "replicasets"])],
        });
        let kind = format!("{sort}WebhookConfiguration");
        let configuration = object("admissionregistration.k8s.io/v1", &kind, "", "bare");
        api.create(&merged(configuration, json!({"webhooks": [webhook]})))
            .ok();
    }
    (server, service)
}

fn apply_cel_policies(plane: &ControlPlane) {
    plane
        .shell("kubectl create -f -", include_str!("cel.yaml"))
        .exits(0);
    let api = plane.api.dry();
    wait_until("the CEL policies", || {
        let is_labelled = |object| {
            api.create(&object).body["metadata"]["labels"]["tenure.dev/tenant"].is_string()
        };
        is_labelled(new_pod())
            && is_labelled(new_deployment("web"))
            && api
                .create(&pod(HOME, "p", privileged()))
                .message()
                .contains("peer-restricted")
    });
}

/// `admitted` is the pod whose status is updated, so that it is as large under each sort of admission.
fn measure(mut plane: ControlPlane, admitted: &Value) -> Costs {
    let api = plane.api.clone();
    let create = |object: &Value, name: String| {
        api.create(&merged(object.clone(), json!({"metadata": {"name": name}})))
    };
    let creating = |object: Value| {
        each_write(&plane, WRITES, |index| {
            create(&object, format!("new-{index}"))
        })
    };
    let updating = |count, object: &Value, update: &dyn Fn(&Value, usize) -> Reply| {
        let store = |index| {
            // An update with no resourceVersion replaces whatever is stored.
            let stored = create(object, format!("old-{index}")).ok();
            merged(stored, json!({"metadata": {"resourceVersion": null}}))
        };
        let stored: Vec<Value> = (0..UPDATED_OBJECTS).map(store).collect();
        each_write(&plane, count, |index| {
            update(&stored[index % UPDATED_OBJECTS], index)
        })
    };
    let status = |object: &Value| api::path(object) + "/status";

    // These come first, as what a new API server still has to do would show more in an update.
    let pod = creating(new_pod());
    let deployment = creating(new_deployment("web"));

    // A controller replaces a status, and the kubelet patches one.
    let deployment_status = updating(
        WRITES,
        &merged(new_deployment("web"), tenant(HOME)),
        &|stored, index| {
            let update = merged(stored.clone(), json!({"status": {"replicas": index + 1}}));
            api.call("PUT", &status(stored), "json", &update)
        },
    );
    let pod_status = updating(WRITES, admitted, &|stored, index| {
        let patch = json!({"status": {"message": index.to_string()}});
        api.call(
            "PATCH",
            &status(stored),
            "strategic-merge-patch+json",
            &patch,
        )
    });
    let config_map = updating(
        CONFIG_MAP_WRITES,
        &object("v1", "ConfigMap", HOME, "settings"),
        &|stored, index| {
            api.replace(&merged(
                stored.clone(),
                json!({"data": {"round": index.to_string()}}),
            ))
        },
    );

    // The controllers would set to work on all those Deployments.
    for object in [new_pod(), new_deployment("web")] {
        api.call("DELETE", &api::collection(&object), "json", &Value::Null)
            .ok();
    }
    let web = merged(new_deployment("web"), spec(json!({"replicas": REPLICAS})));
    let mut rollouts = Rollouts::start(&mut plane, &web);
    let rollout = cost(&plane, ROLLOUTS, |_| rollouts.roll());
    Costs {
        pod,
        deployment,
        deployment_status,
        pod_status,
        config_map,
        rollout,
    }
}

fn each_write(plane: &ControlPlane, count: usize, write: impl Fn(usize) -> Reply) -> Cost {
    // The first write compiles conditions and opens connections.
    write(count).ok();
    cost(plane, count, |index| drop(write(index).ok()))
}

/// Does `work` so many times, and gives the mean of its allocations and the median of its time.
fn cost(plane: &ControlPlane, count: usize, mut work: impl FnMut(usize)) -> Cost {
    // Reading the counter allocates too. Two readings in a row tell how much.
    let first = allocations(plane);
    let before = allocations(plane);
    let milliseconds = median((0..count).map(|index| time(|| work(index))));
    let total = allocations(plane) - before - (before - first);
    Cost {
        allocations: total / f64::from(u32::try_from(count).unwrap()),
        milliseconds,
    }
}

/// How many the API server has made since it started.
fn allocations(plane: &ControlPlane) -> f64 {
    let metrics = plane.api.read("/metrics").ok();
    let mut lines = text(&metrics).lines();
    let count = lines.find_map(|line| line.strip_prefix("go_memstats_mallocs_total "));
    count.unwrap().parse().unwrap()
}
