//! The API servers: where clients connect, and what else their certificates must cover.

use std::collections::HashSet;
use std::net::IpAddr;

use itertools::Itertools;

use super::addresses::endpoint_of;
use super::guess::guessed;
use super::machine::{Machine, is_routable, names_of};
use crate::address::{DnsName, Endpoint, San, parse_port};
use crate::catalog::{Meaning, Service};
use crate::finding::Finding;
use crate::finding::issuing::SAN_DROPPED;
use crate::inventory::Draft;
use crate::location::Located;
use crate::paths::NodePath;
use crate::principal::Role;
use crate::scan::{Client, Config, Pair};
use crate::wording::listed;
use crate::x509::{Certificate, Signature};

const DEFAULT_PORT: u16 = 6443;

/// An address that a client of this cluster dials.
struct Dialed {
    endpoint: Located<Endpoint>,
    by: Dialer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialer {
    /// Its programs may stay on their own node.
    ControlPlane,
    Worker,
    User,
}

impl Dialed {
    fn host(&self) -> &San {
        &self.endpoint.value.host
    }
}

pub fn describe(
    machines: &[Machine],
    stated: &Draft,
    in_cluster: &HashSet<San>,
    draft: &mut Draft,
) {
    if let Some(config) = machines.iter().find_map(|one| one.config_of(Service::Api)) {
        draft.cluster.api_port = port(config);
        draft.cluster.install_dir = install_dir(config);
    }
    draft.cluster.name = cluster_name(machines).filter(|_| stated.cluster.name.is_none());
    let of_nodes: HashSet<San> = machines.iter().flat_map(Machine::own).collect();
    let dialed = dialed(machines);
    let mut remote = Vec::from_iter(&dialed);
    remote.retain(|one| is_routable(one.host()) && !in_cluster.contains(one.host()));
    let balancers = remote.iter().filter(|one| !of_nodes.contains(one.host()));
    let balancers = Vec::from_iter(balancers.map(|one| one.endpoint.with(one.host().clone())));
    draft.cluster.vips = addresses(&balancers);
    let mut extra = Vec::from_iter(uncovered(machines, in_cluster).chain(balancers));
    let endpoint = endpoint(&remote, &of_nodes).filter(|_| stated.cluster.endpoint.is_none());
    draft.cluster.endpoint = endpoint.map(|one| one.with(one.value.to_string()));
    if dialed.is_empty() && stated.cluster.endpoint.is_none() && stated.cluster.vips.is_empty() {
        let mut candidates = addresses(&extra);
        candidates.retain(|ip| !of_nodes.contains(&San::Ip(ip.value)));
        guess_vip(candidates, machines, draft);
    }
    draft.cluster.local_balancer =
        local_balancer(&dialed).filter(|_| stated.cluster.local_balancer.is_none());
    let vips = stated.cluster.vips.iter().chain(&draft.cluster.vips);
    let mut given: HashSet<San> = vips.map(|vip| San::Ip(vip.value)).collect();
    given.extend(endpoint.map(|one| one.value.host.clone()));
    extra.retain(|san| given.insert(san.value.clone()));
    draft
        .warnings
        .extend(leave_out_workers(&mut extra, machines, stated));
    draft.cluster.extra_sans = extra;
}

fn addresses(sans: &[Located<San>]) -> Vec<Located<IpAddr>> {
    let ips = sans.iter().filter_map(|san| match san.value {
        San::Ip(ip) => Some(san.with(ip)),
        San::Dns(_) => None,
    });
    ips.unique_by(|ip| ip.value).collect()
}

fn local_balancer(dialed: &[Dialed]) -> Option<Located<Endpoint>> {
    let mut of_workers = dialed.iter().filter(|one| one.by == Dialer::Worker);
    let local = of_workers.find(|one| San::loopback().contains(one.host()))?;
    Some(local.endpoint.clone())
}

/// A kubeconfig that is for people, or for no known program, counts if it trusts these API servers.
fn dialed(machines: &[Machine]) -> Vec<Dialed> {
    let servers = machines
        .iter()
        .flat_map(|machine| machine.servers(Service::Api));
    let served = Vec::from_iter(servers.flat_map(|server| &server.pair));
    let is_attached = |client: &&Client| {
        let mut cas = client.ca.iter().flat_map(|ca| &ca.certificates);
        is_program(client) || cas.any(|ca| served.iter().any(|pair| is_under(pair, ca)))
    };
    let mut dialed = Vec::new();
    for machine in machines {
        for client in machine.clients(Service::Api).filter(is_attached) {
            let by = match is_program(client) {
                true if machine.node.has(Role::ControlPlane) => Dialer::ControlPlane,
                true => Dialer::Worker,
                false => Dialer::User,
            };
            let endpoints = client
                .dials
                .iter()
                .filter(|dial| dial.is_tls)
                .filter_map(endpoint_of);
            dialed.extend(endpoints.map(|endpoint| Dialed { endpoint, by }));
        }
    }
    dialed
}

fn is_program(client: &Client) -> bool {
    client.program.is_some_and(|one| one.identity.is_some())
}

fn is_under(pair: &Pair, ca: &Certificate) -> bool {
    let mut chain = pair.chain.certificates.iter();
    chain.any(|one| one.signed_by(ca) != Signature::Invalid)
}

/// What workers and users dial comes first, then a load balancer before a node's own address, then the most dialed.
fn endpoint<'a>(dialed: &[&'a Dialed], of_nodes: &HashSet<San>) -> Option<&'a Located<Endpoint>> {
    let is_remote = |one: &Dialed| one.by != Dialer::ControlPlane;
    let is_shared = |one: &Dialed| !of_nodes.contains(one.host());
    let usable = dialed.iter().filter(|one| is_remote(one) || is_shared(one));
    let remote = usable.clone().filter(|one| is_remote(one));
    let votes = remote.counts_by(|one| &one.endpoint.value);
    let rank = |one: &&&Dialed| {
        (
            is_remote(one),
            is_shared(one),
            votes.get(&one.endpoint.value),
        )
    };
    usable.rev().max_by_key(rank).map(|one| &one.endpoint)
}

