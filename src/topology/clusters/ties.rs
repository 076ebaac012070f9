//! What a node has in common with the others of its cluster.

use std::net::IpAddr;
use std::path::Path;

use itertools::Itertools;

use crate::address::Url;
use crate::catalog::{Domain, Meaning, Service};
use crate::scan::{Client, Config, File, NodeFacts};
use crate::topology::CheckedNode;
use crate::x509::{Certificate, PublicKey};

/// How surely a tie shows two nodes to be of one cluster. The surest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    Store,
    /// Between two folders of one node.
    Node,
    Key,
    Address,
    /// Between etcd and its clients, of which there may be several clusters.
    EtcdClient,
}

#[derive(PartialEq, Eq, Hash)]
pub enum Tie<'a> {
    Store(&'a Path),
    Node(&'a Path),
    Inventory,
    Key(&'a PublicKey),
    /// A CA's, which also ties a certificate to a CA whose file was replaced.
    KeyId(&'a [u8]),
    Host(String),
}

pub fn ties<'a>(node: &'a CheckedNode<'_>) -> Vec<(Strength, Tie<'a>)> {
    let (facts, mut ties) = (&node.facts, Vec::new());
    ties.extend(
        node.source
            .store
            .as_deref()
            .map(|store| (Strength::Store, Tie::Store(store))),
    );
    ties.extend(node_folder(node).map(|folder| (Strength::Node, Tie::Node(folder))));
    ties.extend(hosts(joined_hosts(facts)).map(|tie| (Strength::Address, tie)));
    ties.extend(node.listed.map(|_| (Strength::Key, Tie::Inventory)));
    for server in facts.servers.iter().filter(|one| !one.service().is_other()) {
        let mut own = Vec::from_iter(server.client_ca.iter().flat_map(of_ca_file));
        let sans = server.pair.iter().flat_map(|pair| pair.leaf.sans());
        let advertised = server.advertised.iter().map(|(host, _)| host.clone());
        own.extend(hosts(sans.map(|san| san.to_string()).chain(advertised)));
        ties.extend(own.into_iter().map(|tie| rated(server.service(), tie)));
    }
    for client in own_clients(facts) {
        let mut own = Vec::from_iter(client.ca.iter().flat_map(of_ca_file));
        let issuer = client
            .pair
            .as_ref()
            .and_then(|pair| pair.leaf.authority_key_id());
        own.extend(issuer.map(Tie::KeyId));
        own.extend(hosts(client.dials.iter().map(|dial| dial.host.clone())));
        ties.extend(own.into_iter().map(|tie| rated(client.service(), tie)));
    }
    let verifiers = facts.token_verifiers.iter().flatten();
    let keys = verifiers.flat_map(|file| &file.verifying_keys);
    ties.extend(keys.map(|key| (Strength::Key, Tie::Key(key))));
    // Where no program is known, any CA may be the cluster's.
    if facts.is_bare() {
        ties.extend(
            facts
                .files
                .iter()
                .flat_map(of_ca_file)
                .map(|tie| (Strength::Key, tie)),
        );
    }
    ties
}

/// For one of several parts of a node, such as `cp1/var/lib/kubelet`: the folder that it is named after.
fn node_folder<'a>(node: &'a CheckedNode<'_>) -> Option<&'a Path> {
    let (name, path) = (node.source.shared_name.as_deref()?, node.source.path());
    if node.source.remote.is_some() {
        return Some(path);
    }
    let named = path.ancestors().find(|folder| folder.ends_with(name));
    named.or(path.ancestors().last())
}

/// An agent of k3s or RKE2 dials its own balancer, so only the installer's setting shows its endpoint.
pub fn joined_hosts(facts: &NodeFacts) -> impl Iterator<Item = String> {
    let urls = |config: &Config| {
        let specs = config.program.settings.iter();
        let specs = specs.filter(|(_, spec)| spec.means == Some(Meaning::ApiServer));
        let settings = specs.filter_map(|(name, _)| config.written(name));
        Vec::from_iter(settings.filter_map(|setting| Url::parse(&setting.value)))
    };
    let installers = facts.configs.iter().filter(|one| one.program.installer);
    installers.flat_map(urls).map(|url| url.host.to_string())
}

fn rated(service: Service, tie: Tie<'_>) -> (Strength, Tie<'_>) {
    match (service, &tie) {
        (Service::Etcd, _) => (Strength::EtcdClient, tie),
        (_, Tie::Host(_)) => (Strength::Address, tie),
        _ => (Strength::Key, tie),
    }
}

/// A kubeconfig that no program reads may be another cluster's, so it counts only if there is nothing else.
fn own_clients(facts: &NodeFacts) -> impl Iterator<Item = &Client> {
    let has_program = facts.programs().next().is_some();
    let clients = facts.clients.iter().filter(|one| !one.service().is_other());
    clients.filter(move |client| client.program.is_some() || !has_program)
}

/// A root that is the issuer of another CA in the file is left out, since a company's clusters share it.
fn own_cas(file: &File) -> impl Iterator<Item = &Certificate> {
    file.without_parents().filter(|ca| ca.can_be_root())
}

fn of_ca_file(file: &File) -> impl Iterator<Item = Tie<'_>> {
    own_cas(file).flat_map(|ca| {
        let id = ca.subject_key_id().map(Tie::KeyId);
        id.into_iter().chain([Tie::Key(ca.public_key())])
    })
}

/// The CAs that best stand for the node's cluster: those that verify its API server, or else its etcd.
pub fn leading_cas(facts: &NodeFacts) -> impl Iterator<Item = (u8, &Certificate)> {
    let clients = own_clients(facts).filter(|client| client.service() == Service::Api);
    let of_api = clients.flat_map(|client| &client.ca).map(|file| (0, file));
    let rank = |service: Service| {
        if service.domain() == Domain::Cluster {
            1
        } else {
            2
        }
    };
    let trusted = facts
        .trusts()
        .map(move |(service, file)| (rank(service), file));
    let all = of_api
        .chain(trusted)
        .chain(facts.files.iter().map(|file| (3, file)));
    all.flat_map(|(rank, file)| own_cas(file).map(move |ca| (rank, ca)))
}

fn hosts<'a>(all: impl Iterator<Item = String>) -> impl Iterator<Item = Tie<'a>> {
    all.filter(|host| !is_generic(host)).map(Tie::Host)
}

/// Whether any cluster may have this name or address: loopback, and those of the `kubernetes` service.
pub fn is_generic(host: &str) -> bool {
    const NAMES: [&str; 3] = ["kubernetes", "etcd", "minikubeca"];
    const DOMAINS: [&str; 4] = [
        ".cluster.local",
        ".kubernetes.local",
        ".minikube.internal",
        ".svc",
    ];
    match host.parse::<IpAddr>() {
        _ if Url::is_loopback(host) => true,
        Ok(address) if address.is_unspecified() => true,
        // The first address of a service range.
        Ok(IpAddr::V4(address)) => address.is_private() && address.octets()[2..] == [0, 1],
        Ok(IpAddr::V6(address)) => address.is_unique_local() && address.segments()[7] & 0xfff == 1,
        Err(_) => {
            NAMES.contains(&host)
                || host.starts_with("kubernetes.default")
                || host.starts_with("kubernetes.svc")
                || host.starts_with("etcd.kube-system")
                || DOMAINS.iter().any(|domain| host.ends_with(domain))
        }
    }
}

/// For a folder whose name another has too: what shows the two to be nodes of one name, and not `cp1/root` and `cp2/root`.
pub fn identity(node: &CheckedNode<'_>) -> Option<String> {
    let (name, facts) = (node.source.shared_name.as_deref()?, &node.facts);
    let subjects = facts
        .presented()
        .filter_map(|(_, pair)| pair.leaf.subject().common_name());
    let kubelets = subjects.filter(|subject| subject.starts_with("system:node:"));
    let names = [name].into_iter().chain(facts.hostname.as_deref());
    Some(names.chain(kubelets.sorted().dedup()).join(" "))
}
