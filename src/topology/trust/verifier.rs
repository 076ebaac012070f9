//! One presented certificate against one CA file.

use std::collections::HashSet;

use time::{Duration, OffsetDateTime};

use crate::location::Location;
use crate::place::{Fault, Place};
use crate::scan::{Client, File, NodeFacts, Pair};
use crate::x509::{Certificate, Chain, ChainFault, Name, Signature, verify_chain};

#[derive(Debug)]
pub enum TrustFault {
    // Of a CA file.
    /// The file of the same name on another node contains the right CA.
    DiffersFromTwin(Place),
    DiffersFrom(Place),
    Refuses(Place),
    /// It contains only some of the CAs in `complete`.
    Incomplete {
        complete: Place,
        refused: Place,
    },
    NoKeyUsage,
    // Of a presented certificate.
    UnknownIssuer {
        issuer: Name,
        verifier: Place,
        has_namesake: bool,
    },
    /// The intermediate, and the CA file that lacks it.
    MissingIntermediate(Name, Place),
    IssuerForbidsUsage(Name),
    Outlives(OffsetDateTime),
    // Of the file with the certificate that Go refuses, on a chain that does reach a trusted CA.
    Leaf(ChainFault),
    /// The issuer's dates, or the signature on it.
    Issuer(ChainFault),
    /// The issuer's extensions.
    UnfitIssuer(ChainFault),
}

/// A certificate that one end presents.
#[derive(Clone, Copy)]
pub struct Presented<'a> {
    pub facts: &'a NodeFacts,
    pub pair: &'a Pair,
    /// The CA file of the same program, which usually contains its issuer too.
    pub own_ca: Option<&'a File>,
    pub is_served: bool,
}

impl<'a> Presented<'a> {
    pub fn by(facts: &'a NodeFacts, client: &'a Client) -> Option<Self> {
        Some(Self {
            facts,
            pair: client.pair.as_ref()?,
            own_ca: client.ca.as_ref(),
            is_served: false,
        })
    }

    pub fn unknown_issuer(self, chain: &Chain, verifier: &File) -> Fault<TrustFault> {
        let last = chain.path.last().unwrap_or(&self.pair.leaf);
        let cause = TrustFault::UnknownIssuer {
            issuer: last.issuer().clone(),
            verifier: verifier.place(),
            has_namesake: chain.met_namesake(),
        };
        Fault::new(self.pair, cause)
    }
}

#[derive(Clone)]
pub struct Verifier {
    pub now: OffsetDateTime,
    /// Files that are already known to contain the wrong CA, or a certificate from it.
    pub foreign: HashSet<Location>,
}

impl Verifier {
    pub fn chain(&self, presented: Presented<'_>, roots: &[Certificate]) -> Chain {
        let Pair { leaf, chain, .. } = presented.pair;
        verify_chain(leaf, &chain.certificates[1..], roots, self.now)
    }

    pub fn is_foreign(&self, file: &File) -> bool {
        self.foreign.contains(&file.at)
    }

    /// Marks each file on one node that contains only these CAs, or certificates that they signed.
    pub fn mark_foreign(&mut self, facts: &NodeFacts, cas: &[Certificate]) {
        let is_from_them = |one: &Certificate| {
            cas.iter()
                .any(|ca| ca == one || one.signed_by(ca) == Signature::Valid)
        };
        let is_foreign = |file: &&File| {
            !file.certificates.is_empty() && file.certificates.iter().all(is_from_them)
        };
        self.foreign.extend(
            facts
                .files
                .iter()
                .filter(is_foreign)
                .map(|file| file.at.clone()),
        );
    }

    pub fn is_from_own_ca(&self, presented: Presented<'_>) -> bool {
        let accepts = |ca: &File| self.chain(presented, &ca.certificates).root().is_some();
        presented.own_ca.is_some_and(accepts)
    }

    /// What is wrong with a chain that reaches a CA in `trusted`.
    pub fn chain_faults(
        &self,
        one: Presented<'_>,
        chain: &Chain,
        trusted: &File,
    ) -> Vec<Fault<TrustFault>> {
        let (leaf, own) = (&one.pair.leaf, &one.pair.chain);
        let file_of = |ca| match trusted.certificates.contains(ca) {
            true => trusted,
            false => own,
        };
        let mut faults = Vec::new();
        for fault in &chain.faults {
            use ChainFault::*;
            let why = fault.clone();
            faults.push(match fault {
                IssuerExpired { issuer } | IssuerNotYetValid { issuer } => {
                    Fault::new(file_of(issuer), TrustFault::Issuer(why))
                }
                IssuerNotCa { issuer }
                | IssuerLacksCertSign { issuer }
                | PathTooLong { issuer, .. } => {
                    Fault::new(file_of(issuer), TrustFault::UnfitIssuer(why))
                }
                UnhandledCriticalExtension { certificate, .. } if certificate != leaf => {
                    Fault::new(file_of(certificate), TrustFault::UnfitIssuer(why))
                }
                WeakSignature { certificate } if certificate != leaf => {
                    Fault::new(own, TrustFault::Issuer(why))
                }
                NotChecked { .. } => Fault::new(own, TrustFault::Leaf(why)).fatal_if(false),
                _ => Fault::new(own, TrustFault::Leaf(why)),
            });
        }
        for ca in chain.issuers() {
            // `checkChainForKeyUsage` in Go's crypto/x509/verify.go applies each issuer's usages too.
            let is_allowed = match one.is_served {
                true => ca.allows_server(),
                false => ca.allows_client() || !leaf.allows_client(),
            };
            if !is_allowed {
                let cause = TrustFault::IssuerForbidsUsage(ca.subject().clone());
                faults.push(Fault::new(own, cause));
            }
            if ca.key_usage().is_none() && ca.can_be_root() {
                faults.push(Fault::new(file_of(ca), TrustFault::NoKeyUsage).fatal_if(false));
            }
            // Tools that make a CA and its leaves for the same time leave the leaves a moment longer.
            if ca.not_after() > self.now && leaf.not_after() - ca.not_after() > Duration::DAY {
                faults.push(Fault::new(own, TrustFault::Outlives(ca.not_after())).fatal_if(false));
            }
        }
        faults
    }
}
