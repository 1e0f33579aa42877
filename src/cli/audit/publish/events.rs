//! Keeps one Event on each workload that has something to mend.
//!
//! `kubectl describe` lists core Events by the name, namespace, kind and UID of their `involvedObject`.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::notices::{Noted, Notice};
use super::writer::{Revision, Tally, Write, Writer};
use super::{LABEL, Publication};
use crate::k8s::Selection;
use crate::model::{Class, Mode};
use crate::object::{Kind, ObjectRef};
use crate::settings::Resource;
use crate::text::{stable_digest, stable_hash};

/// An API server drops an Event an hour after its last write, unless it is configured otherwise.
const RENEW_AFTER: SignedDuration = SignedDuration::from_mins(35);
/// The limit of `events.k8s.io`, under which the same Event is also served.
const MAX_MESSAGE_BYTES: usize = 1024;
/// Leaves room for the suffix within a name's 253.
const MAX_NAME_BYTES: usize = 200;

pub fn resource() -> Resource {
    Resource::builtin(Kind::new("", "Event"))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Listed {
    metadata: Revision,
    message: String,
    count: i32,
    first_timestamp: Option<Timestamp>,
    last_timestamp: Option<Timestamp>,
}

/// An Event that was published before, with a hash in place of its message.
struct Stored {
    event: Listed,
    message: u32,
}

pub async fn publish(writer: &Writer<'_>, publication: &Publication<'_>) -> Tally {
    let mut stored = HashMap::new();
    let label = format!("{LABEL}={}", publication.publisher);
    let ours = Selection::all(resource()).labelled(&label);
    for selection in ours.in_each(publication.only) {
        let listed = writer.api.list_json(&selection, |json| {
            if let Ok(mut event) = serde_json::from_str::<Listed>(json) {
                let Revision {
                    namespace, name, ..
                } = event.metadata.clone();
                let message = stable_hash(&std::mem::take(&mut event.message));
                stored.insert((namespace, name), Stored { event, message });
            }
        });
        if let Err(error) = listed.await {
            return Tally::failure(&error);
        }
    }

    let notices = &publication.notices;
    let mut wanted = Vec::new();
    for (home, namespace) in &notices.namespaces {
        for (object, notice) in &namespace.objects {
            let Some(event) = Event::new(object, notice, namespace.mode, publication.publisher)
            else {
                continue;
            };
            let old = stored.remove(&((*home).to_owned(), event.name.clone()));
            wanted.push((event, old));
        }
    }
    // Where something couldn't be listed, an Event may still be true. If it is not, it expires.
    let mended = stored
        .into_values()
        .map(|old| old.event.metadata)
        .filter(|old| notices.gaps(&old.namespace).next().is_none());
    let changes = wanted.into_iter().map(|(event, old)| event.write(old));
    writer
        .write_all(changes.chain(mended.map(Write::Delete)))
        .await
}

struct Event<'a> {
    name: String,
    object: &'a ObjectRef,
    notice: &'a Notice<'a>,
    mode: Mode,
    publisher: &'a str,
}

/// A missing label stops nothing, and every object from before the install has that warning.
fn deserves_event(noted: &Noted) -> bool {
    noted.finding.is_error() || noted.finding.rule.class() != Class::Tenancy
}

impl<'a> Event<'a> {
    fn new(
        object: &'a ObjectRef,
        notice: &'a Notice,
        mode: Mode,
        publisher: &'a str,
    ) -> Option<Self> {
        notice.findings.iter().find(|noted| deserves_event(noted))?;
        let digest = stable_digest(&[publisher, notice.uid?].concat());
        let stem = within(object.name(), MAX_NAME_BYTES).trim_end_matches(['-', '.']);
        Some(Self {
            name: format!("{stem}.tenure-{}", within(&digest, 16)),
            object,
            notice,
            mode,
            publisher,
        })
    }

    fn write(&self, old: Option<Stored>) -> Write {
        let now = Timestamp::now();
        let (reason, message) = self.words();
        let Some(Stored {
            event: old,
            message: old_message,
        }) = old
        else {
            return Write::Create(self.to_object(reason, &message, now, 1));
        };
        if old_message != stable_hash(&message) {
            return Write::Replace(old.metadata, self.to_object(reason, &message, now, 1));
        }
        let age = old.last_timestamp.map(|last| now.duration_since(last));
        if age.is_some_and(|age| age.abs() < RENEW_AFTER) {
            return Write::Keep;
        }
        let first = old.first_timestamp.unwrap_or(now);
        let renewed = self.to_object(reason, &message, first, old.count.saturating_add(1));
        Write::Replace(old.metadata, renewed)
    }

    /// The reason and the message.
    fn words(&self) -> (&'static str, String) {
        let findings: Vec<&Noted> = self
            .notice
            .findings
            .iter()
            .filter(|noted| deserves_event(noted))
            .collect();
        let is_refusal = |noted: &&Noted| {
            let class = noted.finding.rule.class();
            noted.finding.is_error() && matches!(class, Class::PodSecurity | Class::Tenancy)
        };
        let (reason, lead) = match (findings.iter().any(is_refusal), self.mode) {
            (true, Mode::Enforce) => ("Refused", "Enforce mode refuses its new pods:"),
            (true, _) => ("WouldBeRefused", "Enforce mode would refuse its pods:"),
            (false, _) => ("NeedsAttention", "Tenure's audit found:"),
        };
        let mut message = lead.to_owned();
        // Leaves room for the count of the others.
        let room = MAX_MESSAGE_BYTES - 40;
        for (index, noted) in findings.iter().enumerate() {
            let text = format!(" [{}] {}", &*noted.finding.rule, noted.text());
            if index > 0 && message.len() + text.len() > room {
                return (
                    reason,
                    format!("{message} And {} more.", findings.len() - index),
                );
            }
            message.push_str(within(&text, room.saturating_sub(message.len())));
        }
        (reason, message)
    }

    fn to_object(&self, reason: &str, message: &str, first: Timestamp, count: i32) -> Value {
        let seconds = |time: Timestamp| format!("{time:.0}");
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "name": self.name,
                "namespace": self.object.namespace(),
                "labels": {LABEL: self.publisher},
            },
            "involvedObject": self.notice.reference(self.object),
            "type": "Warning",
            "reason": reason,
            "message": message,
            "source": {"component": "tenure-audit"},
            "reportingComponent": "tenure.dev/audit",
            "firstTimestamp": seconds(first),
            "lastTimestamp": seconds(Timestamp::now()),
            "count": count,
        })
    }
}

fn within(text: &str, bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(bytes)).unwrap_or(text)
}
