//! Plan + folder → differences. `issue` repairs them and `verify` reports them. It needs no CA key.

mod comparison;
mod difference;
mod file;
mod folder;
mod identity;
mod kubeconfig;
mod model;
mod stored;
mod surplus;

pub use comparison::{Comparison, ComparisonInputs, History, Renewal};
pub use difference::{Difference, Issuer};
pub use kubeconfig::kubeconfig;
pub use model::{ArtifactDrift, Files, FolderDrift, Remedy, Surplus, into_bytes};
pub use surplus::misplaced_key;
