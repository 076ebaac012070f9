//! Finds the CAs and the service-account key in another tool's files.
//!
//! What the programs trust, serve and sign with decides. File names count only where no program shows it.

mod by_name;
mod cas;
mod files;
mod in_use;
mod leaves;
mod service_account;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use self::files::{Files, FoundCa, FoundKey};
use super::context::Context;
use super::import::Scanned;
use super::nodes::Listed;
use crate::address::{Endpoint, San};
use crate::authority::{Authority, CaBuilder, Generation, SigningKey};
use crate::catalog::{Domain, Service};
use crate::error::Result;
use crate::finding::Finding;
use crate::finding::issuing::ADOPTION_PARTIAL;
use crate::host::Source;
use crate::identity::CaName;
use crate::project::State;
use crate::scan::{NodeFacts, name_of};
use crate::x509::PublicKey;

#[derive(Default)]
pub struct Adoption {
    cas: BTreeMap<CaName, FoundCa>,
    service_account: Option<FoundKey>,
    pub scanned: Scanned,
    /// The first PATH or node.
    pub from: Option<PathBuf>,
    /// What the new store remembers of the old cluster.
    pub state: State,
    pub findings: Vec<Finding>,
}

/// Empty without paths or listed nodes.
pub(super) fn read(context: &Context, paths: &[PathBuf], listed: Vec<Listed>) -> Result<Adoption> {
    let scanned = Scanned::read(context, paths, listed)?;
    let first = scanned.sources.first().map(Source::given);
    let Some(first) = paths.first().cloned().or(first) else {
        return Ok(Adoption::default());
    };
    let adoption = of_scanned(context, paths, &scanned, &first);
    // A file that is missing because its node was lost must not be taken for one that the cluster lacks.
    scanned.check()?;
    Ok(Adoption {
        scanned,
        from: Some(first),
        ..adoption?
    })
}

fn of_scanned(
    context: &Context,
    paths: &[PathBuf],
    scanned: &Scanned,
    first: &Path,
) -> Result<Adoption> {
    let mut adoption = Adoption::default();
    let nodes = &scanned.facts;
    let files = Files::new(context, paths, &scanned.sources, nodes);
    adoption.read_cas(&files, nodes, first)?;
    adoption.check_dates(&files);
    adoption.read_service_account(&files, nodes)?;
    let is_configured = (nodes.iter().flat_map(|node| &node.configs))
        .any(|config| !config.program.csr_signers.is_empty() && config.is_complete);
    // k0s has kubeadm's file names.
    let distros = nodes.iter().flat_map(|node| &node.distros);
    let mut replaced = distros.flat_map(|distro| &distro.replaces);
    let is_lookalike = replaced.any(|id| id.value.as_str() == "kubeadm");
    let is_kubeadm = files.has_beside("sa.key", "ca.key") && !is_lookalike;
    let csr_signer =
        nodes.iter().any(|node| !node.csr_signers.is_empty()) || is_kubeadm && !is_configured;
    adoption.state = State {
        csr_signer,
        kubeadm: is_kubeadm && csr_signer,
        adopted: true,
        adopted_sans: served_sans(nodes, |service| service == Service::Api),
        adopted_etcd_sans: served_sans(nodes, |service| service.domain() == Domain::Etcd),
        adopted_endpoint: endpoint(nodes),
        ..adoption.state
    };
    Ok(adoption)
}

fn served_sans(nodes: &[NodeFacts], is_wanted: impl Fn(Service) -> bool) -> Vec<San> {
    let servers = nodes.iter().flat_map(|node| &node.servers);
    let servers = servers.filter(|server| is_wanted(server.service()));
    let pairs = servers.filter_map(|server| server.pair.as_ref());
    Vec::from_iter(BTreeSet::from_iter(pairs.flat_map(|pair| pair.leaf.sans())))
}

/// kubeadm gives admin.conf the endpoint that its ConfigMaps hold. Kubespray gives it loopback, which tells nothing.
fn endpoint(nodes: &[NodeFacts]) -> Option<Endpoint> {
    let clients = nodes.iter().flat_map(|node| &node.clients);
    let mut dials = clients.flat_map(|client| &client.dials);
    let dial = dials.find(|dial| name_of(&dial.setting.at.file) == "admin.conf")?;
    let (host, port) = (dial.host.parse().ok()?, dial.port);
    let is_loopback = matches!(host, San::Ip(ip) if ip.is_loopback());
    (!is_loopback).then_some(Endpoint { host, port })
}

fn partial(subject: impl ToString, problem: impl ToString) -> Finding {
    Finding::new(&ADOPTION_PARTIAL, subject, problem)
}

impl Adoption {
    fn warn(&mut self, subject: impl ToString, problem: impl ToString) {
        self.findings.push(partial(subject, problem));
    }

    pub fn cluster_key(&self) -> Option<&PublicKey> {
        Some(self.cas.get(&CaName::CLUSTER)?.certificate.public_key())
    }

    pub fn origin(&self, authority: &Authority<'_>) -> Option<&Path> {
        match authority.ca {
            Some(ca) => Some(&self.cas.get(&ca.name)?.path),
            None => Some(&self.service_account.as_ref()?.path),
        }
    }

    pub fn ca(&self, name: &CaName, builder: &CaBuilder<'_>) -> Option<Result<Generation>> {
        let ca = self.cas.get(name)?.clone();
        let key = builder.backend.import(ca.key.key, builder.secrets);
        Some(key.map(|key| Generation {
            key: SigningKey::new(builder.backend.clone(), key),
            certificate: ca.certificate,
            parents: ca.parents,
        }))
    }

    pub fn service_account_key(&self) -> Option<SigningKey> {
        let found = self.service_account.as_ref()?;
        Some(SigningKey::plain(found.key.clone()))
    }
}
