//! Certificates that an API server serves only to clients that ask for certain names.

use super::verifier::{Presented, TrustFault, Verifier};
use crate::place::Fault;
use crate::scan::{Client, NodeFacts};

/// The named pairs that answer this client.
pub fn served_to<'a>(servers: &[&'a NodeFacts], client: &Client) -> Vec<Presented<'a>> {
    let mut served = Vec::new();
    for &facts in servers {
        for server in facts
            .servers
            .iter()
            .filter(|one| one.service() == client.service())
        {
            let pairs = client
                .dials
                .iter()
                .filter_map(|dial| server.named_pair_for(&dial.host));
            served.extend(pairs.map(|pair| Presented {
                facts,
                pair,
                own_ca: None,
                is_served: true,
            }));
        }
    }
    served
}

/// Where other clients verify the pair, it is this one's CA that is wrong.
pub fn check(
    verifier: &Verifier,
    client: &Client,
    served: Presented<'_>,
    is_trusted_elsewhere: bool,
) -> Vec<Fault<TrustFault>> {
    let Some(ca) = &client.ca else {
        return Vec::new();
    };
    let chain = verifier.chain(served, &ca.certificates);
    match chain.root() {
        Some(_) => verifier.chain_faults(served, &chain, ca),
        None if is_trusted_elsewhere => {
            vec![Fault::new(
                ca,
                TrustFault::Refuses(served.pair.chain.place()),
            )]
        }
        None => vec![served.unknown_issuer(&chain, ca)],
    }
}
