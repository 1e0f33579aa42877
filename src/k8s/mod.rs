//! The client of the API server: reads, lists, watches and discovery.

mod api;
mod discovery;
mod health;
mod selection;
pub mod watch;
mod webhooks;

pub use api::{Api, Listed, Unreadable, status_code, with_item};
pub use health::Health;
pub use selection::Selection;
pub use webhooks::WebhookConfiguration;