/// What each API server's certificate has, or is meant to have, beyond its own node's names.
fn uncovered(
    machines: &[Machine],
    in_cluster: &HashSet<San>,
) -> impl Iterator<Item = Located<San>> {
    machines.iter().flat_map(|machine| {
        let mut sans = machine.sans(Service::Api);
        let advertised = machine
            .servers(Service::Api)
            .flat_map(|one| &one.advertised);
        sans.extend(advertised.filter_map(|(host, setting)| {
            Some(Located::new(host.parse().ok()?, setting.at.clone()))
        }));
        sans.extend(
            machine
                .asked_for(Meaning::ApiNames)
                .filter(|_| machine.node.has(Role::ControlPlane)),
        );
        sans.retain(|san| !machine.owns(&san.value) && !in_cluster.contains(&san.value));
        sans
    })
}

/// With no kubeconfig at hand, the one address that belongs to no node is most likely where clients connect.
fn guess_vip(addresses: Vec<Located<IpAddr>>, machines: &[Machine], draft: &mut Draft) {
    let Some(first) = machines.iter().find(|one| one.node.has(Role::ControlPlane)) else {
        return;
    };
    let assumed = match &addresses[..] {
        [only] => format!(
            "{}, the only address in the API server's certificate that belongs to no node",
            only.value
        ),
        _ => first.node.name.to_string(),
    };
    let problem = format!("is unknown, because no kubeconfig gives it. kpki assumes {assumed}");
    draft
        .warnings
        .push(guessed("cluster.endpoint", problem, &first.node.at));
    if addresses.len() == 1 {
        draft.cluster.vips = addresses;
    }
}

/// The inventory refuses a name that is both the API server's and a worker's.
fn leave_out_workers(
    extra: &mut Vec<Located<San>>,
    machines: &[Machine],
    stated: &Draft,
) -> Option<Finding> {
    let nodes = || {
        machines
            .iter()
            .map(|machine| &machine.node)
            .chain(&stated.nodes)
    };
    let on_control_plane: HashSet<_> = nodes()
        .filter(|node| node.has(Role::ControlPlane))
        .map(|node| &node.name)
        .collect();
    let others = nodes().filter(|node| !on_control_plane.contains(&node.name));
    let of_others: HashSet<San> = others.flat_map(names_of).collect();
    let dropped = Vec::from_iter(extra.extract_if(.., |san| of_others.contains(&san.value)));
    let names = listed(dropped.iter().map(|san| &san.value));
    let problem = format!(
        "is valid for {names}, which belongs to a node outside the control plane and is left out"
    );
    let finding = Finding::new(&SAN_DROPPED, "the API server's certificate", problem);
    let fix = "If clients reach the API server by it, give them another address before you deploy.";
    Some(finding.at(dropped.first()?.at.clone()).fix(fix))
}

fn port(config: &Config) -> Option<Located<u16>> {
    let setting = config.get("secure-port")?;
    let port = parse_port(&setting.value)
        .ok()
        .filter(|port| *port != DEFAULT_PORT)?;
    Some(Located::new(port, setting.at.clone()))
}

/// Where kpki's or kubeadm's layout lies, if not in the usual place.
fn install_dir(config: &Config) -> Option<Located<NodePath>> {
    let setting = config
        .get("tls-cert-file")
        .filter(|one| !one.is_implied())?;
    let folder: NodePath = setting
        .value
        .strip_suffix("/pki/apiserver.crt")?
        .parse()
        .ok()?;
    (folder != NodePath::kubernetes()).then(|| Located::new(folder, setting.at.clone()))
}

/// kubeadm gives its `clusterName` to the controller manager.
fn cluster_name(machines: &[Machine]) -> Option<Located<String>> {
    let mut configs = machines.iter().flat_map(Machine::configs);
    let setting = configs.find_map(|one| {
        one.get("cluster-name")
            .filter(|_| !one.program.csr_signers.is_empty())
    })?;
    let name = setting
        .value
        .parse::<DnsName>()
        .ok()
        .filter(|name| !name.is_wildcard())?;
    (name.as_str() != "kubernetes").then(|| Located::new(name.to_string(), setting.at.clone()))
}
