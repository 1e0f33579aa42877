//! Tenure: an admission webhook and CI checker for clusters that many teams share.
//!
//! Every front door ends in [`engine::decide`]. `docs/architecture.md` has the map.
#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::string_slice
)]

pub mod certs;
pub mod cli;
pub mod engine;
pub mod facts;
pub mod images;
pub mod k8s;
pub mod ledger;
mod live;
pub mod model;
pub mod object;
mod raw_json;
mod report;
pub mod rules;
pub mod server;
pub mod settings;
pub mod sources;
pub mod text;
pub mod yaml;
