//! Which API servers stand behind each address that a kubeconfig or flag dials. It may be a load balancer's.

use std::collections::BTreeMap;

use super::connections::{Connection, etcd_peers};
use super::node::{Backend, CheckedNode, backends};
use super::required_sans::{Dialer, RequiredName};
use crate::address::Url;
use crate::catalog::Service;
use crate::inventory::Inventory;
use crate::principal::Role;
use crate::scan::{File, Server};

/// By host, and by node for a dial that stays on its own node.
type Dialed<'a> = BTreeMap<(&'a str, Option<&'a str>), Vec<Dialer<'a>>>;

pub fn uncovered<'a>(
    nodes: &'a [CheckedNode<'a>],
    connections: &[Connection<'a>],
    inventory: Option<&Inventory>,
) -> Vec<(&'a File, RequiredName)> {
    let servers = backends(nodes, |service| service == Service::Api);
    let (dialed, peers) = (dialed(connections), etcd_peers(nodes));
    let mut uncovered = Vec::new();
    for (&(host, only_on), dialers) in &dialed {
        let mut covering = servers.clone();
        covering.retain(|(_, server)| server.covers(host));
        let is_owner = |node| is_own_address(node, host, &covering, &dialed);
        let has_owner = servers.iter().any(|(node, _)| is_owner(node));
        let is_of_absent_node = || {
            let listed = inventory
                .iter()
                .flat_map(|all| all.with_role(Role::ControlPlane));
            let mut ips = listed.flat_map(|node| &node.ips);
            peers.contains(host) && !Url::is_loopback(host)
                || ips.any(|ip| ip.value.to_string() == host)
        };
        for (node, server) in &servers {
            let Some(pair) = server.pair_for(host).filter(|pair| !pair.leaf.covers(host)) else {
                continue;
            };
            let is_behind = match only_on {
                Some(name) => name == node.name(),
                None if has_owner => is_owner(node),
                None => !is_of_absent_node(),
            };
            // One certificate alone may contain it as that node's floating address.
            let is_certain = only_on.is_some()
                || has_owner
                || covering.len() != 1
                || dialers.iter().any(|(name, ..)| *name == node.name());
            let name = || RequiredName::dialed(host, dialers).certain_if(is_certain);
            uncovered.extend(is_behind.then(|| (&pair.chain, name())));
        }
    }
    uncovered
}

fn dialed<'a>(connections: &[Connection<'a>]) -> Dialed<'a> {
    let mut dialed = Dialed::new();
    let is_of_api = |one: &&Connection<'_>| one.is_attached && one.client.service() == Service::Api;
    for &Connection { node, client, .. } in connections.iter().filter(is_of_api) {
        let identity = client.program.and_then(|program| program.identity.as_ref());
        let dials_own_node = identity.is_some_and(|identity| identity.dials_own_node);
        for dial in &client.dials {
            let stays =
                node.facts.serves(Service::Api) && (dials_own_node || Url::is_loopback(&dial.host));
            let dialers = dialed.entry((&dial.host, stays.then_some(node.name())));
            dialers.or_default().push((node.name(), client, dial));
        }
    }
    dialed
}

/// Whether `host` is the node's own and not a load balancer's: the node is known by it, or no other API server's
/// certificate contains it, and either only the node's own programs dial it or its other certificates contain it too.
fn is_own_address(
    node: &CheckedNode<'_>,
    host: &str,
    covering: &[Backend<'_>],
    dialed: &Dialed<'_>,
) -> bool {
    let of_host = dialed.keys().filter(|(other, _)| *other == host);
    let is_in_other = |server: &Server| server.service() != Service::Api && server.covers(host);
    let is_shown = of_host.filter_map(|(_, node)| *node).eq([node.name()])
        || !covering.is_empty() && node.facts.servers.iter().any(is_in_other);
    let is_alone = covering.iter().all(|(one, _)| one.name() == node.name());
    !Url::is_loopback(host) && (node.is_known_as(host) || is_alone && is_shown)
}
