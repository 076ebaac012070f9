//! `k0sctl.yaml`: its hosts (k0sctl's pkg/apis/k0sctl.k0sproject.io/v1beta1), and the k0s
//! configuration in or after it (k0s's pkg/apis/k0s/v1beta1), whose network defaults are kpki's.

use std::net::IpAddr;

use super::draft::DEFAULT_SERVICE_CIDR;
use super::foreign_values::{external_etcd_in, is_true, items, list, optional, set, split_sans};
use super::gaps::Unnamed;
use super::lists::remove_repeats;
use super::values::{parse_cluster_name, parse_domain, parse_endpoint};
use super::{Draft, Edition, Node, extra_args};
use crate::address::{Endpoint, San, Url, parse_cidr, parse_ip, parse_port};
use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::finding::inventory::VALUE_GUESSED;
use crate::formats::fields::Field;
use crate::formats::yaml::Yaml;
use crate::location::{Located, Location};
use crate::principal::{NodeName, Role};

const DEFAULT_BALANCER_PORT: u16 = 7443;
const ROLES: [&str; 4] = ["controller", "controller+worker", "single", "worker"];

fn in_group<'a>(documents: &'a [Yaml], group: &str, file: &'a Location) -> Option<Field<'a>> {
    let mut fields = documents
        .iter()
        .map(|one| Field::new(one, "k0sctl.yaml", file));
    fields
        .find(|one| set(*one, &["apiVersion"]).is_some_and(|it| it.is(&format!("{group}/v1beta1"))))
}

/// `None` if no document is k0sctl's.
pub fn read(documents: &[Yaml], file: &Location) -> Option<Result<Draft>> {
    let config = in_group(documents, "k0sctl.k0sproject.io", file)?;
    let embedded = set(config, &["spec", "k0s", "config"]);
    // A separate document wins over the embedded one.
    let k0s = [embedded, in_group(documents, "k0s.k0sproject.io", file)];
    let specs: Vec<_> = (k0s
        .into_iter()
        .flatten()
        .filter_map(|one| set(one, &["spec"])))
    .collect();
    Some(cluster(config, &specs))
}

fn cluster(config: Field<'_>, specs: &[Field<'_>]) -> Result<Draft> {
    let mut draft = Draft::of_cluster();
    let name = optional(config, &["metadata", "name"], parse_cluster_name)?;
    draft.cluster.name = name.or_else(|| Some(Located::by_default("k0s-cluster".to_owned())));
    for &spec in specs {
        api(spec, &mut draft)?;
        network(spec, &mut draft)?;
        external_etcd(spec, &mut draft)?;
    }
    for &spec in specs {
        let arguments = set(spec, &["api", "extraArgs"]);
        extra_args::of_api_server(arguments, Edition::LATEST, &mut draft)?;
    }
    let storage = specs
        .iter()
        .rev()
        .find_map(|spec| set(*spec, &["storage", "type"]));
    for item in items(config, &["spec", "hosts"]).filter(|item| !is_true(*item, &["reset"])) {
        let roles = roles(item, storage, draft.etcd.external.is_some())?;
        host(item, roles, &mut draft)?;
    }
    Ok(draft)
}

/// Sets what the document has, over what an earlier one had.
fn replace<T>(ours: &mut Option<T>, new: Option<T>) {
    *ours = new.or(ours.take());
}

fn api(spec: Field<'_>, draft: &mut Draft) -> Result<()> {
    let cluster = &mut draft.cluster;
    let address = optional(spec, &["api", "externalAddress"], parse_endpoint)?;
    replace(&mut cluster.endpoint, address);
    replace(
        &mut cluster.api_port,
        optional(spec, &["api", "port"], parse_port)?,
    );
    (cluster.extra_sans).extend(list(spec, &["api", "sans"], str::parse)?);
    Ok(())
}

fn network(spec: Field<'_>, draft: &mut Draft) -> Result<()> {
    let Some(network) = set(spec, &["network"]) else {
        return Ok(());
    };
    let cluster = &mut draft.cluster;
    let mut cidrs = Vec::from_iter(optional(network, &["serviceCIDR"], parse_cidr)?);
    if is_true(network, &["dualStack", "enabled"]) {
        if cidrs.is_empty() {
            cidrs.push(Located::by_default(parse_cidr(DEFAULT_SERVICE_CIDR)?));
        }
        cidrs.extend(optional(
            network,
            &["dualStack", "IPv6serviceCIDR"],
            parse_cidr,
        )?);
        if set(network, &["primaryAddressFamily"]).is_some_and(|family| family.is("IPv6")) {
            cidrs.reverse();
        }
    }
    if !cidrs.is_empty() {
        cluster.service_cidrs = cidrs;
    }
    replace(
        &mut cluster.dns_domain,
        optional(network, &["clusterDomain"], parse_domain)?,
    );
    let enabled = |key| set(network, &[key]).filter(|one| is_true(*one, &["enabled"]));
    if let Some(keepalived) =
        enabled("controlPlaneLoadBalancing").and_then(|one| set(one, &["keepalived"]))
    {
        for server in items(keepalived, &["virtualServers"]) {
            (cluster.vips).extend(optional(server, &["ipAddress"], parse_ip)?);
        }
        for instance in items(keepalived, &["vrrpInstances"]) {
            (cluster.vips).extend(list(instance, &["virtualIPs"], without_prefix_length)?);
        }
        remove_repeats(&mut cluster.vips);
    }
    if let Some(balancer) = enabled("nodeLocalLoadBalancing") {
        let is_traefik = set(balancer, &["type"]).is_some_and(|kind| kind.is("Traefik"));
        let proxy = if is_traefik { "traefik" } else { "envoyProxy" };
        let port = optional(balancer, &[proxy, "apiServerBindPort"], parse_port)?;
        let port = port.map_or(DEFAULT_BALANCER_PORT, |port| port.value);
        let endpoint = Endpoint::parse("localhost", port)?;
        cluster.local_balancer = Some(Located::new(endpoint, balancer.at()));
    }
    Ok(())
}

