//! Fills in a draft's defaults, and refuses an inventory that cannot work.

use std::collections::HashMap;

use ipnet::IpNet;

use super::draft::{ClusterDraft, DEFAULT_DNS_DOMAIN, DEFAULT_SERVICE_CIDR, EtcdDraft, value};
use super::gaps::ADD_NODE_LIST;
use super::impersonation::{self, node_sans};
use super::lists::distinct;
use super::model::Ssh;
use super::{Cluster, Draft, Etcd, EtcdState, Inventory, Node, User, external_etcd, workload};
use crate::address::{Endpoint, San, parse_cidr, service_ip};
use crate::error::{Error, Result};
use crate::finding::inventory::{ADDRESS_FAMILY, ENDPOINT_SINGLE, ETCD_ABSENT, NODE_NO_ADDRESS};
use crate::finding::{Finding, Severity};
use crate::lifetime::Lifetime;
use crate::location::{Located, Location};
use crate::paths::NodePath;
use crate::principal::Role;

pub const MAX_NODES: usize = 100_000;

impl Draft {
    pub fn validate(mut self, source: &Location) -> Result<Inventory> {
        self.close_gaps()?;
        let endpoint = self.endpoint(source)?;
        self.check_conflicts()?;
        let external = self.etcd.external.as_ref();
        (self.warnings).extend(external.and_then(external_etcd::warning));
        for node in &mut self.nodes {
            node.ips = distinct(std::mem::take(&mut node.ips))?;
            node.hostnames = distinct(std::mem::take(&mut node.hostnames))?;
        }
        let mut inventory = Inventory {
            source: source.clone(),
            cluster: self.cluster.with_defaults(endpoint)?,
            etcd: self.etcd.with_defaults()?,
            ssh: Ssh {
                user: value(&self.ssh.user),
                port: value(&self.ssh.port),
                sudo: value(&self.ssh.sudo),
            },
            nodes: self.nodes,
            users: self.users,
            workloads: self.workloads,
            warnings: self.warnings,
        };
        check_service_cidrs(&inventory.cluster.service_cidrs)?;
        for node in &inventory.nodes {
            check_node(node, &inventory)?;
        }
        check_unique(&inventory)?;
        impersonation::check_nodes(&inventory)?;
        workload::validate(
            &mut inventory.workloads,
            &inventory.cluster.dns_domain.value,
        )?;
        impersonation::check_workloads(&inventory)?;
        let warnings = usability_warnings(&inventory);
        inventory.warnings.extend(warnings);
        Ok(inventory)
    }

    /// As written, else the first VIP, else the first control-plane node.
    fn endpoint(&mut self, source: &Location) -> Result<Located<Endpoint>> {
        let mut nodes = self.nodes.iter();
        let Some(first) = nodes.find(|node| node.has(Role::ControlPlane)) else {
            let at = self.nodes.first().map_or(source, |node| &node.at);
            let error = at.error("no node has the control-plane role");
            return Err(match self.nodes.is_empty() {
                true => error.help(format!("list the nodes, or {ADD_NODE_LIST}")),
                false => error,
            });
        };
        let port = self.cluster.api_port();
        if let Some(text) = &self.cluster.endpoint {
            let endpoint = Endpoint::parse(&text.value, port);
            return Ok(text.with(endpoint.map_err(|error| text.error(error))?));
        }
        if let Some(vip) = self.cluster.vips.first() {
            return Ok(vip.with(Endpoint::of_ip(vip.value, port)));
        }
        if nodes.any(|node| node.has(Role::ControlPlane)) {
            let name = &first.name;
            let (clients, severity) = match self.cluster.local_balancer {
                Some(_) => ("every user", Severity::Note),
                None => ("every client", Severity::Warning),
            };
            let problem =
                format!("is not set and there is no VIP, so {clients} connects only to {name}");
            let mut finding = Finding::new(&ENDPOINT_SINGLE, "cluster.endpoint", problem);
            if severity == Severity::Note {
                finding.symptom = Some("kubectl loses the API when that one node is down".into());
            }
            finding.severity = severity;
            self.warnings.push(finding.at(first.at.clone()));
        }
        Ok(Located::by_default(first.endpoint(port)))
    }

