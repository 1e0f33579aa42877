//! Grants that have expired, or soon will.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::Subject;
use crate::engine::Offline;
use crate::live::snapshot;
use crate::model::grant::Validity;
use crate::report::status::{Check, Topic};
use crate::settings::Feed;
use crate::text::count;

pub(super) async fn check(subject: &Subject<'_>) -> Vec<Check> {
    let mut offline = Offline::new(subject.settings.clone(), Timestamp::now);
    let is_grants = |feed| feed == Feed::Grants;
    let everywhere = BTreeSet::new();
    let read = snapshot::load_feeds(subject.api, &mut offline, &everywhere, is_grants, |_| {});
    let mut gaps: Vec<String> = match read.await {
        Ok(unlisted) => unlisted.iter().map(ToString::to_string).collect(),
        Err(error) => vec![format!("{error:#}")],
    };
    let unreadable = offline.facts.unreadable();
    gaps.extend(unreadable.map(|(object, problem)| format!("can't read {object}: {problem}")));
    let mut checks: Vec<Check> = gaps.iter().map(|gap| Topic::Grants.unknown(gap)).collect();

    let grants = &offline.facts.grants;
    for grant in grants.iter() {
        let ending = match grant.validity(Timestamp::now) {
            Validity::Valid => continue,
            Validity::Expiring(end) => format!("expires at {end}, and then admits no new pod"),
            Validity::Expired(end) => format!("expired at {end}, and admits no new pod"),
        };
        let namespace = &grant.spec.namespace;
        let message = format!("the Grant {}, for {namespace}, {ending}", grant.name);
        let fix = "move its `expires`, or mend its pods and remove it";
        checks.push(Topic::Grants.warning(message).fix(fix));
    }
    if checks.is_empty() {
        let total = count(grants.iter().count(), "Grant");
        checks.push(Topic::Grants.ok(format!("{total}, and none expires within 14 days")));
    }
    checks
}
