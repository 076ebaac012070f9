//! What one or more sources say, before defaults and checks.
//!
//! The fields are the keys of `nodes.yaml`. Their comments appear in the JSON Schema and in
//! kpki-inventory(5).

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::net::IpAddr;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::gaps::Gaps;
use super::lists::join;
use super::values::{self, Setting};
use super::{EtcdClient, ExternalEtcd, Node, User, Workload};
use crate::address::{DnsName, Endpoint, San};
use crate::error::Result;
use crate::finding::Finding;
use crate::formats::own_yaml;
use crate::identity::KeyType;
use crate::lifetime::Lifetime;
use crate::location::{Located, Location};
use crate::paths::NodePath;
use crate::principal::NodeName;

pub const DEFAULT_API_PORT: u16 = 6443;
pub const DEFAULT_SERVICE_CIDR: &str = "10.96.0.0/12";
pub const DEFAULT_DNS_DOMAIN: &str = "cluster.local";
pub const DEFAULT_ETCD_CLIENT_PORT: u16 = 2379;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "kpki inventory", extend("required" = ["nodes"], "patternProperties" = {"^x-": {}}))]
pub struct Draft {
    /// Settings for the whole cluster.
    pub cluster: ClusterDraft,
    /// Settings for etcd.
    pub etcd: EtcdDraft,
    /// How kpki logs in to the nodes. What is unset comes from your SSH configuration.
    pub ssh: SshDraft,
    /// The machines. At least one is on the control plane.
    pub nodes: Vec<Node>,
    /// People and programs that get a kubeconfig under users/.
    pub users: Vec<User>,
    /// Certificates that belong to no node, such as a webhook's. Each goes into a Secret.
    pub workloads: Vec<Workload>,
    #[serde(skip)]
    pub warnings: Vec<Finding>,
    #[serde(skip)]
    pub(super) gaps: Gaps,
    /// Whether it was read from the example file, as `init` wrote it.
    #[serde(skip)]
    pub is_starter: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterDraft {
    /// The cluster's name in kubeconfigs. A store belongs to the first name issued from it.
    /// Default: kubernetes.
    #[serde(deserialize_with = "values::cluster_name")]
    #[schemars(with = "Option<DnsName>")]
    pub name: Setting<String>,
    /// Where clients connect: a host, host:port or https URL. Without a port, apiPort is used.
    /// Default: the first VIP, else the first control-plane node.
    #[serde(deserialize_with = "values::endpoint")]
    pub endpoint: Setting<String>,
    /// A proxy to the API servers that runs on every worker, such as localhost:6443. Kubelets and
    /// kube-proxy connect to it, and on the control plane to 127.0.0.1. Default: none.
    #[serde(deserialize_with = "values::local_balancer")]
    #[schemars(with = "Option<String>")]
    pub local_balancer: Setting<Endpoint>,
    /// Every load-balancer address, internal and floating.
    #[serde(deserialize_with = "values::ips")]
    pub vips: Vec<Located<IpAddr>>,
    /// The Service network; two for dual stack. Default: 10.96.0.0/12.
    #[serde(rename = "serviceCIDRs", deserialize_with = "values::cidrs")]
    #[schemars(with = "Vec<String>")]
    pub service_cidrs: Vec<Located<IpNet>>,
    /// The cluster's DNS domain. Default: cluster.local.
    #[serde(deserialize_with = "values::domain")]
    pub dns_domain: Setting<DnsName>,
    /// More names and addresses for every API server.
    #[serde(rename = "extraSANs")]
    pub extra_sans: Vec<Located<San>>,
    /// The port on which each API server listens. Default: 6443.
    #[serde(deserialize_with = "values::port")]
    #[schemars(range(min = 1))]
    pub api_port: Setting<u16>,
    /// The type of leaf keys: ecdsa-p256, ecdsa-p384, rsa-2048, rsa-3072 or rsa-4096.
    /// Default: the type that init was given, else ecdsa-p256.
    pub key_type: Setting<KeyType>,
    /// How long a leaf certificate is valid: a number and y, w, d, h, m or s. Default: 365d.
    pub validity: Setting<Lifetime>,
    /// Where a node's folder is installed. Every path that kpki writes into a file starts with it.
    /// Default: /etc/kubernetes.
    pub install_dir: Setting<NodePath>,
    /// Network plugins that talk to etcd themselves: calico, flannel.
    pub etcd_clients: Vec<Located<EtcdClient>>,
    /// Whether control-plane nodes get the cluster CA's key, which kubeadm join and kubelet
    /// self-renewal need. Default: false, or true with kubeadm and in a store that adopted a
    /// cluster that signs CSRs.
    pub csr_signer: Setting<bool>,
    /// Whether kubeadm goes on managing the cluster. Control-plane nodes then keep the keys of all
    /// three CAs, and runbooks keep kubeadm's ConfigMaps in step. Default: false, or true in a
    /// store that adopted a kubeadm cluster, unless csrSigner is false.
    pub kubeadm: Setting<bool>,
    /// With false, the system:masters kubeconfig is users/super-admin/kubeconfig and on no node.
    /// Default: true.
    pub super_admin: Setting<bool>,
}

impl ClusterDraft {
    pub(super) fn api_port(&self) -> u16 {
        value(&self.api_port).unwrap_or(DEFAULT_API_PORT)
    }

