//! What kubeasz's groups and variables mean (its example/ folder, and the role kube-master).

use std::net::Ipv4Addr;
use std::path::Path;

use super::groups::{Host, Hosts};
use super::roles;
use super::template::Scope;
use crate::address::{Endpoint, San, parse_cidr, parse_ip, parse_port};
use crate::error::Result;
use crate::finding::Finding;
use crate::finding::inventory::VALUE_GUESSED;
use crate::formats::fields::Field;
use crate::formats::text::Text;
use crate::formats::yaml;
use crate::inventory::draft::DEFAULT_API_PORT;
use crate::inventory::foreign_values::{list, split_sans};
use crate::inventory::lists::remove_repeats;
use crate::inventory::values::parse_domain;
use crate::inventory::{Draft, Node};
use crate::location::{Located, Location};
use crate::principal::{NodeName, Role};

const EXAMPLE_SERVICE_CIDR: &str = "10.68.0.0/16";
const CERT_HOSTS: &str = "MASTER_CERT_HOSTS";
const NODE_NAME: &str = "k8s_nodename";

pub fn draft(hosts: &Hosts, file: &Location, folder: Option<&Path>) -> Result<Draft> {
    let mut draft = Draft::of_cluster();
    let mut lacks_cluster = true;
    for host in hosts.iter() {
        let (scope, roles) = (Scope { hosts, host }, roles::of(hosts, host));
        if roles.contains(&Role::ControlPlane) && std::mem::take(&mut lacks_cluster) {
            cluster(&scope, file, &mut draft)?;
            cert_hosts(&scope, file, folder, &mut draft)?;
        }
        if hosts.is_in(host, "ex_lb") {
            external_balancer(&scope, &mut draft)?;
        }
        if !roles.is_empty() {
            draft.nodes.push(node(&scope, roles)?);
        }
        hosts.check_steps(host)?;
    }
    remove_repeats(&mut draft.cluster.vips);
    Ok(draft)
}

fn cluster(scope: &Scope<'_>, file: &Location, draft: &mut Draft) -> Result<()> {
    let cluster = &mut draft.cluster;
    cluster.service_cidrs = scope.exact("SERVICE_CIDR", parse_cidr)?;
    if cluster.service_cidrs.is_empty() {
        let problem = format!("is not set, so kubeasz's {EXAMPLE_SERVICE_CIDR} is assumed");
        (draft.warnings)
            .push(Finding::new(&VALUE_GUESSED, "SERVICE_CIDR", problem).at(file.clone()));
        cluster.service_cidrs = vec![Located::by_default(parse_cidr(EXAMPLE_SERVICE_CIDR)?)];
    }
    cluster.dns_domain = scope.exact("CLUSTER_DNS_DOMAIN", parse_domain)?.pop();
    let port = scope.exact("SECURE_PORT", parse_port)?.pop();
    cluster.api_port = port.filter(|port| port.value != DEFAULT_API_PORT);
    // Its kube-lb.
    let balancer = Endpoint::of_ip(Ipv4Addr::LOCALHOST.into(), cluster.api_port());
    cluster.local_balancer = Some(Located::by_default(balancer));
    Ok(())
}

/// kubeasz passes the `config.yml` beside the inventory as extra variables.
fn cert_hosts(
    scope: &Scope<'_>,
    file: &Location,
    folder: Option<&Path>,
    draft: &mut Draft,
) -> Result<()> {
    let path = folder.map(|folder| folder.join("config.yml"));
    if let Some(path) = path.filter(|path| path.is_file()) {
        let at = Location::file(&path);
        for document in
            yaml::parse(&Text::read(&path)?.content).map_err(|error| error.in_file(&at))?
        {
            let config = Field::new(&document, "config.yml", &at);
            (draft.cluster.extra_sans).extend(list(config, &[CERT_HOSTS], str::parse)?);
        }
    } else if scope.is_set(CERT_HOSTS) {
        draft.cluster.extra_sans = scope.exact(CERT_HOSTS, str::parse)?;
    } else {
        let problem = "is in kubeasz's config.yml, which is not beside the inventory, so it is assumed to be empty";
        (draft.warnings).push(Finding::new(&VALUE_GUESSED, CERT_HOSTS, problem).at(file.clone()));
    }
    Ok(())
}

fn external_balancer(scope: &Scope<'_>, draft: &mut Draft) -> Result<()> {
    let vips = scope.exact("EX_APISERVER_VIP", parse_ip)?;
    let port = scope.exact("EX_APISERVER_PORT", parse_port)?.pop();
    if let (None, Some(vip), Some(port)) = (&draft.cluster.endpoint, vips.first(), port) {
        draft.cluster.endpoint = Some(vip.with(Endpoint::of_ip(vip.value, port.value).to_string()));
    }
    draft.cluster.vips.extend(vips);
    Ok(())
}

/// A host is listed by its address. Releases without `k8s_nodename` used that as the node's name.
fn node(scope: &Scope<'_>, roles: Vec<Role>) -> Result<Node> {
    let Host {
        name: address, at, ..
    } = scope.host;
    let own = scope
        .exact(NODE_NAME, |text| Ok(text.replace('_', "-")))?
        .pop();
    let name = match own {
        Some(name) => name.value,
        None if scope.is_set(NODE_NAME) => format!("k8s-{}", address.replace('.', "-")),
        None => address.clone(),
    };
    let name: NodeName = name.parse().map_err(|error| at.error(error))?;
    let mut node = Node::new(name, at.clone(), roles);
    let address: San = address.parse().map_err(|error| at.error(error))?;
    split_sans(
        [Located::new(address, at.clone())],
        &mut node.ips,
        &mut node.hostnames,
    );
    node.remove_repeated_sans();
    Ok(node)
}
