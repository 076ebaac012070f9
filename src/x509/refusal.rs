//! Well-formed certificates that Go's parser refuses (crypto/x509/parser.go). OpenSSL makes and accepts most of them.

use std::collections::HashSet;

use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::{DistributionPointName, GeneralName, ParsedExtension as Parsed};
use x509_parser::x509::AttributeTypeAndValue;

use super::der;
use super::domain::{is_domain, mailbox, uri_host};
use super::name::{Name, attributes};
use super::public_key::{Algorithm, KeyKind, PublicKey};
use crate::wording::quoted;

/// Reads as what follows "it".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("has a negative serial number")]
    NegativeSerial,
    #[error("has a serial number with a needless leading zero")]
    PaddedSerial,
    #[error("marks its {0} as critical")]
    Critical(&'static str),
    #[error("has a key that spells out its curve's parameters in place of the curve's name")]
    ExplicitCurve,
    #[error("has a key on a curve other than P-224, P-256, P-384 and P-521")]
    UnknownCurve,
    #[error("has its public key as a compressed point")]
    CompressedPoint,
    #[error("has an RSA key without the NULL parameter")]
    RsaParameters,
    #[error("names two different signature algorithms")]
    AlgorithmsDiffer,
    #[error(
        "has a subject or issuer with a string type that Go lacks, or a character that its type forbids"
    )]
    NameString,
    #[error("has the malformed SAN {}", quoted(.0))]
    San(String),
    #[error("has the malformed name constraint {}", quoted(.0))]
    Constraint(String),
    #[error("lists one certificate policy twice")]
    RepeatedPolicy,
    #[error("gives a CRL distribution point as a relative name")]
    RelativeCrlName,
}

/// The first release of Go that refuses something, and the first programs that are built with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Since {
    #[error("Go 1.23 (Kubernetes 1.32; etcd 3.4.36, 3.5.19 and 3.6)")]
    Go1_23,
    #[error("Go 1.24 (Kubernetes 1.33; etcd 3.4.38, 3.5.23 and 3.6.5)")]
    Go1_24,
}

impl Refusal {
    /// `None` where it does not depend on a recent release.
    pub fn since(&self) -> Option<Since> {
        match self {
            Self::NegativeSerial | Self::Critical(_) => Some(Since::Go1_23),
            Self::RepeatedPolicy => Some(Since::Go1_24),
            _ => None,
        }
    }

    pub(super) fn of(
        parsed: &X509Certificate<'_>,
        names: [&Name; 2],
        key: &PublicKey,
    ) -> Option<Self> {
        let has_bad_string =
            |name: &Name| !attributes(name.der()).all(|one| one.as_ref().is_some_and(is_readable));
        let mut extensions = parsed.extensions().iter();
        match parsed.raw_serial() {
            [0x80..=0xff, ..] => Some(Self::NegativeSerial),
            [0, 0..=0x7f, ..] => Some(Self::PaddedSerial),
            _ if parsed.signature != parsed.signature_algorithm => Some(Self::AlgorithmsDiffer),
            _ if names.into_iter().any(has_bad_string) => Some(Self::NameString),
            _ => Self::of_key(key).or_else(|| {
                extensions.find_map(|one| Self::of_extension(one.parsed_extension(), one.critical))
            }),
        }
    }

    /// `parsePublicKey`. A key of an algorithm that Go does not know at all is left unparsed.
    pub fn of_key(key: &PublicKey) -> Option<Self> {
        const UNCOMPRESSED: u8 = 4;
        if key.kind() == KeyKind::P256 && key.key_bytes().first() == Some(&UNCOMPRESSED) {
            return None;
        }
        let identifier = der::fields(key.der())?.first()?.raw;
        match Algorithm::parse(identifier)? {
            Algorithm::Rsa => {
                (identifier != Algorithm::Rsa.to_der()).then_some(Self::RsaParameters)
            }
            Algorithm::Ec {
                curve: [der::OID, ..],
            } if key.kind() == KeyKind::Other => Some(Self::UnknownCurve),
            Algorithm::Ec {
                curve: [der::OID, ..],
            } => (key.key_bytes().first() != Some(&UNCOMPRESSED)).then_some(Self::CompressedPoint),
            Algorithm::Ec { .. } => Some(Self::ExplicitCurve),
            Algorithm::Ed25519 | Algorithm::Other(_) => None,
        }
    }

