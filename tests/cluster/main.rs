//! The real binary and the real chart, behind a real API server.

#[path = "../support/mod.rs"]
mod support;

mod certificates;
mod chart;
mod commands;
mod ledger;
mod namespaces;
mod openshift;
mod ownership;
mod pods;
mod scoped;
mod tenants;
