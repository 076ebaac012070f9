//! kubeadm's configuration, from v1beta1 to v1beta4.

use std::net::Ipv4Addr;

use itertools::Itertools;

use super::foreign_values::{comma_separated, external_etcd_in, list, optional, set};
use super::gaps::Unnamed;
use super::lists::join;
use super::values::{Setting, parse_cluster_name, parse_domain, parse_endpoint};
use super::{Draft, Edition, ExternalEtcd, Node, extra_args};
use crate::address::{parse_cidr, parse_ip, parse_port};
use crate::error::Result;
use crate::finding::Finding;
use crate::finding::inventory::VALUE_GUESSED;
use crate::formats::fields::Field;
use crate::formats::yaml::{self, Yaml};
use crate::lifetime::Lifetime;
use crate::location::{Located, Location};
use crate::principal::{NodeName, Role};
use crate::wording::quoted;

/// The keys that are read are the same in all of them.
const VERSIONS: [&str; 4] = ["v1beta1", "v1beta2", "v1beta3", "v1beta4"];
/// What `kubeadm config print init-defaults` writes.
const PLACEHOLDER_ADDRESS: Ipv4Addr = Ipv4Addr::new(1, 2, 3, 4);

pub fn read(documents: &[Yaml], file: &Location, edition: Edition) -> Result<Draft> {
    let field = |document| Field::new(document, "the kubeadm configuration", file);
    let documents = documents.iter().map(field);
    let documents = documents.flat_map(|one| one.find(&["items"]).unwrap_or(one).items());
    let documents = documents.collect_vec();
    let mut parts = Vec::new();
    let has_join = (documents.iter()).any(|one| is_kind(*one, "JoinConfiguration"));
    for &document in &documents {
        if is_kind(document, "ClusterConfiguration") {
            parts.push(cluster(check_version(document)?, edition)?);
        } else if is_kind(document, "InitConfiguration") {
            // kind writes both documents on every node, and only the second shows the role.
            if !has_join || name_in_kind(document).is_none() {
                parts.push(node(check_version(document)?, Some(document), edition)?);
            }
        } else if is_kind(document, "JoinConfiguration") {
            parts.push(join_configuration(check_version(document)?, edition)?);
        } else if let Some(embedded) = set(document, &["data", "ClusterConfiguration"]) {
            parts.push(in_config_map(embedded, file, |it| cluster(it, edition))?);
            let status = set(document, &["data", "ClusterStatus"]);
            let status = status.map(|status| in_config_map(status, file, cluster_status));
            parts.extend(status.transpose()?);
        }
    }
    if parts.is_empty() {
        let cause = "this Kubernetes file is neither a kubeadm configuration nor a list of Nodes";
        return Err(file.error(cause));
    }
    let mut draft = Draft::default();
    parts.into_iter().try_for_each(|part| draft.merge(part))?;
    draft.gaps.stacked_etcd = true;
    Ok(draft)
}

fn is_kind(document: Field<'_>, wanted: &str) -> bool {
    set(document, &["kind"]).is_some_and(|kind| kind.is(wanted))
}

