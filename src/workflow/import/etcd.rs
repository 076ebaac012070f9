//! etcd: its members' ports and further names, its other clients, or the settings of one that is left as it is.

use std::collections::HashSet;

use itertools::Itertools;

use super::guess::guessed;
use super::machine::{Machine, is_routable, names_of};
use crate::address::San;
use crate::catalog::{Meaning, Service};
use crate::finding::Finding;
use crate::finding::inventory::HOST_LEFT_OUT;
use crate::inventory::{Draft, EtcdClient, EtcdUrl, ExternalEtcd};
use crate::location::Located;
use crate::principal::Role;
use crate::scan::{Client, Dial};
use crate::wording::listed;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EtcdPki {
    /// kpki issues the certificates of the members that it sees.
    Managed,
    Foreign,
}

const SERVICES: [Service; 2] = [Service::Etcd, Service::EtcdPeer];

pub fn describe(machines: &mut [Machine], stated: &Draft, pki: EtcdPki, draft: &mut Draft) {
    let nodes = machines.iter().map(|machine| &machine.node);
    let has_members = nodes.chain(&stated.nodes).any(|node| node.has(Role::Etcd));
    if stated.etcd.external.is_none() && (pki == EtcdPki::Foreign || !has_members) {
        draft.etcd.external = machines.iter().find_map(external);
    }
    if let Some(Located { at: Some(at), .. }) = &draft.etcd.external {
        let cause = match has_members {
            true => "kpki cannot issue that etcd's certificates",
            false => "none of these files shows an etcd member",
        };
        let problem = format!(
            "is set, because {cause}, so kpki renews neither etcd's certificates nor the API server's for it"
        );
        draft.warnings.push(guessed("etcd.external", problem, at));
    }
    if stated.etcd.external.is_some() || draft.etcd.external.is_some() {
        for machine in machines {
            machine.node.roles.retain(|role| *role != Role::Etcd);
        }
        return;
    }
    draft.etcd.client_port = port(machines, Service::Etcd);
    draft.etcd.peer_port = port(machines, Service::EtcdPeer);
    let clients = machines
        .iter()
        .flat_map(|machine| machine.clients(Service::Etcd));
    draft.cluster.etcd_clients = clients
        .filter_map(plugin)
        .unique_by(|one| one.value)
        .collect();
    add_names(machines, stated, draft);
}

fn add_names(machines: &[Machine], stated: &Draft, draft: &mut Draft) {
    let of_members = machines.iter().flat_map(|machine| {
        let sans = SERVICES
            .into_iter()
            .flat_map(|service| machine.sans(service));
        let asked = [Meaning::EtcdNames, Meaning::EtcdPeerNames].map(|one| machine.asked_for(one));
        let all = sans.chain(asked.into_iter().flatten());
        all.filter(|san| machine.node.has(Role::Etcd) && !machine.owns(&san.value))
    });
    let mut extra = Vec::from_iter(of_members.filter(|san| !San::loopback().contains(&san.value)));
    let nodes = machines
        .iter()
        .map(|machine| &machine.node)
        .chain(&stated.nodes);
    let members = nodes.filter(|node| node.has(Role::Etcd));
    let known: HashSet<San> = members.flat_map(names_of).collect();
    let unknown = |service| {
        let clients = machines
            .iter()
            .flat_map(move |machine| machine.clients(service));
        let hosts = clients.flat_map(|client| &client.dials).filter_map(host);
        let hosts = hosts.filter(|host| is_routable(&host.value) && !known.contains(&host.value));
        Vec::from_iter(hosts.unique_by(|host| host.value.clone()))
    };
    let (absent, mut dialed) = (unknown(Service::EtcdPeer), unknown(Service::Etcd));
    // What a client dials and no member lists as a peer may be a load balancer in front of them all.
    dialed.retain(|host| absent.iter().all(|peer| peer.value != host.value));
    extra.extend(dialed);
    draft.etcd.extra_sans = extra
        .into_iter()
        .unique_by(|san| san.value.clone())
        .collect();
    if let Some(first) = absent.first() {
        let hosts = listed(absent.iter().map(|host| &host.value));
        let problem =
            format!("has members at {hosts}, whose files were not given, so they are not listed");
        let finding = Finding::new(&HOST_LEFT_OUT, "etcd", problem).at(first.at.clone());
        let fix = "Add them to the inventory, or give kpki import the files of every node.";
        draft.warnings.push(finding.into_warning().fix(fix));
    }
}

fn host(dial: &Dial) -> Option<Located<San>> {
    Some(Located::new(
        dial.host.parse().ok()?,
        dial.setting.at.clone(),
    ))
}

/// `None` for the usual one.
fn port(machines: &[Machine], service: Service) -> Option<Located<u16>> {
    let mut servers = machines.iter().flat_map(|machine| machine.servers(service));
    let server = servers.find(|server| !server.listens.is_empty())?;
    let first = server.listens.iter().min_by_key(|dial| !dial.is_tls)?;
    let is_usual = server.spec.port == Some(first.port);
    (!is_usual).then(|| Located::new(first.port, first.setting.at.clone()))
}

fn plugin(client: &Client) -> Option<Located<EtcdClient>> {
    Some(Located::by_default(
        client.program?.id.as_str().parse().ok()?,
    ))
}

/// How the API server on this node reaches etcd.
fn external(machine: &Machine) -> Option<Located<ExternalEtcd>> {
    let config = machine.config_of(Service::Api)?;
    let spec = (config.program.clients.iter()).find(|spec| spec.service == Service::Etcd)?;
    let servers = config.optional(&spec.dials)?;
    let has_files = config.optional(&spec.ca).is_some();
    // Without a scheme, the API server uses TLS if it is given the files for it.
    let url = |text: &str| match text.contains("://") || has_files {
        true => text.parse::<EtcdUrl>().ok(),
        false => format!("http://{text}").parse().ok(),
    };
    let endpoints: Vec<EtcdUrl> = config.items(&spec.dials).map(url).collect::<Option<_>>()?;
    let is_plain = endpoints.iter().any(|url| matches!(url, EtcdUrl::Http(_)));
    let path = |name: &String| config.get(name).filter(|_| !is_plain)?.value.parse().ok();
    let ca_file = spec.ca.as_ref().and_then(path);
    let pair = spec.pair.as_ref().filter(|_| ca_file.is_some());
    let pair = pair.and_then(|pair| path(&pair.certificate).zip(path(&pair.key)));
    let (cert_file, key_file) = pair.unzip();
    let etcd = ExternalEtcd {
        endpoints,
        ca_file,
        cert_file,
        key_file,
    };
    Some(Located::new(etcd, servers.at.clone()))
}
