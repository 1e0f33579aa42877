//! `tenure explain KIND/NAME`.

use std::collections::BTreeSet;

use anyhow::Context;

use super::{Arguments, prepare};
use crate::cli::{Status, roles};
use crate::engine::{StoredPod, Survey, embedded_pods, in_words, next_pods};
use crate::facts::{Facts, Namespace};
use crate::k8s::{Api, Listed};
use crate::live::{Extent, snapshot, walk};
use crate::model::Mode;
use crate::model::grant::PodIdentity;
use crate::object::{Item, Kind, Object};
use crate::report::explanation::Explanation;
use crate::settings::{Feed, Kinds, Resource};
use crate::text::quote;

/// kubectl's short names for the built-in kinds.
const SHORT_NAMES: [(&str, &str); 8] = [
    ("po", "pods"),
    ("deploy", "deployments"),
    ("sts", "statefulsets"),
    ("ds", "daemonsets"),
    ("rs", "replicasets"),
    ("rc", "replicationcontrollers"),
    ("cj", "cronjobs"),
    ("dc", "deploymentconfigs"),
];

pub async fn explain(arguments: &Arguments, kind: &str, name: &str) -> anyhow::Result<Status> {
    let api = Api::connect(arguments.context.as_deref()).await?;
    let home = arguments
        .namespace
        .as_deref()
        .unwrap_or(api.own_namespace());
    let only = BTreeSet::from([home.to_owned()]);
    let (mut offline, note) = prepare(&api, arguments).await?;
    let settings = offline.facts.settings.clone();
    let resource = find_resource(&settings.kinds, kind)?;
    let json = api.get(resource, home, name).await?;
    let json = json.with_context(|| {
        format!(
            "there is no {} {} in namespace {home}",
            resource.kind,
            quote(name)
        )
    })?;
    let object = Object::parse(resource.kind(), &json)?;
    let item = Item::new(resource.kind(), &object);

    let is_not_keys = |feed: Feed| !feed.is_ownership();
    let mut unlisted = snapshot::load_feeds(&api, &mut offline, &only, is_not_keys, |_| {}).await?;
    let facts = &offline.facts;
    let namespace = facts.namespace(home);
    let namespace = namespace.with_context(|| format!("you may not read the namespace {home}"))?;
    let mut explanation = outline(item, namespace, facts);
    add_next_pods(&api, item, namespace, facts, &mut explanation).await?;

    let mut survey = Survey::default();
    let unread = embedded_pods(item, &settings).unread;
    let not_judged = unread
        .iter()
        .map(|invalid| format!("a pod was not judged: {invalid}"));
    explanation.notes.extend(not_judged);
    let mut is_whole = true;
    let extent = Extent {
        kinds: &settings.kinds,
        namespaces: &only,
        with_labelled: false,
    };
    let visit = |listed: Listed, _: &str| {
        // What another workload has wrong says nothing of this one.
        let Ok(other) = listed else { return };
        let assessment = survey.assess(other, namespace, facts);
        if other.kind != Kind::POD || !is_pod_of(other, item) {
            return;
        }
        let (Ok(assessment), Ok(pod)) = (assessment, StoredPod::read(other)) else {
            is_whole = false;
            return;
        };
        explanation.pods.push(pod);
        explanation.is_refused |= assessment.is_blocked();
        for finding in assessment.findings.iter().map(in_words) {
            let said = explanation.next.iter().flat_map(|next| &next.errors);
            if !said
                .chain(&explanation.findings)
                .any(|other| *other == finding)
            {
                explanation.findings.push(finding);
            }
        }
    };
    let unwalked = walk(&api, extent, |_| {}, visit).await?;
    // Operators' kinds don't bear on it, and a tenant often may not list them.
    let has_pods = |resource: &Resource| {
        settings
            .kinds
            .with_pods()
            .any(|row| row.resource == *resource)
    };
    unlisted.retain(|one| one.affects(home));
    unlisted.extend(unwalked.into_iter().filter(|one| has_pods(&one.resource)));

    explanation.notes.push(note);
    explanation
        .notes
        .extend(unlisted.iter().map(ToString::to_string));
    explanation
        .notes
        .extend(roles::advice(&unlisted, &settings));
    if !is_whole {
        explanation
            .notes
            .push("one of its pods can't be read".to_owned());
    }
    arguments.format.print(&explanation)?;
    Ok(if !is_whole || !unread.is_empty() || !unlisted.is_empty() {
        Status::CouldNotCheck
    } else if explanation.is_refused {
        Status::Denied
    } else {
        Status::Admitted
    })
}