/// One document of `kubectl -n kube-system get configmap kubeadm-config -o yaml`.
fn in_config_map(
    embedded: Field<'_>,
    file: &Location,
    read: impl Fn(Field<'_>) -> Result<Draft>,
) -> Result<Draft> {
    // The padding keeps line numbers those of the outer file.
    let padded = "\n".repeat(embedded.yaml.line.saturating_sub(1) as usize) + embedded.text()?;
    let documents = yaml::parse(&padded).map_err(|error| error.in_file(file))?;
    let empty = || embedded.error(format!("{} is empty", embedded.key));
    let document = documents.first().ok_or_else(empty)?;
    read(check_version(Field::new(document, embedded.key, file))?)
}

fn check_version(document: Field<'_>) -> Result<Field<'_>> {
    let version =
        set(document, &["apiVersion"]).ok_or_else(|| document.error("apiVersion is missing"))?;
    if (VERSIONS.iter()).any(|known| version.is(&format!("kubeadm.k8s.io/{known}"))) {
        return Ok(document);
    }
    let found = quoted(version.text()?);
    let cause = format!("apiVersion {found} is not one of kubeadm's v1beta1 to v1beta4");
    let help = "convert it with `kubeadm config migrate`";
    Err(version.error(cause).help(help))
}

fn cluster(config: Field<'_>, edition: Edition) -> Result<Draft> {
    let mut draft = Draft::of_cluster();
    let cluster = &mut draft.cluster;
    if let Some(name) = set(config, &["clusterName"]) {
        // kubeadm takes any text, and the name is in no certificate.
        cluster.name = parse_cluster_name(name.text()?)
            .ok()
            .map(|text| Located::new(text, name.at()));
        let problem = "is not a name that kpki can use, so kubernetes is assumed";
        let warning = || Finding::new(&VALUE_GUESSED, "clusterName", problem).at(name.at());
        draft.warnings.extend(cluster.name.is_none().then(warning));
    }
    cluster.endpoint = optional(config, &["controlPlaneEndpoint"], parse_endpoint)?;
    let subnets = set(config, &["networking", "serviceSubnet"]);
    cluster.service_cidrs = comma_separated(subnets, parse_cidr)?;
    cluster.dns_domain = optional(config, &["networking", "dnsDomain"], parse_domain)?;
    cluster.extra_sans = list(config, &["apiServer", "certSANs"], str::parse)?;
    cluster.key_type = optional(config, &["encryptionAlgorithm"], str::parse)?;
    let validity = set(config, &["certificateValidityPeriod"]).filter(|zero| !zero.is("0s"));
    cluster.validity = validity.map(|field| field.located(duration)).transpose()?;
    let arguments = set(config, &["apiServer", "extraArgs"]);
    extra_args::of_api_server(arguments, edition, &mut draft)?;
    draft.etcd.external = external_etcd(config)?;
    draft.etcd.complete_external()?;
    for key in ["serverCertSANs", "peerCertSANs"] {
        let more = list(config, &["etcd", "local", key], str::parse)?;
        join(&mut draft.etcd.extra_sans, more);
    }
    Ok(draft)
}

/// Go also takes a fraction, such as `1.5h`.
fn duration(text: &str) -> Result<Lifetime> {
    let hours = text.strip_suffix('h').filter(|hours| hours.contains('.'));
    match hours.and_then(|hours| hours.parse::<f64>().ok()) {
        Some(hours) => format!("{:.0}s", hours * 3600.0).parse(),
        None => text.parse(),
    }
}

fn external_etcd(config: Field<'_>) -> Result<Setting<ExternalEtcd>> {
    // `httpEndpoints` serves only kubeadm's own health checks.
    const KEYS: [&str; 5] = [
        "endpoints",
        "httpEndpoints",
        "caFile",
        "certFile",
        "keyFile",
    ];
    let Some(external) = set(config, &["etcd", "external"]) else {
        return Ok(None);
    };
    external.struct_fields(&KEYS)?;
    external_etcd_in(external, ["caFile", "certFile", "keyFile"]).map(Some)
}

/// Until 1.22 the ConfigMap also listed the control-plane nodes.
fn cluster_status(status: Field<'_>) -> Result<Draft> {
    let mut draft = Draft::default();
    let endpoints = set(status, &["apiEndpoints"]).map(Field::entries);
    for endpoint in endpoints.transpose()?.into_iter().flatten() {
        let name: NodeName = endpoint
            .key
            .parse()
            .map_err(|error| endpoint.error(error))?;
        let mut node = Node::new(name, endpoint.at(), vec![Role::ControlPlane]);
        (node.ips).extend(optional(endpoint, &["advertiseAddress"], parse_ip)?);
        draft.cluster.api_port = bind_port(endpoint)?;
        draft.nodes.push(node);
    }
    Ok(draft)
}

fn bind_port(endpoint: Field<'_>) -> Result<Setting<u16>> {
    let port = set(endpoint, &["bindPort"]).filter(|port| !port.is("0"));
    port.map(|port| port.located(parse_port)).transpose()
}

fn join_configuration(config: Field<'_>, edition: Edition) -> Result<Draft> {
    let mut draft = node(config, config.child("controlPlane"), edition)?;
    draft.gaps.nodes_only = Some(config.at());
    let endpoint = ["discovery", "bootstrapToken", "apiServerEndpoint"];
    draft.gaps.joined_at = optional(config, &endpoint, parse_endpoint)?;
    Ok(draft)
}

/// `control_plane` contains the `localAPIEndpoint` of a node that runs an API server.
/// With neither a name nor an address, the document fits any machine and describes none.
fn node(config: Field<'_>, control_plane: Option<Field<'_>>, edition: Edition) -> Result<Draft> {
    let mut draft = Draft::default();
    let mut ips = Vec::new();
    if let Some(endpoint) = control_plane.and_then(|parent| set(parent, &["localAPIEndpoint"])) {
        ips.extend(optional(endpoint, &["advertiseAddress"], parse_ip)?);
        draft.cluster.api_port = bind_port(endpoint)?;
    }
    if let Some(ip) = ips.first().filter(|ip| ip.value == PLACEHOLDER_ADDRESS) {
        let problem =
            "is the placeholder that kubeadm prints, and is assumed to be the node's address";
        let warning = Finding::new(&VALUE_GUESSED, "advertiseAddress", problem).at(ip.at.clone());
        draft.warnings.push(edition.since_second(warning));
    }
    let node_ips = kubelet_argument(config, "node-ip");
    join(&mut ips, comma_separated(node_ips, parse_ip)?);
    ips.retain(|ip| !ip.value.is_unspecified());
    let roles = vec![control_plane.map_or(Role::Worker, |_| Role::ControlPlane)];
    let name = kubelet_argument(config, "hostname-override");
    let name = match name.or_else(|| set(config, &["nodeRegistration", "name"])) {
        Some(name) => Some((name.parse()?, name.at())),
        None => name_in_kind(config),
    };
    if let Some((name, at)) = name {
        let node = Node::new(name, at, roles);
        draft.nodes.push(Node { ips, ..node });
    } else if !ips.is_empty() {
        draft.gaps.unnamed.push(Unnamed {
            at: config.at(),
            key: "nodeRegistration.name",
            roles,
            ips,
            hostnames: Vec::new(),
        });
    }
    Ok(draft)
}

/// kind names no node, but gives each the provider id `kind://PROVIDER/CLUSTER/NODE`.
fn name_in_kind(config: Field<'_>) -> Option<(NodeName, Location)> {
    let id = kubelet_argument(config, "provider-id")?;
    let (_, name) = id.yaml.text()?.strip_prefix("kind://")?.rsplit_once('/')?;
    Some((name.parse().ok()?, id.at()))
}

fn kubelet_argument<'a>(config: Field<'a>, name: &str) -> Option<Field<'a>> {
    extra_args::find(set(config, &["nodeRegistration", "kubeletExtraArgs"]), name)
}
