//! Whether each end of each connection verifies the other, and which end is at fault.

mod named_pairs;
mod one_end;
mod verifier;
mod vote;

use std::collections::{BTreeSet, HashSet};

use time::OffsetDateTime;

pub use verifier::TrustFault;

use self::verifier::{Presented, Verifier};
use self::vote::Vote;
use super::connections::Connection;
use super::node::CheckedNode;
use crate::catalog::Service;
use crate::location::Location;
use crate::place::{Fault, Place};
use crate::scan::{Client, File, NodeFacts, Server};

const MAX_SEARCHED_NODES: usize = 50;

pub fn faults(
    nodes: &[CheckedNode<'_>],
    connections: &[Connection<'_>],
    left_out: &HashSet<&str>,
    foreign: HashSet<Location>,
    now: OffsetDateTime,
) -> Vec<Fault<TrustFault>> {
    let mut verifier = Verifier { now, foreign };
    let mut faults = hold_votes(nodes, connections, left_out, verifier.clone());
    let facts_of = |place: &Place| {
        nodes
            .iter()
            .map(|node| &node.facts)
            .find(|it| place.node.as_ref() == Some(&it.name))
    };
    let mut foreign_cas = Vec::new();
    for (index, fault) in faults.iter().enumerate().take(MAX_SEARCHED_NODES) {
        if let TrustFault::DiffersFromTwin(twin) = &fault.cause
            && let (Some(own), Some(other)) = (facts_of(&fault.place), facts_of(twin))
            && let Some(file) = own
                .files
                .iter()
                .find(|it| fault.place.at.as_ref() == Some(&it.at))
            && other
                .files
                .iter()
                .all(|it| !it.shares_a_key_with(&file.certificates))
        {
            verifier.mark_foreign(own, &file.certificates);
            foreign_cas.push(index);
        }
    }
    // A CA of another cluster is one cause, so all else is judged again without it and what it signed.
    if !foreign_cas.is_empty() {
        let kept = faults
            .into_iter()
            .enumerate()
            .filter(|(index, _)| foreign_cas.contains(index));
        faults = kept.map(|(_, fault)| fault).collect();
        faults.extend(hold_votes(nodes, connections, left_out, verifier));
    }
    faults
}

fn hold_votes(
    nodes: &[CheckedNode<'_>],
    connections: &[Connection<'_>],
    left_out: &HashSet<&str>,
    verifier: Verifier,
) -> Vec<Fault<TrustFault>> {
    let all = nodes.iter().map(|node| &node.facts);
    let mut vote = Vote {
        searched: all.clone().take(MAX_SEARCHED_NODES).collect(),
        verifier,
        faults: Vec::new(),
    };
    let nodes = Vec::from_iter(all.filter(|facts| !left_out.contains(&*facts.name)));
    let mut connections = Vec::from_iter(connections);
    connections.retain(|one| !left_out.contains(one.node.name()));
    let servers = || nodes.iter().flat_map(|facts| &facts.servers);
    let mut services = BTreeSet::from([Service::Api]);
    services.extend(servers().map(Server::service));
    services.extend(connections.iter().map(|one| one.client.service()));
    for service in services {
        let all = connections.iter().copied();
        let clients = all.filter(|one| one.client.service() == service);
        let (attached, detached): (Vec<_>, Vec<_>) = clients.partition(|one| one.is_attached);
        check_servers(&mut vote, service, &nodes, &attached);
        let servers = servers().filter(|server| server.service() == service);
        let client_cas = servers.flat_map(|server| &server.client_ca).collect();
        vote.hold(service, presented_by(&attached), client_cas);
        vote.hold(service, presented_by(&detached), Vec::new());
    }
    for facts in nodes {
        vote.faults.extend(check_other_pairs(&vote.verifier, facts));
    }
    vote.faults
}

fn presented_by<'a>(connections: &[&Connection<'a>]) -> Vec<Presented<'a>> {
    let presented = |one: &&Connection<'a>| Presented::by(&one.node.facts, one.client);
    connections.iter().filter_map(presented).collect()
}

/// Each serving certificate against the CAs that the clients trust.
fn check_servers<'a>(
    vote: &mut Vote<'a>,
    service: Service,
    nodes: &[&'a NodeFacts],
    clients: &[&Connection<'a>],
) {
    let mut served = Vec::new();
    let by_usual_name = check_named_pairs(vote, nodes, clients);
    let mut trusted: Vec<&File> = by_usual_name.iter().flat_map(|one| &one.ca).collect();
    for facts in nodes {
        for (server, pair) in facts.served().filter(|(one, _)| one.service() == service) {
            let mut same = facts
                .served()
                .filter(|(_, other)| other.chain.is(&pair.chain));
            served.push(Presented {
                facts,
                pair,
                own_ca: (server.client_ca.as_ref())
                    .or_else(|| same.find_map(|(one, _)| one.client_ca.as_ref())),
                is_served: true,
            });
        }
        trusted.extend(facts.pod_cas.iter().filter(|_| service == Service::Api));
    }
    // An API server with no CA for kubelets verifies none (`transportConfig` in Kubernetes'
    // pkg/kubelet/client/kubelet_client.go).
    let has_api_server = || nodes.iter().any(|facts| facts.serves(Service::Api));
    if service == Service::Kubelet && trusted.is_empty() && has_api_server() {
        return;
    }
    let has_no_api_server = service == Service::Api && served.is_empty();
    vote.hold(service, served, trusted);
    for Connection { node, client, .. } in clients.iter().filter(|_| has_no_api_server) {
        let fault = one_end::kubeconfig_ca(&vote.verifier, &node.facts, client);
        vote.faults.extend(fault);
    }
}

/// Checks each client that an SNI pair answers, and returns the other clients.
fn check_named_pairs<'a>(
    vote: &mut Vote<'a>,
    nodes: &[&'a NodeFacts],
    clients: &[&Connection<'a>],
) -> Vec<&'a Client> {
    let has_named =
        |facts: &&NodeFacts| facts.servers.iter().any(|one| !one.named_pairs.is_empty());
    let servers = Vec::from_iter(nodes.iter().copied().filter(has_named));
    let (mut others, mut answered) = (Vec::new(), Vec::new());
    for &&Connection { client, .. } in clients {
        let served = named_pairs::served_to(&servers, client);
        others.extend(served.is_empty().then_some(client));
        answered.extend(served.into_iter().map(|served| (client, served)));
    }
    let verifier = &vote.verifier;
    let accepts = |(client, served): &&(&Client, Presented<'_>)| {
        let mut cas = client.ca.iter();
        cas.any(|ca| verifier.chain(*served, &ca.certificates).root().is_some())
    };
    let trusted: HashSet<_> = answered
        .iter()
        .filter(accepts)
        .map(|(_, it)| &it.pair.chain.at)
        .collect();
    for (client, served) in &answered {
        let is_trusted = trusted.contains(&served.pair.chain.at);
        vote.faults
            .extend(named_pairs::check(verifier, client, *served, is_trusted));
    }
    others
}

/// Among the files of a configured node may lie a certificate of any other CA, so only a sure fault counts there,
/// and then as a warning.
fn check_other_pairs(verifier: &Verifier, facts: &NodeFacts) -> Vec<Fault<TrustFault>> {
    let mut faults = Vec::new();
    for pair in facts
        .other_pairs
        .iter()
        .filter(|pair| !pair.leaf.is_ca() && !verifier.is_foreign(&pair.chain))
    {
        let presented = Presented {
            facts,
            pair,
            own_ca: None,
            is_served: false,
        };
        faults.extend(one_end::against_own_cas(verifier, None, presented));
    }
    if !facts.is_bare() {
        faults.retain_mut(|fault| std::mem::take(&mut fault.is_fatal));
    }
    faults
}
