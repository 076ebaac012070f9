//! Finds each of the store's CAs with its key, and says what the store cannot keep.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::files::{Files, FoundCa};
use super::in_use::{Candidate, Ends, InUse, contains, differs};
use super::{Adoption, by_name, partial};
use crate::authority::Parent;
use crate::catalog::Service;
use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::identity::CaName;
use crate::location::Location;
use crate::rules::{CA_EXPIRED, CA_SHARED};
use crate::scan::{Client, NodeFacts};
use crate::wording::{day, listed};
use crate::x509::{Certificate, Issuer};

const ADD_THE_KEY: &str = "kpki signs with it, so add a --from that holds it";

enum Found {
    Nothing,
    /// The file of its certificate.
    Keyless(PathBuf),
    Whole(Box<FoundCa>),
    Split(Box<Error>),
}

impl Adoption {
    pub(super) fn read_cas(
        &mut self,
        files: &Files,
        nodes: &[NodeFacts],
        first: &Path,
    ) -> Result<()> {
        let cluster = match self.find(&CaName::CLUSTER, Service::Api, files, nodes)? {
            Found::Whole(ca) => *ca,
            Found::Keyless(path) => return Err(keyless(&CaName::CLUSTER, &path)),
            Found::Split(error) => return Err(*error),
            Found::Nothing => {
                let help = "name a control-plane node's files, or a folder with ca.crt and ca.key, or ca.pem and ca-key.pem";
                let error = Error::new("there is no cluster CA with its key here");
                return Err(error.in_file(first).help(help));
            }
        };
        let etcd = self.find(&CaName::ETCD, Service::Etcd, files, nodes)?;
        let proxy = self.find(&CaName::FRONT_PROXY, Service::FrontProxy, files, nodes)?;
        let is_served = |service| nodes.iter().any(|node| node.serves(service));
        if let (Found::Nothing, Found::Nothing) = (&etcd, &proxy)
            && !is_served(Service::Api)
            && !is_served(Service::Etcd)
        {
            self.keep(CaName::ETCD, cluster.clone(), &cluster);
            self.keep(CaName::FRONT_PROXY, cluster.clone(), &cluster);
        } else {
            self.settle_etcd(etcd, &cluster, nodes)?;
            self.settle_front_proxy(proxy, &cluster);
        }
        self.cas.insert(CaName::CLUSTER, cluster);
        Ok(())
    }

    fn find(
        &mut self,
        name: &CaName,
        service: Service,
        files: &Files,
        nodes: &[NodeFacts],
    ) -> Result<Found> {
        let ends = Ends::of(service, nodes);
        let found = match ends.ca(name, files)? {
            InUse::One(ca) => with_key(ca, files)?,
            InUse::Unknown => named(name, files)?,
            InUse::Split { servers, clients } => {
                Found::Split(split(ends.layout(), &servers, &clients).into())
            }
        };
        let Found::Whole(mut ca) = found else {
            return Ok(found);
        };
        Issuer::new(&ca.certificate, &ca.key.key)
            .map_err(|cause| Error::new(cause).in_file(&ca.path))?;
        self.read_parents(&mut ca, &ends, files);
        Ok(Found::Whole(ca))
    }

    /// From its own file and those that programs trust. Any other CA in them is reported.
    fn read_parents(&mut self, ca: &mut FoundCa, ends: &Ends, files: &Files) {
        let own = (&*ca.path, files.certificates(&ca.path).unwrap_or_default());
        let bundles = ends.bundles().iter();
        let bundles = bundles.map(|file| (&*file.at.file, file.certificates.clone()));
        let others = (bundles.chain([own]))
            .flat_map(|(path, all)| all.into_iter().map(move |one| (path, one)))
            .filter(|(_, one)| one.can_be_root() && one.public_key() != ca.certificate.public_key())
            .unique_by(|(_, one)| one.clone());
        let mut others = Vec::from_iter(others);
        let candidates = Vec::from_iter(others.iter().map(|(_, one)| one.clone()));
        let now = files.context.now;
        ca.parents = Parent::chain_above(&ca.certificate, &candidates, 0, now).unwrap_or_default();
        others.retain(|(_, one)| !ca.parents.contains(one));
        for in_file in others.chunk_by(|a, b| a.0 == b.0) {
            let names = in_file.iter().map(|(_, one)| one.quoted_subject());
            let problem = format!(
                "also holds {}, which kpki's files will not trust",
                listed(names)
            );
            self.warn(in_file[0].0.display(), problem);
        }
    }

