//! The command as its users meet it. These tests need nothing but Rust, and run as any user.

#[path = "../support/forge.rs"]
pub mod forge;
#[path = "../support/pages.rs"]
pub mod pages;
#[path = "../support/raised.rs"]
pub mod raised;
#[path = "../support/sandbox.rs"]
pub mod sandbox;

mod addons;
mod adopt;
mod adopt_installers;
mod approve;
mod audit;
mod audit_adopted;
mod audit_paths;
mod bad_input;
mod catalog;
mod clock;
mod clusters;
mod coverage;
mod custody;
mod deploy;
mod distros_k0s;
mod distros_k3s;
mod distros_kops;
mod distros_kubeadm;
mod distros_microk8s;
mod distros_minikube;
mod distros_packages;
mod distros_rke;
mod drift;
mod endpoint;
mod explain;
mod export;
mod findings;
mod foreign;
mod format_1;
mod hard_way;
mod import;
mod import_ansible;
mod import_installers;
mod import_nodes;
mod incidents;
mod inspect;
mod issue;
mod kubeconfig;
mod layers;
mod layouts;
mod ledger;
mod limits;
mod links;
mod manual;
mod output;
mod pending;
mod probe;
mod profiles;
mod properties;
mod rare_settings;
mod refused;
mod remote;
mod repair;
mod revocations;
mod roots;
mod rotation;
mod runbook;
mod settings;
mod shapes;
mod sign;
mod store;
mod task_pages;
mod unit_roots;
mod unread;
mod workloads;
