//! The types of volume.

use std::cell::OnceCell;

use json_patch::jsonptr::Token;
use serde_json::Value;

use super::{Check, Evaluation, Explanation, Place, only};
use crate::model::grant::{Allowance, HostPath};
use crate::model::scc::schema::VOLUME_FIELDS;
use crate::model::scc::{Spec, volume_type};
use crate::model::{Class, Example, Input, Rule};
use crate::object::{Fields, Text, json, parse};
use crate::raw_json::RawJson;
use crate::rules::pod_security::scc::Mounts;
use crate::text::quote;

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "scc/volumes",
        class: Class::PodSecurity,
        what: "A type of volume, or a flex driver, that the SCC doesn't list",
        why: "A `hostPath` opens the node's files to the pod. Types such as `nfs` reach storage \
              that no administrator gave to the namespace.",
        fix: "Use an allowed type, such as `emptyDir` or `persistentVolumeClaim`. Otherwise a \
              Grant can allow `{hostPath: [{pathPrefix: /var/cache}]}`, or a type such as `nfs` \
              under `volumes`.",
        example: Example {
            input: Input::Pod,
            config: &[],
            diff: &[
                "- spec: {volumes: [{name: cache, hostPath: {path: /var/cache}}]}",
                "+ spec: {volumes: [{name: cache, emptyDir: {}}]}",
            ],
        },
        upstream: Some(
            "https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccmatching/provider.go",
        ),
    },
    apply,
};

/// The fields of a volume that say what it mounts. A valid one has at most one.
pub fn sources<'a>(volume: &'a Fields<'a>) -> impl Iterator<Item = (&'a str, RawJson<'a>)> {
    let fields = volume.iter().map(|(field, source)| {
        // An operator that drops `emptydir` as misspelt leaves a volume with no source, which is the same.
        let is_empty_dir = field.eq_ignore_ascii_case("emptyDir");
        (if is_empty_dir { "emptyDir" } else { field }, *source)
    });
    // A key such as `$patch` is a directive of a merge, and never reaches a pod.
    fields.filter(|(field, source)| {
        *field != "name" && !field.starts_with('$') && source.get() != "null"
    })
}

fn apply(evaluation: &mut Evaluation) {
    let pod = evaluation.pod;
    let scc = evaluation.scc;
    let allows = || only(scc.volume_types());
    let mounts = OnceCell::new();
    for (index, volume) in pod.spec.volumes.iter().enumerate() {
        let mut sources = sources(volume)
            .map(|(field, source)| (field, Some(source)))
            .peekable();
        // The API server makes a volume with no source an emptyDir.
        let implied = sources.peek().is_none().then_some(("emptyDir", None));
        let name = || {
            let name = volume.get("name")?;
            parse::<Text>(name.get(), "").ok()
        };
        let mut is_granted = |field: &str, source: Option<RawJson>| {
            let allowance = match field {
                "hostPath" => Allowance::HostPath(Box::new(HostPath {
                    path_prefix: source.map(host_path).unwrap_or_default(),
                    read_only: (mounts.get_or_init(|| Mounts::of(pod)))
                        .is_read_only(&name().unwrap_or_default()),
                })),
                "flexVolume" => {
                    Allowance::FlexVolume(flex_driver(source).unwrap_or_default().into())
                }
                _ => Allowance::Volume(field.into()),
            };
            evaluation.is_granted(allowance)
        };
        let Some((field, source)) = sources.chain(implied).find(|(field, source)| {
            !is_allowed(scc, field, *source) && !is_granted(field, *source)
        }) else {
            continue;
        };
        evaluation.refuse(Place::Pod, || {
            let name = quote(&name().unwrap_or_default());
            let path = format!("volumes/{index}/{}", Token::new(field).encoded());
            if field == "flexVolume" && allows_type(scc, field) {
                let driver = quote(&flex_driver(source).unwrap_or_default());
                let does = format!("mounts volume {name} with the flex driver {driver}");
                let drivers = only(scc.allowed_flex_volumes.iter().map(|flex| &flex.driver));
                return Explanation::new(
                    path,
                    format!("{name} {:?}", flex_driver(source)),
                    does,
                    drivers,
                    "use an allowed driver",
                );
            }
            let does = format!("mounts volume {name} of type {}", quote(field));
            // Another path on the host is another violation, though the volume keeps its name.
            let value = match source {
                Some(source) if field == "hostPath" => format!("{name} {}", host_path(source)),
                _ => name,
            };
            Explanation::new(
                path,
                value,
                does,
                allows(),
                "remove the volume, or use an allowed type",
            )
        });
    }
    if pod.gets_token
        && !allows_type(scc, "projected")
        && !allows_type(scc, "secret")
        && !evaluation.is_granted(Allowance::Volume("projected".into()))
    {
        evaluation.refuse(Place::Pod, || {
            let fix = "set automountServiceAccountToken to false";
            Explanation::new(
                "automountServiceAccountToken",
                true,
                "gets a projected volume for its token",
                allows(),
                fix,
            )
        });
    }
    if pod.gets_claims
        && !allows_type(scc, "persistentVolumeClaim")
        && !evaluation.is_granted(Allowance::Volume("persistentVolumeClaim".into()))
    {
        evaluation.refuse(Place::Pod, || {
            Explanation::new(
                "volumes",
                "volumeClaimTemplates",
                "gets a persistentVolumeClaim volume",
                allows(),
                "remove volumeClaimTemplates",
            )
        });
    }
}

