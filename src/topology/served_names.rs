//! The names that each serving certificate needs and lacks.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::connections::Connection;
use super::node::{CheckedNode, with_nodes};
use super::required_sans::{Dialer, RequiredName};
use super::{api_dials, own_names};
use crate::address::Url;
use crate::catalog::Service;
use crate::inventory::Inventory;
use crate::location::Location;
use crate::scan::File;
use crate::x509::Certificate;

pub struct ServedNames<'a> {
    pub file: &'a File,
    pub leaf: &'a Certificate,
    /// `None` if only the plan says that it is served.
    pub service: Option<Service>,
    pub missing: Vec<RequiredName>,
    /// Another node, if the certificate is that node's.
    pub issued_for: Option<String>,
}

pub fn resolve<'a>(
    nodes: &'a [CheckedNode<'a>],
    connections: &[Connection<'a>],
    inventory: Option<&Inventory>,
) -> Vec<ServedNames<'a>> {
    let planned = nodes.iter().flat_map(|node| &node.planned_sans);
    let required = planned
        .map(|(file, name)| (file, name.clone()))
        .chain(api_dials::uncovered(nodes, connections, inventory))
        .chain(direct_dials(connections))
        .chain(own_names::required(nodes));
    let mut by_file: HashMap<&Location, Vec<RequiredName>> = HashMap::new();
    for (file, name) in required {
        let names = by_file.entry(&file.at).or_default();
        match names.iter_mut().find(|known| known.host == name.host) {
            Some(known) => known.merge(name),
            None => names.push(name),
        }
    }
    let node_names: HashSet<&str> = nodes.iter().map(CheckedNode::name).collect();
    let mut resolved = Vec::new();
    for (node, file) in with_nodes(nodes, |facts| &facts.files) {
        let is_of_peer =
            || own_names::peer_client_pair(&node.facts).is_some_and(|it| it.chain.is(file));
        // A client certificate in a server's place has its own finding.
        let Some(leaf) = file
            .certificates
            .first()
            .filter(|one| one.allows_server() || is_of_peer())
        else {
            continue;
        };
        let served = node.facts.served().find(|(_, pair)| pair.chain.is(file));
        let mut missing = by_file.get(&file.at).cloned().unwrap_or_default();
        missing.retain(|name| name.host.as_ref().is_none_or(|host| !leaf.covers(host)));
        if served.is_none() && missing.is_empty() {
            continue;
        }
        let lacks_own_address = missing.iter().any(|name| name.is_own_address);
        let by_address = lacks_own_address.then(|| owner_by_address(leaf, node, nodes, inventory));
        let by_name = || served.and_then(|_| owner_by_name(leaf, node, &node_names));
        resolved.push(ServedNames {
            file: served.map_or(file, |(_, pair)| &pair.chain),
            leaf,
            service: served.map(|(server, _)| server.service()),
            missing,
            issued_for: by_address.flatten().or_else(by_name),
        });
    }
    resolved
}

fn direct_dials<'a>(connections: &[Connection<'a>]) -> Vec<(&'a File, RequiredName)> {
    let mut uncovered: BTreeMap<(&Location, &str), (&File, Vec<Dialer<'a>>)> = BTreeMap::new();
    for one in connections {
        for (dial, servers) in one.routes.iter().filter(|(dial, _)| dial.is_tls) {
            for pair in servers.iter().flat_map(|(_, server)| &server.pair) {
                if !dial.host.is_empty() && !pair.leaf.covers(&dial.host) {
                    let entry = uncovered.entry((&pair.chain.at, &dial.host));
                    let (_, dialers) = entry.or_insert((&pair.chain, Vec::new()));
                    dialers.push((one.node.name(), one.client, dial));
                }
            }
        }
    }
    let required = uncovered.into_iter();
    required
        .map(|((_, host), (file, dialers))| (file, RequiredName::dialed(host, &dialers)))
        .collect()
}

/// The one other node whose address the certificate covers, if it covers none of this node's.
fn owner_by_address(
    leaf: &Certificate,
    node: &CheckedNode<'_>,
    nodes: &[CheckedNode<'_>],
    inventory: Option<&Inventory>,
) -> Option<String> {
    let listed = inventory.into_iter().flat_map(|inventory| &inventory.nodes);
    let listed = listed.filter(|one| one.ips.first().is_some_and(|ip| leaf.covers_ip(ip.value)));
    let listed = listed.map(|other| other.name.as_str());
    let is_covered = |host| !Url::is_loopback(host) && leaf.covers(host);
    let scanned = nodes.iter().filter(|one| one.advertised().any(is_covered));
    let mut owners = listed.chain(scanned.map(CheckedNode::name));
    let first = owners.next()?;
    let is_other = first != node.name() && !leaf.covers(node.name());
    (is_other && owners.all(|owner| owner == first)).then(|| first.to_owned())
}

/// Without any configuration, only the folders' names tell whose a certificate is.
fn owner_by_name(
    leaf: &Certificate,
    node: &CheckedNode<'_>,
    node_names: &HashSet<&str>,
) -> Option<String> {
    let is_own = |name: &String| name.split('.').next() == Some(node.name()) || name == node.name();
    if leaf.dns_names().iter().any(is_own) || node.advertised().any(|host| leaf.covers(host)) {
        return None;
    }
    let names = leaf.dns_names().iter();
    let mut named = names.filter(|name| node_names.contains(name.as_str()));
    named.next().filter(|_| named.next().is_none()).cloned()
}