    pub(super) fn dns_domain(&self) -> &str {
        let written = self.dns_domain.as_ref();
        written.map_or(DEFAULT_DNS_DOMAIN, |domain| domain.value.as_str())
    }

    fn merge(&mut self, new: Self) -> Result<()> {
        agree("cluster.name", &mut self.name, new.name)?;
        agree("cluster.apiPort", &mut self.api_port, new.api_port)?;
        // One source may write the port that another leaves out.
        let port = self.api_port();
        let with_port = |text: &Setting<String>| Endpoint::parse(&text.as_ref()?.value, port).ok();
        if with_port(&self.endpoint) != with_port(&new.endpoint) {
            agree("cluster.endpoint", &mut self.endpoint, new.endpoint)?;
        }
        let balancer = &mut self.local_balancer;
        agree("cluster.localBalancer", balancer, new.local_balancer)?;
        join(&mut self.vips, new.vips);
        join(&mut self.service_cidrs, new.service_cidrs);
        agree("cluster.dnsDomain", &mut self.dns_domain, new.dns_domain)?;
        join(&mut self.extra_sans, new.extra_sans);
        agree("cluster.keyType", &mut self.key_type, new.key_type)?;
        agree("cluster.validity", &mut self.validity, new.validity)?;
        agree("cluster.installDir", &mut self.install_dir, new.install_dir)?;
        join(&mut self.etcd_clients, new.etcd_clients);
        agree("cluster.csrSigner", &mut self.csr_signer, new.csr_signer)?;
        agree("cluster.kubeadm", &mut self.kubeadm, new.kubeadm)?;
        agree("cluster.superAdmin", &mut self.super_admin, new.super_admin)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct EtcdDraft {
    /// More names and addresses for every member's server and peer certificates.
    #[serde(rename = "extraSANs")]
    pub extra_sans: Vec<Located<San>>,
    /// Default: 2379.
    #[serde(deserialize_with = "values::port")]
    #[schemars(range(min = 1))]
    pub client_port: Setting<u16>,
    /// Default: 2380.
    #[serde(deserialize_with = "values::port")]
    #[schemars(range(min = 1))]
    pub peer_port: Setting<u16>,
    /// The account that etcd runs as; export gives it etcd's keys. Default: root.
    #[serde(deserialize_with = "values::account")]
    pub owner: Setting<String>,
    /// An etcd with a PKI of its own. No node then has the etcd role.
    pub external: Setting<ExternalEtcd>,
}

impl EtcdDraft {
    pub(super) fn client_port(&self) -> u16 {
        value(&self.client_port).unwrap_or(DEFAULT_ETCD_CLIENT_PORT)
    }

    /// Gives `clientPort` to each external endpoint that has no port.
    pub(super) fn complete_external(&mut self) -> Result<()> {
        let port = self.client_port();
        if let Some(etcd) = &mut self.external {
            let completed = etcd.value.complete(port);
            completed.map_err(|fault| etcd.error(format!("external: {fault}")))?;
        }
        Ok(())
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        join(&mut self.extra_sans, other.extra_sans);
        agree("etcd.clientPort", &mut self.client_port, other.client_port)?;
        agree("etcd.peerPort", &mut self.peer_port, other.peer_port)?;
        agree("etcd.owner", &mut self.owner, other.owner)?;
        agree("etcd.external", &mut self.external, other.external)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SshDraft {
    /// The account to log in to.
    #[serde(deserialize_with = "values::ssh_user")]
    pub user: Setting<String>,
    /// The port on which sshd listens.
    #[serde(deserialize_with = "values::port")]
    #[schemars(range(min = 1))]
    pub port: Setting<u16>,
    /// Whether commands run under sudo, which must not ask for a password. Default: true, unless
    /// the account is root.
    pub sudo: Setting<bool>,
}

impl SshDraft {
    fn merge(&mut self, other: Self) -> Result<()> {
        agree("ssh.user", &mut self.user, other.user)?;
        agree("ssh.port", &mut self.port, other.port)?;
        agree("ssh.sudo", &mut self.sudo, other.sudo)
    }
}

impl Draft {
    /// For a source that describes the whole cluster, so that what it leaves unset is the default.
    pub fn of_cluster() -> Self {
        let mut draft = Self::default();
        draft.gaps.cluster_described = true;
        draft
    }

    /// Lists are joined and nodes of one name become one. Two values for one setting are refused.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        self.cluster.merge(other.cluster)?;
        self.etcd.merge(other.etcd)?;
        self.ssh.merge(other.ssh)?;
        self.merge_nodes(other.nodes)?;
        self.merge_users(other.users);
        self.merge_workloads(other.workloads);
        self.warnings.extend(other.warnings);
        self.gaps.merge(other.gaps);
        Ok(())
    }

    fn merge_nodes(&mut self, nodes: Vec<Node>) -> Result<()> {
        let names = self.nodes.iter().map(|node| node.name.clone());
        // Taken out once used, so that a name given twice in one source is still refused.
        let mut known: HashMap<NodeName, usize> = names.zip(0..).collect();
        for node in nodes {
            let Some(index) = known.remove(&node.name) else {
                self.nodes.push(node);
                continue;
            };
            let ours = &mut self.nodes[index];
            ours.add_roles(node.roles);
            join(&mut ours.ips, node.ips);
            join(&mut ours.hostnames, node.hostnames);
            ours.etcd_state = ours.etcd_state.max(node.etcd_state);
            ours.keys = ours.keys.max(node.keys);
            agree("ssh", &mut ours.ssh, node.ssh)?;
        }
        Ok(())
    }

    fn merge_users(&mut self, mut users: Vec<User>) {
        let identity = |user: &User| (user.name.clone(), user.groups.clone(), user.validity);
        let mut known: HashSet<_> = self.users.iter().map(identity).collect();
        users.retain(|user| known.insert(identity(user)));
        self.users.extend(users);
    }

    /// Two that differ and have one name are both kept, and refused later.
    fn merge_workloads(&mut self, mut workloads: Vec<Workload>) {
        let known = HashSet::<_>::from_iter(self.workloads.iter().map(own_yaml::write));
        workloads.retain(|workload| !known.contains(&own_yaml::write(workload)));
        self.workloads.extend(workloads);
    }
}

fn agree<T: PartialEq + Display>(key: &str, ours: &mut Setting<T>, new: Setting<T>) -> Result<()> {
    if let (Some(first), Some(second)) = (&ours, &new)
        && first.value != second.value
    {
        let place = first.at.as_ref().map(Location::to_string);
        let place = place.as_deref().unwrap_or("an earlier file");
        let (here, there) = (&second.value, &first.value);
        let cause = format!("{key} is {here} here, and {there} in {place}");
        return Err(second.error(cause).help("make the sources agree"));
    }
    *ours = ours.take().or(new);
    Ok(())
}

pub(super) fn value<T: Clone>(setting: &Setting<T>) -> Option<T> {
    setting.as_ref().map(|setting| setting.value.clone())
}
