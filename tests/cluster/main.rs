//! Real etcd and Kubernetes in sealed network namespaces. Run with `scripts/test`; see docs/testing.md.
#![cfg(target_os = "linux")]

pub mod harness;
#[path = "../support/programs.rs"]
pub mod programs;

mod smoke;
