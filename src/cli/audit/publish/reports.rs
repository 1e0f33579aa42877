//! Keeps one PolicyReport in each namespace. `openreports.io` has the same fields under the kind Report.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::{Value, json};

use super::notices::{InNamespace, Noted};
use super::writer::{Revision, Tally, Write, Writer};
use super::{LABEL, Publication};
use crate::k8s::Selection;
use crate::model::Class;
use crate::object::Kind;
use crate::settings::Resource;
use crate::text::{shorten, stable_digest};

/// A third of what etcd takes, as a client-side apply or a backup may hold the object twice.
const MAX_RESULT_BYTES: usize = 512 << 10;
const MAX_MESSAGE_CHARACTERS: usize = 1000;

/// Other versions name their fields differently.
pub fn resources() -> [Resource; 2] {
    [
        ("wgpolicyk8s.io", "v1alpha2", "PolicyReport"),
        ("openreports.io", "v1alpha1", "Report"),
    ]
    .map(|(group, version, kind)| Resource {
        version: Some(version.to_owned()),
        ..Resource::builtin(Kind::new(group, kind))
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listed {
    metadata: Metadata,
    results: Vec<Value>,
    summary: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    #[serde(flatten)]
    version: Revision,
    labels: BTreeMap<String, String>,
}

struct Stored {
    version: Revision,
    is_ours: bool,
    content: String,
}

fn digest(results: &[Value], summary: &Value) -> String {
    stable_digest(&json!([results, summary]).to_string())
}

pub async fn publish(
    writer: &Writer<'_>,
    publication: &Publication<'_>,
    api_version: &str,
) -> Tally {
    let publisher = publication.publisher;
    // The chart's rights are limited to these names.
    let name = format!("tenure-{publisher}");
    let mut stored = HashMap::new();
    let named = Selection::all(writer.resource.clone()).named(&name);
    for selection in named.in_each(publication.only) {
        let listed = writer.api.list_json(&selection, |json| {
            if let Ok(report) = serde_json::from_str::<Listed>(json) {
                let Metadata { version, labels } = report.metadata;
                let old = Stored {
                    is_ours: labels.get(LABEL).is_some_and(|own| own == publisher),
                    content: digest(&report.results, &report.summary),
                    version,
                };
                stored.insert(old.version.namespace.clone(), old);
            }
        });
        if let Err(error) = listed.await {
            return Tally::failure(&error);
        }
    }

    let namespaces = publication.notices.namespaces.iter();
    let wanted: Vec<_> = namespaces
        .map(|(home, namespace)| (*home, namespace, stored.remove(*home)))
        .collect();
    let changes = wanted.into_iter().map(|(home, namespace, old)| {
        let (results, summary) = content(home, namespace, publication);
        let old = match old {
            Some(old) if !old.is_ours => return Write::Yield,
            Some(old) if old.content == digest(&results, &summary) => return Write::Keep,
            old => old,
        };
        let labels = json!({LABEL: publisher, "app.kubernetes.io/managed-by": "tenure"});
        let report = json!({
            "apiVersion": api_version,
            "kind": writer.resource.kind,
            "metadata": {"name": name, "namespace": home, "labels": labels},
            "summary": summary,
            "results": results,
        });
        match old {
            Some(old) => Write::Replace(old.version, report),
            None => Write::Create(report),
        }
    });
    // These are in namespaces that have been exempted or switched off.
    let left = stored.into_values().filter(|old| old.is_ours);
    let left = left.map(|old| Write::Delete(old.version));
    writer.write_all(changes.chain(left)).await
}

/// The results, failures first, and a summary that also counts those for which there is no room.
fn content(home: &str, namespace: &InNamespace, publication: &Publication) -> (Vec<Value>, Value) {
    let gaps = publication.notices.gaps(home);
    let mut results: Vec<Value> = gaps
        .map(|gap| remark("error", &format!("The audit couldn't list {}.", gap.what)))
        .collect();
    let errors = results.len();

    let mut findings = Vec::new();
    for (object, notice) in &namespace.objects {
        findings.extend(notice.findings.iter().map(|noted| (object, notice, noted)));
    }
    findings.sort_by_key(|(.., noted)| !noted.finding.is_error());
    let failures = findings.partition_point(|(.., noted)| noted.finding.is_error());
    let mut bytes = 0;
    for (index, (object, notice, noted)) in findings.iter().enumerate() {
        let result = result(noted, &notice.reference(object), namespace);
        bytes += result.to_string().len();
        if bytes > MAX_RESULT_BYTES {
            let rest = findings.len() - index;
            let message = format!("{rest} more results don't fit. Run: tenure audit -n {home}");
            results.push(remark("skip", &message));
            break;
        }
        results.push(result);
    }
    let summary = json!({
        "pass": 0,
        "fail": failures,
        "warn": findings.len() - failures,
        "error": errors,
        "skip": results.iter().filter(|own| own["result"] == "skip").count(),
    });
    (results, summary)
}

fn result(noted: &Noted, resource: &Value, namespace: &InNamespace) -> Value {
    let finding = noted.finding;
    let (policy, category) = match finding.rule.class() {
        Class::PodSecurity | Class::Start => ("pod-security", "Pod security"),
        Class::Tenancy => ("tenancy", "Tenancy"),
        Class::Ownership => ("ownership", "Ownership"),
        Class::Input | Class::AlreadyExists | Class::Unavailable => ("audit", "Audit"),
    };
    json!({
        "source": "tenure",
        "policy": policy,
        "category": category,
        "rule": &*finding.rule,
        "result": if finding.is_error() { "fail" } else { "warn" },
        "scored": finding.is_error(),
        "message": shorten(&noted.text(), MAX_MESSAGE_CHARACTERS),
        "resources": [resource],
        "properties": {"mode": namespace.mode},
    })
}

/// A result about the audit itself.
fn remark(result: &str, message: &str) -> Value {
    json!({"source": "tenure", "policy": "audit", "result": result, "message": message})
}
