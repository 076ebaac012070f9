//! Builds a path from a leaf to a trusted certificate as Go does, but keeps every fault.
//!
//! The Go functions that are named here are in crypto/x509/verify.go, except `CheckSignatureFrom` (x509.go).

use time::OffsetDateTime;

use self::ChainFault::{IssuerKeyDiffers, NameConstraint, NotChecked, UnknownIssuer};
use super::certificate::Certificate;
use super::constraints::ConstraintViolation;
use super::name::Name;
use super::policies::unmet_requirement;
use super::public_key::KeyKind;
use super::signature::{Signature, SignatureAlgorithm};

/// Go's `maxChainSignatureChecks`.
const MAX_SIGNATURE_CHECKS: usize = 100;

/// The best path that was found, and all that is wrong with it.
///
/// The leaf's own dates, names and usages are not judged here.
#[derive(Clone, Debug)]
pub struct Chain {
    /// The leaf, then each issuer as far as one was found.
    pub path: Vec<Certificate>,
    /// From the leaf upwards, so a missing issuer comes last.
    pub faults: Vec<ChainFault>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChainFault {
    #[error("\"{}\" is issued by \"{}\", which is not trusted", .0.subject(), .0.issuer())]
    UnknownIssuer(Certificate),
    #[error("\"{}\" is not signed by the key of the CA named \"{}\"", .0.subject(), .0.issuer())]
    IssuerKeyDiffers(Certificate),
    #[error("the issuer \"{}\" expired on {}", issuer.subject(), issuer.not_after().date())]
    IssuerExpired { issuer: Certificate },
    #[error("the issuer \"{}\" is not valid until {}", issuer.subject(), issuer.not_before().date())]
    IssuerNotYetValid { issuer: Certificate },
    #[error("the issuer \"{}\" is not a CA", issuer.subject())]
    IssuerNotCa { issuer: Certificate },
    #[error("the key usage of the issuer \"{}\" lacks keyCertSign", issuer.subject())]
    IssuerLacksCertSign { issuer: Certificate },
    #[error("\"{}\" allows {allowed} CAs below it, and this chain has {found}", issuer.subject())]
    PathTooLong {
        issuer: Certificate,
        allowed: u32,
        found: usize,
    },
    #[error("under \"{}\", {}", .0.subject(), .1)]
    NameConstraint(Certificate, ConstraintViolation),
    #[error("\"{}\" is signed with {}, which Go refuses", certificate.subject(), certificate.signature_algorithm())]
    WeakSignature { certificate: Certificate },
    #[error("\"{}\" has the critical extension {oid}, which Go does not handle", certificate.subject())]
    UnhandledCriticalExtension {
        certificate: Certificate,
        oid: String,
    },
    #[error("Go lacks the algorithm with which \"{}\" signs", issuer.subject())]
    UnsupportedSignature { issuer: Certificate },
    #[error("\"{}\" requires an explicit certificate policy, and none holds along the whole chain", required_by.subject())]
    NoPolicy { required_by: Certificate },
    /// The CA's key made the signature, but its subject only reads as the name that `child` gives.
    #[error("\"{}\" is encoded differently in the CA and in what it signed", issuer.subject())]
    IssuerEncoding {
        child: Certificate,
        issuer: Certificate,
    },
    /// Not a reason to refuse the chain.
    #[error("the signature on \"{}\" was not checked: it is {} by a key of {}", .0.subject(), .0.signature_algorithm(), .1)]
    NotChecked(Certificate, KeyKind),
}

impl Chain {
    /// Whether a CA has the issuer's name, but another key.
    pub fn met_namesake(&self) -> bool {
        matches!(self.faults.last(), Some(IssuerKeyDiffers(_)))
    }

    /// The trusted certificate that the path ends in, if it reaches one.
    pub fn root(&self) -> Option<&Certificate> {
        match self.faults.last() {
            Some(UnknownIssuer(_) | IssuerKeyDiffers(_)) => None,
            _ => self.path.last(),
        }
    }

    /// The CAs above the leaf. Their extended key usages restrict the leaf too (`checkChainForKeyUsage`).
    pub fn issuers(&self) -> &[Certificate] {
        self.path.get(1..).unwrap_or_default()
    }

    /// Lower is better.
    fn rank(&self) -> (bool, usize, usize) {
        let refusals = self.faults.iter().filter(|f| !matches!(f, NotChecked(..)));
        (self.root().is_none(), refusals.count(), self.faults.len())
    }
}

/// Any certificate in `roots` is a trust anchor, self-signed or not, and may be the leaf itself (`Verify`).
pub fn verify_chain(
    leaf: &Certificate,
    intermediates: &[Certificate],
    roots: &[Certificate],
    at: OffsetDateTime,
) -> Chain {
    let start = Chain {
        path: vec![leaf.clone()],
        faults: unhandled_extensions(leaf).collect(),
    };
    if roots.contains(leaf) {
        return start;
    }
    let mut search = Search {
        intermediates,
        roots,
        at,
        checks_left: MAX_SIGNATURE_CHECKS,
    };
    search.complete(start, leaf)
}

struct Search<'a> {
    intermediates: &'a [Certificate],
    roots: &'a [Certificate],
    at: OffsetDateTime,
    checks_left: usize,
}

