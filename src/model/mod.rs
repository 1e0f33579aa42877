//! The vocabulary that the rules, the facts and the reports share.

mod advice;
mod choices;
mod claim;
mod decision;
pub mod duration;
pub mod eck;
pub mod formats;
pub mod grant;
pub mod image;
mod key_template;
pub mod names;
mod ranges;
mod request;
mod rule;
pub mod scc;
mod standard;
mod violation;

pub use advice::{Advice, Step};
pub use choices::{Action, Mode, Platform, Strip, Strippable};
pub use claim::{
    ANY_KEY, Claim, ClaimRule, Conflict, MAX_BYTES_OF_KEYS, MAX_KEY_BYTES, MAX_KEYS, MODE_RULE,
    NewClaim, RANGE_RULE, RESERVED_RULE_NAMES,
};
pub use decision::{Decision, Finding, GrantedScc, Severity};
pub use key_template::{KeyTemplate, Room};
pub use ranges::{Block, IdRange, Ranges};
pub use request::{Operation, Phase, Request, User, Webhook};
pub use rule::{Class, Example, Input, Rule, RuleId};
pub use scc::Scc;
pub use standard::Standard;
pub use violation::Violation;
