//! Which names and addresses are a node's own, and not the cluster's or another node's.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use itertools::Itertools;

use super::guess::guessed;
use super::machine::{Machine, is_routable};
use crate::address::{Endpoint, San};
use crate::catalog::Service;
use crate::error::Result;
use crate::finding::Finding;
use crate::finding::issuing::SAN_DROPPED;
use crate::formats::text::{Text, numbered_lines};
use crate::host::{Host, Source};
use crate::inventory::Draft;
use crate::location::{Located, Location};
use crate::principal::Role;
use crate::scan::Dial;
use crate::wording::listed;

const SERVICES: [Service; 4] = [
    Service::Kubelet,
    Service::Api,
    Service::EtcdPeer,
    Service::Etcd,
];

type Hosts = Vec<Located<San>>;
/// For each name or address, the nodes that claim it.
type Claims = HashMap<San, HashSet<usize>>;

/// From the surest evidence to the weakest. Only what one node alone claims can be its own.
pub fn assign(
    machines: &mut [Machine],
    stated: &Draft,
    in_cluster: &HashSet<San>,
    warnings: &mut Vec<Finding>,
) -> Result<()> {
    let mut taken = in_cluster.clone();
    taken.extend(stated.cluster.vips.iter().map(|vip| San::Ip(vip.value)));
    for machine in machines.iter_mut() {
        let known = stated
            .nodes
            .iter()
            .find(|node| node.name == machine.node.name);
        if let Some(known) = known {
            (machine.node.ips, machine.node.hostnames) =
                (known.ips.clone(), known.hostnames.clone());
        }
    }
    hand_out(machines, &mut taken, stated_hosts);
    taken.extend(balancers(machines, &taken));
    hand_out(machines, &mut taken, |machine| {
        machine.sans(Service::Kubelet)
    });
    hand_out(machines, &mut taken, |machine| {
        match machine.node.ips.is_empty() {
            true => in_hosts_file(machine),
            false => Vec::new(),
        }
    });
    let before = Vec::from_iter(machines.iter().map(|machine| machine.node.ips.is_empty()));
    hand_out(machines, &mut taken, own_api_server);
    for services in [&[Service::EtcdPeer, Service::Etcd][..], &[Service::Api]] {
        // In the only such certificate, nothing tells a node's own names from those of a load balancer.
        let serving = machines
            .iter()
            .filter(|one| !one.sans(services[0]).is_empty());
        if serving.count() > 1 {
            let sans =
                |machine: &Machine| services.iter().flat_map(|one| machine.sans(*one)).collect();
            hand_out(machines, &mut taken, sans);
        }
    }
    taken.extend(in_several_nodes(machines));
    for (machine, _) in machines
        .iter_mut()
        .zip(before)
        .filter(|(_, lacked)| *lacked)
    {
        guess_address(machine, &mut taken, warnings)?;
    }
    warnings.extend(dropped_from_kubelets(machines));
    Ok(())
}

fn hand_out(machines: &mut [Machine], taken: &mut HashSet<San>, hosts: impl Fn(&Machine) -> Hosts) {
    taken.extend(
        machines
            .iter()
            .flat_map(Machine::own)
            .filter(|own| matches!(own, San::Dns(_))),
    );
    let all = Vec::from_iter(machines.iter().map(hosts));
    let mut claims = Claims::new();
    for (index, hosts) in all.iter().enumerate() {
        let own = machines[index].own();
        for host in hosts.iter().map(|host| host.value.clone()).chain(own) {
            claims.entry(host).or_default().insert(index);
        }
    }
    for (machine, hosts) in machines.iter_mut().zip(all) {
        let is_free =
            |host: &San| is_routable(host) && claims[host].len() == 1 && !taken.contains(host);
        hosts
            .into_iter()
            .filter(|host| is_free(&host.value))
            .for_each(|host| machine.add(host));
    }
    taken.extend(machines.iter().flat_map(Machine::own));
}

/// Where nodes share a certificate, it does not tell which address is whose.
fn in_several_nodes(machines: &[Machine]) -> Vec<San> {
    let of_each = machines.iter().flat_map(|machine| {
        let sans = SERVICES.into_iter().flat_map(|one| machine.sans(one));
        sans.map(|san| san.value).unique()
    });
    of_each.duplicates().collect()
}

pub fn endpoint_of(dial: &Dial) -> Option<Located<Endpoint>> {
    let (host, port) = (dial.host.parse().ok()?, dial.port);
    Some(Located::new(
        Endpoint { host, port },
        dial.setting.at.clone(),
    ))
}

/// What its programs advertise and listen on. The first address is the one that kpki's files will advertise, and
/// an etcd member cannot change that by a restart, so its own comes first.
pub fn stated_hosts(machine: &Machine) -> Hosts {
    let order = [
        Service::EtcdPeer,
        Service::Api,
        Service::Kubelet,
        Service::Etcd,
    ];
    let servers = order
        .into_iter()
        .flat_map(|service| machine.servers(service));
    let advertised = servers.clone().flat_map(|server| &server.advertised);
    let advertised = advertised.map(|(host, setting)| (host, &setting.at));
    let listens = servers.flat_map(|server| &server.listens);
    let listens = listens.map(|dial| (&dial.host, &dial.setting.at));
    let bound = machine
        .config_of(Service::Api)
        .and_then(|config| config.get("bind-address"));
    let all = itertools::chain!(advertised, listens, bound.map(|one| (&one.value, &one.at)));
    Vec::from_iter(all.filter_map(|(host, at)| Some(Located::new(host.parse().ok()?, at.clone()))))
}

