//! Dry runs that Tenure's rules must refuse or fill in, sent through the webhooks that real requests take.

use futures_util::StreamExt;
use kube::api::PostParams;
use serde_json::{Value, json};

use super::namespaces::Namespaces;
use crate::k8s::{self, Api, Error};
use crate::live::probe::failed_call;
use crate::model::{Mode, names};
use crate::object::Kind;
use crate::report::status::{Check, Level, Topic};
use crate::settings::{Resource, Settings};

/// A quota or another policy may stop a dry run in one namespace, so a few are tried.
const MAX_NAMESPACES_TRIED: usize = 5;
const NAMESPACES_AT_ONCE: usize = 8;
/// No grant, and no right of the user's, admits a pod that requires an SCC that doesn't exist.
const ABSENT_SCC: &str = "tenure-status-no-such-scc";
/// Nothing pulls it.
const IMAGE: &str = "tenure-status";

/// What became of one dry run.
enum Reply {
    Admitted(Value),
    /// By one of Tenure's rules.
    Denied(String),
    /// Tenure couldn't be called, or couldn't decide.
    Broken(String),
    /// Something else stopped it, such as RBAC or another webhook.
    Stopped(Error),
}

pub(super) async fn check(api: &Api, settings: &Settings, namespaces: &Namespaces) -> Vec<Check> {
    let enforced = namespaces.in_mode(Mode::Enforce);
    let enforced = enforced.filter(|namespace| namespace.judges_pods);
    let in_each = enforced.map(|namespace| check_workload(api, settings, &namespace.name));
    if settings.profile.is_scoped() {
        let in_each = futures_util::stream::iter(in_each);
        return in_each.buffered(NAMESPACES_AT_ONCE).collect().await;
    }
    // All enforced namespaces share their webhooks, so one speaks for the others.
    let mut in_one = None;
    for check in in_each.take(MAX_NAMESPACES_TRIED) {
        if in_one.insert(check.await).level != Level::Unknown {
            break;
        }
    }
    let mut checks = vec![check_namespace(api, settings).await];
    checks.extend(in_one);
    checks
}

/// This works on a fresh install too, where no namespace is enforced yet.
async fn check_namespace(api: &Api, settings: &Settings) -> Check {
    let suffix = fastrand::u32(..);
    let mut free_names = ["tenure-status", "status", "0"]
        .map(|stem| format!("{stem}-{suffix:x}"))
        .into_iter();
    let Some(name) = free_names.find(|name| !settings.is_exempt(name)) else {
        return Topic::DryRuns.unknown("every name that was tried for a new namespace is exempt");
    };
    let namespace = |labels: Value| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}});
    let bad = namespace(json!({names::MODE: "no-such-mode"}));
    let good = namespace(json!({}));
    let (bad, good) = tokio::join!(send(api, &bad), send(api, &good));
    let good = Filling {
        reply: good,
        place: ("labels", names::MODE),
        noun: "a mode",
    };
    conclude("a new namespace", "an invalid mode", bad, Some(good))
}

async fn check_workload(api: &Api, settings: &Settings, namespace: &str) -> Check {
    let required = json!({names::REQUIRED_SCC: ABSENT_SCC});
    let fault = "an SCC that doesn't exist";
    // OpenShift would refuse a pod itself, before any webhook is called.
    if !settings.profile.admits_pods() {
        let bad = send(api, &deployment(namespace, &required)).await;
        return conclude(&format!("a Deployment in {namespace}"), fault, bad, None);
    }
    let bad = send(api, &pod(namespace, &required, &restricted_spec())).await;
    // Any SCC admits a bare pod, but Pod Security may stop one that Tenure failed to fill in.
    let bare = json!({"containers": [{"name": "probe", "image": IMAGE}]});
    let mut good = send(api, &pod(namespace, &json!({}), &bare)).await;
    if matches!(good, Reply::Stopped(_)) {
        good = send(api, &pod(namespace, &json!({}), &restricted_spec())).await;
    }
    let good = Filling {
        reply: good,
        place: ("annotations", names::SCC),
        noun: "an SCC",
    };
    conclude(&format!("a pod in {namespace}"), fault, bad, Some(good))
}

