//! A CA's name constraints, by Go's rules (crypto/x509/verify.go, `checkNameConstraints`).

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use itertools::Itertools;
use rcgen::{CidrSubnet, GeneralSubtree};
use x509_parser::extensions::{self as parsed, GeneralName};

use super::domain::{is_domain, mailbox, uri_host, within};

/// The DNS names and addresses that a CA may and may not sign for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NameConstraints {
    pub permitted: Vec<Subtree>,
    pub excluded: Vec<Subtree>,
    permitted_others: Vec<OtherSubtree>,
    excluded_others: Vec<OtherSubtree>,
    /// Directory names, for one. Go refuses the CA if the extension is also critical.
    pub(super) has_kinds_unknown_to_go: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subtree {
    /// A domain and all below it; with a leading dot, only what is below it.
    Dns(String),
    Ip(IpNet),
}

/// Kinds of name that kpki never issues.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum OtherSubtree {
    #[error("URI:{}", .0.escape_debug())]
    Uri(String),
    #[error("email:{}", .0.escape_debug())]
    Email(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConstraintViolation {
    #[error("{} is excluded by the name constraint {}", .0.escape_debug(), .1)]
    Excluded(String, String),
    #[error("{} is outside the name constraints, which permit only {}", .0.escape_debug(), .1)]
    NotPermitted(String, String),
    #[error("{} has no well-formed domain to compare with the name constraints", .0.escape_debug())]
    Unfit(String),
}

/// `holds` is told whether the subtree excludes. It gives `None` for one of another kind, which does not restrict the name.
fn check<S: fmt::Display>(
    name: &dyn fmt::Display,
    [permitted, excluded]: [&[S]; 2],
    holds: impl Fn(&S, bool) -> Option<bool>,
) -> Result<(), ConstraintViolation> {
    use ConstraintViolation::{Excluded, NotPermitted};
    if let Some(subtree) = excluded.iter().find(|s| holds(s, true) == Some(true)) {
        return Err(Excluded(name.to_string(), subtree.to_string()));
    }
    let same_kind = || permitted.iter().filter(|s| holds(s, false).is_some());
    if same_kind().next().is_none() || same_kind().any(|s| holds(s, false) == Some(true)) {
        return Ok(());
    }
    Err(NotPermitted(name.to_string(), same_kind().join(", ")))
}

impl NameConstraints {
    pub(super) fn new(constraints: &parsed::NameConstraints<'_>) -> Option<Self> {
        let mut all = Self::default();
        for (from, to, others) in [
            (
                &constraints.permitted_subtrees,
                &mut all.permitted,
                &mut all.permitted_others,
            ),
            (
                &constraints.excluded_subtrees,
                &mut all.excluded,
                &mut all.excluded_others,
            ),
        ] {
            for subtree in from.iter().flatten() {
                match subtree.base {
                    GeneralName::DNSName(domain) if domain.is_ascii() => {
                        to.push(Subtree::Dns(domain.to_owned()));
                    }
                    GeneralName::DNSName(_) => return None,
                    GeneralName::IPAddress(octets) => {
                        let (address, mask) = octets.split_at(octets.len() / 2);
                        let network = IpNet::with_netmask(ip_address(address)?, ip_address(mask)?);
                        to.push(Subtree::Ip(network.ok()?));
                    }
                    GeneralName::RFC822Name(text) => others.push(OtherSubtree::Email(text.into())),
                    GeneralName::URI(text) => others.push(OtherSubtree::Uri(text.into())),
                    _ => all.has_kinds_unknown_to_go = true,
                }
            }
        }
        Some(all)
    }

    /// A wildcard also stands for any excluded name that it would match.
    pub(super) fn check_dns(&self, name: &str) -> Result<(), ConstraintViolation> {
        if !is_domain(name) {
            return Err(ConstraintViolation::Unfit(name.to_owned()));
        }
        check(
            &name,
            [&self.permitted[..], &self.excluded],
            |subtree, excluding| match subtree {
                Subtree::Dns(domain) => {
                    Some(within(name, domain) || excluding && wildcard_matches(name, domain))
                }
                Subtree::Ip(_) => None,
            },
        )
    }

    /// Permitting only IPv4 ranges forbids every IPv6 address, and the reverse (Go's `matchIPConstraint`).
    pub(super) fn check_ip(&self, address: IpAddr) -> Result<(), ConstraintViolation> {
        check(
            &address,
            [&self.permitted[..], &self.excluded],
            |subtree, _| match subtree {
                Subtree::Ip(network) => Some(network.contains(&address)),
                Subtree::Dns(_) => None,
            },
        )
    }

    /// A SAN as [`Certificate::other_names`](super::Certificate::other_names) gives it (`matchURIConstraint` and
    /// `matchEmailConstraint`).
    pub(super) fn check_other(&self, name: &str) -> Result<(), ConstraintViolation> {
        let unfit = || ConstraintViolation::Unfit(name.to_owned());
        let lists = [&self.permitted_others[..], &self.excluded_others[..]];
        if let Some(address) = name.strip_prefix("email:") {
            let (local, domain) = mailbox(address).ok_or_else(unfit)?;
            return check(&name, lists, |subtree, _| match subtree {
                OtherSubtree::Email(own) => Some(match mailbox(own) {
                    Some(exact) => exact.0 == local && exact.1.eq_ignore_ascii_case(domain),
                    None => within(domain, own),
                }),
                OtherSubtree::Uri(_) => None,
            });
        }
        let is_of_uris = |subtree: &OtherSubtree| matches!(subtree, OtherSubtree::Uri(_));
        let is_limited = lists.into_iter().flatten().any(is_of_uris);
        let Some(uri) = name.strip_prefix("URI:").filter(|_| is_limited) else {
            return Ok(());
        };
        let is_name = |host: &&str| {
            !host.is_empty() && !host.starts_with('[') && host.parse::<IpAddr>().is_err()
        };
        let host = uri_host(uri).filter(is_name).ok_or_else(unfit)?;
        check(&name, lists, |subtree, _| match subtree {
            OtherSubtree::Uri(domain) => Some(within(host, domain)),
            OtherSubtree::Email(_) => None,
        })
    }

    /// The DNS names and addresses that both allow, or else the kind of which they share none.
    /// An empty list of permitted names would allow them all.
    pub fn intersection(&self, other: &Self) -> Result<Self, &'static str> {
        let mut both = self.clone();
        for subtree in &other.excluded {
            if !both.excluded.iter().any(|own| own.contains(subtree)) {
                both.excluded.push(subtree.clone());
            }
        }
        let restricts = |list: &[Subtree], kind| list.iter().any(|subtree| subtree.kind() == kind);
        let allows = |list: &[Subtree], subtree: &Subtree| {
            !restricts(list, subtree.kind()) || list.iter().any(|outer| outer.contains(subtree))
        };
        both.permitted.retain(|own| allows(&other.permitted, own));
        for subtree in &other.permitted {
            let is_covered = both.permitted.iter().any(|kept| kept.contains(subtree));
            if !is_covered && allows(&self.permitted, subtree) {
                both.permitted.push(subtree.clone());
            }
        }
        let mut kinds = self.permitted.iter().map(Subtree::kind);
        let lost = kinds.find(|kind| !restricts(&both.permitted, kind));
        lost.map_or(Ok(both), Err)
    }

    pub(super) fn to_rcgen(&self) -> rcgen::NameConstraints {
        let subnet = |net: &IpNet| CidrSubnet::from_addr_prefix(net.addr(), net.prefix_len());
        let convert = |subtree: &Subtree| match subtree {
            Subtree::Dns(domain) => GeneralSubtree::DnsName(domain.clone()),
            Subtree::Ip(network) => GeneralSubtree::IpAddress(subnet(network)),
        };
        rcgen::NameConstraints {
            permitted_subtrees: self.permitted.iter().map(convert).collect(),
            excluded_subtrees: self.excluded.iter().map(convert).collect(),
        }
    }
}

impl Subtree {
    fn kind(&self) -> &'static str {
        match self {
            Self::Dns(_) => "DNS name",
            Self::Ip(_) => "IP address",
        }
    }

    fn contains(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Dns(outer), Self::Dns(inner)) => {
                outer.eq_ignore_ascii_case(inner) || within(inner, outer)
            }
            (Self::Ip(outer), Self::Ip(inner)) => outer.contains(inner),
            _ => false,
        }
    }
}

/// Whether `pattern` is a wildcard that stands for the first label of `name`.
pub(super) fn wildcard_matches(pattern: &str, name: &str) -> bool {
    let parents = pattern.strip_prefix("*.").zip(name.split_once('.'));
    parents.is_some_and(|(wanted, (_, parent))| wanted.eq_ignore_ascii_case(parent))
}

impl fmt::Display for Subtree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dns(domain) => write!(f, "DNS:{}", domain.escape_debug()),
            Self::Ip(network) => write!(f, "IP:{network}"),
        }
    }
}

pub(super) fn ip_address(octets: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from))
        .ok()
}
