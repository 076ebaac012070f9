//! Public keys of any algorithm.

use std::fmt;
use std::sync::Arc;

use ring::digest::{SHA256, digest};

use super::{der, pem};
use crate::identity::KeyType;

// Whole DER elements, as they appear in an AlgorithmIdentifier.
const RSA: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01";
const EC: &[u8] = b"\x06\x07\x2a\x86\x48\xce\x3d\x02\x01";
const ED25519: &[u8] = b"\x06\x03\x2b\x65\x70";
const NULL: &[u8] = b"\x05\x00";
pub(super) const P256: &[u8] = b"\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";
pub(super) const P384: &[u8] = b"\x06\x05\x2b\x81\x04\x00\x22";
const P224: &[u8] = b"\x06\x05\x2b\x81\x04\x00\x21";
const P521: &[u8] = b"\x06\x05\x2b\x81\x04\x00\x23";

/// A key's algorithm and size, including those that kpki does not make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KeyKind {
    Rsa { bits: usize },
    P224,
    P256,
    P384,
    P521,
    Ed25519,
    Other,
}

impl KeyKind {
    pub fn key_type(self) -> Option<KeyType> {
        let mut all = KeyType::ALL.iter().copied();
        all.find(|key_type| Self::from(*key_type) == self)
    }

    pub(super) fn of_curve(curve: &[u8]) -> Self {
        match curve {
            P224 => Self::P224,
            P256 => Self::P256,
            P384 => Self::P384,
            P521 => Self::P521,
            _ => Self::Other,
        }
    }
}

impl From<KeyType> for KeyKind {
    fn from(key_type: KeyType) -> Self {
        match key_type {
            KeyType::EcdsaP256 => Self::P256,
            KeyType::EcdsaP384 => Self::P384,
            KeyType::Rsa2048 => Self::Rsa { bits: 2048 },
            KeyType::Rsa3072 => Self::Rsa { bits: 3072 },
            KeyType::Rsa4096 => Self::Rsa { bits: 4096 },
        }
    }
}

impl fmt::Display for KeyKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rsa { bits } => write!(f, "RSA-{bits}"),
            Self::P224 => f.write_str("ECDSA P-224"),
            Self::P256 => f.write_str("ECDSA P-256"),
            Self::P384 => f.write_str("ECDSA P-384"),
            Self::P521 => f.write_str("ECDSA P-521"),
            Self::Ed25519 => f.write_str("Ed25519"),
            Self::Other => f.write_str("an unknown algorithm or curve"),
        }
    }
}

/// The AlgorithmIdentifier of a key, public or private.
#[derive(Clone, Copy)]
pub(super) enum Algorithm<'a> {
    Rsa,
    Ec { curve: &'a [u8] },
    Ed25519,
    Other(&'a [u8]),
}

impl<'a> Algorithm<'a> {
    pub fn parse(identifier: &'a [u8]) -> Option<Self> {
        let fields = der::fields(identifier)?;
        let (oid, parameters) = fields.split_first()?;
        oid.content(der::OID)?;
        Some(match (oid.raw, parameters) {
            (RSA, _) => Self::Rsa,
            (EC, [curve]) => Self::Ec { curve: curve.raw },
            (ED25519, _) => Self::Ed25519,
            _ => Self::Other(identifier),
        })
    }

    pub fn to_der(self) -> Vec<u8> {
        match self {
            Self::Rsa => der::sequence(&[RSA, NULL]),
            Self::Ec { curve } => der::sequence(&[EC, curve]),
            Self::Ed25519 => der::sequence(&[ED25519]),
            Self::Other(identifier) => identifier.to_vec(),
        }
    }
}

/// A SubjectPublicKeyInfo.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PublicKey {
    spki: Arc<[u8]>,
    /// The key itself is this many bytes at the end of `spki`.
    key_length: usize,
    kind: KeyKind,
}

impl PublicKey {
    pub(super) fn from_spki(spki: &[u8]) -> Option<Self> {
        let [algorithm, key] = der::fields(spki)?[..] else {
            return None;
        };
        let key = key.bits()?;
        let kind = match Algorithm::parse(algorithm.raw)? {
            Algorithm::Rsa => modulus_bits(key).map(|bits| KeyKind::Rsa { bits })?,
            Algorithm::Ec { curve } => KeyKind::of_curve(curve),
            Algorithm::Ed25519 => KeyKind::Ed25519,
            Algorithm::Other(_) => KeyKind::Other,
        };
        Some(Self {
            spki: spki.into(),
            key_length: key.len(),
            kind,
        })
    }

    /// `key` is a PKCS#1 public key or a curve point.
    pub(super) fn from_parts(algorithm: Algorithm<'_>, key: &[u8]) -> Option<Self> {
        let spki = der::sequence(&[&algorithm.to_der(), &der::bit_string(key)]);
        Self::from_spki(&spki)
    }

    pub fn kind(&self) -> KeyKind {
        self.kind
    }

    pub fn key_type(&self) -> Option<KeyType> {
        self.kind.key_type()
    }

    pub fn der(&self) -> &[u8] {
        &self.spki
    }

    pub fn to_pem(&self) -> String {
        pem::encode("PUBLIC KEY", &self.spki)
    }

    /// What kubeadm calls the discovery hash, when the key is a CA's.
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(&self.spki)
    }

    pub(super) fn key_bytes(&self) -> &[u8] {
        &self.spki[self.spki.len() - self.key_length..]
    }

    /// RFC 7093, method 1.
    pub(super) fn identifier(&self) -> KeyId {
        KeyId(Fingerprint::of(self.key_bytes()).0[..20].to_vec())
    }
}

fn modulus_bits(pkcs1: &[u8]) -> Option<usize> {
    let [modulus, exponent] = der::fields(pkcs1)?.try_into().ok()?;
    exponent.content(der::INTEGER)?;
    let modulus = der::without_leading_zeros(modulus.content(der::INTEGER)?);
    Some(modulus.len() * 8 - modulus.first()?.leading_zeros() as usize)
}

/// The identifier by which a certificate names the key of its CA.
#[derive(PartialEq, Eq)]
pub struct KeyId(pub(super) Vec<u8>);

/// As OpenSSL prints it, and reads it in an extension file.
impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let octets: Vec<String> = self.0.iter().map(|octet| format!("{octet:02X}")).collect();
        f.write_str(&octets.join(":"))
    }
}

/// A SHA-256 digest, shown as lower-case hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    /// Its first eight hex digits, to tell a few things apart.
    pub fn tag(self) -> String {
        self.to_string().chars().take(8).collect()
    }

    pub fn of(bytes: &[u8]) -> Self {
        let mut sum = [0; 32];
        sum.copy_from_slice(digest(&SHA256, bytes).as_ref());
        Self(sum)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Its first 64 bits, where a collision would do no harm.
    pub fn short(&self) -> u64 {
        u64::from_be_bytes(std::array::from_fn(|index| self.0[index]))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}