impl<'a> Search<'a> {
    /// The best continuation from `child`, the last certificate of `chain` (`buildChains`).
    fn complete(&mut self, mut chain: Chain, child: &Certificate) -> Chain {
        let mut best: Option<Chain> = None;
        let mut met_namesake = false;
        for (issuer, trusted) in self.candidates(&chain, child) {
            if self.checks_left == 0 {
                break;
            }
            self.checks_left -= 1;
            let mut longer = chain.clone();
            match child.signed_with_key_of(issuer) {
                Signature::Valid => {}
                // With no signature to go by, key identifiers still tell two CAs apart.
                Signature::NotChecked if !key_ids_differ(child, issuer) => {
                    longer.faults.push(unchecked(child, issuer));
                }
                Signature::Invalid | Signature::NotChecked => {
                    met_namesake = true;
                    continue;
                }
            }
            self.append(&mut longer, child, issuer, trusted);
            if !trusted {
                longer = self.complete(longer, issuer);
            } else if let Some(required_by) = unmet_requirement(&longer.path).cloned() {
                longer.faults.push(ChainFault::NoPolicy { required_by });
            }
            if longer.faults.is_empty() {
                return longer;
            }
            if best.as_ref().is_none_or(|best| longer.rank() < best.rank()) {
                best = Some(longer);
            }
        }
        best.unwrap_or_else(|| {
            chain.faults.push(match met_namesake {
                true => IssuerKeyDiffers(child.clone()),
                false => UnknownIssuer(child.clone()),
            });
            chain
        })
    }

    /// The CAs with the right name that are not yet in the path (`alreadyInChain`), each with whether it is
    /// trusted. Key identifiers only decide their order.
    fn candidates(&self, chain: &Chain, child: &Certificate) -> Vec<(&'a Certificate, bool)> {
        let is_same = |a: &Certificate, b: &Certificate| {
            a.subject() == b.subject() && a.public_key() == b.public_key()
        };
        let in_path = |issuer| chain.path.iter().any(|seen| is_same(seen, issuer));
        let named = |is_match: fn(&Name, &Name) -> bool| -> Vec<_> {
            (self.roots.iter().map(|root| (root, true)))
                .chain(self.intermediates.iter().map(|ca| (ca, false)))
                .filter(|(issuer, _)| {
                    is_match(issuer.subject(), child.issuer()) && !in_path(issuer)
                })
                .collect()
        };
        let mut candidates = named(Name::eq);
        // Go would stop here. Going on tells a name in another encoding from another CA.
        if candidates.is_empty() {
            candidates = named(Name::reads_as);
        }
        candidates.sort_by_key(|(issuer, _)| key_ids_differ(child, issuer));
        candidates
    }

    /// Adds `ca` to the path, with each fault for which `isValid` or `CheckSignatureFrom` would refuse it.
    fn append(&self, chain: &mut Chain, child: &Certificate, ca: &Certificate, trusted: bool) {
        let Chain { path, faults } = chain;
        let issuer = || ca.clone();
        if child.issuer() != ca.subject() {
            let (child, issuer) = (child.clone(), issuer());
            faults.push(ChainFault::IssuerEncoding { child, issuer });
        }
        if child.signature_algorithm().is_weak() {
            let certificate = child.clone();
            faults.push(ChainFault::WeakSignature { certificate });
        }
        if self.at >= ca.not_after() {
            faults.push(ChainFault::IssuerExpired { issuer: issuer() });
        }
        if self.at < ca.not_before() {
            faults.push(ChainFault::IssuerNotYetValid { issuer: issuer() });
        }
        if !(ca.is_ca() || trusted && ca.can_be_root()) {
            faults.push(ChainFault::IssuerNotCa { issuer: issuer() });
        }
        if !ca.allows_cert_sign() {
            faults.push(ChainFault::IssuerLacksCertSign { issuer: issuer() });
        }
        let found = path.len() - 1;
        if let Some(allowed) = ca.path_len().filter(|&allowed| found > allowed as usize) {
            faults.push(ChainFault::PathTooLong {
                issuer: issuer(),
                allowed,
                found,
            });
        }
        if let Some(constraints) = ca.name_constraints() {
            let names = path.iter().flat_map(Certificate::dns_names);
            let addresses = path.iter().flat_map(Certificate::ip_addresses);
            let others = path.iter().flat_map(Certificate::other_names);
            let violations = (names.map(|name| constraints.check_dns(name)))
                .chain(others.map(|name| constraints.check_other(name)))
                .chain(addresses.map(|address| constraints.check_ip(*address)))
                .filter_map(Result::err);
            faults.extend(violations.map(|violation| NameConstraint(issuer(), violation)));
        }
        faults.extend(unhandled_extensions(ca));
        path.push(issuer());
    }
}

/// Of a signature that kpki cannot check, Go may or may not know the algorithm (`checkSignature` in x509.go).
fn unchecked(child: &Certificate, issuer: &Certificate) -> ChainFault {
    match (child.signature_algorithm(), issuer.public_key().kind()) {
        (SignatureAlgorithm::Other, _) | (_, KeyKind::Other) => {
            let issuer = issuer.clone();
            ChainFault::UnsupportedSignature { issuer }
        }
        (_, kind) => NotChecked(child.clone(), kind),
    }
}

fn key_ids_differ(child: &Certificate, issuer: &Certificate) -> bool {
    matches!((child.authority_key_id(), issuer.subject_key_id()), (Some(a), Some(b)) if a != b)
}

fn unhandled_extensions(certificate: &Certificate) -> impl Iterator<Item = ChainFault> {
    let oids = certificate.unhandled_critical_extensions().iter();
    oids.map(|oid| ChainFault::UnhandledCriticalExtension {
        certificate: certificate.clone(),
        oid: oid.clone(),
    })
}
