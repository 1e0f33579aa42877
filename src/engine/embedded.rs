//! Judges the pods inside operators' kinds and, in files, any that are found by their shape.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::admission::keep_within_limit;
use crate::facts::Namespace;
use crate::model::{Decision, Finding, Phase};
use crate::object::{Doubt, Invalid, Item, Object, PodSpec, Pods, Template};
use crate::rules::{Review, Stop, Templates, catalog, pod_security, tenancy};
use crate::settings::{KindRow, Settings};

/// Each account's access review takes a round of lookups, and a request has only a few.
const MAX_ACCOUNTS_REVIEWED: usize = 5;

/// Whether an object of this kind may have pods beside those at its row's `pod_paths`.
pub(super) fn may_have_pods(item: Item, row: Option<&KindRow>, settings: &Settings) -> bool {
    row.is_some_and(|row| row.embedded.is_some()) || is_searched_by_shape(item, row, settings)
}

fn is_searched_by_shape(item: Item, row: Option<&KindRow>, settings: &Settings) -> bool {
    // A file's object is cut down to its metadata if it has no list of containers.
    let has_content = || {
        let mut keys = item.object.fields.keys();
        keys.any(|key| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata"))
    };
    settings.profile.is_from_files()
        && !item.namespace.is_empty()
        && row.is_none_or(|row| !row.has_pods() || row.has_unproven_paths)
        && has_content()
}

/// The pods of an object, without those at its row's `pod_paths`.
pub fn embedded_pods<'a>(item: Item<'a>, settings: &Settings) -> Pods<'a> {
    let row = settings.kinds.get(item.kind);
    if !may_have_pods(item, row, settings) {
        return Pods::default();
    }
    let by_shape = is_searched_by_shape(item, row, settings);
    let mut pods = find(item.object, row, by_shape, settings);
    // Its owner would write back what was stripped, and may have been stored before it was judged.
    let owner = item.meta().controller();
    let owner = owner.and_then(|kind| settings.kinds.get(kind));
    if owner.is_some_and(|row| row.embedded.is_some()) {
        for pod in &mut pods.found {
            pod.embedding.doubt = Some(Doubt::MadeByController);
            pod.embedding.is_read_only = true;
        }
    }
    protect_shared_contexts(&mut pods.found);
    pods
}

fn find<'a>(
    object: &Object<'a>,
    row: Option<&KindRow>,
    by_shape: bool,
    settings: &Settings,
) -> Pods<'a> {
    let mut pods = Pods::default();
    if let Some(row) = row {
        // These are judged elsewhere, and that tells of any that is malformed.
        let Ok(configured) = Template::find_all(object, &row.pod_paths) else {
            return pods;
        };
        pods.found = configured;
    }
    let configured = pods.found.len();
    if let Some(places) = row.and_then(|row| row.embedded.as_ref()) {
        pods.add_at(object, places, &|kind| settings.kinds.places_of(kind));
    }
    if by_shape {
        pods.add_by_shape(object);
    }
    pods.found.drain(..configured);
    pods
}

/// Where pods with different accounts share a security context, one may have a grant for what the
/// other would lose. Such a context is not stripped.
fn protect_shared_contexts(pods: &mut [Template]) {
    let mut accounts: HashMap<String, HashSet<String>> = HashMap::new();
    for pod in pods.iter() {
        let account = pod.pod.spec.as_deref().map_or("", PodSpec::account);
        for context in contexts_of(pod) {
            accounts.entry(context).or_default().insert(account.into());
        }
    }
    for pod in pods {
        let is_shared = |context| accounts.get(context).is_some_and(|all| all.len() > 1);
        pod.embedding.is_read_only |= contexts_of(pod).iter().any(is_shared);
    }
}

/// The pointers to the security contexts that an assembled pod's own is made of.
fn contexts_of(pod: &Template) -> Vec<String> {
    let context = |(part, origin): (&String, &String)| {
        let field = part.strip_prefix("securityContext")?;
        Some(origin.strip_suffix(field)?.to_owned())
    };
    pod.embedding.origins.iter().filter_map(context).collect()
}

/// Strips or judges each pod, whichever the phase is for.
pub(super) fn apply(
    review: &Review,
    namespace: &Namespace,
    decision: &mut Decision,
) -> Result<(), Stop> {
    let is_validating = review.phase == Phase::Validate;
    let Pods { found, unread } = embedded_pods(review.new, review.settings);
    if is_validating {
        decision.findings.extend(unread.iter().map(not_judged));
        decision.unread_pod = unread.into_iter().next().map(|invalid| invalid.path);
    }
    if found.is_empty() {
        return Ok(());
    }
    let stored = review
        .old
        .map(|old| embedded_pods(old, review.settings).found);
    let stored: Vec<Rc<Template>> = stored.into_iter().flatten().map(Rc::new).collect();
    let mut accounts = HashSet::new();
    for pod in found {
        if pod.embedding.is_read_only && !is_validating {
            continue;
        }
        let doubt = pod.embedding.doubt;
        let is_whole_template = pod.spec_path != pod.path;
        let account = pod
            .pod
            .spec
            .as_deref()
            .map(|spec| spec.account().to_owned());
        if accounts.len() < MAX_ACCOUNTS_REVIEWED {
            accounts.insert(account.clone());
        }
        let templates = Templates {
            skips_access_reviews: !accounts.contains(&account),
            counterpart: counterpart(&pod, &stored),
            new: Some(pod),
            stored: None,
        };
        let first = decision.findings.len();
        let had_advice = decision.advice.is_some();
        pod_security::apply(review, namespace, &templates, decision)?;
        if is_validating && is_whole_template && review.settings.profile.has_webhook() {
            tenancy::check_selector(review, namespace, &templates, decision);
        }
        if let Some(doubt) = doubt {
            for finding in decision.findings.iter_mut().skip(first) {
                decision.doubted_errors += usize::from(finding.is_error());
                soften(finding, doubt);
            }
            // The advice would be a grant to an account that the pod may not have.
            if !had_advice {
                decision.advice = None;
            }
        }
        keep_within_limit(&mut decision.findings);
    }
    // Pods that share a field each find the same in it.
    decision.stripped = decision
        .stripped
        .saturating_sub(decision.patch.drop_repeats());
    drop_repeats(&mut decision.findings);
    Ok(())
}

/// The same pod in the stored object. Names need not be unique, so one at the same place comes first.
fn counterpart<'a>(pod: &Template, stored: &[Rc<Template<'a>>]) -> Option<Rc<Template<'a>>> {
    stored
        .iter()
        .filter(|old| old.embedding.id == pod.embedding.id)
        .min_by_key(|old| old.path != pod.path)
        .cloned()
}

pub(super) fn drop_repeats(findings: &mut Vec<Finding>) {
    let mut seen = HashSet::new();
    findings.retain(|finding| seen.insert((finding.path.clone(), finding.message.clone())));
}

/// Turns an error into a warning that says why it is one.
pub(super) fn soften(finding: &mut Finding, doubt: Doubt) {
    if finding.is_error() {
        *finding = finding.clone().error_if(false);
        finding.message = format!("{} (a warning, as {})", finding.message, doubt.reason());
    }
}

/// The operator's schema decides what is valid, so what Tenure can't read is never refused.
pub(super) fn not_judged(invalid: &Invalid) -> Finding {
    let message = format!("a pod was not judged: {invalid}");
    Finding::warning(catalog::INVALID, &invalid.path, message)
}
