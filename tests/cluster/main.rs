//! Real etcd and Kubernetes in sealed network namespaces. Run with `scripts/test`; see docs/development.md.
#![cfg(target_os = "linux")]

#[path = "../support/forge.rs"]
pub mod forge;
pub mod harness;
#[path = "../support/pages.rs"]
pub mod pages;
#[path = "../support/programs.rs"]
pub mod programs;
#[path = "../support/raised.rs"]
pub mod raised;
#[path = "../support/softhsm.rs"]
pub mod softhsm;
#[path = "../support/vault.rs"]
pub mod vault_server;

mod adoption;
mod approve;
mod audit;
mod boot;
mod custody;
mod deploy_kubeadm;
mod deploy_units;
mod differential;
mod generated;
mod kubeadm;
mod lab;
mod probe;
mod remote;
mod repair;
mod rotation;
mod task_pages;
mod vault;
mod workloads;
