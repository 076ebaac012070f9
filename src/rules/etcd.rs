//! etcd's listeners and members.

use std::iter::repeat;
use std::net::IpAddr;

use super::cluster::Cluster;
use super::listeners::{Tls, has_pair, is_https, is_written, tls_of, urls};
use super::record::{Report, checked_rules};
use crate::address::Url;
use crate::catalog::{Domain, Meaning, ServerSpec, Service};
use crate::finding::{Repair, ServerKind, cis, log};
use crate::place::Place;
use crate::scan::{Config, Dial, Server};
use crate::wording::{quoted, shown};

checked_rules! {
    ETCD_SCHEME = "etcd-scheme", Error, check scheme {
        cause: "One end of an etcd connection speaks plain http and the other TLS.",
        symptom: "clients time out, or members find no quorum",
        fix: "Write https:// in every URL.",
        logs: &[
            log("first record does not look like a TLS handshake").at(&[ServerKind::Etcd, ServerKind::EtcdPeer]),
            log("tls: oversized record received").at(&[ServerKind::Etcd, ServerKind::EtcdPeer]),
            log("server gave HTTP response to HTTPS client").at(&[ServerKind::Etcd, ServerKind::EtcdPeer]),
            log("malformed HTTP response \"\\x15\\x03").at(&[ServerKind::Etcd, ServerKind::EtcdPeer]),
        ],
        repair: &Repair::set_value("https:// URLs"),
    }
    ETCD_AUTH_OFF = "etcd-auth-off", Error, check auth_off {
        cause: "etcd accepts clients or peers that present no certificate. With a trusted CA set it still asks for one, and this is a warning.",
        symptom: "anyone who reaches the port can read and write every Secret",
        fix: "Serve https only, with trusted-ca-file and client-cert-auth=true, and the same with peer-.",
        cis: &[cis::ETCD_PAIR, cis::ETCD_CLIENT_AUTH, cis::ETCD_PEER_PAIR, cis::ETCD_PEER_AUTH],
    }
    ETCD_MEMBER_UNLISTED = "etcd-member-unlisted", Error, check member_unlisted {
        cause: "A member's own name, with its advertised peer URL, is not in its initial cluster.",
        symptom: "etcd exits at its first start",
        fix: "Add NAME=PEER_URL to the initial cluster.",
        logs: &[
            log("couldn't find local name"),
            log("--initial-cluster must include"),
            log("but missing from --initial-cluster"),
        ],
        repair: &Repair::set_value("a list that includes this member's NAME=PEER_URL"),
    }
}

fn ports<'a>(cluster: &Cluster<'a>) -> impl Iterator<Item = (&'a Config, &'static ServerSpec)> {
    let of_config = |config: &'a Config| repeat(config).zip(&config.program.servers);
    let all = cluster.configs().flat_map(of_config);
    all.filter(|(_, spec)| spec.service.domain() == Domain::Etcd)
}

/// The plain http listener that matters most: its place, its problem, and whether other hosts can reach it.
fn plain_listener(config: &Config, spec: &ServerSpec) -> Option<(Place, String, bool)> {
    let plain = [&spec.listens, &spec.also_listens]
        .into_iter()
        .flat_map(|name| {
            let plain = urls(config, name).filter(|url| !is_https(url));
            plain.filter_map(|url| Some((config.optional(name)?, url)))
        });
    let (setting, url) = plain.min_by_key(|(_, url)| Url::is_loopback(&url.host))?;
    let host = shown(&url.host);
    let problem = format!("has plain http on {host}, where no certificate is required");
    Some((config.place(setting), problem, !Url::is_loopback(&url.host)))
}