/// What several control-plane nodes dial without any node stating it as its own.
fn balancers(machines: &[Machine], taken: &HashSet<San>) -> Vec<San> {
    let dialed = machines.iter().flat_map(|machine| {
        let clients = machine
            .clients(Service::Api)
            .filter(|_| machine.node.has(Role::ControlPlane));
        let dials = clients.flat_map(|client| &client.dials);
        dials
            .filter_map(|dial| dial.host.parse::<San>().ok())
            .unique()
    });
    dialed
        .duplicates()
        .filter(|host| !taken.contains(host))
        .collect()
}

/// kubeadm has the controller manager and the scheduler dial the address that the node advertises.
fn own_api_server(machine: &Machine) -> Hosts {
    let lacks_address = machine.node.ips.is_empty() && machine.node.has(Role::ControlPlane);
    let clients = machine.clients(Service::Api).filter(|client| {
        let identity = client.program.and_then(|program| program.identity.as_ref());
        lacks_address && identity.is_some_and(|identity| identity.dials_own_node)
    });
    let dials = clients.flat_map(|client| &client.dials);
    let address = |dial: &Dial| {
        Some(Located::new(
            San::Ip(dial.host.parse().ok()?),
            dial.setting.at.clone(),
        ))
    };
    dials.filter_map(address).collect()
}

/// The addresses that the node's own /etc/hosts gives for its name.
fn in_hosts_file(machine: &Machine) -> Hosts {
    let is_own = |name: &str| name.parse().is_ok_and(|name| machine.owns(&name));
    let mut found = Vec::new();
    for (text, at) in machine
        .parts
        .iter()
        .filter_map(|(source, _)| hosts_file(source))
    {
        for (number, line) in numbered_lines(&text) {
            let mut words = line
                .split('#')
                .next()
                .unwrap_or_default()
                .split_whitespace();
            if let Some(Ok(ip)) = words.next().map(str::parse)
                && words.any(is_own)
            {
                found.push(Located::new(San::Ip(ip), at.on_line(number)));
            }
        }
    }
    found
}

fn hosts_file(source: &Source) -> Option<(String, Location)> {
    let host = Host::new(source);
    let (path, kind) = host.resolve(Path::new("/etc/hosts")).ok()?;
    let text = Text::decode(&host.read(&path, kind).ok()?.bytes).ok()?;
    Some((text.content, Location::file(&host.local(&path)?)))
}

/// For a node whose settings give no address.
fn guess_address(
    machine: &mut Machine,
    taken: &mut HashSet<San>,
    warnings: &mut Vec<Finding>,
) -> Result<()> {
    if machine.node.roles == [Role::Worker] {
        return Ok(());
    }
    if machine.node.ips.is_empty() {
        let sans = SERVICES
            .into_iter()
            .rev()
            .flat_map(|service| machine.sans(service));
        let is_free =
            |san: &San| matches!(san, San::Ip(_)) && is_routable(san) && !taken.contains(san);
        let first = { sans }.find(|san| is_free(&san.value));
        taken.extend(first.iter().map(|san| san.value.clone()));
        first.into_iter().for_each(|san| machine.add(san));
    }
    let node = &machine.node;
    let Some(ip) = node.ips.first() else {
        let cause = format!(
            "no setting, certificate or /etc/hosts gives an IP address for {}",
            node.name
        );
        let help = format!(
            "write `nodes: [{{name: {}, ips: ADDRESS}}]` to a file, and give it to kpki import beside the nodes' files",
            node.name
        );
        return Err(node.at.error(cause).help(help));
    };
    let problem = format!(
        "is in none of the node's settings, so {} is assumed",
        ip.value
    );
    let at = ip.at.as_ref().unwrap_or(&node.at);
    warnings.push(guessed("the advertised address", problem, at).on(&node.name));
    Ok(())
}

/// A kubelet's certificate holds only its node's own names. Nothing dials a kubelet by loopback and verifies it.
fn dropped_from_kubelets(machines: &[Machine]) -> impl Iterator<Item = Finding> {
    machines.iter().filter_map(|machine| {
        let of_api = Vec::from_iter(machine.sans(Service::Api).into_iter().map(|san| san.value));
        let mut sans = machine.sans(Service::Kubelet);
        sans.retain(|san| {
            is_routable(&san.value) && !machine.owns(&san.value) && !of_api.contains(&san.value)
        });
        let names = listed(sans.iter().map(|san| &san.value));
        let problem =
            format!("is valid for {names}, which is not this node's alone and is left out");
        let finding = Finding::new(&SAN_DROPPED, "the kubelet's certificate", problem);
        Some(finding.on(&machine.node.name).at(sans.first()?.at.clone()))
    })
}