    fn settle_etcd(&mut self, found: Found, cluster: &FoundCa, nodes: &[NodeFacts]) -> Result<()> {
        const KEEP_IT: &str = "so it is new; for an etcd with a PKI of its own, set etcd.external";
        let clients = nodes.iter().flat_map(|node| &node.clients);
        let mut clients = clients.filter(|client| client.service() == Service::Etcd);
        let is_plain = clients.clone().next().is_some() && !clients.clone().any(uses_tls);
        let runs_here = nodes.iter().any(|node| node.serves(Service::Etcd));
        let is_in_cluster_folder = |path: &Path| {
            cluster
                .path
                .parent()
                .is_some_and(|own| path.starts_with(own))
        };
        // Kubernetes the Hard Way copies the cluster CA to /etc/etcd, where nothing uses it.
        let has_own = matches!(&found, Found::Whole(ca) if !ca.key.is_same_as(&cluster.key));
        if is_plain && !has_own {
            let finding = partial("the etcd CA", "is new, since that etcd serves plain http");
            let fix = "Change etcd and its clients to kpki's files together.";
            self.findings.push(finding.fix(fix));
            return Ok(());
        }
        self.state.etcd_is_foreign = !matches!(found, Found::Nothing) || clients.any(uses_tls);
        let problem = match found {
            Found::Whole(ca) => {
                self.state.etcd_is_foreign = self.has_other_peer_ca(&ca, nodes);
                self.keep(CaName::ETCD, *ca, cluster);
                return Ok(());
            }
            // One tool made both CAs, so the copy is incomplete.
            Found::Keyless(path) if runs_here && is_in_cluster_folder(&path) => {
                return Err(keyless(&CaName::ETCD, &path));
            }
            Found::Split(_) => "cannot represent that etcd's separate server and client CAs",
            Found::Nothing | Found::Keyless(_) => "was not found with its key",
        };
        self.warn("the etcd CA", format!("{problem}, {KEEP_IT}"));
        Ok(())
    }

    /// kpki's members use one CA for clients and peers, so they could not join members whose peers have another.
    fn has_other_peer_ca(&mut self, ca: &FoundCa, nodes: &[NodeFacts]) -> bool {
        const FIX: &str = "Leave that etcd as it is with etcd.external, or move it to one CA with an outage: kpki ca rotate recover etcd --force.";
        let ends = Ends::of(Service::EtcdPeer, nodes);
        let chain = || ca.parents.iter().chain([&ca.certificate]);
        let mut bundles = ends.bundles().iter();
        let other = bundles.find(|bundle| !chain().any(|one| contains(bundle, one)));
        let problem = "is a separate CA for etcd's peers, which a kpki store cannot represent";
        let finding = other.map(|other| partial(other.at.file.display(), problem).fix(FIX));
        self.findings.extend(finding);
        other.is_some()
    }

    /// A new one does no harm: each API server gets the CA together with its client certificate, and tells
    /// extension API servers of it in a ConfigMap.
    fn settle_front_proxy(&mut self, found: Found, cluster: &FoundCa) {
        match found {
            Found::Whole(ca) => self.keep(CaName::FRONT_PROXY, *ca, cluster),
            Found::Keyless(path) => {
                let problem = format!(
                    "in {} was found without its key, so it is new",
                    path.display()
                );
                self.warn("the front-proxy CA", problem);
            }
            _ => self.warn("the front-proxy CA", "was not found, so it is new"),
        }
    }

