//! A certificate authority for Kubernetes and etcd clusters.
//!
//! The interface is the `kpki` command and its files; see the README.

mod error;
mod finding;
mod formats;
mod inventory;
mod names;
mod store;
