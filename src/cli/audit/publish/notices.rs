//! Gathers an audit's findings under the workloads that their tenants know.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::Audited;
use crate::live::Unlisted;
use crate::model::{Finding, Mode};
use crate::object::{Item, Kind, ObjectRef};
use crate::report::{Outlook, Verdict};

/// As from a pod to its Job, a CronJob and an operator's object. Owners that form a loop end here too.
const MAX_OWNERS: usize = 4;

/// The objects that were audited.
#[derive(Default)]
pub struct Subjects(HashMap<ObjectRef, Subject>);

struct Subject {
    api_version: Box<str>,
    uid: Box<str>,
    controller: Option<ObjectRef>,
}

/// By namespace, for each that was audited and in which Tenure judges anything.
pub struct Notices<'a> {
    pub namespaces: BTreeMap<&'a str, InNamespace<'a>>,
    unlisted: &'a [Unlisted],
}

pub struct InNamespace<'a> {
    pub mode: Mode,
    pub objects: BTreeMap<ObjectRef, Notice<'a>>,
}

/// All that is said of one object.
pub struct Notice<'a> {
    pub api_version: &'a str,
    /// Unknown for an object that only holds keys, or that can't be read.
    pub uid: Option<&'a str>,
    pub findings: Vec<Noted<'a>>,
}

pub struct Noted<'a> {
    pub finding: &'a Finding,
    /// It is about something that the object owns, such as its pods.
    owned_kind: Option<&'a str>,
}

impl Subjects {
    pub fn add(&mut self, item: Item, api_version: &str) {
        let meta = item.meta();
        let controller = meta.controller().zip(meta.controller_name());
        let subject = Subject {
            api_version: api_version.into(),
            uid: meta.uid.as_str().into(),
            controller: controller.map(|(kind, name)| ObjectRef::new(kind, item.namespace, name)),
        };
        self.0.insert(item.reference(), subject);
    }

    /// The topmost of an object's controllers that was audited, or else the object itself.
    fn root<'a>(&'a self, object: &'a ObjectRef) -> &'a ObjectRef {
        let controller = |object: &&'a ObjectRef| {
            let controller = self.0.get(*object)?.controller.as_ref();
            controller.filter(|own| self.0.contains_key(*own))
        };
        let chain = std::iter::successors(Some(object), controller);
        chain.take(1 + MAX_OWNERS).last().unwrap_or(object)
    }
}

impl<'a> Notices<'a> {
    pub fn new(audited: &Audited<'a>) -> Self {
        let all = audited.report.namespaces.iter().flatten();
        let judged = all.filter(|own| own.outlook != Outlook::Exempt && own.mode != Mode::Off);
        let namespaces = judged.map(|namespace| {
            let empty = InNamespace {
                mode: namespace.mode,
                objects: BTreeMap::new(),
            };
            (namespace.name.as_str(), empty)
        });
        let mut notices = Self {
            namespaces: namespaces.collect(),
            unlisted: audited.unlisted,
        };
        let results = audited.report.results.iter();
        for verdict in results.filter(|verdict| !verdict.findings.is_empty()) {
            notices.add(verdict, audited.subjects);
        }
        notices
    }

    fn add(&mut self, verdict: &'a Verdict, subjects: &'a Subjects) {
        let kind = Kind::of(&verdict.api_version, &verdict.kind);
        let object = ObjectRef::new(kind, &verdict.namespace, &verdict.name);
        // A refusal that an unseen grant may lift is not for its tenant to mend.
        if self.gaps(object.home()).any(Unlisted::may_grant) {
            return;
        }
        let Some(namespace) = self.namespaces.get_mut(object.home()) else {
            return;
        };
        let root = subjects.root(&object).clone();
        let owned_kind = (root != object).then_some(&*verdict.kind);
        let subject = subjects.0.get(&root);
        let notice = namespace.objects.entry(root).or_insert_with(|| Notice {
            api_version: subject.map_or(&verdict.api_version, |own| &own.api_version),
            uid: subject.map(|own| &*own.uid),
            findings: Vec::new(),
        });
        for finding in verdict.findings.iter().map(|reported| &reported.finding) {
            // In an order of their own, so that it doesn't change with the pods' names.
            let known = notice
                .findings
                .binary_search_by_key(&rank(finding), |noted| rank(noted.finding));
            if let Err(position) = known {
                let noted = Noted {
                    finding,
                    owned_kind,
                };
                notice.findings.insert(position, noted);
            }
        }
    }

    /// What couldn't be listed, and may hide findings in a namespace.
    pub fn gaps(&self, namespace: &str) -> impl Iterator<Item = &'a Unlisted> {
        let all = self.unlisted.iter();
        all.filter(move |one| one.affects(namespace))
    }
}

/// Errors come first.
fn rank(finding: &Finding) -> (bool, &str, &str) {
    (!finding.is_error(), &finding.rule, &finding.message)
}

impl Notice<'_> {
    /// Kubernetes' `ObjectReference` to the object.
    pub fn reference(&self, object: &ObjectRef) -> Value {
        let fields = [
            ("apiVersion", self.api_version),
            ("kind", object.kind().name),
            ("namespace", object.namespace()),
            ("name", object.name()),
            ("uid", self.uid.unwrap_or_default()),
        ];
        let known = fields.into_iter().filter(|(_, value)| !value.is_empty());
        known.collect()
    }
}

impl Noted<'_> {
    /// The problem and its fix.
    pub fn text(&self) -> String {
        let place = self.owned_kind.map(|kind| format!("in its {kind}s, "));
        let help = self.finding.help.as_ref();
        let fix = help.map(|help| format!(" Fix: {help}."));
        let text = format!(
            "{}{}.{}",
            place.unwrap_or_default(),
            self.finding.message,
            fix.unwrap_or_default()
        );
        crate::text::printable(&text).into_owned()
    }
}