fn without_prefix_length(text: &str) -> Result<IpAddr> {
    parse_ip(text.split_once('/').map_or(text, |(address, _)| address))
}

fn external_etcd(spec: Field<'_>, draft: &mut Draft) -> Result<()> {
    let Some(external) = set(spec, &["storage", "etcd", "externalCluster"]) else {
        return Ok(());
    };
    let keys = ["caFile", "clientCertFile", "clientKeyFile"];
    draft.etcd.external = Some(external_etcd_in(external, keys)?);
    draft.etcd.complete_external()
}

/// A single node keeps its data in kine unless the storage's type says otherwise.
fn roles(
    host: Field<'_>,
    storage: Option<Field<'_>>,
    has_external_etcd: bool,
) -> Result<Vec<Role>> {
    let role = set(host, &["role"]).ok_or_else(|| host.error("a host has no role"))?;
    if !ROLES.iter().any(|known| role.is(known)) {
        return Err(Error::unknown("k0sctl role", role.text()?, ROLES).at(&role.at()));
    }
    let is_on = |name| install_flag(host, name).is_some_and(|value| value != "false");
    let is_single = role.is("single") || is_on("--single");
    let is_worker = !role.is("controller") || is_single || is_on("--enable-worker");
    let is_controller = !role.is("worker");
    let has_etcd = !has_external_etcd && storage.map_or(!is_single, |kind| kind.is("etcd"));
    let roles = [
        is_controller.then_some(Role::ControlPlane),
        (is_controller && has_etcd).then_some(Role::Etcd),
        is_worker.then_some(Role::Worker),
    ];
    Ok(roles.into_iter().flatten().collect())
}

/// The value of one of k0s's flags, or of the kubelet's inside `--kubelet-extra-args`. Empty if it has none.
fn install_flag<'a>(host: Field<'a>, name: &str) -> Option<&'a str> {
    let flags = items(host, &["installFlags"]).filter_map(|flag| flag.yaml.text());
    let mut words = flags
        .flat_map(|flag| flag.split([' ', '=', '"', '\'']))
        .filter(|word| !word.is_empty());
    words.find(|word| *word == name)?;
    Some(
        words
            .next()
            .filter(|word| !word.starts_with('-'))
            .unwrap_or_default(),
    )
}

fn host(host: Field<'_>, roles: Vec<Role>, draft: &mut Draft) -> Result<()> {
    let at = host.at();
    let private = optional(host, &["privateAddress"], address)?;
    let connection = ["ssh", "openSSH", "winRM"]
        .into_iter()
        .find_map(|key| set(host, &[key, "address"]));
    let public = connection.map(|field| field.located(address)).transpose()?;
    // A forwarded port on loopback is no address of the machine.
    let public = public.filter(|san| !Url::is_loopback(&san.value.to_string()));
    let node_ips = node_ips(host)?;
    if private.is_none() && public.is_none() && node_ips.is_empty() {
        return Err(at
            .error("this host has no address of its own")
            .help("set privateAddress"));
    }
    if private.is_none() && set(host, &["privateInterface"]).is_some() {
        let problem = "is taken from privateInterface on the machine, so the address that k0sctl connects to is assumed";
        let warning = Finding::new(&VALUE_GUESSED, "privateAddress", problem);
        draft.warnings.push(warning.at(at.clone()));
    }
    let (mut ips, mut hostnames) = (Vec::new(), Vec::new());
    split_sans(private.into_iter().chain(public), &mut ips, &mut hostnames);
    ips.extend(node_ips);
    remove_repeats(&mut ips);
    let name = set(host, &["hostname"]).map(Field::text).transpose()?;
    let Some(name) = name.or_else(|| install_flag(host, "--hostname-override")) else {
        let key = "hostname";
        draft.gaps.unnamed.push(Unnamed {
            at,
            key,
            roles,
            ips,
            hostnames,
        });
        return Ok(());
    };
    let name: NodeName = name.parse().map_err(|error| at.error(error))?;
    hostnames.retain(|san| san.value != *name.san());
    draft.nodes.push(Node {
        ips,
        hostnames,
        ..Node::new(name, at, roles)
    });
    Ok(())
}

/// With an unspecified address, the kubelet chooses one of that family.
fn node_ips(host: Field<'_>) -> Result<Vec<Located<IpAddr>>> {
    let at = set(host, &["installFlags"]).unwrap_or(host).at();
    let parts = install_flag(host, "--node-ip")
        .unwrap_or_default()
        .split(',');
    let parts = parts.filter(|part| !part.is_empty());
    let ips = parts.map(|part| parse_ip(part).map_err(|error| error.at(&at)));
    let ips = ips.collect::<Result<Vec<_>>>()?.into_iter();
    let ips = ips.filter(|ip| !ip.is_unspecified());
    Ok(ips.map(|ip| Located::new(ip, at.clone())).collect())
}

/// k0sctl expands environment variables in the file before it reads it.
fn address(text: &str) -> Result<San> {
    text.parse()
        .map_err(|error: Error| match text.contains('$') {
            true => {
                error.help("expand the variables first: envsubst < k0sctl.yaml | kpki import -")
            }
            false => error,
        })
}
