//! The client of the API server: reads, lists, watches and discovery.

mod api;
mod clock;
mod discovery;
mod error;
mod health;
mod matching;
mod pages;
mod selection;
pub mod watch;
mod webhooks;
mod write;

pub use api::{Api, Listed, Unreadable, segment, with_item};
pub use clock::now;
pub use discovery::SIGNS_OF_OPENSHIFT;
pub use error::{Error, Result, permitted};
pub use health::Health;
pub use matching::{Labels, selects};
pub use selection::Selection;
pub use webhooks::{Webhook, WebhookConfiguration};
pub use write::Impersonation;

/// Work that runs for ever, with its name. The server supervises it.
pub type Task = (String, futures_util::future::BoxFuture<'static, ()>);