fn is_allowed(scc: &Spec, field: &str, source: Option<RawJson>) -> bool {
    if !allows_type(scc, field) {
        return field == "projected"
            && scc.lists_volume("secret")
            && tree(source).as_ref().is_some_and(holds_only_the_token);
    }
    field != "flexVolume" || scc.allowed_flex_volumes.is_empty() || {
        let driver = flex_driver(source);
        scc.allowed_flex_volumes
            .iter()
            .any(|flex| Some(&flex.driver) == driver.as_ref())
    }
}

fn allows_type(scc: &Spec, field: &str) -> bool {
    scc.lists_volume(volume_type(field))
        || (scc.lists_volume("*")
            && (scc.lists_volume("hostPath") || VOLUME_FIELDS.contains(&field)))
}

/// `None` if it is too large to read, and then the volume is refused.
fn tree(source: Option<RawJson>) -> Option<Value> {
    json::tree(source?.get(), "").ok()
}

fn host_path(source: RawJson) -> String {
    let source = json::tree(source.get(), "").unwrap_or_default();
    json::text(&source, "/path").unwrap_or_default().to_owned()
}

fn flex_driver(source: Option<RawJson>) -> Option<String> {
    json::text(&tree(source)?, "/driver").map(str::to_owned)
}

/// Whether a projected volume has only what the service account's token volume has.
fn holds_only_the_token(projected: &Value) -> bool {
    let text = |value, pointer| json::text(value, pointer).unwrap_or_default();
    let is_standard = |kind: &str, source| match (kind, json::items(source, "/items")) {
        _ if source.is_null() => true,
        ("serviceAccountToken", _) => {
            text(source, "/path") == "token" && text(source, "/audience").is_empty()
        }
        ("configMap", [item]) => matches!(
            (
                text(source, "/name"),
                text(item, "/key"),
                text(item, "/path")
            ),
            ("kube-root-ca.crt", "ca.crt", "ca.crt")
                | (
                    "openshift-service-ca.crt",
                    "service-ca.crt",
                    "service-ca.crt"
                )
        ),
        ("downwardAPI", items) => items.iter().all(|item| {
            text(item, "/path") == "namespace"
                && text(item, "/fieldRef/fieldPath") == "metadata.namespace"
        }),
        _ => false,
    };
    let mut sources = json::items(projected, "/sources")
        .iter()
        .map(Value::as_object);
    projected.is_object()
        && sources.all(|source| {
            source.is_some_and(|fields| fields.iter().all(|(kind, value)| is_standard(kind, value)))
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::tests::assert_example;

    #[test]
    fn a_volume_with_no_source_is_an_empty_dir() {
        let example = Example {
            input: Input::Pod,
            config: &[],
            diff: &[
                "- spec: {volumes: [{name: data, nfs: {path: /}}]}",
                "+ spec: {volumes: [{name: data}, {name: misspelt, emptydir: {}}]}",
            ],
        };
        assert_example(CHECK.rule, &example);
    }
}
