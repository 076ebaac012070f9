//! One scanned node among the others.

use std::iter::repeat;

use super::required_sans::RequiredName;
use crate::catalog::Service;
use crate::host::Source;
use crate::inventory::Node;
use crate::principal::Role;
use crate::scan::{File, NodeFacts, Server};

pub struct CheckedNode<'a> {
    pub source: &'a Source,
    pub facts: NodeFacts,
    /// Its entry in the inventory.
    pub listed: Option<&'a Node>,
    /// Names that the plan requires of its certificates.
    pub planned_sans: Vec<(File, RequiredName)>,
}

impl CheckedNode<'_> {
    pub fn name(&self) -> &str {
        &self.facts.name
    }

    /// By the inventory where it lists the node, else by what runs there.
    pub fn has_role(&self, role: Role) -> bool {
        match self.listed {
            Some(node) => node.has(role),
            None => self.facts.programs().any(|one| one.role == Some(role)),
        }
    }

    /// Whether the node is known by this name or address, whatever its certificates say.
    pub fn is_known_as(&self, host: &str) -> bool {
        let in_inventory = |node: &Node| {
            let ips = node.ips.iter().map(|ip| ip.value.to_string());
            let names = node.hostnames.iter().map(|name| name.value.to_string());
            node.name.as_str() == host || ips.chain(names).any(|own| own == host)
        };
        let mut listens = self.facts.servers.iter().flat_map(|one| &one.listens);
        host.split('.').next() == Some(self.name())
            || self.listed.is_some_and(in_inventory)
            || self.advertised().any(|own| own == host)
            || listens.any(|own| own.host == host)
    }

    pub fn advertised(&self) -> impl Iterator<Item = &str> {
        let all = self.facts.servers.iter().flat_map(|one| &one.advertised);
        all.map(|(host, _)| host.as_str())
    }
}

/// A server and its node.
pub type Backend<'a> = (&'a CheckedNode<'a>, &'a Server);

pub fn backends<'a>(nodes: &'a [CheckedNode<'a>], wanted: fn(Service) -> bool) -> Vec<Backend<'a>> {
    let all = with_nodes(nodes, |facts| &facts.servers);
    all.filter(|(_, server)| wanted(server.service())).collect()
}

/// What `select` finds on each node, with that node.
pub fn with_nodes<'a, I: IntoIterator>(
    nodes: &'a [CheckedNode<'a>],
    select: impl Fn(&'a NodeFacts) -> I,
) -> impl Iterator<Item = (&'a CheckedNode<'a>, I::Item)> {
    let of_node = move |node: &'a CheckedNode<'a>| repeat(node).zip(select(&node.facts));
    nodes.iter().flat_map(of_node)
}
