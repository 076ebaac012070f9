//! File formats, each with its reader beside its writer.

pub mod env;
pub mod fields;
pub mod flags;
pub mod kubeconfig;
pub mod text;
pub mod yaml;
