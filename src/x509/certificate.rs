//! A parsed certificate and the questions that Go asks of it.

use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock, OnceLock};

use time::{OffsetDateTime, UtcOffset};
use x509_parser::time::ASN1Time;
use x509_parser::x509::X509Version;

use super::constraints::{ConstraintViolation, NameConstraints, wildcard_matches};
use super::extensions::{ExtendedUsage, Extensions, KeyUsage, Policies};
use super::name::Name;
use super::p256_table::LazyTable;
use super::pem;
use super::public_key::{Fingerprint, KeyId, PublicKey};
use super::refusal::Refusal;
use super::serial::Serial;
use super::signature::{Hash, Signature, SignatureAlgorithm, signed_parts};
use crate::address::San;

/// Cheap to clone. Two certificates are equal when their bytes are.
#[derive(Clone)]
pub struct Certificate(Arc<Inner>);

struct Inner {
    der: Box<[u8]>,
    is_v3: bool,
    serial: Serial,
    subject: Name,
    issuer: Name,
    not_before: OffsetDateTime,
    not_after: OffsetDateTime,
    public_key: PublicKey,
    signature_algorithm: SignatureAlgorithm,
    extensions: Extensions,
    refusal: Option<Box<Refusal>>,
    /// The key that is known to have signed it, so that asking again costs nothing.
    signed_with: OnceLock<PublicKey>,
    /// Speeds up checking what it has signed.
    table: LazyTable,
}

impl Certificate {
    /// `None` unless `der` is exactly one well-formed certificate.
    pub fn from_der(der: &[u8]) -> Option<Self> {
        let ([], parsed) = x509_parser::parse_x509_certificate(der).ok()? else {
            return None;
        };
        let public_key = PublicKey::from_spki(parsed.public_key().raw)?;
        let subject = Name::within(der, parsed.subject())?;
        let issuer = Name::within(der, parsed.issuer())?;
        Some(Self(Arc::new(Inner {
            refusal: Refusal::of(&parsed, [&subject, &issuer], &public_key).map(Box::new),
            der: der.into(),
            is_v3: parsed.version() == X509Version::V3,
            serial: Serial::from_bytes(parsed.raw_serial()),
            subject,
            issuer,
            not_before: utc(parsed.validity().not_before)?,
            not_after: utc(parsed.validity().not_after)?,
            public_key,
            signature_algorithm: SignatureAlgorithm::new(&parsed.signature_algorithm),
            extensions: Extensions::read(parsed.extensions())?,
            signed_with: OnceLock::new(),
            table: LazyTable::default(),
        })))
    }

    pub fn der(&self) -> &[u8] {
        &self.0.der
    }

    pub fn to_pem(&self) -> String {
        pem::encode("CERTIFICATE", self.der())
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(self.der())
    }

    pub fn subject(&self) -> &Name {
        &self.0.subject
    }

    /// For a message.
    pub fn quoted_subject(&self) -> String {
        crate::wording::quoted(&self.subject().to_string())
    }

    pub fn issuer(&self) -> &Name {
        &self.0.issuer
    }

    pub fn serial(&self) -> &Serial {
        &self.0.serial
    }

    pub fn not_before(&self) -> OffsetDateTime {
        self.0.not_before
    }

    pub fn not_after(&self) -> OffsetDateTime {
        self.0.not_after
    }

    pub fn public_key(&self) -> &PublicKey {
        &self.0.public_key
    }

    pub fn signature_algorithm(&self) -> SignatureAlgorithm {
        self.0.signature_algorithm
    }

    /// As written: not lower-cased, not validated, and not safe to print unescaped.
    pub fn dns_names(&self) -> &[String] {
        &self.0.extensions.dns_names
    }

    pub fn ip_addresses(&self) -> &[IpAddr] {
        &self.0.extensions.ip_addresses
    }

    /// Its names and addresses that are well formed.
    pub fn sans(&self) -> Vec<San> {
        let names = self.dns_names().iter().filter(|name| !name.ends_with('.'));
        let names = names
            .filter_map(|name| name.parse().ok())
            .filter(|san| matches!(san, San::Dns(_)));
        let addresses = self.ip_addresses().iter().map(IpAddr::to_canonical);
        names.chain(addresses.map(San::Ip)).collect()
    }

    /// SANs that no host name matches, such as `URI:…` and `email:…`.
    pub fn other_names(&self) -> &[String] {
        &self.0.extensions.other_names
    }

    /// Whether a Go client that connects to `host`, a name or an address, accepts this certificate.
    /// The common name never counts, nor does an address stored as a DNS name (crypto/x509/verify.go, `VerifyHostname`).
    pub fn covers(&self, host: &str) -> bool {
        let bare = host.strip_prefix('[').and_then(|h| h.strip_suffix(']'));
        match bare.unwrap_or(host).parse() {
            Ok(address) => self.covers_ip(address),
            Err(_) => self.dns_names().iter().any(|san| name_matches(san, host)),
        }
    }

    pub fn covers_ip(&self, address: IpAddr) -> bool {
        let mut sans = self.ip_addresses().iter();
        sans.any(|san| san.to_canonical() == address.to_canonical())
    }

    pub fn covers_san(&self, san: &San) -> bool {
        match san {
            San::Dns(name) => self.covers(name.as_str()),
            San::Ip(address) => self.covers_ip(*address),
        }
    }

    /// Empty when there is no such extension, which allows every use.
    pub fn extended_usages(&self) -> &[ExtendedUsage] {
        &self.0.extensions.extended_usages
    }

