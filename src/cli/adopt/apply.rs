//! Writes each namespace's Grants, then its mode, and then its objects' labels.

use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::cli::output::Progress;
use crate::facts::{Facts, Grants};
use crate::k8s::{self, Api};
use crate::model::grant::Grant;
use crate::model::{Mode, names};
use crate::object::{Kind, ObjectRef};
use crate::report::adoption::{Adoption, Relabel};
use crate::rules::pod_security::scc::Proposal;
use crate::settings::{Resource, read_grant_spec};
use crate::text::{list, shell_word};

const NAMESPACES_AT_ONCE: usize = 8;
const LABELS_AT_ONCE: usize = 4;
/// Without a terminal, progress is told once for this many namespaces.
const PROGRESS_STEP: usize = 100;

pub async fn all(api: &Api, facts: &Facts, adoptions: &mut [Adoption]) {
    let due: Vec<_> = adoptions.iter_mut().filter(|own| own.has_work()).collect();
    let total = due.len();
    let progress = Progress::new();
    let mut finished = stream::iter(due)
        .map(|adoption| one(api, facts, adoption))
        .buffer_unordered(NAMESPACES_AT_ONCE);
    let mut done = 0_usize;
    while finished.next().await.is_some() {
        done += 1;
        let line = format!("adopting: {done} of {total} namespaces");
        if done.is_multiple_of(PROGRESS_STEP) {
            progress.log(&line);
        } else {
            progress.show(&line);
        }
    }
}

async fn one(api: &Api, facts: &Facts, adoption: &mut Adoption) {
    let mut written = Vec::new();
    if let Err(problem) = grant_and_switch(api, facts, adoption, &mut written).await {
        if !written.is_empty() {
            adoption.notes.push(format!(
                "these Grants were written, and stay: {}",
                list(written)
            ));
        }
        return adoption.fail(problem);
    }
    let relabelled: Vec<Option<String>> = stream::iter(&adoption.relabels)
        .map(|own| relabel(api, facts, own))
        .buffered(LABELS_AT_ONCE)
        .collect()
        .await;
    let mut are_done = relabelled.iter().map(Option::is_none);
    adoption.relabels.retain(|_| are_done.next() == Some(true));
    adoption.problems.extend(relabelled.into_iter().flatten());
}

/// Adds the name of each Grant that is stored to `written`.
async fn grant_and_switch(
    api: &Api,
    facts: &Facts,
    adoption: &Adoption,
    written: &mut Vec<String>,
) -> Result<(), String> {
    for Proposal { grant, .. } in &adoption.proposals {
        let stored = write_grant(api, facts, grant).await;
        stored.map_err(|error| format!("can't write {grant}: {error}"))?;
        written.push(grant.name.to_string());
    }
    if adoption.is_switched() || !written.is_empty() {
        switch(api, facts, adoption).await?;
    }
    Ok(())
}

/// It overwrites only the Grant that it was planned from.
async fn write_grant(api: &Api, facts: &Facts, grant: &Grant) -> anyhow::Result<()> {
    let resource = Resource::builtin(Kind::GRANT);
    let Some(known) = facts.grants.get(&grant.name) else {
        return Ok(api.create(&resource, &grant.to_object()).await?);
    };
    let stored: Option<serde_json::Value> = api.get_as(Kind::GRANT, "", &grant.name).await?;
    let spec = stored.and_then(|mut stored| Some(stored.get_mut("spec")?.take()));
    let spec = spec.unwrap_or_default();
    anyhow::ensure!(
        read_grant_spec(spec.clone()).is_ok_and(|now| now == known.spec),
        "it has changed meanwhile; run this again"
    );
    let patch = json!([
        {"op": "test", "path": "/spec", "value": spec},
        {"op": "replace", "path": "/spec", "value": grant.spec},
    ]);
    let object = ObjectRef::new(Kind::GRANT, "", &grant.name);
    Ok(api.patch(&resource, &object, patch, None).await.map(drop)?)
}

/// The annotations tell a replica whose watch has yet to bring the Grants to read them afresh.
async fn switch(api: &Api, facts: &Facts, adoption: &Adoption) -> Result<(), String> {
    let name = &adoption.name;
    let written = || adoption.proposals.iter().map(|proposal| &proposal.grant);
    let others = facts
        .grants
        .in_namespace(name)
        .filter(|grant| written().all(|own| own.name != grant.name));
    let digest = (!adoption.proposals.is_empty())
        .then(|| Grants::digest(written().chain(others)).to_string());
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let patch = json!({"metadata": {
        "labels": {names::MODE: Mode::Enforce.as_str()},
        "annotations": {names::ADOPTED: now, names::ADOPTED_GRANTS: digest},
    }});
    let namespace = ObjectRef::new(Kind::NAMESPACE, "", name);
    let resource = Resource::builtin(Kind::NAMESPACE);
    let stored = match api.patch(&resource, &namespace, patch, None).await {
        Ok(stored) => stored,
        Err(error) if error.is_forbidden() && facts.settings.profile.is_scoped() => {
            return Err(format!(
                "it is ready, but only an administrator may switch it: kubectl label namespace {} {}=enforce --overwrite",
                shell_word(name),
                names::MODE
            ));
        }
        Err(error) => return Err(format!("can't switch it: {error}")),
    };
    let annotations = stored.pointer("/metadata/annotations");
    let has_range = annotations.is_some_and(|all| all.get(names::UID_RANGE).is_some());
    if facts.settings.profile.assigns_ranges() && !has_range {
        return Err("it has the label now, but got no range, so the API server doesn't call Tenure; `helm upgrade` restores its webhooks".to_owned());
    }
    Ok(())
}

/// Gives the problem, if there is one.
async fn relabel(api: &Api, facts: &Facts, relabel: &Relabel) -> Option<String> {
    let Relabel { object, labels } = relabel;
    let resource = &facts.settings.kinds.get(object.kind())?.resource;
    let patch = json!({"metadata": {"labels": labels}});
    let error: k8s::Error = api.patch(resource, object, patch, None).await.err()?;
    (!error.is_not_found()).then(|| format!("can't label {object}: {error}"))
}
