//! The tests that need no cluster.

#[path = "../support/mod.rs"]
mod support;

mod abandoned_requests;
mod assumptions;
mod baseline;
mod chart_checks;
mod chart_crd;
mod chart_model;
mod chart_values;
mod check;
mod config;
mod config_cases;
mod conformance;
mod docs;
mod explain;
mod fix;
mod fuzzed;
mod grant_usage;
mod grants;
mod images;
mod kinds;
mod layers;
mod ledger_simulation;
mod lists;
mod manifests;
mod other_kinds;
mod owners;
mod ownership;
mod pin;
mod pod_ids;
mod pod_limits;
mod pod_security;
mod pod_updates;
mod portability;
mod properties;
mod proposals;
mod repositories;
mod rotation;
mod rules;
mod server;
mod snapshots;
mod start;
mod survey;
mod tenancy;
mod webhook;
