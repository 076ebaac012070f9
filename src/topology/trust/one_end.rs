//! What one node's files can tell when the other end of a connection was not given.

use super::verifier::{Presented, TrustFault, Verifier};
use crate::catalog::Service;
use crate::place::Fault;
use crate::scan::{Client, File, NodeFacts};
use crate::x509::Certificate;

/// Checks a certificate against the CA files on its own node.
pub fn against_own_cas(
    verifier: &Verifier,
    service: Option<Service>,
    presented: Presented<'_>,
) -> Vec<Fault<TrustFault>> {
    let Presented { facts, pair, .. } = presented;
    let is_ours = |other: Service| service.is_none_or(|ours| ours.domain() == other.domain());
    let may_issue = |file: &&File| {
        let mut uses = facts.trusts().filter(|(_, used)| used.is(file)).peekable();
        file.certificates.iter().any(Certificate::can_be_root)
            && !file.is(&pair.chain)
            && (uses.peek().is_none() || uses.any(|(other, _)| is_ours(other)))
    };
    let (own_ca, others) = (presented.own_ca, facts.files.iter().filter(may_issue));
    let mut chains = Vec::new();
    for file in own_ca.into_iter().chain(others) {
        let chain = verifier.chain(presented, &file.certificates);
        if chain.root().is_some() {
            return verifier.chain_faults(presented, &chain, file);
        }
        chains.push((file, chain));
    }
    let namesake = chains.iter().find(|(_, chain)| chain.met_namesake());
    // Nothing says that the two ends of a service which kpki does not know share a CA.
    let is_unknown = service.is_some_and(Service::is_other);
    let last = pair.chain.certificates.last();
    let brings_its_root = last.is_some_and(Certificate::is_self_signed);
    let has_ca_file = own_ca.is_some() && chains.iter().any(|(file, _)| !file.is_embedded());
    match namesake.or(chains.first().filter(|_| !is_unknown)) {
        Some((file, chain)) if !brings_its_root && !verifier.is_foreign(file) => {
            let fault = presented.unknown_issuer(chain, file);
            vec![fault.fatal_if(namesake.is_some() || has_ca_file)]
        }
        _ => Vec::new(),
    }
}

/// With no API server given, a kubeconfig's CA can only be compared with the kubelet's client CA.
pub fn kubeconfig_ca(
    verifier: &Verifier,
    facts: &NodeFacts,
    client: &Client,
) -> Option<Fault<TrustFault>> {
    let mut servers = facts.servers.iter();
    let kubelet = servers.find(|server| server.service() == Service::Kubelet)?;
    let (ca, own) = (client.ca.as_ref()?, kubelet.client_ca.as_ref()?);
    let is_copy = |file: &File| !file.is_embedded() && file.shares_a_key_with(&ca.certificates);
    if facts.files.iter().any(is_copy) || verifier.is_foreign(ca) || verifier.is_foreign(own) {
        return None;
    }
    // The one that did not sign the client's own certificate is the wrong one.
    let has_signed = Presented::by(facts, client).is_some_and(|one| verifier.is_from_own_ca(one));
    let (wrong, right) = if has_signed { (own, ca) } else { (ca, own) };
    let names = Vec::from_iter(own.certificates.iter().map(Certificate::subject));
    let has_namesake = |ours: &Certificate| names.contains(&ours.subject());
    let fault = Fault::new(wrong, TrustFault::DiffersFrom(right.place()));
    Some(fault.fatal_if(ca.certificates.iter().any(has_namesake)))
}
