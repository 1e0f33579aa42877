//! Finds what in an input makes pods that `check` can't judge.

use std::collections::HashSet;

use rayon::prelude::*;

use super::variables::WithoutVariables;
use crate::engine::Offline;
use crate::object::Kind;
use crate::report::{Gap, NotJudged, Reason};
use crate::sources::inputs::{File, Input, Read};
use crate::sources::repository::{Repository, Root};
use crate::sources::walk;
use crate::yaml::SourceFile;

/// The kinds that have a controller fetch and apply more manifests.
const FETCHERS: [(Kind, Reason); 9] = [
    (
        Kind::new("helm.toolkit.fluxcd.io", "HelmRelease"),
        Reason::HelmRelease,
    ),
    (
        Kind::new("helm.fluxcd.io", "HelmRelease"),
        Reason::HelmRelease,
    ),
    (
        Kind::new("helm.cattle.io", "HelmChart"),
        Reason::HelmRelease,
    ),
    (
        Kind::new("helm.crossplane.io", "Release"),
        Reason::HelmRelease,
    ),
    (Kind::new("argoproj.io", "Application"), Reason::Application),
    (
        Kind::new("argoproj.io", "ApplicationSet"),
        Reason::Application,
    ),
    (
        Kind::new("kustomize.toolkit.fluxcd.io", "Kustomization"),
        Reason::Application,
    ),
    (Kind::new("fleet.cattle.io", "GitRepo"), Reason::Application),
    (
        Kind::new("operators.coreos.com", "Subscription"),
        Reason::Application,
    ),
];

/// How every value starts that SOPS has encrypted.
const SOPS_VALUE: &str = "ENC[AES256_GCM,";

/// Takes the objects out of an input that SOPS has made unreadable. A Secret makes no pods, and stays.
pub fn take_encrypted<'a>(input: &mut Input<'a>) -> Vec<NotJudged<'a>> {
    let is_encrypted = |read: &mut Read| {
        let is_hidden = |text: &str| text.contains(SOPS_VALUE);
        // The JSON has only what the rules read. Without the key `sops`, nothing would decrypt it.
        (is_hidden(&read.json) || is_hidden(&read.manifest.kind_name))
            && has_key(read.document.text, "sops")
    };
    let encrypted = input.objects.extract_if(.., is_encrypted);
    let not_judged = |read: Read<'a>| NotJudged {
        reason: Reason::Encrypted,
        file: read.file,
        offset: read.document.start,
    };
    encrypted.map(not_judged).collect()
}

/// How many of an object's pods count as judged, and why the others don't. The engine has
/// evaluated `pods` of them, and couldn't read the one at `unread_pod`.
pub fn of_object(
    read: &Read,
    offline: &Offline,
    variables: Option<&WithoutVariables>,
    pods: usize,
    unread_pod: Option<String>,
) -> (usize, Option<Gap>) {
    let gap = |reason, pointer| Some(Gap { reason, pointer });
    let in_text = || gap(Reason::InText, read.pod_in_text.as_deref()?.to_owned());
    let kind = read.manifest.kind();
    if read.is_followed {
        return (0, None);
    }
    if let Some((_, reason)) = FETCHERS.iter().find(|(fetcher, _)| *fetcher == kind) {
        return (0, gap(*reason, String::new()));
    }
    let settings = &offline.facts.settings;
    let is_known = read.describes_pods(settings);
    let unread_setting = |reason| gap(reason, read.unread_setting.as_deref()?.to_owned());
    if !is_known && read.unread_setting.is_none() {
        return (pods, in_text());
    }
    if offline.passes_over(&read.namespace) || !offline.namespace(&read.namespace).has_sccs {
        return (0, gap(Reason::ExemptNamespace, String::new()));
    }
    if !is_known {
        return (pods, unread_setting(Reason::UnknownKind));
    }
    if let Some(variables) = variables {
        let first = variables.removed.first().cloned().unwrap_or_default();
        let whole = variables.whole_pods(read, settings);
        return (pods.min(whole), gap(Reason::Variable, first));
    }
    let unread = unread_pod.and_then(|pointer| gap(Reason::Unreadable, pointer));
    let unread = unread.or_else(|| unread_setting(Reason::UnreadSetting));
    (pods, unread.or_else(in_text))
}

/// The files that gave no object, though they may stand for pods.
pub fn gaps_in_files<'a>(repository: &'a Repository, plain: &Input) -> Vec<NotJudged<'a>> {
    let of_objects = plain.objects.iter().map(|read| read.file);
    let was_read: HashSet<*const SourceFile> = of_objects
        .chain(plain.broken.iter().map(|broken| broken.file))
        .map(std::ptr::from_ref)
        .collect();
    let mut gaps = Vec::new();
    let mut add = |reason, file| {
        gaps.push(NotJudged {
            reason,
            file,
            offset: 0,
        })
    };
    for File { source, path, .. } in &repository.plain {
        if was_read.contains(&std::ptr::from_ref(source)) || walk::is_values_of_chart(path) {
            continue;
        }
        if source.text.contains(SOPS_VALUE) || source.text.starts_with("$ANSIBLE_VAULT;") {
            add(Reason::Encrypted, source);
        } else if is_helmfile(source) {
            add(Reason::HelmRelease, source);
        } else if has_key(&source.text, "containers") {
            add(Reason::NoManifest, source);
        }
    }
    for file in &repository.generators {
        if is_helmfile(file) {
            add(Reason::HelmRelease, file);
        } else if generates_pods(&file.text) {
            add(Reason::Generator, file);
        }
    }
    let bears_on_pods = |file: &&SourceFile| {
        has_key(&file.text, "containers") || file.text.contains("securityContext")
    };
    for file in repository.unbuilt.iter().filter(bears_on_pods) {
        add(Reason::UnusedComponent, file);
    }
    for file in repository.unrendered().into_iter().filter(bears_on_pods) {
        add(Reason::FailedRender, file);
    }
    let roots = repository.roots.par_iter();
    for idle in roots.map(Root::idle_templates).collect::<Vec<_>>() {
        for file in idle.in_idle_subcharts {
            add(Reason::DisabledSubchart, file);
        }
        for file in idle.others {
            add(Reason::DisabledTemplate, file);
        }
    }
    for link in &repository.dangling {
        add(Reason::DanglingLink, link);
    }
    for file in &repository.ignored {
        add(Reason::Ignored, file);
    }
    gaps
}

/// Helmfile reads `helmfile.yaml`, `helmfile.yaml.gotmpl` or the files in `helmfile.d`.
fn is_helmfile(file: &SourceFile) -> bool {
    file.name.contains("helmfile") && file.text.lines().any(|line| line.starts_with("releases:"))
}

/// Whether a template or a program seems to set a pod's containers.
fn generates_pods(text: &str) -> bool {
    const SETTERS: [&str; 4] = [
        "containers+:",
        "containers =",
        "containers=",
        "withContainers",
    ];
    // Terraform's Kubernetes provider has a block for each.
    let has_block = text.contains("\"kubernetes_") && text.contains("container {");
    has_block || has_key(text, "containers") || SETTERS.iter().any(|setter| text.contains(setter))
}

/// Whether YAML or JSON text seems to have a key, at any depth.
fn has_key(text: &str, key: &str) -> bool {
    text.contains(&format!("{key}:")) || text.contains(&format!("\"{key}\""))
}
