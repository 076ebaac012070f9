//! The names that each server's own settings, and those of its installer, call for.

use std::net::IpAddr;

use super::node::{CheckedNode, with_nodes};
use super::required_sans::RequiredName;
use crate::address::{Url, parse_cidr, service_ip};
use crate::catalog::{Meaning, Service};
use crate::scan::{Config, File, NodeFacts, Pair, Server, Setting, Via};

/// An etcd member also checks a peer's source address against its SANs (`checkCertSAN` in etcd's
/// client/pkg/transport/listener_tls.go).
pub fn required<'a>(nodes: &'a [CheckedNode<'a>]) -> Vec<(&'a File, RequiredName)> {
    let configs = || nodes.iter().flat_map(|node| &node.facts.configs);
    let verifier = configs().find(|config| {
        let mut clients = config.program.clients.iter();
        clients.any(|one| one.service == Service::Kubelet && config.optional(&one.ca).is_some())
    });
    let domains = configs().filter_map(|config| config.first(Meaning::ClusterDomain));
    let domain = domains
        .filter(|one| !one.is_unexpanded())
        .min_by_key(|one| one.is_implied());
    let mut required = Vec::new();
    for (node, (server, pair)) in with_nodes(nodes, NodeFacts::served) {
        let mut own = Vec::new();
        for (host, setting) in &server.advertised {
            let reason = || match setting.implied_by {
                Some(_) => setting.to_string(),
                None => format!("its own {}", setting.name),
            };
            if !pair.leaf.covers(host) {
                own.push(RequiredName::own_address(host, reason()));
            }
        }
        own.extend(asked_for(&node.facts, server));
        match server.service() {
            Service::Api => {
                own.extend(service_addresses(&node.facts, server, pair));
                own.extend(service_names(&node.facts, server, domain));
            }
            Service::Kubelet => own = kubelet_names(node, server, pair, own, verifier),
            _ => {}
        }
        // A client that asks by name may be answered by another pair. One that dials an address asks for none.
        let is_answered = |host: &String| {
            host.parse::<IpAddr>().is_err() && server.named_pair_for(host).is_some()
        };
        own.retain(|name| !name.host.as_ref().is_some_and(is_answered));
        required.extend(own.into_iter().map(|name| (&pair.chain, name)));
    }
    required.extend(nodes.iter().flat_map(source_addresses));
    required
}

/// A member that dials with a pair of its own is checked by that one, unless it has no SAN at all.
fn source_addresses<'a>(node: &'a CheckedNode<'_>) -> Option<(&'a File, RequiredName)> {
    let (pair, mut served) = (peer_client_pair(&node.facts)?, node.facts.servers.iter());
    let server = served.find(|server| server.service() == Service::EtcdPeer)?;
    let (address, setting) = server
        .advertised
        .iter()
        .find(|(host, _)| host.parse::<IpAddr>().is_ok())?;
    let name = RequiredName::new(
        address,
        format!(
            "the other members, which see it dial from its {}",
            setting.name
        ),
    );
    // etcd also resolves the DNS names.
    let may_resolve = pair
        .leaf
        .dns_names()
        .iter()
        .any(|name| node.is_known_as(name));
    (!pair.leaf.sans().is_empty()).then(|| (&pair.chain, name.certain_if(!may_resolve)))
}

pub fn peer_client_pair(facts: &NodeFacts) -> Option<&Pair> {
    let (_, pair) = facts
        .presented()
        .find(|(client, _)| client.service() == Service::EtcdPeer)?;
    facts
        .served()
        .all(|(_, served)| !served.chain.is(&pair.chain))
        .then_some(pair)
}

/// What an installer's configuration, or a load balancer on the node, says that the certificate has.
fn asked_for(facts: &NodeFacts, server: &Server) -> Vec<RequiredName> {
    let meaning = match server.service() {
        Service::Api => Meaning::ApiNames,
        Service::Etcd => Meaning::EtcdNames,
        Service::EtcdPeer => Meaning::EtcdPeerNames,
        _ => return Vec::new(),
    };
    let mut names = Vec::new();
    for config in &facts.configs {
        for setting in config.all(meaning).filter(|one| !one.is_unexpanded()) {
            let reason = config.reference_to(setting).to_string();
            let bare = |text: &str| Some(text.parse::<IpAddr>().ok()?.to_string());
            let hosts = setting
                .list()
                .filter_map(|it| bare(it).or_else(|| Some(Url::parse(it)?.host)));
            let hosts = hosts.filter(|host| !Url::is_unspecified(host));
            names.extend(
                hosts.map(|host| RequiredName::new(host, &reason).certain_if(!config.is_draft)),
            );
        }
    }
    names
}

