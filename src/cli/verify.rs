use std::path::PathBuf;

use super::arguments::{At, inventory, ssh_config};
use super::{Exit, Session};
use crate::error::Result;
use crate::lifetime::Lifetime;
use crate::report::verdict;
use crate::workflow::verify::{Request, verify};

/// Check the certificates, keys and TLS settings of the store or of any cluster
///
/// Needs no CA key, and changes no file. A PATH is a node's /etc/kubernetes, a copy of a node's root, the
/// live /, ssh://[USER@]HOST[:PORT], a folder of such folders, or one file. Each is matched to the inventory's
/// node with the same name. Give all nodes at once, and both ends of each connection are checked. It opens no
/// connection without ssh:// or --deployed.
#[derive(clap::Args)]
#[command(args = [inventory(), ssh_config()], after_help = "Examples:
  kpki verify --strict
  kpki verify /
  kpki verify collected/cp1 collected/cp2 collected/w1 --inventory nodes.yaml
  kpki verify ssh://root@cp1 ssh://root@w1
  kpki verify --deployed
  kpki verify --at +90d --output json")]
pub struct Verify {
    /// Nodes' files [default: the store]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Read the inventory's nodes over SSH, and also compare their files with the store's
    #[arg(long, conflicts_with = "paths")]
    deployed: bool,
    /// The inventory's name for the node at PATH; without a PATH, the only node to check
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Exit 1 on a warning too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    at: At,
    /// Warn about certificates that expire within this span [default: 30d, or a third of their lifetime if that is shorter]
    #[arg(long, value_name = "SPAN")]
    expiring: Option<Lifetime>,
}

impl Verify {
    pub(super) fn run(self, session: &Session) -> Result<Exit> {
        let request = Request {
            paths: self.paths,
            deployed: self.deployed,
            node: self.node,
            at: self.at.time.unwrap_or(session.context.now),
            expiring: self.expiring,
        };
        let mut found = verify(&session.context, &request)?;
        session.complete_fixes(&mut found.checked.findings);
        session.print(|| verdict::text(&found), || verdict::json(&found))?;
        Ok(Exit::of(&found.checked.findings, self.strict))
    }
}
