//! The Service network and the DNS domain.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use itertools::Itertools;

use super::addresses::stated_hosts;
use super::guess::guessed;
use super::machine::Machine;
use crate::address::{DnsName, San, Url, parse_cidr, service_ip};
use crate::catalog::{Meaning, Service};
use crate::inventory::Draft;
use crate::location::Located;
use crate::scan::{Setting, Via};
use crate::wording::listed;

const SERVICE: &str = "kubernetes.default.svc";
const DEFAULT_DOMAIN: &str = "cluster.local";
/// The range that kubeadm and kpki take by default.
const USUAL_RANGE: IpNet = IpNet::V4(ipnet::Ipv4Net::new_assert(Ipv4Addr::new(10, 96, 0, 0), 12));

pub fn describe(machines: &[Machine], stated: &Draft, draft: &mut Draft) {
    let sans = Vec::from_iter(
        machines
            .iter()
            .flat_map(|machine| machine.sans(Service::Api)),
    );
    let Some(first) = machines
        .iter()
        .find(|one| one.servers(Service::Api).next().is_some())
    else {
        return;
    };
    let ranges = settings(machines, Meaning::ServiceCidrs).filter(is_certain);
    draft.cluster.service_cidrs = ranges
        .map(cidrs)
        .find(|all| !all.is_empty())
        .unwrap_or_default();
    if draft.cluster.service_cidrs.is_empty() && stated.cluster.service_cidrs.is_empty() {
        let likely = likely_ranges(machines, &sans);
        let problem = match &likely[..] {
            [] => format!("is in neither a setting nor a certificate, so {USUAL_RANGE} is assumed"),
            all => format!(
                "is in no setting that was read, so {} is inferred from the API server's certificate",
                listed(all.iter().map(|range| range.value))
            ),
        };
        draft
            .warnings
            .push(guessed("cluster.serviceCIDRs", problem, &first.node.at));
        draft.cluster.service_cidrs = likely;
    }
    draft.cluster.dns_domain = stated_domain(machines);
    if draft.cluster.dns_domain.is_none() && stated.cluster.dns_domain.is_none() {
        let domains = domains_in(&sans);
        draft.cluster.dns_domain = domains.first().cloned();
        if domains.len() != 1 {
            let taken = domains
                .first()
                .map_or(DEFAULT_DOMAIN, |one| one.value.as_str());
            let problem = format!("is in no setting that was read, so {taken} is assumed");
            draft
                .warnings
                .push(guessed("cluster.dnsDomain", problem, &first.node.at));
        }
    }
}

/// What every API server's certificate gets without being asked.
pub fn in_cluster_names(stated: &Draft, draft: &Draft) -> HashSet<San> {
    let both = [&stated.cluster, &draft.cluster];
    let domain = both.iter().find_map(|cluster| cluster.dns_domain.as_ref());
    let domain = domain.map_or(DEFAULT_DOMAIN, |domain| domain.value.as_str());
    let full = format!("{SERVICE}.{domain}");
    let names = ["kubernetes", "kubernetes.default", SERVICE, &full].into_iter();
    let ranges = both.iter().flat_map(|cluster| &cluster.service_cidrs);
    let ips = ranges
        .filter_map(|range| service_ip(range.value))
        .map(San::Ip);
    let names = names.filter_map(|name| name.parse().ok());
    names.chain(ips).chain(San::loopback()).collect()
}

/// What is written comes before a default, and a program's own setting before its installer's.
fn settings<'a>(machines: &[Machine<'a>], meaning: Meaning) -> impl Iterator<Item = &'a Setting> {
    let configs = machines.iter().flat_map(Machine::configs);
    let all = configs.filter_map(|config| Some((config.program.installer, config.first(meaning)?)));
    let sorted = all.sorted_by_key(|(is_installer, one)| (one.is_implied(), *is_installer));
    sorted.map(|(_, setting)| setting)
}

