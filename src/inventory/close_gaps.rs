//! Settles what the sources left open, once all of them are merged.

use std::collections::HashMap;
use std::net::IpAddr;

use super::draft::DEFAULT_SERVICE_CIDR;
use super::gaps::{ADD_NODE_LIST, Unnamed};
use super::lists::join;
use super::{Draft, Node};
use crate::address::San;
use crate::error::Result;
use crate::finding::Finding;
use crate::finding::inventory::VALUE_GUESSED;
use crate::location::Located;
use crate::principal::{NodeName, Role};

impl Draft {
    pub fn close_gaps(&mut self) -> Result<()> {
        let gaps = std::mem::take(&mut self.gaps);
        self.cluster.endpoint = self.cluster.endpoint.take().or(gaps.joined_at);
        self.place(gaps.unnamed)?;
        let mut assume = |what: &str, problem: &str| {
            let warning = Finding::new(&VALUE_GUESSED, what, problem);
            self.warnings.push(warning.at(gaps.nodes_only.clone()));
        };
        if gaps.nodes_only.is_some() && !gaps.cluster_described {
            let unlisted = |default| format!("is not in a list of nodes, so {default} is assumed");
            assume("cluster.vips", &unlisted("no load balancer"));
            assume("cluster.serviceCIDRs", &unlisted(DEFAULT_SERVICE_CIDR));
        }
        let has_etcd =
            self.etcd.external.is_some() || self.nodes.iter().any(|node| node.has(Role::Etcd));
        if !has_etcd && (gaps.stacked_etcd || gaps.nodes_only.is_some()) {
            if !gaps.stacked_etcd {
                let problem = "is on no node, so etcd is assumed to run on the control plane";
                assume("the etcd role", problem);
            }
            let nodes = self.nodes.iter_mut();
            for node in nodes.filter(|node| node.has(Role::ControlPlane)) {
                node.add_roles([Role::Etcd]);
            }
        }
        Ok(())
    }

    /// Joins each to the node that has one of its addresses, or else adds it.
    fn place(&mut self, all: Vec<Unnamed>) -> Result<()> {
        if all.is_empty() {
            return Ok(());
        }
        let mut owners: HashMap<San, usize> = HashMap::new();
        for (index, node) in self.nodes.iter().enumerate().rev() {
            let own = sans(&node.ips, &node.hostnames).chain([node.name.san().clone()]);
            owners.extend(own.map(|san| (san, index)));
        }
        for mut unnamed in all {
            let addresses: Vec<San> = sans(&unnamed.ips, &unnamed.hostnames).collect();
            let index = match addresses.iter().find_map(|san| owners.get(san)) {
                Some(index) => *index,
                None => self.add_with_guessed_name(&unnamed)?,
            };
            owners.extend(addresses.into_iter().map(|san| (san, index)));
            let node = &mut self.nodes[index];
            unnamed
                .hostnames
                .retain(|san| san.value != *node.name.san());
            node.add_roles(unnamed.roles);
            join(&mut node.ips, unnamed.ips);
            join(&mut node.hostnames, unnamed.hostnames);
        }
        Ok(())
    }

    fn add_with_guessed_name(&mut self, unnamed: &Unnamed) -> Result<usize> {
        let Unnamed { at, key, .. } = unnamed;
        let by_address = |ip: &Located<IpAddr>| match ip.value {
            IpAddr::V4(ip) => ip.to_string(),
            IpAddr::V6(ip) => ip.segments().map(|part| format!("{part:x}")).join("-"),
        };
        let by_name = unnamed.hostnames.first().map(|san| san.value.to_string());
        let name = by_name.or_else(|| unnamed.ips.first().map(by_address));
        let name =
            name.ok_or_else(|| at.error(format!("a node has neither {key} nor an address")))?;
        let name: NodeName = name.parse().map_err(|error| at.error(error))?;
        let problem = "is not set, and the machine's host name is not known, so the node is named after its address";
        let warning = Finding::new(&VALUE_GUESSED, key, problem).on(&name);
        let fix = format!("Set {key}, or {ADD_NODE_LIST}");
        self.warnings.push(warning.at(at.clone()).fix(fix));
        self.nodes.push(Node::new(name, at.clone(), Vec::new()));
        Ok(self.nodes.len() - 1)
    }
}

fn sans(ips: &[Located<IpAddr>], names: &[Located<San>]) -> impl Iterator<Item = San> {
    let names = names.iter().map(|san| san.value.clone());
    ips.iter().map(|ip| San::Ip(ip.value)).chain(names)
}
