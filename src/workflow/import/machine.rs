//! Which node each folder is: its name and its roles.

use itertools::Itertools;

use super::guess::guessed;
use crate::address::{San, Url};
use crate::catalog::{Meaning, Service};
use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::finding::inventory::HOST_LEFT_OUT;
use crate::host::Source;
use crate::inventory::{Draft, Node};
use crate::location::{Located, Location};
use crate::principal::{NodeName, Role};
use crate::scan::{Client, Config, File, NodeFacts, Server};
use crate::ssh::Login;

/// A node, and the folders that its files were read from.
pub struct Machine<'a> {
    pub node: Node,
    pub parts: Vec<(&'a Source, &'a NodeFacts)>,
}

impl<'a> Machine<'a> {
    fn facts(&self) -> impl Iterator<Item = &'a NodeFacts> + Clone {
        self.parts.iter().map(|(_, facts)| *facts)
    }

    /// The way by which it was read, unless another source states one.
    pub fn note_login(&mut self, stated: &Draft, draft: &mut Draft) {
        let is_stated = |other: &Node| other.name == self.node.name && other.ssh.is_some();
        let remote = self.parts.iter().find_map(|(one, _)| one.remote.as_ref());
        let Some(Login { destination, sudo }) = remote.map(|remote| remote.login().clone()) else {
            return;
        };
        if !stated.nodes.iter().any(is_stated) {
            self.node.ssh = Some(Located::new(destination, self.node.at.clone()));
        }
        if let (Some(sudo), None) = (sudo, &stated.ssh.sudo) {
            draft.ssh.sudo = Some(Located::new(sudo, self.node.at.clone()));
        }
    }

    pub fn configs(&self) -> impl Iterator<Item = &'a Config> + Clone {
        self.facts().flat_map(|facts| &facts.configs)
    }

    pub fn clients(&self, service: Service) -> impl Iterator<Item = &'a Client> + Clone {
        let all = self.facts().flat_map(|facts| &facts.clients);
        all.filter(move |client| client.service() == service)
    }

    pub fn servers(&self, service: Service) -> impl Iterator<Item = &'a Server> + Clone {
        let all = self.facts().flat_map(|facts| &facts.servers);
        all.filter(move |server| server.service() == service)
    }

    /// The configuration of the program that serves this.
    pub fn config_of(&self, service: Service) -> Option<&'a Config> {
        let program = self.servers(service).next()?.program;
        self.configs().find(|one| one.program.id == program.id)
    }

    /// The names and addresses in the certificate that it serves this with.
    pub fn sans(&self, service: Service) -> Vec<Located<San>> {
        let pairs = self.servers(service).flat_map(|server| &server.pair);
        let sans = pairs.flat_map(|pair| {
            let sans = pair.leaf.sans().into_iter();
            sans.map(|san| Located::new(san, pair.chain.at.clone()))
        });
        sans.collect()
    }

    /// The names that an installer's configuration, or a load balancer on the node, wants in a certificate.
    pub fn asked_for(&self, meaning: Meaning) -> impl Iterator<Item = Located<San>> {
        let settings = self.configs().flat_map(move |config| config.all(meaning));
        let hosts = settings.flat_map(|setting| {
            let host = |text: &str| {
                text.parse()
                    .ok()
                    .or_else(|| Url::parse(text)?.host.parse().ok())
            };
            let hosts = setting.list().filter_map(host);
            hosts.map(|host| Located::new(host, setting.at.clone()))
        });
        hosts.filter(|host| is_routable(&host.value))
    }

    /// Its name, host names and addresses, as far as they are assigned.
    pub fn own(&self) -> impl Iterator<Item = San> {
        names_of(&self.node)
    }

    pub fn owns(&self, san: &San) -> bool {
        self.own().contains(san)
    }

    pub fn add(&mut self, san: Located<San>) {
        match san.value {
            San::Ip(ip) if self.node.ips.iter().all(|own| own.value != ip) => {
                self.node.ips.push(san.with(ip))
            }
            _ if self.owns(&san.value) => {}
            _ => self.node.hostnames.push(san),
        }
    }
}

pub fn names_of(node: &Node) -> impl Iterator<Item = San> {
    let ips = node.ips.iter().map(|ip| San::Ip(ip.value));
    let hostnames = node.hostnames.iter().map(|name| name.value.clone());
    ips.chain(hostnames).chain([node.name.san().clone()])
}

/// Control-plane nodes get a kubelet's files anyway, so only others are called workers.
pub fn roles(facts: &NodeFacts) -> Vec<Role> {
    let mut programs = facts.clients.iter().filter_map(|client| client.program);
    let is_registered = programs.any(|program| program.role == Some(Role::Worker));
    let (has_api, has_etcd) = (facts.serves(Service::Api), facts.serves(Service::Etcd));
    // Beside etcd, a kubelet without a kubeconfig only runs etcd's static pod.
    let is_worker = !has_api && (is_registered || !has_etcd && facts.serves(Service::Kubelet));
    let all = [
        (Role::ControlPlane, has_api),
        (Role::Etcd, has_etcd),
        (Role::Worker, is_worker),
    ];
    Vec::from_iter(
        all.into_iter()
            .filter_map(|(role, has)| has.then_some(role)),
    )
}