/// Takes what kubectl does: a kind, a plural or a short name, with or without a group.
fn find_resource<'a>(kinds: &'a Kinds, word: &str) -> anyhow::Result<&'a Resource> {
    let lowercase = word.to_lowercase();
    let (name, group) = lowercase.split_once('.').unwrap_or((&lowercase, ""));
    let long = SHORT_NAMES.iter().find(|(short, _)| *short == name);
    let name = long.map_or(name, |(_, long)| long);
    let resources = kinds
        .rows()
        .filter(|row| row.describes_pods())
        .map(|row| &row.resource);
    resources
        .filter(|own| own.plural == name || own.kind.eq_ignore_ascii_case(name))
        // To kubectl a bare `service` is the core kind, which has no pods.
        .find(|own| own.group == group || (group.is_empty() && own.kind != "Service"))
        .with_context(|| format!("{} is no kind that has pods", quote(word)))
}

fn outline(item: Item, namespace: &Namespace, facts: &Facts) -> Explanation {
    let is_exempt = facts.is_exempt(&namespace.name);
    let is_enforced = namespace.mode == Mode::Enforce && !is_exempt;
    Explanation {
        kind: item.kind.name.to_owned(),
        namespace: namespace.name.to_string(),
        name: item.meta().name.to_string(),
        mode: if is_exempt {
            "exempt"
        } else {
            namespace.mode.as_str()
        },
        // OpenShift applies its SCCs whatever Tenure's mode.
        is_enforced: is_enforced || !facts.settings.profile.admits_pods(),
        uid_range: namespace
            .ranges
            .as_ref()
            .ok()
            .map(|ranges| ranges.uids.to_string()),
        ..Explanation::default()
    }
}

/// A pod has its defaults in it already, so its successor is judged from its controller's template.
async fn add_next_pods(
    api: &Api,
    item: Item<'_>,
    namespace: &Namespace,
    facts: &Facts,
    explanation: &mut Explanation,
) -> anyhow::Result<()> {
    let meta = item.meta();
    let controller = meta.controller().filter(|_| item.kind == Kind::POD);
    let mut owner = None;
    if let Some(row) = controller.and_then(|kind| facts.settings.kinds.workload(kind)) {
        let name = meta.controller_name().unwrap_or_default();
        let json = api.get(&row.resource, item.namespace, name).await?;
        owner = json.map(|json| (row.resource.kind(), json));
    }
    let parsed;
    let source = match &owner {
        Some((kind, json)) => {
            parsed = Object::parse(*kind, json)?;
            Item::new(*kind, &parsed)
        }
        None => item,
    };
    explanation.made_from = format!("{} {}", source.kind.name, source.meta().name.as_str());
    explanation.next = next_pods(source, namespace, facts)?;
    anyhow::ensure!(
        !explanation.next.is_empty(),
        "{} describes no pod that Tenure can judge",
        explanation.made_from
    );
    explanation.is_refused = explanation.next.iter().any(|next| !next.errors.is_empty());
    Ok(())
}

fn is_pod_of(pod: Item, workload: Item) -> bool {
    let identity = PodIdentity {
        namespace: pod.namespace,
        account: "",
        meta: pod.meta(),
        holder: pod,
    };
    let wanted = (workload.kind.name, workload.meta().name.as_str());
    identity.workloads().any(|own| own == wanted)
}