/// The dry run of an object that is in order, and to which the mutating webhook must add something.
struct Filling {
    reply: Reply,
    /// Where the addition must be: `labels` or `annotations`, and the key.
    place: (&'static str, &'static str),
    noun: &'static str,
}

fn has_metadata(object: &Value, (map, key): (&str, &str)) -> bool {
    let map = object.pointer(&format!("/metadata/{map}"));
    map.is_some_and(|map| map.get(key).is_some())
}

fn conclude(what: &str, fault: &str, bad: Reply, good: Option<Filling>) -> Check {
    let broken = |cause| Topic::DryRuns.failed(format!("{what} can't be judged: {cause}"));
    let mut passed = format!("{what} is refused with {fault}");
    if let Some(good) = good {
        match good.reply {
            Reply::Broken(cause) => return broken(cause),
            Reply::Admitted(stored) if has_metadata(&stored, good.place) => {
                passed = format!("{passed}, and otherwise is given {}", good.noun);
            }
            Reply::Admitted(_) => {
                let message = format!("{what} was admitted without being given {}", good.noun);
                return Topic::DryRuns.failed(message);
            }
            Reply::Denied(reason) => {
                let message = format!("{what} was refused, though it asks for nothing: {reason}");
                return Topic::DryRuns.failed(message);
            }
            // A policy of the cluster's own may well refuse it.
            Reply::Stopped(_) => {}
        }
    }
    match bad {
        Reply::Denied(_) => Topic::DryRuns.ok(passed),
        Reply::Admitted(_) => Topic::DryRuns.failed(format!("{what} was admitted with {fault}")),
        Reply::Broken(cause) => broken(cause),
        Reply::Stopped(error) => {
            Topic::DryRuns.unknown(format!("{what} didn't get as far as Tenure: {error}"))
        }
    }
}

/// It keeps to Pod Security's `restricted`, which would otherwise refuse it first.
fn restricted_spec() -> Value {
    json!({
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": "probe",
            "image": IMAGE,
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        }],
    })
}

fn pod(namespace: &str, annotations: &Value, spec: &Value) -> Value {
    let metadata = json!({"generateName": "tenure-status-", "namespace": namespace, "annotations": annotations});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

fn deployment(namespace: &str, annotations: &Value) -> Value {
    let labels = json!({"app": "tenure-status"});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"generateName": "tenure-status-", "namespace": namespace},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": restricted_spec()},
        },
    })
}

async fn send(api: &Api, object: &Value) -> Reply {
    let error = match create(api, object).await {
        Ok(stored) => return Reply::Admitted(stored),
        Err(error) => error,
    };
    if let Some(cause) = failed_call(&error) {
        return Reply::Broken(cause.to_owned());
    }
    let Error::Refused(status) = &error else {
        return Reply::Stopped(error);
    };
    let by_tenure = format!("{}\" denied the request: ", names::WEBHOOK_SUFFIX);
    match status.message.split_once(&by_tenure) {
        None => Reply::Stopped(error),
        Some((_, reason)) if status.code == 403 => Reply::Denied(reason.to_owned()),
        Some((_, reason)) => Reply::Broken(reason.to_owned()),
    }
}

async fn create(api: &Api, object: &Value) -> k8s::Result<Value> {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
    let [version, kind] = ["/apiVersion", "/kind"].map(|pointer| text(pointer).unwrap_or_default());
    let resource = Resource::builtin(Kind::of(version, kind));
    let requests = api.requests(&resource, text("/metadata/namespace"));
    let absent = || Error::Failed(format!("the cluster doesn't serve {resource}"));
    let dry_run = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    let requests = requests.await?.ok_or_else(absent)?;
    let request = requests.create(&dry_run, serde_json::to_vec(object)?)?;
    Api::timed(api.client.request(request)).await
}
