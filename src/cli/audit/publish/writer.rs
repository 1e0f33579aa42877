//! Makes many small writes to one resource at once, and counts how they went.

use std::fmt;

use futures_util::StreamExt;
use kube::api::{DeleteParams, PostParams, Preconditions};
use serde::Deserialize;
use serde_json::Value;

use crate::k8s::{self, Api};
use crate::settings::Resource;
use crate::text::shorten;

const WRITES_AT_ONCE: usize = 24;
const PROGRESS_STEP: usize = 250;

pub struct Writer<'a> {
    pub api: &'a Api,
    pub resource: &'a Resource,
    pub progress: &'a dyn Fn(&str),
}

/// Names the very version of an object that was read, so that no other is overwritten.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Revision {
    pub namespace: String,
    pub name: String,
    uid: String,
    resource_version: String,
}

pub enum Write {
    Create(Value),
    Replace(Revision, Value),
    Delete(Revision),
    /// It is as it should be.
    Keep,
    /// Someone else's object has the name.
    Yield,
}

#[derive(Default)]
pub struct Tally {
    written: usize,
    cleared: usize,
    unchanged: usize,
    skipped: usize,
    failed: usize,
    first_error: Option<String>,
}

impl Tally {
    pub fn failure(error: &k8s::Error) -> Self {
        let mut tally = Self::default();
        tally.fail(error);
        tally
    }

    pub fn is_whole(&self) -> bool {
        self.failed == 0
    }

    fn fail(&mut self, error: &k8s::Error) {
        self.failed += 1;
        self.first_error
            .get_or_insert_with(|| shorten(&error.to_string(), 400).into_owned());
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{} written, {} cleared, {} unchanged",
            self.written, self.cleared, self.unchanged
        )?;
        if self.skipped > 0 {
            let why = "as the namespace is being deleted, or someone else has the name or has just made a change";
            write!(formatter, ", {} skipped {why}", self.skipped)?;
        }
        match &self.first_error {
            Some(error) => write!(formatter, ", {} failed, first with: {error}", self.failed),
            None => Ok(()),
        }
    }
}

impl Writer<'_> {
    /// Takes the writes as it needs them, so that their objects are never all in memory.
    pub async fn write_all(&self, writes: impl Iterator<Item = Write>) -> Tally {
        let send = |write: Write| async move { (self.send(&write).await, write) };
        let mut answers = futures_util::stream::iter(writes)
            .map(send)
            .buffer_unordered(WRITES_AT_ONCE)
            .enumerate();
        let mut tally = Tally::default();
        while let Some((index, answer)) = answers.next().await {
            if index.is_multiple_of(PROGRESS_STEP) {
                (self.progress)(&format!("publishing {}: {index}", self.resource));
            }
            match answer {
                (Ok(()), Write::Create(_) | Write::Replace(..)) => tally.written += 1,
                (Ok(()), Write::Delete(_)) => tally.cleared += 1,
                (Ok(()), Write::Keep) => tally.unchanged += 1,
                (Ok(()), Write::Yield) => tally.skipped += 1,
                (Err(error), _) if is_overtaken(&error) => tally.skipped += 1,
                (Err(error), _) => {
                    tally.fail(&error);
                    // Each further write would wait as long for nothing.
                    if error.status().is_none() {
                        break;
                    }
                }
            }
        }
        tally
    }

    async fn send(&self, write: &Write) -> k8s::Result<()> {
        let namespace = match write {
            Write::Create(object) => object
                .pointer("/metadata/namespace")
                .and_then(Value::as_str),
            Write::Replace(old, _) | Write::Delete(old) => Some(old.namespace.as_str()),
            Write::Keep | Write::Yield => return Ok(()),
        };
        let Some(requests) = self.api.requests(self.resource, namespace).await? else {
            return Ok(());
        };
        let parameters = PostParams {
            field_manager: Some("tenure-audit".to_owned()),
            ..PostParams::default()
        };
        let request = match write {
            Write::Create(object) => requests.create(&parameters, serde_json::to_vec(object)?)?,
            Write::Replace(old, object) => {
                let mut object = object.clone();
                if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
                    metadata.insert("resourceVersion".into(), (*old.resource_version).into());
                }
                requests.replace(&old.name, &parameters, serde_json::to_vec(&object)?)?
            }
            Write::Delete(old) => {
                let parameters = DeleteParams::default().preconditions(Preconditions {
                    uid: Some(old.uid.clone()),
                    resource_version: Some(old.resource_version.clone()),
                });
                requests.delete(&k8s::segment(&old.name), &parameters)?
            }
            Write::Keep | Write::Yield => return Ok(()),
        };
        let answer = Api::timed(self.api.client.request_text(request)).await;
        answer.map(drop)
    }
}

/// The object or its namespace has changed or gone since it was read. The next run sees to it.
fn is_overtaken(error: &k8s::Error) -> bool {
    let k8s::Error::Refused(status) = error else {
        return false;
    };
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    error.is_conflict()
        || error.is_not_found()
        || causes.any(|cause| cause.reason == "NamespaceTerminating")
}
