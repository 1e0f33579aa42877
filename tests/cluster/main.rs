//! The real binary and the real chart, behind a real API server.

#[path = "../support/mod.rs"]
mod support;

mod adoption;
mod api_faults;
mod audit;
mod callers;
mod certificates;
mod chart;
mod commands;
mod conditions;
mod explain;
mod grants;
mod installed;
mod ledger;
mod names;
mod namespaces;
mod openshift;
mod other_kinds;
mod ownership;
mod pods;
mod rollouts;
mod scoped;
mod standards;
mod start;
mod status;
mod subresources;
mod survey;
mod teams;
mod tenants;
mod unreadable;
