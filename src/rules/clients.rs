//! The client certificates of a cluster, and how its servers authorize them.

use super::cluster::Cluster;
use crate::catalog::{Meaning, ServerSpec, Service};
use crate::scan::{Client, Config, NodeFacts, Pair, Setting};
use crate::topology::{CheckedNode, with_nodes};

/// `SystemPrivilegedGroup` in k8s.io/apiserver's pkg/authentication/user/user.go.
pub const MASTERS: &str = "system:masters";

pub fn presented<'a>(
    cluster: &Cluster<'a>,
) -> impl Iterator<Item = (&'a CheckedNode<'a>, &'a Client, &'a Pair)> {
    let all = with_nodes(cluster.nodes, NodeFacts::presented);
    all.map(|(node, (client, pair))| (node, client, pair))
}

/// What follows when a server does not accept a client's certificate.
pub fn refusal_symptom(service: Service) -> &'static str {
    match service {
        Service::Api => "the API server answers 401 Unauthorized",
        Service::Kubelet => "kubelets reject the API server, so kubectl logs and exec fail",
        Service::FrontProxy => "aggregated APIs, such as metrics-server, answer 401 Unauthorized",
        Service::Etcd => "etcd closes the connection",
        Service::EtcdPeer => "the other members refuse this one, and etcd may find no quorum",
        Service::Other(_) => "the server rejects the connection",
    }
}

/// Without the Node and RBAC authorizers, a subject decides nothing.
pub fn authorizes_by_subject(cluster: &Cluster<'_>) -> bool {
    has_authorizer(cluster, &["Node", "RBAC"])
}

pub fn has_authorizer(cluster: &Cluster<'_>, wanted: &[&str]) -> bool {
    let is_api = |spec: &ServerSpec| spec.service == Service::Api;
    let serves_api = |config: &&Config| config.program.servers.iter().any(is_api);
    let mut api_servers = cluster.configs().filter(serves_api).peekable();
    let authorizes = |config: &Config| {
        let mut modes = config
            .all(Meaning::AuthorizationModes)
            .flat_map(Setting::list)
            .peekable();
        modes.peek().is_none() || modes.any(|mode| wanted.contains(&mode))
    };
    api_servers.peek().is_none() || api_servers.any(authorizes)
}

pub fn is_master(pair: &Pair) -> bool {
    pair.leaf.subject().organizations().contains(&MASTERS)
}
