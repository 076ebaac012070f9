//! The addresses that a probe connects to: those of the inventory, and no other.

use super::prober::Prober;
use crate::address::{DnsName, Endpoint, San};
use crate::error::Result;
use crate::finding::probe::NOT_VISIBLE;
use crate::finding::{Finding, Rule};
use crate::identity::CaName;
use crate::inventory::Inventory;
use crate::lifetime::Lifetime;
use crate::principal::{NodeName, Principal, Role};
use crate::x509::Certificate;

const TIMEOUT: Lifetime = Lifetime::seconds(10);
const KUBELET_PORT: u16 = 10250;

#[derive(clap::Args)]
pub struct Options {
    /// The probe's timeout for each connection
    #[arg(long, value_name = "SPAN", default_value_t = TIMEOUT)]
    pub timeout: Lifetime,
    #[command(flatten)]
    kubelets: KubeletPort,
}

#[derive(clap::Args, Clone, Copy)]
pub struct KubeletPort {
    /// The port on which kubelets listen
    #[arg(long, value_name = "PORT", default_value_t = KUBELET_PORT, value_parser = crate::address::parse_port)]
    kubelet_port: u16,
}

impl Options {
    pub fn timeout(&self) -> std::time::Duration {
        self.timeout.duration().unsigned_abs()
    }

    pub fn with_kubelets(kubelets: KubeletPort) -> Self {
        Self {
            timeout: TIMEOUT,
            kubelets,
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::with_kubelets(KubeletPort {
            kubelet_port: KUBELET_PORT,
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    ApiServer,
    /// Whichever API server the load balancer picks.
    Balancer,
    Etcd,
    Kubelet,
}

impl Kind {
    pub fn client_cas(self) -> Vec<CaName> {
        match self {
            Self::ApiServer => vec![CaName::CLUSTER, CaName::FRONT_PROXY],
            Self::Balancer => Vec::new(),
            Self::Etcd => vec![CaName::ETCD],
            Self::Kubelet => vec![CaName::CLUSTER],
        }
    }
}

pub struct Target {
    pub kind: Kind,
    pub label: String,
    pub node: Option<NodeName>,
    pub endpoint: Endpoint,
    /// Sent as SNI in a second handshake: a server may show another certificate for it.
    pub server_name: Option<DnsName>,
    /// The store's certificates that it may serve.
    pub expected: Vec<Certificate>,
    pub rounds: usize,
}

impl Target {
    pub fn finding(&self, rule: &'static Rule, problem: impl ToString) -> Finding {
        let finding = Finding::new(rule, &self.label, problem);
        self.node.iter().fold(finding, Finding::on)
    }
}

fn dns_name(san: &San) -> Option<DnsName> {
    match san {
        San::Dns(name) => Some(name.clone()),
        San::Ip(_) => None,
    }
}

/// Also returns a note for each server whose certificate the store lacks.
pub fn list(prober: &Prober<'_>, options: &Options) -> Result<(Vec<Target>, Vec<Finding>)> {
    let inventory = prober.inventory;
    use Kind::{ApiServer, Etcd, Kubelet};
    let (api, etcd) = (inventory.cluster.api_port, &inventory.etcd);
    let servers = [
        (ApiServer, "kube-apiserver", api, "apiserver"),
        (Etcd, "etcd's client port", etcd.client_port, "etcd/server"),
        (Etcd, "etcd's peer port", etcd.peer_port, "etcd/peer"),
        (
            Kubelet,
            "the kubelet",
            options.kubelets.kubelet_port,
            "kubelet",
        ),
    ];
    let (mut targets, mut notes) = (Vec::new(), Vec::new());
    for node in &inventory.nodes {
        let principal = Principal::Node(node.name.clone());
        for (kind, label, port, stem) in servers {
            let runs = match kind {
                Etcd => node.has(Role::Etcd),
                _ => node.has(Role::ControlPlane) || kind == Kubelet && node.has(Role::Worker),
            };
            if !runs || prober.authorities.is_revoked(&principal) {
                continue;
            }
            let path = format!("pki/{stem}.crt");
            let file = prober.store.read_file(&principal, &path.parse()?)?;
            let Some(Ok(certificate)) = file.map(|file| Certificate::from_pem(&file.bytes)) else {
                let problem = format!("was not probed, since the store has no {path} for it");
                notes.push(Finding::new(&NOT_VISIBLE, label, problem).on(&node.name));
                continue;
            };
            targets.push(Target {
                kind,
                label: label.to_owned(),
                node: Some(node.name.clone()),
                endpoint: node.endpoint(port),
                server_name: dns_name(node.name.san()),
                expected: vec![certificate],
                rounds: 1,
            });
        }
    }
    targets.extend(balancers(inventory, &targets));
    if etcd.external.is_some() {
        let problem = "was not probed, since its PKI is not the store's";
        notes.push(Finding::new(&NOT_VISIBLE, "the external etcd", problem));
    }
    Ok((targets, notes))
}

/// The VIPs, and the endpoint unless it is a node's own address.
fn balancers(inventory: &Inventory, on_nodes: &[Target]) -> Vec<Target> {
    let api_servers = on_nodes.iter().filter(|each| each.kind == Kind::ApiServer);
    let expected: Vec<Certificate> = api_servers.flat_map(|each| each.expected.clone()).collect();
    let (endpoint, vips) = (&inventory.cluster.endpoint.value, &inventory.cluster.vips);
    let vips = vips.iter().map(|ip| ip.value);
    let mut shared = Vec::from_iter(vips.map(|ip| Endpoint::of_ip(ip, endpoint.port)));
    if !shared.contains(endpoint) && on_nodes.iter().all(|each| each.endpoint != *endpoint) {
        shared.push(endpoint.clone());
    }
    let target = |address| Target {
        kind: Kind::Balancer,
        label: format!("the load balancer at {address}"),
        node: None,
        endpoint: address,
        server_name: dns_name(&endpoint.host).or_else(|| "kubernetes".parse().ok()),
        expected: expected.clone(),
        // Enough for a round robin to reach each API server twice.
        rounds: expected.len() + 1,
    };
    shared.retain(|_| !expected.is_empty());
    shared.into_iter().map(target).collect()
}
