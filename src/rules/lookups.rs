//! What a rule may need to know beyond the facts, and how it asks without doing any I/O.

use std::sync::Arc;

use serde_json::Value;

use crate::facts::{Expected, Grants, Namespace};
use crate::model::eck;
use crate::model::{Block, Claim, Finding};
use crate::object::ObjectRef;

pub type Asked<T> = Result<T, Ask>;

/// The questions that must be answered before there can be a decision.
#[derive(Debug)]
pub struct Ask(pub Vec<Question>);

/// One for each method of [`Lookups`].
#[derive(Debug)]
pub enum Question {
    Namespace {
        name: String,
        expected: Expected,
    },
    Access(Access),
    Grants(String),
    Object(ObjectRef),
    Eck {
        namespace: String,
        config_maps: Vec<String>,
    },
    Offer(Claim),
    Offered(Claim),
    FreeBlock {
        start: Block,
        namespace: ObjectRef,
    },
    Survey(Arc<Namespace>),
}

/// A permission to ask about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    UseScc {
        scc: Arc<str>,
        namespace: String,
        account: String,
    },
    /// The requester may change what the namespace guard protects.
    ManageNamespaces,
    /// The requester may update Elasticsearch resources in a namespace, or with `None` in all.
    UpdateElasticsearch(Option<String>),
}

/// Without a cluster these answer at once. With one, they give what has been fetched so far.
pub trait Lookups {
    fn namespace(&self, name: &str, expected: Expected) -> Asked<Arc<Namespace>>;

    /// One answer for each permission.
    fn allowed(&self, permissions: &[Access]) -> Asked<Vec<bool>>;

    /// The Grants of a namespace as they are stored now. `None` if the facts have to do.
    fn grants(&self, namespace: &str) -> Asked<Option<&Grants>>;

    fn object(&self, object: &ObjectRef) -> Asked<Option<Arc<Value>>>;

    /// The ECK operators in a namespace and their ConfigMaps, and also those in `config_maps`.
    fn eck(&self, namespace: &str, config_maps: &[String]) -> Asked<eck::Install>;

    /// The first block from `start` on that no other namespace has.
    fn free_block(&self, start: Block, namespace: &ObjectRef) -> Asked<Option<Block>>;

    /// Leaves a note in the ledger, for whichever replica gets the request's next call.
    fn offer(&self, claim: &Claim) -> Asked<()>;

    /// Whether some replica has lately left that note, or given that block to that namespace.
    fn was_offered(&self, claim: &Claim) -> Asked<bool>;

    /// What enforcing would do to the workloads and pods that are in a namespace now.
    fn survey(&self, namespace: &Arc<Namespace>) -> Asked<Vec<Finding>>;
}
