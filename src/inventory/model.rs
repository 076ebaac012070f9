//! A validated inventory, with its defaults filled in.

use std::net::IpAddr;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lists::remove_repeats;
use super::workload::service_names;
use super::{ExternalEtcd, Workload, values};
use crate::address::{DnsName, Endpoint, San, service_ip};
use crate::error::Result;
use crate::finding::Finding;
use crate::identity::KeyType;
use crate::lifetime::Lifetime;
use crate::location::{Located, Location};
use crate::macros::keyword_enum;
use crate::paths::NodePath;
use crate::principal::{NodeName, Role, UserName};
use crate::ssh::{Destination, Login};

/// Has at least one control-plane node, and no name or address twice.
#[derive(Debug, Clone)]
pub struct Inventory {
    pub source: Location,
    pub cluster: Cluster,
    pub etcd: Etcd,
    pub ssh: Ssh,
    pub nodes: Vec<Node>,
    pub users: Vec<User>,
    pub workloads: Vec<Workload>,
    /// What was assumed in reading it, and what looks wrong.
    pub warnings: Vec<Finding>,
}

#[derive(Debug, Clone)]
pub struct Cluster {
    pub name: Located<String>,
    /// Where clients connect: as written, else the first VIP, else the first control-plane node.
    pub endpoint: Located<Endpoint>,
    /// The proxy on loopback through which each worker reaches the API servers.
    pub local_balancer: Option<Endpoint>,
    pub vips: Vec<Located<IpAddr>>,
    /// One or two masked networks, each with room for a service IP.
    pub service_cidrs: Vec<Located<IpNet>>,
    pub dns_domain: Located<DnsName>,
    pub extra_sans: Vec<Located<San>>,
    pub api_port: u16,
    /// If unset, the store decides: the type that `init` was given.
    pub key_type: Option<KeyType>,
    pub validity: Lifetime,
    pub install_dir: NodePath,
    pub etcd_clients: Vec<EtcdClient>,
    /// If unset, the store decides: true if it adopted a cluster that signs CSRs.
    pub csr_signer: Option<Located<bool>>,
    /// If unset, the store decides: true if it adopted a cluster that kubeadm made.
    pub kubeadm: Option<Located<bool>>,
    pub super_admin: bool,
}

#[derive(Debug, Clone)]
pub struct Etcd {
    pub extra_sans: Vec<Located<San>>,
    pub client_port: u16,
    pub peer_port: u16,
    /// The account that etcd runs as.
    pub owner: String,
    pub external: Option<ExternalEtcd>,
}

/// What is unset comes from the operator's SSH configuration.
#[derive(Debug, Clone)]
pub struct Ssh {
    pub user: Option<String>,
    pub port: Option<u16>,
    pub sudo: Option<bool>,
}

// The next two types are also read from `nodes.yaml`. The comments on their fields appear in the
// JSON Schema and in kpki-inventory(5).

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("required" = ["name", "roles"]))]
pub struct Node {
    /// The Node's name in Kubernetes, the member's name in etcd, and its folder in the store.
    /// Read in lower case.
    pub name: NodeName,
    #[serde(rename = "@name", skip_serializing)]
    #[schemars(skip)]
    pub at: Location,
    /// Any of control-plane (also master, controller), etcd and worker (also minion, node).
    #[serde(default)]
    pub roles: Vec<Role>,
    /// Its addresses; the first is the one that it advertises. Only a plain worker may have none.
    #[serde(default, deserialize_with = "values::ips")]
    pub ips: Vec<Located<IpAddr>>,
    /// Its other names.
    #[serde(default)]
    pub hostnames: Vec<Located<San>>,
    /// existing for a member that joins a running etcd. Default: new.
    #[serde(default, skip_serializing_if = "is_default")]
    pub etcd_state: EtcdState,
    /// external if its keys are made on the node; see kpki-sign(1). Default: store.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keys: KeyPlace,
    /// Where to log in: [USER@]HOST[:PORT], in which HOST may be an alias from your SSH
    /// configuration. Default: its first address, else its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ssh: Option<Located<Destination>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct User {
    /// The user name that RBAC sees. It keeps its case.
    pub name: UserName,
    #[serde(rename = "@name", skip_serializing)]
    #[schemars(skip)]
    pub at: Location,
    /// The groups that RBAC sees.
    #[serde(default, deserialize_with = "values::groups")]
    #[schemars(with = "Vec<UserName>")]
    pub groups: Vec<String>,
    /// Default: cluster.validity.
    pub validity: Option<Lifetime>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

keyword_enum! {
    /// A network plugin that talks to etcd itself.
    pub enum EtcdClient as "etcd client" {
        Calico = "calico",
        Flannel = "flannel",
    }
}

keyword_enum! {
    /// Whether an etcd member starts a new cluster or joins a running one.
    #[derive(Default)]
    pub enum EtcdState as "etcd state" {
        #[default]
        New = "new",
        Existing = "existing",
    }
}

keyword_enum! {
    /// Where a node's private keys are made.
    #[derive(Default)]
    pub enum KeyPlace as "key location" {
        #[default]
        Store = "store",
        External = "external",
    }
}

impl Inventory {
    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(move |node| node.has(role))
    }

    pub fn login(&self, node: &Node) -> Login {
        let own = node.ssh.as_ref().map(|own| &own.value);
        let address = || node.endpoint(0).host.to_string();
        let destination = Destination {
            user: own
                .and_then(|own| own.user.clone())
                .or(self.ssh.user.clone()),
            host: own.map_or_else(address, |own| own.host.clone()),
            port: own.and_then(|own| own.port).or(self.ssh.port),
        };
        let sudo = self.ssh.sudo;
        Login { destination, sudo }
    }
}

impl Cluster {
    /// The names of the `kubernetes` Service, the one with the DNS domain last.
    pub fn kubernetes_names(&self) -> Result<Vec<San>> {
        service_names("kubernetes", "default", self.dns_domain.value.as_str())
    }

    pub fn service_ips(&self) -> impl Iterator<Item = Located<IpAddr>> {
        let networks = self.service_cidrs.iter();
        networks.filter_map(|network| Some(network.with(service_ip(network.value)?)))
    }
}

impl Node {
    pub fn new(name: NodeName, at: Location, roles: Vec<Role>) -> Self {
        Self {
            name,
            at,
            roles,
            ips: Vec::new(),
            hostnames: Vec::new(),
            etcd_state: EtcdState::default(),
            keys: KeyPlace::default(),
            ssh: None,
        }
    }

    /// Leaves the roles sorted, and each once.
    pub fn add_roles(&mut self, roles: impl IntoIterator<Item = Role>) {
        self.roles.extend(roles);
        self.roles.sort();
        self.roles.dedup();
    }

    /// Leaves each address and name once, and no host name that only repeats the node's own.
    pub(super) fn remove_repeated_sans(&mut self) {
        self.hostnames.retain(|san| san.value != *self.name.san());
        remove_repeats(&mut self.ips);
        remove_repeats(&mut self.hostnames);
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    /// Where others reach it on `port`: its first IP, else its name.
    pub fn endpoint(&self, port: u16) -> Endpoint {
        let ip = self.ips.first().map(|ip| San::Ip(ip.value));
        let host = ip.unwrap_or_else(|| self.name.san().clone());
        Endpoint { host, port }
    }
}
