//! Which nodes of one run belong together. A node with the wrong CA is a fault of its cluster, so nodes are told
//! apart only on evidence: separate stores, or no CA, key or address in common.

mod name;
mod ties;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;

pub use name::cluster_names;

use self::ties::{Strength, Tie, identity, is_generic, joined_hosts, ties};
use super::node::CheckedNode;
use crate::catalog::Service;
use crate::principal::Role;

/// The nodes of each cluster, both in the order given. There is always at least one cluster.
pub fn split_clusters(nodes: Vec<CheckedNode<'_>>) -> Vec<Vec<CheckedNode<'_>>> {
    let stores = nodes.iter().map(|node| &node.source.store);
    let is_one = nodes.len() < 2
        || stores.clone().all(Option::is_some) && stores.clone().all_equal()
        || nodes
            .iter()
            .all(|node| node.listed.is_some() && node.source.store.is_none());
    if is_one {
        return vec![nodes];
    }
    let mut groups = Groups::new(&nodes);
    let all: Vec<_> = nodes.iter().map(ties).collect();
    for strength in [
        Strength::Store,
        Strength::Node,
        Strength::Key,
        Strength::Address,
        Strength::EtcdClient,
    ] {
        groups.join_by(&all, strength);
    }
    groups.place_strays();
    let leaders: Vec<usize> = (0..nodes.len()).map(|index| groups.leader[index]).collect();
    let mut clusters: IndexMap<usize, Vec<_>> = IndexMap::new();
    for (leader, node) in leaders.into_iter().zip(nodes) {
        clusters.entry(leader).or_default().push(node);
    }
    clusters.into_values().collect()
}

/// Nodes that are known to belong together.
struct Group<'a> {
    members: Vec<usize>,
    store: Option<&'a Path>,
    /// The identities of those of its nodes whose name another folder of the run has too.
    twins: HashSet<String>,
    /// Whether it has a program of Kubernetes, and not only etcd.
    has_kubernetes: bool,
}

struct Groups<'a> {
    nodes: &'a [CheckedNode<'a>],
    /// For each node, the key of its group.
    leader: Vec<usize>,
    groups: HashMap<usize, Group<'a>>,
}

