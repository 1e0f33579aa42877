//! The vocabulary that the rules, the facts and the reports share.

mod choices;
mod claim;
mod decision;
pub mod duration;
pub mod formats;
mod key_template;
pub mod names;
mod ranges;
mod request;
pub mod scc;

pub use choices::{Action, Mode, Platform, Strip, Strippable};
pub use claim::{ANY_KEY, Claim, Conflict, NewClaim, conflict_findings, rule_id};
pub use decision::{Advice, Decision, Finding, Severity, field_name};
pub use key_template::{KeyTemplate, Room};
pub use ranges::{Block, IdRange, Ranges};
pub use request::{Item, Operation, Phase, Request, User, Webhook};
pub use scc::Scc;
