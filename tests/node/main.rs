//! The real image and the real chart, under a real kubelet. `make test-node` runs these through `run.sh`.
//!
//! Each node is a one-node cluster in namespaces of its own, with no route out. `scripts/` builds and boots
//! it, and `etc/` has its components' settings.

#[path = "../support/mod.rs"]
mod support;

mod harness;

mod adoption;
mod alerts;
mod install;
mod manual;
mod network;
mod pods;
mod starts;
mod upgrade;
