//! A certificate authority for Kubernetes and etcd clusters.
//!
//! The interface is the `kpki` command and its files; see the README.

mod address;
mod approve;
mod audit;
mod authority;
mod catalog;
mod cli;
mod delivery;
mod deploy;
mod drift;
mod error;
mod export;
mod finding;
mod formats;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod host;
mod https;
mod identity;
mod inventory;
mod invocation;
mod kube;
mod ledger;
mod lifetime;
mod location;
mod logs;
mod macros;
mod object_name;
mod paths;
mod place;
mod plan;
mod principal;
mod probe;
mod profile;
mod progress;
mod project;
mod reconcile;
mod remote;
mod repair;
mod report;
mod rules;
mod runbook;
mod scan;
mod ssh;
mod store;
mod supervisor;
mod topology;
mod vault;
mod wording;
mod workflow;
mod x509;

pub use cli::run;
