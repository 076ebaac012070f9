use std::path::{Path, PathBuf};

use clap::ArgGroup;

use super::arguments::{INVENTORY, inventory};
use super::{Exit, Session};
use crate::address::{Endpoint, San};
use crate::error::{Error, Result};
use crate::lifetime::Lifetime;
use crate::probe::cluster::{Request, diagnose};
use crate::probe::{Clock, Options, Server, Trust};
use crate::report::probe as report;
use crate::rules::arrange;
use crate::workflow::Workspace;

const WITHOUT_STORE: &str = "without_store";

/// Check running servers' TLS, or diagnose a cluster through a kubeconfig
///
/// It changes nothing. With no argument, it compares the inventory's API servers, VIPs, endpoint, etcd ports and
/// kubelets with the store. With HOST:PORT, it shows one TLS server's certificates. With --kubeconfig, it says why
/// the credential is refused or who it is, and checks kubelets' CSRs, the CAs in ConfigMaps, TLS Secrets and
/// caBundles, as far as its rights allow. Neither of these needs a store.
///
/// It sends a credential only to an API server that it has verified, unless the kubeconfig sets
/// insecure-skip-tls-verify.
#[derive(clap::Args)]
#[command(arg = inventory(), after_help = "Examples:
  kpki probe
  kpki probe --timeout 2s --output json
  kpki probe --kubeconfig ~/.kube/config --context prod
  kpki probe 192.0.2.11:2379 --ca /etc/kubernetes/pki/etcd/ca.crt")]
#[command(group = ArgGroup::new(WITHOUT_STORE).conflicts_with_all([INVENTORY, "kubelet_port"]))]
pub struct Probe {
    /// One TLS server: HOST:PORT, [ADDRESS]:PORT for IPv6, or an https URL
    #[arg(value_name = "HOST:PORT", group = WITHOUT_STORE)]
    server: Option<String>,
    /// Diagnose the cluster of this kubeconfig
    #[arg(long, value_name = "FILE", group = WITHOUT_STORE)]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current context]
    #[arg(
        long,
        value_name = "NAME",
        requires = "kubeconfig",
        conflicts_with = "server"
    )]
    context: Option<String>,
    /// Run the kubeconfig's exec plugin to get a credential. It can be any command.
    #[arg(long, requires = "kubeconfig", conflicts_with = "server")]
    allow_exec: bool,
    /// Verify the server with the CAs in this file [default: the kubeconfig's, and none for HOST:PORT]
    #[arg(long, value_name = "FILE", requires = WITHOUT_STORE)]
    ca: Option<PathBuf>,
    /// The name to ask for by SNI and to verify [default: the kubeconfig's tls-server-name, else the host]
    #[arg(long, value_name = "NAME", requires = WITHOUT_STORE)]
    server_name: Option<San>,
    /// Warn about certificates that expire within this span [default: 30d, or a third of their lifetime if that is shorter]
    #[arg(long, value_name = "SPAN", requires = WITHOUT_STORE)]
    expiring: Option<Lifetime>,
    #[command(flatten)]
    options: Options,
    /// Exit 1 on a warning too
    #[arg(long)]
    strict: bool,
}

impl Probe {
    pub(super) fn run(self, session: &Session) -> Result<Exit> {
        match (&self.server, &self.kubeconfig) {
            (Some(server), _) => self.of_server(session, endpoint_of(server)?),
            (None, Some(kubeconfig)) => self.of_cluster(session, kubeconfig),
            (None, None) => {
                let workspace = Workspace::open(&session.context, true)?;
                let probed = workspace.probe(&workspace.project()?, &self.options)?;
                session.tell_probed(probed, self.strict)
            }
        }
    }

    fn of_server(&self, session: &Session, endpoint: Endpoint) -> Result<Exit> {
        let (trust, name, clock) = (self.trust()?, self.server_name.clone(), self.clock(session));
        let (server, findings) = Server::probe(
            endpoint,
            name,
            trust.as_ref(),
            self.options.timeout(),
            clock,
        );
        let findings = arrange(findings);
        let text = || report::server_text(&server, &findings, clock.now);
        session.print(text, || report::server_json(&server, &findings))?;
        Ok(Exit::of(&findings, self.strict))
    }

    fn of_cluster(&self, session: &Session, kubeconfig: &Path) -> Result<Exit> {
        let mut found = diagnose(Request {
            kubeconfig,
            context: self.context.as_deref(),
            allows_exec: self.allow_exec,
            trust: self.trust()?,
            server_name: self.server_name.clone(),
            timeout: self.options.timeout(),
            clock: self.clock(session),
        })?;
        session.complete_fixes(&mut found.findings);
        let text = || report::cluster_text(&found, session.context.now);
        session.print(text, || report::cluster_json(&found))?;
        Ok(Exit::of(&found.findings, self.strict))
    }

    fn trust(&self) -> Result<Option<Trust>> {
        self.ca.as_deref().map(Trust::read).transpose()
    }

    fn clock(&self, session: &Session) -> Clock {
        Clock {
            now: session.context.now,
            expiring: self.expiring,
        }
    }
}

/// Only a URL has a default port. A bare word is more likely a node's name or a file's.
fn endpoint_of(text: &str) -> Result<Endpoint> {
    const NO_PORT: u16 = 0;
    let help =
        "write HOST:PORT, [ADDRESS]:PORT or an https URL, or give a kubeconfig with --kubeconfig";
    let endpoint = match text.contains("://") {
        true => Endpoint::of_url(text),
        false => Endpoint::parse(text, NO_PORT),
    };
    match endpoint.map_err(|error| error.help(help))? {
        Endpoint {
            host,
            port: NO_PORT,
        } => Err(Error::new(format!("{host} has no port")).help(help)),
        endpoint => Ok(endpoint),
    }
}
