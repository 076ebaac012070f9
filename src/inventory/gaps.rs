//! What a source leaves open, and another may fill.

use std::net::IpAddr;

use crate::address::San;
use crate::location::{Located, Location};
use crate::principal::Role;

pub(super) const ADD_NODE_LIST: &str =
    "add a node list: kubectl get nodes -o json | kpki import - FILE > nodes.yaml";

#[derive(Debug, Clone, Default)]
pub(super) struct Gaps {
    /// A source that lists nodes and nothing else.
    pub nodes_only: Option<Location>,
    /// Some source describes the cluster, so what it leaves unset is its own default.
    pub cluster_described: bool,
    /// The source's tool runs etcd on the control plane unless told otherwise.
    pub stacked_etcd: bool,
    /// Where a node joined, which is the endpoint unless a source names one.
    pub joined_at: Option<Located<String>>,
    pub unnamed: Vec<Unnamed>,
}

/// A node that its tool names after the machine, whose host name no file gives.
#[derive(Debug, Clone)]
pub(super) struct Unnamed {
    pub at: Location,
    /// The key that would name it.
    pub key: &'static str,
    pub roles: Vec<Role>,
    pub ips: Vec<Located<IpAddr>>,
    pub hostnames: Vec<Located<San>>,
}

impl Gaps {
    pub fn merge(&mut self, other: Self) {
        self.nodes_only = self.nodes_only.take().or(other.nodes_only);
        self.cluster_described |= other.cluster_described;
        self.stacked_etcd |= other.stacked_etcd;
        self.joined_at = self.joined_at.take().or(other.joined_at);
        self.unnamed.extend(other.unnamed);
    }
}