    /// `processExtensions`.
    fn of_extension(extension: &Parsed<'_>, is_critical: bool) -> Option<Self> {
        let if_critical = |name| is_critical.then_some(Self::Critical(name));
        match extension {
            Parsed::SubjectKeyIdentifier(_) => if_critical("subject key identifier"),
            Parsed::AuthorityKeyIdentifier(_) => if_critical("authority key identifier"),
            Parsed::AuthorityInfoAccess(_) => if_critical("authority information access"),
            Parsed::SubjectAlternativeName(names) => names
                .general_names
                .iter()
                .find_map(malformed_san)
                .map(Self::San),
            Parsed::NameConstraints(all) => {
                let lists = all.permitted_subtrees.iter().chain(&all.excluded_subtrees);
                let malformed = lists
                    .flatten()
                    .find_map(|one| malformed_constraint(&one.base));
                malformed.map(Self::Constraint)
            }
            Parsed::CertificatePolicies(policies) => {
                let mut seen = HashSet::new();
                let is_new = policies
                    .iter()
                    .all(|one| seen.insert(one.policy_id.as_bytes()));
                (!is_new).then_some(Self::RepeatedPolicy)
            }
            Parsed::CRLDistributionPoints(all) => {
                let mut names = all.points.iter().flat_map(|one| &one.distribution_point);
                let is_full = names.all(|one| matches!(one, DistributionPointName::FullName(_)));
                (!is_full).then_some(Self::RelativeCrlName)
            }
            _ => None,
        }
    }
}

/// `parseASN1String`.
fn is_readable(attribute: &AttributeTypeAndValue<'_>) -> bool {
    use x509_parser::asn1_rs::Tag;
    let bytes = attribute.as_slice();
    let is_printable = |byte: &u8| byte.is_ascii_alphanumeric() || b" '()+,-./:=?*&".contains(byte);
    match attribute.attr_value().tag() {
        Tag::Utf8String => str::from_utf8(bytes).is_ok(),
        Tag::PrintableString => bytes.iter().all(is_printable),
        Tag::Ia5String => bytes.is_ascii(),
        Tag::NumericString => bytes
            .iter()
            .all(|byte| byte.is_ascii_digit() || *byte == b' '),
        Tag::BmpString => bytes.len().is_multiple_of(2),
        tag => tag == Tag::T61String,
    }
}

/// `parseSANExtension`.
fn malformed_san(name: &GeneralName<'_>) -> Option<String> {
    match name {
        GeneralName::URI(uri) if !uri.is_ascii() || !uri_host(uri).is_some_and(is_domain) => {
            Some(format!("URI:{uri}"))
        }
        GeneralName::RFC822Name(mail) if !mail.is_ascii() => Some(format!("email:{mail}")),
        _ => None,
    }
}

/// `parseNameConstraintsExtension`.
fn malformed_constraint(name: &GeneralName<'_>) -> Option<String> {
    let is_suffix = |text: &str| is_domain(text.strip_prefix('.').unwrap_or(text));
    let (kind, text, is_sound) = match *name {
        GeneralName::DNSName(text) => ("DNS", text, is_suffix(text)),
        GeneralName::RFC822Name(text) if text.contains('@') => {
            ("email", text, mailbox(text).is_some())
        }
        GeneralName::RFC822Name(text) => ("email", text, is_suffix(text)),
        GeneralName::URI(text) => {
            let is_address = text.parse::<std::net::IpAddr>().is_ok();
            ("URI", text, is_suffix(text) && !is_address)
        }
        _ => return None,
    };
    (!is_sound).then(|| format!("{kind}:{text}"))
}