/// A layout only stands in for settings that were not seen.
fn is_certain(setting: &&Setting) -> bool {
    !matches!(setting.via, Via::Layout(_))
}

fn cidrs(setting: &Setting) -> Vec<Located<IpNet>> {
    let parsed = setting.list().filter_map(|text| parse_cidr(text).ok());
    Vec::from_iter(parsed.map(|range| Located::new(range, setting.at.clone())))
}

/// A certificate holds only a range's first address, so the size is the distribution's or a common one.
fn likely_ranges(machines: &[Machine], sans: &[Located<San>]) -> Vec<Located<IpNet>> {
    let dials = machines
        .iter()
        .flat_map(|machine| machine.clients(Service::Api));
    let dialed = dials
        .flat_map(|client| &client.dials)
        .filter_map(|dial| dial.host.parse().ok());
    let own = machines.iter().flat_map(|machine| {
        stated_hosts(machine)
            .into_iter()
            .chain(member_names(machine))
            .map(|host| host.value)
    });
    let taken: HashSet<San> = dialed.chain(own).chain(San::loopback()).collect();
    let implied = settings(machines, Meaning::ServiceCidrs).flat_map(cidrs);
    let known = Vec::from_iter(implied.map(|range| range.value).chain([USUAL_RANGE]));
    let range_of = |san: &Located<San>| {
        let San::Ip(ip) = san.value else { return None };
        let size = if ip.is_ipv4() { 24 } else { 112 };
        let common = IpNet::new(ip, size).ok()?.trunc();
        let mut ranges = known.iter().copied().chain([common]);
        Some(san.with(ranges.find(|range| service_ip(*range) == Some(ip))?))
    };
    let free = sans.iter().filter(|san| !taken.contains(&san.value));
    let ranges = free
        .filter_map(range_of)
        .sorted_by_key(|range| !known.contains(&range.value));
    let family = |range: &Located<IpNet>| matches!(range.value.addr(), IpAddr::V4(_));
    ranges.unique_by(family).collect()
}

/// None where etcd's certificate has the API server's names too, as in RKE and Kubernetes the Hard Way with cfssl.
fn member_names(machine: &Machine) -> Vec<Located<San>> {
    let mut peers = machine.servers(Service::EtcdPeer);
    match peers.any(|peer| peer.covers("kubernetes.default")) {
        true => Vec::new(),
        false => machine.sans(Service::EtcdPeer),
    }
}

/// The kubelets' setting, else the domain in the tokens' issuer.
fn stated_domain(machines: &[Machine]) -> Option<Located<DnsName>> {
    let located =
        |text: &str, setting: &Setting| Some(Located::new(text.parse().ok()?, setting.at.clone()));
    let mut domains = settings(machines, Meaning::ClusterDomain).filter(is_certain);
    domains
        .find_map(|one| located(&one.value, one))
        .or_else(|| {
            let mut issuers = settings(machines, Meaning::TokenIssuer).filter(is_certain);
            issuers.find_map(|one| located(domain_of(&Url::parse(&one.value)?.host)?, one))
        })
}

/// Any other domain comes before the default, which some tools add to every certificate.
fn domains_in(sans: &[Located<San>]) -> Vec<Located<DnsName>> {
    let domains = sans.iter().filter_map(|san| {
        let name = san.value.to_string();
        // Kubernetes the Hard Way adds `kubernetes.default.svc.cluster`, which is no cluster's domain.
        let domain = domain_of(&name).filter(|domain| *domain != "cluster")?;
        Some(san.with(domain.parse::<DnsName>().ok()?))
    });
    let distinct = domains.unique_by(|domain| domain.value.clone());
    Vec::from_iter(distinct.sorted_by_key(|domain| domain.value.as_str() == DEFAULT_DOMAIN))
}

fn domain_of(name: &str) -> Option<&str> {
    name.strip_prefix(SERVICE)?.strip_prefix('.')
}
