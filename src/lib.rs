//! Tenure: an admission webhook and CI checker for clusters that many teams share.
//!
//! Every front door ends in [`policy::decide`]. `docs/architecture.md` has the map.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, clippy::string_slice)]

pub mod certs;
pub mod cli;
pub mod cluster;
pub mod config;
pub mod facts;
pub mod manifests;
pub mod names;
pub mod policy;
pub mod server;
pub mod tasks;
pub mod text;