    pub fn allows_server(&self) -> bool {
        self.allows(&ExtendedUsage::ServerAuth)
    }

    pub fn allows_client(&self) -> bool {
        self.allows(&ExtendedUsage::ClientAuth)
    }

    fn allows(&self, usage: &ExtendedUsage) -> bool {
        let usages = self.extended_usages();
        usages.is_empty() || usages.contains(usage) || usages.contains(&ExtendedUsage::Any)
    }

    pub fn key_usage(&self) -> Option<KeyUsage> {
        self.0.extensions.key_usage
    }

    /// Whether it says `CA:TRUE`.
    pub fn is_ca(&self) -> bool {
        self.0.extensions.ca == Some(true)
    }

    /// Whether Go takes it as a trusted issuer: version 1 has no way to say `CA:TRUE` (`CheckSignatureFrom`).
    pub fn can_be_root(&self) -> bool {
        self.0.extensions.ca.unwrap_or(!self.0.is_v3)
    }

    /// A certificate with no key usage at all is not restricted (Go's `CheckSignatureFrom`).
    pub fn allows_cert_sign(&self) -> bool {
        self.key_usage().is_none_or(KeyUsage::cert_sign)
    }

    /// How many CAs may come between this one and a leaf.
    pub fn path_len(&self) -> Option<u32> {
        self.0.extensions.path_len
    }

    pub fn subject_key_id(&self) -> Option<&[u8]> {
        self.0.extensions.subject_key_id.as_deref()
    }

    /// What this CA's certificates name as their AKI: its SKI, or else the one that its key gives.
    pub fn key_id(&self) -> KeyId {
        let id = self.subject_key_id().map(|id| KeyId(id.to_vec()));
        id.unwrap_or_else(|| self.public_key().identifier())
    }

    pub fn authority_key_id(&self) -> Option<&[u8]> {
        self.0.extensions.authority_key_id.as_deref()
    }

    pub fn name_constraints(&self) -> Option<&NameConstraints> {
        self.0.extensions.name_constraints.as_ref()
    }

    /// Whether this CA's own name constraints let it sign for `san`.
    pub fn permits(&self, san: &San) -> Result<(), ConstraintViolation> {
        match (self.name_constraints(), san) {
            (None, _) => Ok(()),
            (Some(constraints), San::Dns(name)) => constraints.check_dns(name.as_str()),
            (Some(constraints), San::Ip(address)) => constraints.check_ip(*address),
        }
    }

    /// Why Go's parser refuses it.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.0.refusal.as_deref()
    }

    pub(super) fn policies(&self) -> &Policies {
        static NONE: LazyLock<Policies> = LazyLock::new(Policies::default);
        self.0.extensions.policies.as_deref().unwrap_or(&NONE)
    }

    /// The OIDs of critical extensions that Go does not know, and so refuses.
    pub fn unhandled_critical_extensions(&self) -> &[String] {
        &self.0.extensions.unhandled_critical
    }

    /// Whether `issuer` has the name that this certificate gives, and its key made the signature.
    pub fn signed_by(&self, issuer: &Certificate) -> Signature {
        match self.issuer() == issuer.subject() {
            true => self.signed_with_key_of(issuer),
            false => Signature::Invalid,
        }
    }

    pub(super) fn signed_with_key_of(&self, issuer: &Certificate) -> Signature {
        if self.0.signed_with.get() == Some(issuer.public_key()) {
            return Signature::Valid;
        }
        let (algorithm, key, table) = (
            self.signature_algorithm(),
            issuer.public_key(),
            &issuer.0.table,
        );
        let verdict = match signed_parts(self.der()) {
            None => Signature::Invalid,
            Some((message, signature))
                if algorithm == SignatureAlgorithm::Ecdsa(Hash::Sha256)
                    && table.accepts(message, signature) =>
            {
                Signature::Valid
            }
            Some((message, signature)) => algorithm.check(message, signature, key),
        };
        if verdict == Signature::Valid {
            table.count_valid_signature(key);
            self.0.signed_with.get_or_init(|| key.clone());
        }
        verdict
    }

    /// Whether its subject is its issuer, whichever key signed it (RFC 5280, 6.1).
    pub fn is_self_issued(&self) -> bool {
        self.subject() == self.issuer()
    }

    pub fn is_self_signed(&self) -> bool {
        self.signed_by(self) != Signature::Invalid
    }
}

pub(super) fn utc(time: ASN1Time) -> Option<OffsetDateTime> {
    time.to_datetime().checked_to_offset(UtcOffset::UTC)
}

/// A wildcard stands for exactly one label. The host may end in a dot; a SAN that does matches
/// only a host that does (crypto/x509/verify.go, `matchHostnames` and `matchExactly`).
fn name_matches(san: &str, host: &str) -> bool {
    let relative = host.strip_suffix('.').unwrap_or(host);
    let is_exact = san.eq_ignore_ascii_case(relative) || san.eq_ignore_ascii_case(host);
    !relative.is_empty() && is_exact || !host.starts_with('.') && wildcard_matches(san, relative)
}

/// The certificates as one PEM file, in order.
pub fn bundle_pem(certificates: &[Certificate]) -> String {
    certificates.iter().map(Certificate::to_pem).collect()
}

impl PartialEq for Certificate {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.der() == other.der()
    }
}

impl Eq for Certificate {}

impl std::hash::Hash for Certificate {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        // The end of the signature tells certificates apart as well as all their bytes do.
        self.der().last_chunk::<32>().hash(state);
    }
}

impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Certificate({}, {})", self.subject(), self.serial())
    }
}