fn scheme(cluster: &Cluster<'_>, report: &mut Report) {
    for (config, spec) in ports(cluster) {
        if let Some((place, problem, is_open)) = plain_listener(config, spec) {
            if is_open && has_pair(config, spec) {
                report.add(place, problem);
            }
        } else if let Some(advertises) = config.optional(&spec.advertises)
            && urls(config, &spec.listens).next().is_some()
            && urls(config, &spec.advertises).any(|url| !is_https(&url))
        {
            let problem = "has plain http, although etcd listens only with TLS";
            report.add(config.place(advertises), problem);
        }
    }
    let connections = cluster.topology.connections.iter();
    for one in connections.filter(|one| one.client.service().domain() == Domain::Etcd) {
        for (dial, servers) in &one.routes {
            let why = match servers.first() {
                Some((other, server)) if !speaks(server, dial) => {
                    &format!("which etcd on {} does not speak", other.name())
                }
                None if !dial.is_tls && one.client.pair.is_some() => {
                    "so its certificate is not used"
                }
                _ => continue,
            };
            let mut place = Place::of_setting(&one.node.facts.name, dial.setting.clone());
            place.label = dial.label();
            let (scheme, repair) = match dial.is_tls {
                true => ("https", Repair::Advice),
                false => ("plain http", ETCD_SCHEME.repair.clone()),
            };
            let problem = format!("dials {} by {scheme}, {why}", shown(&dial.host));
            let raised = report.add(place, problem).repair(repair);
            raised.error_if(!servers.is_empty());
        }
    }
}

/// A member that has a pair and listens on http has its own finding.
fn speaks(server: &Server, dial: &Dial) -> bool {
    let is_same = |own: &Dial| {
        own.port == dial.port && (own.is_tls == dial.is_tls || dial.is_tls && server.pair.is_some())
    };
    match &server.listens[..] {
        [] => server.pair.is_none() || dial.is_tls,
        listens => listens.iter().any(is_same),
    }
}

/// `ServerConfig` in etcd's client/pkg/transport/listener.go requires a certificate if either the CA or the switch is set.
fn auth_off(cluster: &Cluster<'_>, report: &mut Report) {
    for (config, spec) in ports(cluster) {
        // With a pair and an open port, it is the scheme that is wrong.
        if let Some((place, problem, is_open)) = plain_listener(config, spec)
            && is_open != has_pair(config, spec)
        {
            report.add(place, problem).error_if(is_open);
        }
        let (Some(switch), Tls::On) = (&spec.client_auth, tls_of(config, spec)) else {
            continue;
        };
        let is_known = config.is_complete || is_written(config, &spec.client_auth);
        let is_invalid = config.get(switch).is_some_and(|one| one.switch().is_none());
        if !is_known || is_invalid || config.is_on(switch) {
            continue;
        }
        let written = config.written(switch).map(|setting| config.place(setting));
        let place = written.unwrap_or_else(|| config.place_for(switch));
        if config.optional(&spec.client_ca).is_some() {
            let problem = "is not true, so etcd requires client certificates only because a trusted CA is set";
            let repair = Repair::set_value("true");
            let raised = report.add(place, problem).warning().repair(repair);
            raised.symptom("if that CA setting is ever removed, anyone who reaches the port can read and write every Secret");
        } else {
            let problem = "is not true and no trusted CA is set, so etcd asks for no certificate";
            report.add(place, problem);
        }
    }
}

/// `hasLocalMember` and `advertiseMatchesCluster` in etcd's server/config/config.go.
fn member_unlisted(cluster: &Cluster<'_>, report: &mut Report) {
    for (config, spec) in ports(cluster).filter(|(_, spec)| spec.service == Service::EtcdPeer) {
        if let Some(members) = config.first(Meaning::Members)
            && !members.is_unexpanded()
            && let Some(name) = member_name(config)
        {
            let entries = members.list().filter_map(|member| member.split_once('='));
            let own = entries.filter(|(member, _)| *member == name);
            let own: Vec<Url> = own.filter_map(|(_, url)| Url::parse(url)).collect();
            let is_listed = |url| own.iter().any(|listed| may_be_same(listed, &url));
            let name = quoted(name);
            let problem = if own.is_empty() {
                format!("does not list this member, {name}")
            } else if !urls(config, &spec.advertises).all(is_listed) {
                format!("lists {name} with a URL other than the one that it advertises")
            } else {
                continue;
            };
            report.add(config.place(members), problem);
        }
    }
}

fn member_name(config: &Config) -> Option<&str> {
    let Some(name) = config.first(Meaning::MemberName) else {
        let spec =
            &config.program.settings[config.program.settings_for(Meaning::MemberName).next()?];
        return spec.default.as_deref().filter(|_| config.is_complete);
    };
    (!name.is_unexpanded()).then_some(&name.value)
}

/// etcd resolves names before it compares, which cannot be done here.
fn may_be_same(a: &Url, b: &Url) -> bool {
    let has_name = [a, b].iter().any(|url| url.host.parse::<IpAddr>().is_err());
    (&a.scheme, a.port) == (&b.scheme, b.port) && (a.host == b.host || has_name)
}
