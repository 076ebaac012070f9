//! Which of the scanned servers each client reaches.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use super::node::{Backend, CheckedNode, backends, with_nodes};
use crate::address::Url;
use crate::catalog::Service;
use crate::scan::{Client, Dial, File, Server};

pub struct Connection<'a> {
    pub node: &'a CheckedNode<'a>,
    pub client: &'a Client,
    /// For a service that is dialed directly: each address, and the servers that may be behind it.
    pub routes: Vec<(&'a Dial, Vec<Backend<'a>>)>,
    /// Whether it is a client of the scanned servers, and not of another cluster's.
    pub is_attached: bool,
}

pub fn resolve<'a>(nodes: &'a [CheckedNode<'a>]) -> Vec<Connection<'a>> {
    let direct = DirectServers {
        servers: backends(nodes, Service::is_dialed_directly),
        peers: etcd_peers(nodes),
    };
    let api_servers = backends(nodes, |service| service == Service::Api);
    let is_cluster_ca = |ca: &File| {
        let mut known = api_servers.iter().flat_map(|(_, server)| &server.client_ca);
        known.any(|known| known.shares_a_key_with(&ca.certificates))
    };
    let clients = with_nodes(nodes, |facts| &facts.clients);
    let endpoints = LazyCell::new(|| endpoints(nodes));
    let dials_cluster = |node: &CheckedNode<'_>, dial: &Dial| {
        let is_served = |(other, server): &Backend<'_>| match Url::is_loopback(&dial.host) {
            true => other.name() == node.name() && server.port == Some(dial.port),
            false => {
                (other.is_known_as(&dial.host) || server.covers(&dial.host))
                    && [server.port.unwrap_or(6443), 443].contains(&dial.port)
            }
        };
        api_servers.iter().any(is_served) || endpoints.contains(&(&*dial.host, dial.port))
    };
    let connection = |(node, client): (&'a CheckedNode<'a>, &'a Client)| {
        let service = client.service();
        let dials = client.dials.iter().filter(|_| service.is_dialed_directly());
        let route = |dial| (dial, direct.behind(node, service, dial));
        let routes: Vec<_> = dials.map(route).collect();
        let is_attached = match service {
            Service::Etcd | Service::Other(_) => {
                routes.is_empty() || routes.iter().any(|(_, servers)| !servers.is_empty())
            }
            _ => {
                client.program.is_some()
                    || client.ca.as_ref().is_some_and(is_cluster_ca)
                    || client.dials.iter().any(|dial| dials_cluster(node, dial))
            }
        };
        Connection {
            node,
            client,
            routes,
            is_attached,
        }
    };
    clients.map(connection).collect()
}

/// What the cluster's own programs dial to reach the API server, other than on their own node.
fn endpoints<'a>(nodes: &'a [CheckedNode<'a>]) -> BTreeSet<(&'a str, u16)> {
    let clients = nodes.iter().flat_map(|node| &node.facts.clients);
    let own = clients.filter(|one| one.program.is_some() && one.service() == Service::Api);
    let dials = own
        .flat_map(|client| &client.dials)
        .filter(|dial| !Url::is_loopback(&dial.host));
    dials.map(|dial| (&*dial.host, dial.port)).collect()
}

/// The hosts in any member's initial cluster.
pub fn etcd_peers<'a>(nodes: &'a [CheckedNode<'a>]) -> BTreeSet<&'a str> {
    let clients = nodes.iter().flat_map(|node| &node.facts.clients);
    let peers = clients.filter(|client| client.service() == Service::EtcdPeer);
    let dials = peers.flat_map(|client| &client.dials);
    dials.map(|dial| dial.host.as_str()).collect()
}

struct DirectServers<'a> {
    servers: Vec<Backend<'a>>,
    peers: BTreeSet<&'a str>,
}

impl<'a> DirectServers<'a> {
    fn behind(&self, from: &CheckedNode<'_>, service: Service, dial: &Dial) -> Vec<Backend<'a>> {
        let may_serve = |one: &Server| one.service() == service && may_listen_on(one, dial.port);
        let candidates = self.servers.iter().filter(|(_, one)| may_serve(one));
        let matching = |is_wanted: &dyn Fn(&Backend<'a>) -> bool| {
            Vec::from_iter(candidates.clone().copied().filter(is_wanted))
        };
        if Url::is_loopback(&dial.host) {
            return matching(&|(node, _)| node.name() == from.name());
        }
        let mut found = matching(&|(node, _)| node.is_known_as(&dial.host));
        if found.is_empty() {
            found = matching(&|(_, server)| server.covers(&dial.host));
        }
        // With every member here, an address that is no member's own leads to any of them.
        // Under kubeadm the first member lists only itself, so a list of one proves nothing.
        let is_scanned = |peer: &&str| candidates.clone().any(|(node, _)| node.is_known_as(peer));
        let has_every_member = || self.peers.len() > 1 && self.peers.iter().all(is_scanned);
        if found.is_empty() && service == Service::Etcd && has_every_member() {
            found = matching(&|_| true);
        }
        found
    }
}

fn may_listen_on(server: &Server, port: u16) -> bool {
    match &server.listens[..] {
        [] => server.spec.port.is_none_or(|default| default == port),
        listens => listens.iter().any(|own| own.port == port),
    }
}
