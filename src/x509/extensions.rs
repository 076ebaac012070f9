//! The extensions of a certificate or CSR, as owned values.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;

use x509_parser::extensions::{self as parsed, GeneralName, ParsedExtension as Parsed};

use super::constraints::{NameConstraints, ip_address};
use super::pem::DamageKind;

/// The last arc of each 2.5.29 extension that Go reads.
const READ_BY_GO: [u8; 12] = [14, 15, 17, 19, 30, 31, 32, 33, 35, 36, 37, 54];
/// Those that kpki's judgements rest on, so that a malformed one is damage.
const READ_BY_KPKI: [u8; 5] = [15, 17, 19, 30, 37];
/// Stands for a SAN of a kind that Go does not read.
const OTHER_NAME: &str = "other";

/// The key usage bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyUsage(u16);

impl KeyUsage {
    const NAMES: [&str; 9] = [
        "digitalSignature",
        "nonRepudiation",
        "keyEncipherment",
        "dataEncipherment",
        "keyAgreement",
        "keyCertSign",
        "cRLSign",
        "encipherOnly",
        "decipherOnly",
    ];

    pub fn cert_sign(self) -> bool {
        self.0 >> 5 & 1 == 1
    }

    /// RFC 5280's names of the bits that are set.
    pub fn names(self) -> Vec<&'static str> {
        let bits = Self::NAMES.into_iter().enumerate();
        bits.filter_map(|(bit, name)| (self.0 >> bit & 1 == 1).then_some(name))
            .collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExtendedUsage {
    Any,
    ServerAuth,
    ClientAuth,
    /// RFC 5280's name, or else the dotted OID.
    Other(Cow<'static, str>),
}

impl fmt::Display for ExtendedUsage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Any => "anyExtendedKeyUsage",
            Self::ServerAuth => "serverAuth",
            Self::ClientAuth => "clientAuth",
            Self::Other(name) => name,
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Extensions {
    pub dns_names: Vec<String>,
    pub ip_addresses: Vec<IpAddr>,
    pub other_names: Vec<String>,
    /// `None` without basic constraints.
    pub ca: Option<bool>,
    pub path_len: Option<u32>,
    pub key_usage: Option<KeyUsage>,
    pub extended_usages: Vec<ExtendedUsage>,
    pub subject_key_id: Option<Vec<u8>>,
    pub authority_key_id: Option<Vec<u8>>,
    pub name_constraints: Option<NameConstraints>,
    pub policies: Option<Box<Policies>>,
    pub unhandled_critical: Vec<String>,
}

impl Extensions {
    /// `None` when Go would refuse to parse them: one is malformed or given twice.
    pub fn read(list: &[parsed::X509Extension<'_>]) -> Option<Self> {
        let mut all = Self::default();
        let mut seen = BTreeSet::new();
        for extension in list {
            let oid = extension.oid.as_bytes();
            if !seen.insert(oid) {
                return None;
            }
            let is_among = |arcs: &[u8]| matches!(oid, [0x55, 0x1d, arc] if arcs.contains(arc));
            let mut handled = is_among(&READ_BY_GO);
            match extension.parsed_extension() {
                Parsed::SubjectAlternativeName(names) => {
                    all.add_names(&names.general_names)?;
                    let unread = all.other_names.iter().filter(|name| *name == OTHER_NAME);
                    handled = unread.count() < names.general_names.len();
                }
                of_policies @ (Parsed::CertificatePolicies(_)
                | Parsed::PolicyMappings(_)
                | Parsed::PolicyConstraints(_)
                | Parsed::InhibitAnyPolicy(_)) => {
                    all.policies.get_or_insert_default().add(of_policies)
                }
                Parsed::BasicConstraints(basic) => {
                    all.ca = Some(basic.ca);
                    all.path_len = basic.path_len_constraint;
                }
                Parsed::KeyUsage(usage) => {
                    all.key_usage = (usage.flags != 0).then_some(KeyUsage(usage.flags));
                }
                Parsed::ExtendedKeyUsage(usage) => all.extended_usages = extended_usages(usage),
                Parsed::SubjectKeyIdentifier(id) => all.subject_key_id = Some(id.0.to_vec()),
                Parsed::AuthorityKeyIdentifier(authority) => {
                    all.authority_key_id = authority.key_identifier.as_ref().map(|id| id.0.into());
                }
                Parsed::NameConstraints(constraints) => {
                    let constraints = NameConstraints::new(constraints)?;
                    handled = !constraints.has_kinds_unknown_to_go;
                    all.name_constraints = Some(constraints);
                }
                Parsed::ParseError { .. } if is_among(&READ_BY_KPKI) => return None,
                _ => {}
            }
            if extension.critical && !handled {
                all.unhandled_critical.push(extension.oid.to_id_string());
            }
        }
        Some(all)
    }

    fn add_names(&mut self, names: &[GeneralName<'_>]) -> Option<()> {
        for name in names {
            match name {
                GeneralName::DNSName(name) if name.is_ascii() => {
                    self.dns_names.push((*name).to_owned());
                }
                GeneralName::IPAddress(octets) => self.ip_addresses.push(ip_address(octets)?),
                GeneralName::URI(uri) => self.other_names.push(format!("URI:{uri}")),
                GeneralName::RFC822Name(mail) => self.other_names.push(format!("email:{mail}")),
                GeneralName::DNSName(_) | GeneralName::Invalid(..) => return None,
                _ => self.other_names.push(OTHER_NAME.to_owned()),
            }
        }
        Some(())
    }
}

pub(super) type Oid = Vec<u8>;

/// A certificate's four extensions about policies.
#[derive(Clone, Debug, Default)]
pub struct Policies {
    pub(super) asserted: BTreeSet<Oid>,
    /// From an issuer's policy to those that stand for it below.
    pub(super) mappings: BTreeMap<Oid, BTreeSet<Oid>>,
    pub(super) require_explicit: Option<u32>,
    pub(super) inhibit_mapping: Option<u32>,
    pub(super) inhibit_any: Option<u32>,
}

impl Policies {
    fn add(&mut self, extension: &Parsed<'_>) {
        match extension {
            Parsed::CertificatePolicies(all) => {
                self.asserted = all
                    .iter()
                    .map(|one| one.policy_id.as_bytes().into())
                    .collect();
            }
            Parsed::PolicyMappings(all) => {
                for one in &all.mappings {
                    let below = self
                        .mappings
                        .entry(one.issuer_domain_policy.as_bytes().into());
                    below
                        .or_default()
                        .insert(one.subject_domain_policy.as_bytes().into());
                }
            }
            Parsed::PolicyConstraints(constraints) => {
                self.require_explicit = constraints.require_explicit_policy;
                self.inhibit_mapping = constraints.inhibit_policy_mapping;
            }
            Parsed::InhibitAnyPolicy(inhibit) => self.inhibit_any = Some(inhibit.skip_certs),
            _ => {}
        }
    }
}

/// Why `der` is no certificate, as exactly as can be told.
pub(super) fn damage_of(der: &[u8]) -> DamageKind {
    let Ok((_, certificate)) = x509_parser::parse_x509_certificate(der) else {
        return DamageKind::BadDer;
    };
    let is_foreign =
        |name: &GeneralName<'_>| matches!(name, GeneralName::DNSName(it) if !it.is_ascii());
    match certificate.subject_alternative_name() {
        _ if certificate.extensions_map().is_err() => DamageKind::RepeatedExtension,
        Ok(Some(sans)) if sans.value.general_names.iter().any(is_foreign) => {
            DamageKind::ForeignName
        }
        _ => DamageKind::BadDer,
    }
}

fn extended_usages(usage: &parsed::ExtendedKeyUsage<'_>) -> Vec<ExtendedUsage> {
    use ExtendedUsage::{Any, ClientAuth, Other, ServerAuth};
    let known = [
        usage.any.then_some(Any),
        usage.server_auth.then_some(ServerAuth),
        usage.client_auth.then_some(ClientAuth),
        usage.code_signing.then_some(Other("codeSigning".into())),
        (usage.email_protection).then_some(Other("emailProtection".into())),
        usage.time_stamping.then_some(Other("timeStamping".into())),
        usage.ocsp_signing.then_some(Other("OCSPSigning".into())),
    ];
    let others = (usage.other.iter()).map(|oid| Other(oid.to_id_string().into()));
    known.into_iter().flatten().chain(others).collect()
}
