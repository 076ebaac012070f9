//! A certificate authority for Kubernetes and etcd clusters.
//!
//! The interface is the `kpki` command and its files; see the README.

mod authority;
mod check;
mod error;
mod finding;
mod formats;
mod inventory;
mod names;
mod plan;
mod profile;
mod project;
mod reconcile;
mod scan;
mod store;
mod x509;
