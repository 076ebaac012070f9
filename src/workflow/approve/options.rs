//! The options of `approve`.

use std::path::PathBuf;

use crate::principal::NodeName;

#[derive(clap::Args)]
pub struct Options {
    /// The kubeconfig for the Kubernetes API [default: an admin.conf in the store]
    #[arg(long, value_name = "FILE")]
    pub(super) kubeconfig: Option<PathBuf>,
    /// Also grant a bootstrap token's request for this node's first client certificate; may be repeated
    #[arg(long, value_name = "NODE")]
    pub(super) join: Vec<NodeName>,
}
