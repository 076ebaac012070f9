//! RKE's `cluster.yml`. The defaults are those of `setClusterDefaults` in RKE's cluster/defaults.go.

use std::net::Ipv4Addr;

use super::draft::DEFAULT_API_PORT;
use super::foreign_values::{comma_separated, items, list, optional, set, split_sans};
use super::values::{Setting, parse_cluster_name, parse_domain};
use super::{Draft, Edition, EtcdUrl, ExternalEtcd, Node, extra_args};
use crate::address::{Endpoint, San, parse_cidr};
use crate::error::{Error, Result};
use crate::formats::fields::Field;
use crate::formats::yaml::Yaml;
use crate::location::{Located, Location};
use crate::principal::Role;

const DEFAULT_SERVICE_CIDR: &str = "10.43.0.0/16";
const ROLES: [&str; 3] = ["controlplane", "etcd", "worker"];

/// A node has an `address`, and none of the keys by which other formats name a node.
pub fn is_config(document: &Yaml, file: &Location) -> bool {
    let nodes = || items(Field::new(document, "", file), &["nodes"]);
    let has = |key| nodes().any(|node| node.child(key).is_some());
    has("address") && !["name", "roles", "ips", "hostname"].into_iter().any(has)
}

pub fn read(document: &Yaml, file: &Location) -> Result<Draft> {
    let config = Field::new(document, "RKE's cluster.yml", file);
    let mut draft = Draft::of_cluster();
    let cluster = &mut draft.cluster;
    let name = optional(config, &["cluster_name"], parse_cluster_name)?;
    cluster.name = name.or_else(|| Some(Located::by_default("local".to_owned())));
    let range = set(
        config,
        &["services", "kube-api", "service_cluster_ip_range"],
    );
    cluster.service_cidrs = match range {
        Some(_) => comma_separated(range, parse_cidr)?,
        None => vec![Located::by_default(parse_cidr(DEFAULT_SERVICE_CIDR)?)],
    };
    let domain = ["services", "kubelet", "cluster_domain"];
    cluster.dns_domain = optional(config, &domain, parse_domain)?;
    cluster.extra_sans = list(config, &["authentication", "sans"], str::parse)?;
    // Every component dials this (`ToCertObject` in pki/util.go). Off the control plane it is nginx-proxy.
    let balancer = Endpoint::of_ip(Ipv4Addr::LOCALHOST.into(), DEFAULT_API_PORT);
    cluster.local_balancer = Some(Located::by_default(balancer));
    let arguments = set(config, &["services", "kube-api", "extra_args"]);
    extra_args::of_api_server(arguments, Edition::LATEST, &mut draft)?;
    draft.etcd.external = external_etcd(config)?;
    draft.etcd.complete_external()?;
    draft.nodes = items(config, &["nodes"]).map(node).collect::<Result<_>>()?;
    Ok(draft)
}

fn node(item: Field<'_>) -> Result<Node> {
    let address = set(item, &["address"]).ok_or_else(|| item.error("a node has no address"))?;
    let name = set(item, &["hostname_override"]).unwrap_or(address);
    let mut node = Node::new(name.parse()?, name.at(), Vec::new());
    node.add_roles(list(item, &["role"], role)?.iter().map(|role| role.value));
    // RKE runs a kubelet on an etcd member too.
    node.add_roles((node.roles == [Role::Etcd]).then_some(Role::Worker));
    let internal = optional(item, &["internal_address"], str::parse::<San>)?;
    let addresses = internal.into_iter().chain([address.located(str::parse)?]);
    split_sans(addresses, &mut node.ips, &mut node.hostnames);
    node.remove_repeated_sans();
    Ok(node)
}

fn role(text: &str) -> Result<Role> {
    let is_it = |known: &&str| known.eq_ignore_ascii_case(text.trim());
    let known = ROLES.into_iter().find(is_it);
    (known.ok_or_else(|| Error::unknown("RKE role", text, ROLES))?).parse()
}

/// The file holds the certificates and the key themselves, which RKE writes to fixed paths
/// (`BuildKubeAPIProcess` in cluster/plan.go).
fn external_etcd(config: Field<'_>) -> Result<Setting<ExternalEtcd>> {
    let Some(etcd) = set(config, &["services", "etcd"]) else {
        return Ok(None);
    };
    let urls = list(etcd, &["external_urls"], str::parse::<EtcdUrl>)?;
    let path = |key, name| {
        let path = set(etcd, &[key]).map(|_| format!("/etc/kubernetes/ssl/{name}.pem").parse());
        path.transpose()
    };
    let external = ExternalEtcd {
        endpoints: urls.iter().map(|url| url.value.clone()).collect(),
        ca_file: path("ca_cert", "kube-etcd-client-ca")?,
        cert_file: path("cert", "kube-etcd-client")?,
        key_file: path("key", "kube-etcd-client-key")?,
    };
    Ok(urls.first().map(|first| first.with(external)))
}
