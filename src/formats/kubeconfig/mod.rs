//! Kubeconfig files.

mod embedded;

pub use embedded::{ClientKey, Embedded};