    fn check_conflicts(&self) -> Result<()> {
        let cluster = &self.cluster;
        if let (Some(client), Some(_)) = (cluster.etcd_clients.first(), &self.etcd.external) {
            return Err(client.error(
                "etcdClients needs an etcd whose CA is in this store, and etcd.external is set",
            ));
        }
        if let (Some(kubeadm), Some(csr_signer)) = (&cluster.kubeadm, &cluster.csr_signer)
            && kubeadm.value
            && !csr_signer.value
        {
            return Err(csr_signer
                .error("csrSigner: false keeps the cluster CA's key off the nodes, and kubeadm: true puts it there")
                .help("remove one of the two"));
        }
        Ok(())
    }
}

impl ClusterDraft {
    fn with_defaults(mut self, endpoint: Located<Endpoint>) -> Result<Cluster> {
        if self.service_cidrs.is_empty() {
            self.service_cidrs = vec![Located::by_default(parse_cidr(DEFAULT_SERVICE_CIDR)?)];
        }
        let default_name = Located::by_default("kubernetes".to_owned());
        let default_domain = Located::by_default(DEFAULT_DNS_DOMAIN.parse()?);
        Ok(Cluster {
            api_port: self.api_port(),
            name: self.name.unwrap_or(default_name),
            endpoint,
            local_balancer: value(&self.local_balancer),
            vips: distinct(self.vips)?,
            service_cidrs: distinct(self.service_cidrs)?,
            dns_domain: self.dns_domain.unwrap_or(default_domain),
            extra_sans: distinct(self.extra_sans)?,
            key_type: value(&self.key_type),
            validity: value(&self.validity).unwrap_or(Lifetime::days(365)),
            install_dir: value(&self.install_dir).unwrap_or_else(NodePath::kubernetes),
            etcd_clients: self.etcd_clients.iter().map(|name| name.value).collect(),
            csr_signer: self.csr_signer,
            kubeadm: self.kubeadm,
            super_admin: value(&self.super_admin).unwrap_or(true),
        })
    }
}

impl EtcdDraft {
    fn with_defaults(self) -> Result<Etcd> {
        let client_port = self.client_port();
        let peer_port = value(&self.peer_port).unwrap_or(2380);
        if client_port == peer_port
            && let Some(port) = self.peer_port.or(self.client_port)
        {
            return Err(port.error("etcd.clientPort and etcd.peerPort are the same"));
        }
        Ok(Etcd {
            extra_sans: distinct(self.extra_sans)?,
            client_port,
            peer_port,
            owner: value(&self.owner).unwrap_or_else(|| "root".to_owned()),
            external: value(&self.external),
        })
    }
}

fn check_service_cidrs(networks: &[Located<IpNet>]) -> Result<()> {
    let mut by_family = HashMap::new();
    for network in networks {
        let cidr = network.value;
        if let Some(first) = by_family.insert(cidr.addr().is_ipv4(), cidr) {
            let cause = format!("service CIDRs {first} and {cidr} are in the same IP family");
            let help = "the API server takes one, or one IPv4 and one IPv6";
            return Err(network.error(cause).help(help));
        }
        if service_ip(cidr).is_none() {
            return Err(network.error(format!("service CIDR {cidr} has no room for a service IP")));
        }
    }
    Ok(())
}

