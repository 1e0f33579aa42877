//! The ledger as it is stored. The replicas say whether their calls to it fail.

use super::{Subject, cant_read};
use crate::k8s::now;
use crate::live::StoredLedger;
use crate::report::status::{Check, Topic};
use crate::text::count;

pub(super) async fn check(subject: &Subject<'_>) -> Check {
    let ledger = match StoredLedger::read(subject.api, subject.install).await {
        Ok(ledger) => ledger,
        Err(error) => return Topic::Ledger.unknown(cant_read("its ConfigMaps", &error)),
    };
    if let Some(problem) = ledger.problem {
        return Topic::Ledger.failed(problem);
    }
    let limit = subject.settings.ownership.request_limit;
    let entries = ledger.entries.iter();
    let recent = entries.filter_map(|entry| entry.time_left(now(), limit));
    Topic::Ledger.ok(format!(
        "{} in {}, {} of them for recent writes",
        count(ledger.entries.len(), "record"),
        count(ledger.shards, "ConfigMap"),
        recent.count()
    ))
}
