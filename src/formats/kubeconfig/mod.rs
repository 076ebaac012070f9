//! Kubeconfig files.

mod embedded;
mod read;

pub use embedded::{ClientKey, Embedded};
pub use read::{Cluster, Fault, FaultKind, Kubeconfig, Source, User, is_kubeconfig};
