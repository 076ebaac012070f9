//! Lets rcgen encode a document without signing it, so that fields can be replaced first.
//!
//! rcgen rebuilds names, which loses repeated parts; Go then finds no issuer, and Kubernetes
//! loses groups. The raw names and key go into its output, and the result is signed once.

use rcgen::{CertificateParams, DistinguishedName, DnType, KeyIdMethod};
use time::{OffsetDateTime, UtcOffset};

use super::certificate::Certificate;
use super::der;
use super::found_key::UnusableKey;
use super::public_key::{KeyId, KeyKind, PublicKey};
use super::serial::Serial;
use super::signature::Signer;
use crate::error::{Error, Result};

// Positions in a TBSCertificate (RFC 5280, 4.1).
pub(super) const SERIAL: usize = 1;
const ISSUER: usize = 3;
const SUBJECT: usize = 5;
const KEY: usize = 6;
pub(super) const EXTENSIONS: usize = 7;

/// The start and the end of a validity period.
pub type Term = (OffsetDateTime, OffsetDateTime);

/// A certificate before it is signed.
pub(super) struct Template<'a> {
    pub params: CertificateParams,
    /// The fields that replace rcgen's, each with its position.
    pub raw: Vec<(usize, &'a [u8])>,
}

impl<'a> Template<'a> {
    pub fn new(subject: &'a [u8], key: &'a PublicKey, term: Term) -> Result<Self> {
        let mut params = blank_params();
        (params.not_before, params.not_after) = in_utc(term)?;
        params.serial_number = Some(Serial::random()?.to_rcgen());
        params.key_identifier_method = KeyIdMethod::PreSpecified(key.identifier().0);
        params.use_authority_key_identifier_extension = true;
        let raw = vec![(SUBJECT, subject), (KEY, key.der())];
        Ok(Self { params, raw })
    }

    /// `issuer` and `id` are the CA's raw name and its key identifier.
    pub fn sign(self, issuer: &'a [u8], id: KeyId, signer: &dyn Signer) -> Result<Certificate> {
        self.encode(issuer, id, signer)?.sign(signer)
    }

    pub fn encode(mut self, issuer: &'a [u8], id: KeyId, signer: &dyn Signer) -> Result<Unsigned> {
        let placeholder = Placeholder::new(signer)?.into_issuer(id);
        let encoded = self.params.signed_by(placeholder.key(), &placeholder)?;
        self.raw.push((ISSUER, issuer));
        Unsigned::new(encoded.der(), &self.raw)
    }
}

/// A certificate, CSR or CRL that lacks only its signature.
pub struct Unsigned {
    message: Vec<u8>,
    algorithm: Vec<u8>,
}

impl Unsigned {
    /// Replaces fields of the to-be-signed part of `der`, by position.
    fn new(der: &[u8], raw: &[(usize, &[u8])]) -> Result<Self> {
        let [message, algorithm, _] = der::fields(der).ok_or_else(malformed)?[..] else {
            return Err(malformed());
        };
        let fields = der::fields(message.raw).ok_or_else(malformed)?;
        let mut fields: Vec<&[u8]> = fields.iter().map(|field| field.raw).collect();
        for &(position, replacement) in raw {
            *fields.get_mut(position).ok_or_else(malformed)? = replacement;
        }
        Ok(Self {
            message: der::sequence(&fields),
            algorithm: algorithm.raw.to_vec(),
        })
    }

    pub(super) fn message(&self) -> &[u8] {
        &self.message
    }

    fn document(&self, signature: &[u8]) -> Vec<u8> {
        der::sequence(&[&self.message, &self.algorithm, &der::bit_string(signature)])
    }

    pub(super) fn certificate(&self, signature: &[u8]) -> Result<Certificate> {
        Certificate::from_der(&self.document(signature)).ok_or_else(malformed)
    }

    pub(super) fn sign(&self, signer: &dyn Signer) -> Result<Certificate> {
        self.certificate(&signer.sign(&self.message)?)
    }
}

/// Stands in for a key while rcgen encodes: it names the algorithm and signs nothing.
pub(super) struct Placeholder(&'static rcgen::SignatureAlgorithm);

impl Placeholder {
    pub fn new(signer: &dyn Signer) -> Result<Self> {
        match signer.public_key().kind() {
            KeyKind::P256 => Ok(Self(&rcgen::PKCS_ECDSA_P256_SHA256)),
            KeyKind::P384 => Ok(Self(&rcgen::PKCS_ECDSA_P384_SHA384)),
            KeyKind::Rsa { bits: 2048.. } => Ok(Self(&rcgen::PKCS_RSA_SHA256)),
            kind => Err(Error::new(UnusableKey::Kind(kind))),
        }
    }

    pub fn into_issuer(self, key_id: KeyId) -> rcgen::Issuer<'static, Self> {
        let mut params = blank_params();
        params.key_identifier_method = KeyIdMethod::PreSpecified(key_id.0);
        rcgen::Issuer::new(params, self)
    }
}

impl rcgen::PublicKeyData for Placeholder {
    fn der_bytes(&self) -> &[u8] {
        &[]
    }

    fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
        self.0
    }
}

impl rcgen::SigningKey for Placeholder {
    fn sign(&self, _message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        Ok(Vec::new())
    }
}

pub(super) fn blank_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    // With an empty subject, rcgen would mark the SANs critical.
    params.distinguished_name.push(DnType::CommonName, "");
    params
}

/// rcgen panics on a year that X.509 cannot hold.
pub(super) fn in_utc((start, end): Term) -> Result<Term> {
    let fits = |time: &OffsetDateTime| (0..=9999).contains(&time.year());
    let [from, to] = [start, end].map(|time| time.checked_to_offset(UtcOffset::UTC).filter(fits));
    let cause = || format!("a validity from {start} to {end} is empty or out of range");
    let term = from.zip(to).filter(|_| start < end);
    term.ok_or_else(|| Error::new(cause()))
}

/// Replaces fields of the to-be-signed part of `der`, by position, and signs it.
pub(super) fn sign(der: &[u8], raw: &[(usize, &[u8])], signer: &dyn Signer) -> Result<Vec<u8>> {
    let unsigned = Unsigned::new(der, raw)?;
    Ok(unsigned.document(&signer.sign(&unsigned.message)?))
}

pub(super) fn malformed() -> Error {
    Error::new("could not read back what was encoded")
}

impl From<rcgen::Error> for Error {
    fn from(cause: rcgen::Error) -> Self {
        Self::new(format!("could not encode what was to be signed: {cause}"))
    }
}
