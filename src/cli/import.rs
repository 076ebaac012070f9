use std::path::PathBuf;

use serde_json::json;

use super::arguments::{inventory, ssh_config};
use super::{Exit, Output, Session};
use crate::error::Result;
use crate::report::{findings, print_bytes, print_json};
use crate::workflow::import::{Imported, import};

/// Print an inventory made from nodes' files or other tools' inventories
///
/// A folder may be a copy of a node's root or of its /etc/kubernetes, a folder of such copies, or / for this
/// machine. ssh://[USER@]HOST[:PORT] reads a running node. A file may be a Kubespray, kubeasz or other Ansible inventory, the output of
/// `ansible-inventory --list`, a kubeadm configuration, k0sctl.yaml, RKE's cluster.yml, the output of `kubectl get
/// nodes -o json` or `-o yaml`, machines.txt of Kubernetes the Hard Way, or kpki's own. What it had to assume
/// goes to standard error.
#[derive(clap::Args)]
#[command(args = [inventory().requires("deployed"), ssh_config()], after_help = "Examples:
  kpki import ssh://root@cp1 ssh://root@w1 > nodes.yaml
  kpki import copies/cp1 copies/cp2 copies/w1 > nodes.yaml
  kpki import inventory/mycluster/inventory.ini > nodes.yaml
  kubectl get nodes -o json | kpki import - kubeadm-config.yaml > nodes.yaml")]
pub struct Import {
    /// The sources to merge; - is standard input
    #[arg(value_name = "PATH", required_unless_present = "deployed")]
    paths: Vec<PathBuf>,
    /// Also read the inventory's nodes over SSH
    #[arg(long)]
    deployed: bool,
}

impl Import {
    pub(super) fn run(self, session: &Session) -> Result<Exit> {
        let Imported { yaml, warnings, .. } = import(&session.context, &self.paths, self.deployed)?;
        if session.output == Output::Json {
            print_json(&json!({"inventory": yaml, "findings": findings::json(&warnings)}))?;
        } else {
            findings::text(&warnings).print_to_stderr();
            print_bytes(yaml.as_bytes())?;
        }
        Ok(Exit::Fine)
    }
}
