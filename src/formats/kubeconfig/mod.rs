//! Kubeconfig files.

mod embedded;
mod read;

pub use embedded::{ClientKey, Embedded, UserEntry};
pub use read::{Cluster, FaultKind, Kubeconfig, Source, is_kubeconfig};
