//! A certificate authority for Kubernetes and etcd clusters.
//!
//! The interface is the `kpki` command and its files; see the README.

mod error;
mod names;
mod store;