fn check_node(node: &Node, inventory: &Inventory) -> Result<()> {
    let runs_kubelet = node.has(Role::ControlPlane) || node.has(Role::Worker);
    let fault = if node.roles.is_empty() {
        "has no role"
    } else if node.ips.is_empty() && (node.has(Role::ControlPlane) || node.has(Role::Etcd)) {
        let fault = "has no IP address, which an API server and an etcd member need";
        let error = node.at.error(format!("node {} {fault}", node.name));
        return Err(error.help(format!("set its address, or {ADD_NODE_LIST}")));
    } else if runs_kubelet && node.name.as_str().contains('_') {
        "has '_' in its name, which Kubernetes refuses in a Node"
    } else if node.has(Role::Etcd) && inventory.etcd.external.is_some() {
        "has the etcd role, but etcd.external is set"
    } else if node.etcd_state == EtcdState::Existing && !node.has(Role::Etcd) {
        "has an etcdState, but not the etcd role"
    } else if node.ips.iter().any(|ip| ip.value.is_unspecified()) {
        "has the unspecified address, which no client can connect to"
    } else {
        return Ok(());
    };
    Err(Error::new(format!("node {} {fault}", node.name)).at(&node.at))
}

fn check_unique(inventory: &Inventory) -> Result<()> {
    if let Some(extra) = inventory.nodes.get(MAX_NODES) {
        return Err(Error::over_limit(MAX_NODES, "nodes").at(&extra.at));
    }
    let mut owners = HashMap::with_capacity(2 * inventory.nodes.len());
    for (index, node) in inventory.nodes.iter().enumerate() {
        for (san, at) in node_sans(node).filter(|(san, _)| !is_shared(san)) {
            let (owner, first) = *owners.entry(san.clone()).or_insert((index, at));
            let other = &inventory.nodes[owner];
            // Control-plane nodes may share a name, as they share the endpoint.
            let may_share = |node: &Node| {
                matches!(san, San::Dns(_))
                    && node.has(Role::ControlPlane)
                    && *node.name.san() != san
            };
            if owner != index && !(may_share(node) && may_share(other)) {
                let (name, other) = (&node.name, &other.name);
                return Err(at.error(match name == other {
                    true => format!("node {name} is already listed at {first}"),
                    false => format!("{san} belongs to both {name} and {other} ({first})"),
                }));
            }
        }
    }
    let mut users = HashMap::new();
    for User { name, at, .. } in &inventory.users {
        // Their folders would be one on a file system that ignores case.
        if let Some(first) = users.insert(name.as_str().to_lowercase(), at) {
            return Err(at.error(format!("user {name} is already listed at {first}")));
        }
    }
    Ok(())
}

fn is_shared(san: &San) -> bool {
    matches!(san, San::Dns(name) if name.is_wildcard() || name.as_str() == "localhost")
}

fn usability_warnings(inventory: &Inventory) -> Vec<Finding> {
    let mut warnings = Vec::new();
    if inventory.etcd.external.is_none() && inventory.with_role(Role::Etcd).next().is_none() {
        let problem =
            "is on no node and etcd.external is not set, so the API server connects to 127.0.0.1";
        let warning = Finding::new(&ETCD_ABSENT, "the etcd role", problem);
        warnings.push(warning.at(inventory.source.clone()));
    }
    let services = inventory.cluster.service_cidrs.first();
    for node in &inventory.nodes {
        let warning = match (node.ips.first(), services.map(|network| network.value)) {
            (None, _) => {
                let problem = "has no IP SAN, because the node has no IP address";
                let fix = "Give the node an address: ips in nodes.yaml, ip in Kubespray, internal_address in RKE, or privateAddress in k0sctl.";
                Finding::new(&NODE_NO_ADDRESS, "the kubelet's certificate", problem).fix(fix)
            }
            (Some(ip), Some(cidr))
                if node.has(Role::ControlPlane) && ip.value.is_ipv4() != cidr.addr().is_ipv4() =>
            {
                let problem =
                    format!("is not in the same IP family as the first service CIDR, {cidr}");
                Finding::new(&ADDRESS_FAMILY, "the first address", problem)
            }
            _ => continue,
        };
        warnings.push(warning.on(&node.name).at(node.at.clone()));
    }
    warnings
}