impl<'a> Groups<'a> {
    fn new(nodes: &'a [CheckedNode<'a>]) -> Self {
        let alone = |(index, node): (usize, &'a CheckedNode<'a>)| {
            let group = Group {
                members: vec![index],
                store: node.source.store.as_deref(),
                twins: identity(node).into_iter().collect(),
                has_kubernetes: node
                    .facts
                    .trusts()
                    .any(|(service, _)| service == Service::Api),
            };
            (index, group)
        };
        Self {
            nodes,
            leader: (0..nodes.len()).collect(),
            groups: nodes.iter().enumerate().map(alone).collect(),
        }
    }

    fn join_by(&mut self, all: &[Vec<(Strength, Tie<'_>)>], strength: Strength) {
        // For each tie, one node of each group that has it.
        let mut nodes_by_tie: HashMap<&Tie<'_>, Vec<usize>> = HashMap::new();
        for (index, ties) in all.iter().enumerate() {
            for (_, tie) in ties.iter().filter(|(own, _)| *own == strength) {
                let earlier = nodes_by_tie.entry(tie).or_default();
                if !earlier
                    .iter()
                    .any(|other| self.try_join(*other, index, strength))
                {
                    earlier.push(index);
                }
            }
        }
    }

    fn try_join(&mut self, a: usize, b: usize, strength: Strength) -> bool {
        let (one, other) = (&self.groups[&self.leader[a]], &self.groups[&self.leader[b]]);
        let is_apart = self.leader[a] != self.leader[b]
            && (one.store.zip(other.store).is_some_and(|(a, b)| a != b)
                // `clusters/kubernetes` and `clusters/k3s` only look like parts of one node.
                || strength == Strength::Node && self.serves_api(a) && self.serves_api(b)
                // Two clusters may be built from one inventory, or use one etcd.
                || strength >= Strength::Address && !one.twins.is_disjoint(&other.twins)
                || strength == Strength::EtcdClient && one.has_kubernetes && other.has_kubernetes);
        if !is_apart {
            self.join(a, b);
        }
        !is_apart
    }

    fn serves_api(&self, node: usize) -> bool {
        self.nodes[node].facts.serves(Service::Api)
    }

    fn join(&mut self, a: usize, b: usize) {
        let mut pair = [self.leader[a], self.leader[b]];
        pair.sort_by_key(|leader| self.groups[leader].members.len());
        let [smaller, larger] = pair;
        if smaller != larger
            && let Some(gone) = self.groups.remove(&smaller)
            && let Some(kept) = self.groups.get_mut(&larger)
        {
            gone.members
                .iter()
                .for_each(|member| self.leader[*member] = larger);
            kept.members.extend(gone.members);
            kept.twins.extend(gone.twins);
            kept.store = kept.store.or(gone.store);
            kept.has_kubernetes |= gone.has_kubernetes;
        }
    }

    fn members(&self, leader: usize) -> impl Iterator<Item = &'a CheckedNode<'a>> + Clone {
        self.groups[&leader]
            .members
            .iter()
            .map(|index| &self.nodes[*index])
    }

    /// The folders in which its nodes' folders lie.
    fn parent_folders(&self, leader: usize) -> HashSet<&'a Path> {
        let parent = |node: &'a CheckedNode<'a>| {
            let mut folders = node.source.path().ancestors();
            let own = folders.find(|folder| folder.ends_with(node.name()));
            own.unwrap_or(node.source.path()).parent()
        };
        self.members(leader).filter_map(parent).collect()
    }

    /// Whether it has an API server with an address of its own, or an etcd whose members it lists.
    fn has_own_servers(&self, leader: usize) -> bool {
        let has_address = |node: &CheckedNode<'_>| {
            let mut all = ties(node).into_iter();
            node.facts.serves(Service::Api) && all.any(|(own, _)| own == Strength::Address)
        };
        let mut members = self.members(leader);
        members.any(has_address) || self.dials(leader, Service::EtcdPeer)
    }

    fn dials(&self, leader: usize, service: Service) -> bool {
        let clients = self.members(leader).flat_map(|node| &node.facts.clients);
        let clients = clients.filter(|client| client.service() == service);
        clients
            .flat_map(|client| &client.dials)
            .any(|dial| !is_generic(&dial.host))
    }

    fn has_endpoint(&self, leader: usize) -> bool {
        let mut joined = (self.members(leader)).flat_map(|node| joined_hosts(&node.facts));
        self.dials(leader, Service::Api) || joined.any(|host| !is_generic(&host))
    }

    /// For each node that is only a worker, the distributions whose markers it has.
    fn worker_kinds(&self, member: usize) -> HashSet<Vec<&'a str>> {
        let is_worker = |node: &&CheckedNode<'_>| {
            let others = [Role::ControlPlane, Role::Etcd];
            node.has_role(Role::Worker) && !others.into_iter().any(|role| node.has_role(role))
        };
        let kind = |node: &'a CheckedNode<'a>| {
            let marked = (node.facts.distros.iter()).filter(|one| !one.markers.is_empty());
            marked.map(|one| one.id.as_str()).collect()
        };
        let workers = self.members(self.leader[member]).filter(is_worker);
        workers.map(kind).collect()
    }

    fn differ_in_distribution(&self, a: usize, b: usize) -> bool {
        let (one, other) = (self.worker_kinds(a), self.worker_kinds(b));
        !one.is_empty() && !other.is_empty() && one.is_disjoint(&other)
    }

    /// A group that shows no cluster of its own is judged with the one that it lies beside, or else the largest.
    fn place_strays(&mut self) {
        let size = |leader: &usize| std::cmp::Reverse(self.groups[leader].members.len());
        let leaders = self.leader.iter().copied().unique().sorted_by_key(size);
        let is_sure = |one: &usize| self.groups[one].store.is_some() || self.has_own_servers(*one);
        let (sure, strays): (Vec<_>, Vec<_>) = leaders.partition(is_sure);
        let has_servers = !sure.is_empty();
        let mut clusters =
            Vec::from_iter(sure.into_iter().map(|one| (one, self.parent_folders(one))));
        for stray in strays {
            let parent_folders = self.parent_folders(stray);
            let twins = &self.groups[&stray].twins;
            let twins_of = |member: usize| &self.groups[&self.leader[member]].twins;
            let open = clusters
                .iter()
                .filter(|(one, _)| twins_of(*one).is_disjoint(twins));
            let beside = open
                .clone()
                .find(|(_, own)| !own.is_disjoint(&parent_folders));
            // A worker among a control plane's folders that dials another cluster is at fault.
            let target = match beside {
                Some(_) if has_servers => beside,
                _ if self.has_endpoint(stray) => None,
                _ => (beside.into_iter().chain(open))
                    .find(|(one, _)| !self.differ_in_distribution(*one, stray)),
            };
            match target.map(|(member, _)| *member) {
                Some(member) => self.join(member, stray),
                None => clusters.push((stray, parent_folders)),
            }
        }
    }
}