/// The first address of the first range, by the API server's setting and by its installer's.
fn service_addresses(facts: &NodeFacts, server: &Server, pair: &Pair) -> Vec<RequiredName> {
    let is_its = |one: &&Config| one.program.id == server.program.id || one.program.installer;
    let configs = facts.configs.iter().filter(is_its);
    let mut ranges =
        Vec::from_iter(configs.filter_map(|one| Some((one, one.first(Meaning::ServiceCidrs)?))));
    // What is written comes first, then the default of a program that was seen whole, and last a layout's guess.
    let rank = |(config, setting): &(&Config, &Setting)| match setting.via {
        Via::Layout(_) => 3,
        _ if config.is_draft => 2,
        Via::Default => 1 + usize::from(config.program.installer),
        _ => 0,
    };
    let best = ranges.iter().map(rank).min();
    ranges.retain(|range| Some(rank(range)) == best);
    // Without the installer's unit, a flag there may have chosen the range that the certificate has.
    let is_first_address = |ip: &IpAddr| {
        !ip.is_loopback()
            && [".0.1", "::1"]
                .iter()
                .any(|end| ip.to_string().ends_with(end))
    };
    let has_other = pair.leaf.ip_addresses().iter().any(is_first_address);
    let required = ranges.into_iter().filter_map(|(config, setting)| {
        let ip = service_ip(parse_cidr(setting.list().next()?).ok()?)?;
        let (reason, is_certain) = match setting.via {
            Via::Layout(_) => (config.reference_to(setting).to_string(), false),
            Via::Default => (
                config.reference_to(setting).to_string(),
                config.is_complete || config.program.binaries.is_empty() || !has_other,
            ),
            _ => (setting.spelled.clone(), true),
        };
        let name = RequiredName::new(ip, format!("the first address of {reason}"));
        (!has_other || !matches!(setting.via, Via::Layout(_)))
            .then(|| name.certain_if(is_certain && !config.is_draft))
    });
    required.collect()
}

/// What pods dial (`GetAPIServerAltNames` in Kubernetes' cmd/kubeadm/app/util/pkiutil/pki_helpers.go).
fn service_names(
    facts: &NodeFacts,
    server: &Server,
    domain: Option<&Setting>,
) -> Vec<RequiredName> {
    const SERVICE: &str = "kubernetes.default.svc";
    let issuer = facts.setting(server.program, Meaning::TokenIssuer);
    let issuer = issuer.and_then(|one| Some(Url::parse(&one.value)?.host));
    let with_domain = match domain {
        Some(domain) => Some(format!("{SERVICE}.{}", domain.value.trim_end_matches('.'))),
        None => issuer.filter(|host| host.starts_with(&format!("{SERVICE}."))),
    };
    let names = ["kubernetes", "kubernetes.default", SERVICE].into_iter();
    let required = |name| RequiredName::new(name, "the kubernetes Service").certain_if(false);
    names.chain(with_domain.as_deref()).map(required).collect()
}

/// A kubelet's names matter only to an API server that verifies them, and then only the one of the first address
/// type that the node has (`GetPreferredNodeAddress` in Kubernetes' pkg/util/node/node.go).
fn kubelet_names(
    node: &CheckedNode<'_>,
    server: &Server,
    pair: &Pair,
    mut own: Vec<RequiredName>,
    verifier: Option<&Config>,
) -> Vec<RequiredName> {
    // A self-signed pair is at fault for its issuer, if at all. k3s appends the cluster's CA.
    let last = pair.chain.certificates.last();
    let is_own_ca = !node
        .facts
        .bundles()
        .any(|file| last.is_some_and(|it| file.certificates.contains(it)));
    if last.is_some_and(|last| last.is_self_issued()) && verifier.is_none_or(|_| is_own_ca) {
        return Vec::new();
    }
    let settings = verifier
        .iter()
        .flat_map(|config| config.all(Meaning::KubeletAddressTypes));
    let preferred = settings
        .flat_map(Setting::list)
        .find(|kind| ["Hostname", "InternalIP"].contains(kind));
    if preferred == Some("Hostname") {
        return Vec::from_iter(kubelet_hostname(node, server));
    }
    let listed_ip = node.listed.and_then(|node| node.ips.first());
    let listed_ip = listed_ip.filter(|ip| !pair.leaf.covers_ip(ip.value));
    own.extend(listed_ip.map(|ip| RequiredName::own_address(ip.value, "the node's ips")));
    if own.is_empty() && pair.leaf.ip_addresses().is_empty() && node.listed.is_none() {
        let reason = "the API server, which usually dials kubelets by address";
        let mut any_ip = RequiredName::new("", reason);
        any_ip.host = None;
        own.push(any_ip.certain_if(preferred.is_some()));
    }
    let if_verified = |name: RequiredName| name.certain_if(verifier.is_some());
    own.into_iter().map(if_verified).collect()
}

/// The name that the kubelet is given, or else the one in its client certificate, which a cloud provider may choose.
fn kubelet_hostname(node: &CheckedNode<'_>, server: &Server) -> Option<RequiredName> {
    let (facts, prefix) = (&node.facts, server.program.node_prefix()?);
    let set = facts
        .setting(server.program, Meaning::NodeName)
        .filter(|one| !one.is_unexpanded());
    let mut presented = facts.presented().map(|(_, pair)| pair.leaf.subject());
    let claimed = presented.find_map(|subject| subject.common_name()?.strip_prefix(prefix));
    let listed = node.listed.map(|node| node.name.as_str());
    let name = set
        .map(|one| &*one.value)
        .or(claimed)
        .or(facts.hostname.as_deref())
        .or(listed)?;
    let reason = "the API server, which dials kubelets by host name first";
    Some(RequiredName::own_address(name.to_lowercase(), reason))
}