    fn keep(&mut self, name: CaName, ca: FoundCa, cluster: &FoundCa) {
        if ca.key.is_same_as(&cluster.key) {
            let problem =
                "is the cluster CA, so it is also the issuer of every kubelet and user certificate";
            let finding = Finding::new(&CA_SHARED, format!("the {name} CA"), problem)
                .at(Location::file(&cluster.path))
                .fix(format!(
                    "Give it a CA of its own: kpki ca rotate start {name}."
                ));
            self.findings.push(finding.into_warning());
        }
        self.cas.insert(name, ca);
    }

    pub(super) fn check_dates(&mut self, files: &Files) {
        for ca in self.cas.values().unique_by(|ca| &ca.certificate) {
            let end = ca.certificate.not_after();
            if end <= files.context.now {
                let problem = format!("expired on {}", day(end));
                let finding = Finding::new(&CA_EXPIRED, ca.path.display(), problem);
                self.findings.push(finding.in_store().into_warning());
            }
        }
    }
}

fn uses_tls(client: &Client) -> bool {
    match &client.dials[..] {
        [] => client.ca.is_some() || client.pair.is_some(),
        dials => dials.iter().any(|dial| dial.is_tls),
    }
}

fn with_key(Candidate { certificate, path }: Candidate, files: &Files) -> Result<Found> {
    Ok(match files.key_of(certificate.public_key(), &path)? {
        Some(key) => Found::Whole(Box::new(FoundCa {
            path,
            key,
            certificate,
            parents: Vec::new(),
        })),
        None => Found::Keyless(path),
    })
}

/// Every file with this CA's name and a key must hold the same one.
fn named(name: &CaName, files: &Files) -> Result<Found> {
    let mut found = Found::Nothing;
    for path in by_name::ca_files(files, name) {
        match (&found, in_file(path, files)?) {
            (Found::Whole(first), Found::Whole(ca)) if !ca.key.is_same_as(&first.key) => {
                return Err(differs(name, path, &first.path));
            }
            (Found::Whole(_), _) => {}
            (_, next) => found = next,
        }
    }
    Ok(found)
}

/// The certificate of a file whose key is at hand. Of several, the one that lasts longest.
fn in_file(path: &Path, files: &Files) -> Result<Found> {
    let mut all = files.certificates(path)?;
    let lacks_key = |one: &Certificate| files.holder_of(one.public_key()).is_none();
    let issuers = Vec::from_iter(
        all.iter()
            .filter(|one| !one.is_self_signed())
            .map(|one| one.issuer().clone()),
    );
    let is_parent = |one: &Certificate| issuers.contains(one.subject());
    all.sort_by_key(|one| {
        (
            lacks_key(one),
            is_parent(one),
            std::cmp::Reverse(one.not_after()),
        )
    });
    let mut first = None;
    for certificate in all {
        let path = path.to_owned();
        match with_key(Candidate { certificate, path }, files) {
            whole @ Ok(Found::Whole(_)) => return whole,
            other => first = first.or(Some(other)),
        }
    }
    first.unwrap_or(Ok(Found::Nothing))
}

fn keyless(name: &CaName, path: &Path) -> Error {
    let cause = format!(
        "the key of the {name} CA is not beside its certificate, nor anywhere else in these files"
    );
    Error::new(cause).in_file(path).help(ADD_THE_KEY)
}

fn split(layout: Option<&str>, servers: &Candidate, clients: &Candidate) -> Error {
    let whose = layout.map_or("this is a cluster".to_owned(), |distro| {
        format!("this is the layout of {distro},")
    });
    let other = servers.path.display();
    let cause = format!(
        "{whose} whose separate server and client CAs a kpki store cannot represent; the server CA is in {other}"
    );
    let help = "`kpki verify` and `kpki status` read it as it is";
    Error::new(cause).in_file(&clients.path).help(help)
}
