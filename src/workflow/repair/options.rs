//! The options of `repair`, and the checks that need no file.

use std::path::PathBuf;

use crate::address::San;
use crate::error::{Error, Result};
use crate::lifetime::Lifetime;
use crate::repair::{AddressChange, Requests};
use crate::workflow::Context;
use crate::workflow::verify;

#[derive(clap::Args)]
pub struct Request {
    /// Nodes' files, as for verify; / is this machine, and ssh://[USER@]HOST[:PORT] another
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Repair the inventory's nodes over SSH
    #[arg(long, conflicts_with = "paths")]
    deployed: bool,
    /// Restart the programs that need it, in order, and wait until each is healthy
    #[arg(long)]
    pub restart: bool,
    /// Add a name or address to the API server's certificate; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    add_san: Vec<San>,
    /// Replace an address or host name in certificates, kubeconfigs, manifests, units and env files; may be repeated
    #[arg(long, value_name = "OLD=NEW")]
    replace_address: Vec<AddressChange>,
    /// Renew every leaf certificate, not only those that are due
    #[arg(long)]
    pub(super) all: bool,
    /// How long a new leaf certificate lasts [default: 365d, or to its old end if that is later]
    #[arg(long, value_name = "SPAN")]
    pub(super) validity: Option<Lifetime>,
    /// Renew certificates that expire within this span [default: 30d, or a third of their lifetime if that is shorter]
    #[arg(long, value_name = "SPAN")]
    expiring: Option<Lifetime>,
    /// Where to find a CA that is on none of the PATHs: its certificate or key, a folder, or ssh://HOST; may be repeated
    #[arg(long, value_name = "PATH")]
    pub(super) ca: Vec<PathBuf>,
    /// Put back the files that the last repair changed
    #[arg(long, conflicts_with_all = ["add_san", "replace_address", "all", "validity", "ca", "signed"])]
    pub(super) undo: bool,
    /// How long --restart waits for each program
    #[arg(long, value_name = "SPAN", default_value = "4m")]
    pub(super) timeout: Lifetime,
    /// The inventory's name for the node at PATH; with --deployed, the only node to repair
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Only print the certificates that are due and whose CA key is elsewhere
    #[arg(long, help_heading = WORKERS, conflicts_with_all = ["sign", "signed", "undo", "restart", "add_san", "replace_address"])]
    pub request: bool,
    /// Only renew a worker's certificates from standard input, and print them
    #[arg(long, help_heading = WORKERS, conflicts_with_all = ["signed", "undo", "restart", "add_san", "replace_address", "all", "dry_run"])]
    pub sign: bool,
    /// Take renewed certificates from standard input
    #[arg(long, help_heading = WORKERS)]
    pub(super) signed: bool,
}

const WORKERS: &str = "For a worker, which has no CA key";

impl Request {
    pub(super) fn check(&self, context: &Context) -> Result<verify::Request> {
        if self.paths.is_empty() && !self.deployed {
            let help = "`kpki repair /` renews and mends this machine's files. In a kpki store, `kpki issue` renews what is due";
            return Err(Error::new("repair needs the PATH of a node's files").help(help));
        }
        let is_root = |path: &PathBuf| {
            path.canonicalize()
                .is_ok_and(|real| real.parent().is_none())
        };
        if self.paths.iter().any(is_root) && !rustix::process::geteuid().is_root() {
            return Err(
                Error::new("only root can read and change all of this machine's files")
                    .help("run the command as root, such as with sudo"),
            );
        }
        let (paths, node) = (self.paths.clone(), self.node.clone());
        Ok(verify::Request {
            paths,
            deployed: self.deployed,
            node,
            at: context.now,
            expiring: self.expiring,
        })
    }

    pub(super) fn requests(&self) -> Result<Requests> {
        let all = &self.replace_address;
        for (index, AddressChange { old, .. }) in all.iter().enumerate() {
            if all.iter().any(|one| one.new == *old)
                || all[..index].iter().any(|one| one.old == *old)
                || self.add_san.contains(old)
            {
                let cause = format!("{old} is to be replaced, and another option names it too");
                return Err(Error::new(cause).help("make these changes in separate runs"));
            }
        }
        Ok(Requests {
            renews_all: self.all,
            sans: self.add_san.clone(),
            addresses: all.clone(),
        })
    }
}
