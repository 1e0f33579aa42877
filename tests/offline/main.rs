//! The tests that need no cluster.

#[path = "../support/mod.rs"]
mod support;

mod check;
mod config;
mod conformance;
mod docs;
mod fix;
mod fuzzed;
mod ledger_simulation;
mod manifests;
mod ownership;
mod pod_security;
mod properties;
mod rotation;
mod rules;
mod server;
mod tenancy;
mod webhook;
