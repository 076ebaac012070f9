//! The verbs. One that only reports an `Outcome` takes the options of its workflow, and needs no file here.

use super::arguments::{dry_run, inventory, reason, ssh_config};
use super::session::{Exit, Session};
use super::{
    approve, audit, ca, deploy, explain, export, import, inspect, kubeconfig, manual, pending,
    probe, reference, repair, status, verify,
};
use crate::error::Result;
use crate::workflow::{init, issue, revoke, sign};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a store with its CAs and service-account key
    ///
    /// Also writes a commented nodes.yaml if there is none. It never replaces a CA: on a store that exists
    /// it changes nothing, and fails if that store does not match the options.
    #[command(args = [inventory(), ssh_config()], after_help = "Examples:
  kpki init
  kpki init --key-type rsa-2048 --encrypt
  kpki init --from /etc/kubernetes
  kpki init --from ssh://root@cp1 --from ssh://root@w1
  kpki init --parent-cert root.crt --parent-key root.key
  kpki init --vault transit/prod
  kpki init --pkcs11 'pkcs11:token=kpki;object=prod?module-name=softhsm2'")]
    Init(init::Request),
    /// Issue the certificates and kubeconfigs that the inventory needs
    ///
    /// Renews what is expiring and leaves correct files alone. It ends with the nodes to copy to, and
    /// what must restart on each.
    #[command(args = [inventory(), dry_run(), reason()], after_help = "Examples:
  kpki issue
  kpki issue apiserver --inventory nodes.yaml
  kpki issue --node w7 --dry-run
  kpki issue --init --inventory inventory/mycluster/inventory.ini")]
    Issue(issue::Issue),
    /// Replace leaf keys and certificates
    ///
    /// Their SANs come from the current inventory. It never replaces a CA or the service-account key: for those,
    /// see `kpki ca rotate`. Naming a revoked node or user lets it have certificates again.
    #[command(args = [inventory(), dry_run(), reason()], after_help = "Examples:
  kpki rotate
  kpki rotate worker --node w1
  kpki rotate --expiring 60d --dry-run")]
    Rotate(issue::Rotate),
    Pending(pending::Pending),
    Deploy(deploy::Deploy),
    Verify(verify::Verify),
    Repair(repair::Repair),
    Explain(explain::Explain),
    Status(status::Status),
    Audit(audit::Audit),
    Inspect(inspect::Inspect),
    #[command(subcommand)]
    Ca(ca::Ca),
    Probe(probe::Probe),
    Import(import::Import),
    Export(export::Export),
    Kubeconfig(kubeconfig::Kubeconfig),
    Approve(approve::Approve),
    /// Sign a CSR for a key that stays on its node
    ///
    /// Only the CSR's public key is used: subject, SANs and usages come from the profile and the inventory.
    /// For a node with `keys: external` the certificate also goes into its folder in the store. Given the
    /// folder that `kubeadm certs generate-csr` wrote, it completes that folder in place.
    #[command(args = [inventory(), reason()], after_help = "Examples:
  kpki sign kubelet.csr --as kubelet-serving --node w1 --out kubelet.crt
  kpki sign csrs-of-cp1/ --node cp1")]
    Sign(sign::Request),
    /// Revoke certificates, and add them to etcd's CRL
    ///
    /// A node or user loses every certificate that the ledger has for it, and gets no new ones until it is
    /// rotated by name. Only etcd enforces this: the API server has no revocation.
    #[command(args = [inventory(), dry_run()], after_help = "Examples:
  kpki revoke --node w1
  kpki revoke --serial 5c:1f:0a:9e --ca etcd")]
    Revoke(revoke::Request),
    Profiles(reference::Profiles),
    Schema(reference::Schema),
    Completions(reference::Completions),
    Manual(manual::Manual),
}

impl Command {
    /// `tree` is the whole command line, which the man pages and completions describe.
    pub fn run(self, session: &Session, tree: &clap::Command) -> Result<Exit> {
        let context = &session.context;
        match self {
            Self::Init(request) => session.tell(init::init(context, &request)?),
            Self::Issue(request) => session.tell(issue::issue(context, &request)?),
            Self::Rotate(request) => session.tell(issue::rotate(context, &request)?),
            Self::Sign(request) => session.tell(sign::sign(context, request)?),
            Self::Revoke(request) => session.tell(revoke::revoke(context, &request)?),
            Self::Pending(verb) => verb.run(session),
            Self::Deploy(verb) => verb.run(session),
            Self::Verify(verb) => verb.run(session),
            Self::Repair(verb) => verb.run(session),
            Self::Explain(verb) => verb.run(session),
            Self::Status(verb) => verb.run(session),
            Self::Audit(verb) => verb.run(session),
            Self::Inspect(verb) => verb.run(session),
            Self::Ca(verb) => verb.run(session),
            Self::Probe(verb) => verb.run(session),
            Self::Import(verb) => verb.run(session),
            Self::Export(verb) => verb.run(session),
            Self::Kubeconfig(verb) => verb.run(session),
            Self::Approve(verb) => verb.run(session),
            Self::Profiles(verb) => verb.run(session),
            Self::Schema(verb) => verb.run(),
            Self::Completions(verb) => verb.run(tree.clone()),
            Self::Manual(verb) => verb.run(tree.clone()),
        }
    }
}
