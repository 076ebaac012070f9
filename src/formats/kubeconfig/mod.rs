//! Kubeconfig files.

mod embedded;
mod read;

pub use embedded::{ClientKey, Embedded};
pub use read::{Cluster, FaultKind, Kubeconfig, Source, is_kubeconfig};
