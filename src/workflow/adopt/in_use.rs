//! Which CA a service's programs really use: the one that its servers trust and that signed its certificates.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::files::Files;
use crate::catalog::Service;
use crate::error::{Error, Result};
use crate::identity::CaName;
use crate::scan::{File, NodeFacts, Pair};
use crate::x509::{Certificate, Signature, verify_chain};

/// A CA's certificate, and the file that it was found in.
#[derive(Clone)]
pub struct Candidate {
    pub certificate: Certificate,
    pub path: PathBuf,
}

/// Both ends of one kind of connection, on all nodes.
pub struct Ends<'a> {
    served: Vec<&'a Pair>,
    presented: Vec<&'a Pair>,
    /// What servers verify their clients with.
    client_cas: Vec<&'a File>,
    /// What clients verify their servers with.
    server_cas: Vec<&'a File>,
}

pub enum InUse {
    /// No program shows it.
    Unknown,
    One(Candidate),
    /// One CA signs servers and another clients, and neither end trusts the CA of its own side.
    Split {
        servers: Candidate,
        clients: Candidate,
    },
}

impl<'a> Ends<'a> {
    pub fn of(service: Service, nodes: &'a [NodeFacts]) -> Self {
        let servers = nodes.iter().flat_map(|node| &node.servers);
        let servers = servers.filter(|server| server.service() == service);
        // A kubeconfig that no program reads may be another cluster's.
        let clients = nodes.iter().flat_map(|node| &node.clients);
        let clients = clients.filter(|one| one.service() == service && one.program.is_some());
        Self {
            served: servers.clone().flat_map(|one| &one.pair).collect(),
            presented: clients.clone().flat_map(|one| &one.pair).collect(),
            client_cas: servers.flat_map(|one| &one.client_ca).collect(),
            server_cas: clients.flat_map(|one| &one.ca).collect(),
        }
    }

    /// The files that kpki's trust file takes the place of.
    pub fn bundles(&self) -> &[&'a File] {
        match self.client_cas.is_empty() {
            true => &self.server_cas,
            false => &self.client_cas,
        }
    }

    /// The distribution whose layout names the server's files.
    pub fn layout(&self) -> Option<&'static str> {
        self.served.first()?.chain.setting.as_ref()?.implied_by
    }

    pub fn ca(&self, name: &CaName, files: &Files) -> Result<InUse> {
        let pool = self.pool(files);
        let intermediates = Vec::from_iter(pool.iter().map(|ca| ca.certificate.clone()));
        let trusts = |bundle: &File, ca: &Candidate| {
            let (ca, roots) = (&ca.certificate, &bundle.certificates);
            let chain = || verify_chain(ca, &intermediates, roots, files.context.now);
            contains(bundle, ca) || chain().root().is_some()
        };
        let is_trusted = |ca: &&Candidate| match self.bundles() {
            [] => true,
            bundles => bundles.iter().any(|bundle| trusts(bundle, ca)),
        };
        let trusted = pool.iter().filter(is_trusted).rev();
        let Some(ca) = trusted.max_by_key(|ca| self.rank(ca, files)) else {
            return Ok(InUse::Unknown);
        };
        if let Some(other) = self.client_cas.iter().find(|bundle| !trusts(bundle, ca)) {
            return Err(differs(name, &other.at.file, &ca.path));
        }
        // Clients alone show it too, if they trust one CA and all their own certificates are from another.
        if self.client_cas.is_empty()
            && !signed_any(ca, &self.presented)
            && let Some(clients) = pool.iter().find(|one| signed_any(one, &self.presented))
        {
            let (servers, clients) = (ca.clone(), clients.clone());
            return Ok(InUse::Split { servers, clients });
        }
        // Such a CA works for this cluster: its clients accept it, as far as any are here.
        let signs_servers = |other: &&Candidate| {
            let mut bundles = self.server_cas.iter();
            signed_any(other, &self.served)
                && (self.server_cas.is_empty() || bundles.any(|bundle| trusts(bundle, other)))
        };
        let is_for_both = signed_any(ca, &self.served)
            || (self.server_cas.iter()).any(|bundle| contains(bundle, &ca.certificate))
                && !self.client_cas.is_empty();
        Ok(match pool.iter().find(signs_servers) {
            Some(servers) if !is_for_both && ca.certificate.can_be_root() => InUse::Split {
                servers: servers.clone(),
                clients: ca.clone(),
            },
            _ => InUse::One(ca.clone()),
        })
    }

    /// The CAs that either end trusts or that signed one of their certificates, each in the file that tells most.
    fn pool(&self, files: &Files) -> Vec<Candidate> {
        let in_file = |path: &Path, certificates: Vec<Certificate>| {
            let candidate = |certificate| Candidate {
                certificate,
                path: path.to_owned(),
            };
            Vec::from_iter(certificates.into_iter().map(candidate))
        };
        let of = |file: &&File| in_file(&file.at.file, file.certificates.clone());
        let bundles = self.client_cas.iter().chain(&self.server_cas);
        let (embedded, trusted): (Vec<_>, Vec<_>) = bundles.partition(|file| file.is_embedded());
        let is_chain =
            |(_, all): &(&Path, Vec<Certificate>)| !all.first().is_some_and(Certificate::is_ca);
        let others = files.materials();
        let others = others.map(|(path, material)| (path, material.certificates()));
        let issuers = (others.sorted_by_key(is_chain))
            .flat_map(|(path, certificates)| in_file(path, certificates))
            .filter(|ca| ca.certificate.can_be_root())
            .filter(|ca| signed_any(ca, &self.served) || signed_any(ca, &self.presented));
        let (embedded, trusted) = (embedded.into_iter(), trusted.into_iter());
        let all = itertools::chain!(trusted.flat_map(of), issuers, embedded.flat_map(of));
        all.unique_by(|ca| ca.certificate.clone()).collect()
    }

    /// Higher is better.
    fn rank(&self, ca: &Candidate, files: &Files) -> impl Ord {
        let signs_servers = signed_any(ca, &self.served);
        let signs_clients = signed_any(ca, &self.presented);
        (
            signs_servers && signs_clients,
            // Where the servers' trust is unknown, the clients here may be those of several CAs.
            signs_clients && !self.client_cas.is_empty(),
            signs_servers,
            signs_clients,
            files.holder_of(ca.certificate.public_key()).is_some(),
            ca.certificate.not_after(),
        )
    }
}

pub fn contains(bundle: &File, ca: &Certificate) -> bool {
    bundle.shares_a_key_with(std::slice::from_ref(ca))
}

fn signed_any(ca: &Candidate, pairs: &[&Pair]) -> bool {
    let has_signed = |leaf: &Certificate| {
        *leaf != ca.certificate && leaf.signed_by(&ca.certificate) != Signature::Invalid
    };
    pairs.iter().any(|pair| has_signed(&pair.leaf))
}

pub fn differs(name: &CaName, path: &Path, first: &Path) -> Error {
    let kind = if *name == CaName::SERVICE_ACCOUNT {
        "key"
    } else {
        "CA"
    };
    let cause = format!("this differs from the {name} {kind} in {}", first.display());
    let help = "name only the folder that holds the right one";
    Error::new(cause).in_file(path).help(help)
}