/// Folders that give one name are parts of one node.
pub fn find<'a>(
    sources: &'a [Source],
    facts: &'a [NodeFacts],
    warnings: &mut Vec<Finding>,
) -> Result<Vec<Machine<'a>>> {
    let mut machines = indexmap::IndexMap::<NodeName, Machine>::new();
    let all = sources.iter().zip(facts);
    for (source, facts) in
        all.unique_by(|(source, _)| source.given().canonicalize().unwrap_or(source.given()))
    {
        let (at, roles) = (Location::file(&source.given()), roles(facts));
        if roles.is_empty() {
            let problem = "shows no API server, etcd or kubelet, so it is not listed as a node";
            let finding = Finding::new(&HOST_LEFT_OUT, &at, problem);
            warnings.push(finding.fix("If it is a node, add it to the inventory."));
            continue;
        }
        let name = match stated_name(facts) {
            Some(name) => name,
            None => likely_name(source, facts, warnings)?,
        };
        let machine = machines.entry(name.clone()).or_insert_with(|| Machine {
            node: Node::new(name, at.clone(), Vec::new()),
            parts: Vec::new(),
        });
        if roles.iter().any(|role| machine.node.has(*role)) {
            let (name, first) = (&machine.node.name, &machine.node.at);
            let help = "give each node once; if these are two nodes, one has the other's files";
            return Err(at
                .error(format!(
                    "these are the files of {name}, as are those in {first}"
                ))
                .help(help));
        }
        machine.node.add_roles(roles);
        if machine.node.has(Role::ControlPlane) {
            machine.node.roles.retain(|role| *role != Role::Worker);
        }
        machine.parts.push((source, facts));
    }
    let machines = Vec::from_iter(machines.into_values());
    check_one_cluster(&machines)?;
    Ok(machines)
}

/// `None` for files that are no node's.
pub fn node_name(source: &Source, facts: &NodeFacts) -> Option<NodeName> {
    let name = || stated_name(facts).or_else(|| likely_name(source, facts, &mut Vec::new()).ok());
    (!roles(facts).is_empty()).then(name).flatten()
}

/// The name that the kubelet registers, else the machine's, else that of an etcd member which is named after its host.
fn stated_name(facts: &NodeFacts) -> Option<NodeName> {
    let values = |meaning| {
        let settings = facts
            .configs
            .iter()
            .filter_map(move |one| one.first(meaning));
        settings.map(|setting| setting.value.as_str())
    };
    let in_certificates = facts.presented().filter_map(|(client, pair)| {
        let prefix = client.node_prefix()?;
        pair.leaf.subject().common_name()?.strip_prefix(prefix)
    });
    let is_served = |name: &&str| facts.served().any(|(_, pair)| pair.leaf.covers(name));
    let names = itertools::chain!(
        values(Meaning::NodeName),
        in_certificates.unique().exactly_one().ok(),
        facts.hostname.as_deref(),
        values(Meaning::MemberName).filter(is_served),
    );
    names
        .filter(|name| *name != "localhost")
        .find_map(|name| name.parse().ok())
}

/// The folder's name if a certificate or etcd bears it out; else the name that a member's certificate is made out to.
fn likely_name(
    source: &Source,
    facts: &NodeFacts,
    warnings: &mut Vec<Finding>,
) -> Result<NodeName> {
    let (folder, at) = (&*facts.name, Location::file(&source.given()));
    let mut members = facts
        .configs
        .iter()
        .filter_map(|one| one.first(Meaning::MemberName));
    let is_served = members.any(|member| member.value.eq_ignore_ascii_case(folder))
        || facts.served().any(|(_, pair)| pair.leaf.covers(folder));
    let leaves = |service| {
        let served = facts
            .served()
            .filter(move |(one, _)| one.service() == service);
        served.map(|(_, pair)| &pair.leaf)
    };
    let of_member = leaves(Service::EtcdPeer)
        .filter(|leaf| !is_served && !leaves(Service::Api).contains(leaf))
        .find_map(|leaf| {
            leaf.subject()
                .common_name()
                .filter(|name| leaf.covers(name))
        });
    let help = "name the folder after the node";
    let name = of_member.unwrap_or(folder).parse::<NodeName>();
    let name = name.map_err(|error: Error| error.at(&at).help(help))?;
    if !is_served {
        let origin = of_member.map_or("the folder's name", |_| "the name in its etcd certificate");
        let problem = format!("gives the node's name, so kpki uses {origin}, {name}");
        warnings.push(guessed("no file", problem, &at).on(&name));
    }
    Ok(name)
}

fn check_one_cluster(machines: &[Machine]) -> Result<()> {
    let servers = machines
        .iter()
        .flat_map(|machine| machine.servers(Service::Api));
    let cas: Vec<&File> = servers.flat_map(|server| &server.client_ca).collect();
    match cas
        .iter()
        .find(|ca| !ca.shares_a_key_with(&cas[0].certificates))
    {
        Some(other) => Err((other.at)
            .error(format!("this differs from the cluster CA in {}", cas[0].at))
            .help("an inventory describes one cluster, so give only that cluster's nodes")),
        None => Ok(()),
    }
}

pub fn is_routable(host: &San) -> bool {
    !Url::is_loopback(&host.to_string()) && !matches!(host, San::Ip(ip) if ip.is_unspecified())
}
