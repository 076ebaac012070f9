//! Signature algorithms, and making and checking a signature.

use std::fmt;

use rayon::prelude::*;
use ring::signature::{self as scheme, UnparsedPublicKey, VerificationAlgorithm};
use x509_parser::signature_algorithm::RsaSsaPssParams;
use x509_parser::x509::AlgorithmIdentifier;

use super::der;
use super::public_key::{KeyKind, PublicKey};
use crate::error::Result;

/// The one interface to a signing key, wherever the key is kept.
pub trait Signer: Send + Sync {
    fn public_key(&self) -> &PublicKey;

    /// Hashes and signs `message`: PKCS#1 v1.5 with SHA-256 for RSA, and DER-encoded ECDSA
    /// with SHA-256 for P-256 or SHA-384 for P-384.
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>>;

    /// One signature for each message, in order.
    fn sign_all(&self, messages: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
        messages.par_iter().map(|it| self.sign(it)).collect()
    }

    /// Only for a key that can leave the place where it is kept.
    fn pkcs8(&self) -> Option<&[u8]> {
        None
    }
}

impl PublicKey {
    /// Checks the work of a [`Signer`] that is outside this process.
    pub fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        let algorithm = match self.kind() {
            KeyKind::P256 => SignatureAlgorithm::Ecdsa(Hash::Sha256),
            KeyKind::P384 => SignatureAlgorithm::Ecdsa(Hash::Sha384),
            _ => SignatureAlgorithm::Rsa(Hash::Sha256),
        };
        algorithm.check(message, signature, self) == Signature::Valid
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signature {
    Valid,
    Invalid,
    /// kpki has no implementation of this algorithm or curve.
    NotChecked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hash {
    Md5,
    Sha1,
    Sha256,
    Sha384,
    Sha512,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignatureAlgorithm {
    Rsa(Hash),
    RsaPss(Hash),
    Ecdsa(Hash),
    Ed25519,
    Other,
}

impl SignatureAlgorithm {
    pub(super) fn new(identifier: &AlgorithmIdentifier<'_>) -> Self {
        match identifier.algorithm.as_bytes() {
            b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x04" => Self::Rsa(Hash::Md5),
            b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x05" => Self::Rsa(Hash::Sha1),
            b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0b" => Self::Rsa(Hash::Sha256),
            b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0c" => Self::Rsa(Hash::Sha384),
            b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0d" => Self::Rsa(Hash::Sha512),
            b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0a" => {
                pss_hash(identifier).map_or(Self::Other, Self::RsaPss)
            }
            b"\x2a\x86\x48\xce\x3d\x04\x01" => Self::Ecdsa(Hash::Sha1),
            b"\x2a\x86\x48\xce\x3d\x04\x03\x02" => Self::Ecdsa(Hash::Sha256),
            b"\x2a\x86\x48\xce\x3d\x04\x03\x03" => Self::Ecdsa(Hash::Sha384),
            b"\x2a\x86\x48\xce\x3d\x04\x03\x04" => Self::Ecdsa(Hash::Sha512),
            b"\x2b\x65\x70" => Self::Ed25519,
            _ => Self::Other,
        }
    }

    /// SHA-1 or MD5, which Go refuses on any certificate but a trusted root.
    pub fn is_weak(self) -> bool {
        use Hash::{Md5, Sha1};
        matches!(self, Self::Rsa(Md5 | Sha1) | Self::Ecdsa(Sha1))
    }

    pub(super) fn check_document(self, document: &[u8], key: &PublicKey) -> Signature {
        let check = |(message, signature)| self.check(message, signature, key);
        signed_parts(document).map_or(Signature::Invalid, check)
    }

    pub(super) fn check(self, message: &[u8], signature: &[u8], key: &PublicKey) -> Signature {
        use Hash::{Sha1, Sha256, Sha384, Sha512};
        use KeyKind::{Ed25519, Other, P224, P256, P384, P521, Rsa};
        let algorithm: &dyn VerificationAlgorithm = match (self, key.kind()) {
            (Self::Rsa(hash), Rsa { bits }) => match (hash, bits) {
                (Sha1, 1024..=8192) => &scheme::RSA_PKCS1_1024_8192_SHA1_FOR_LEGACY_USE_ONLY,
                (Sha256, 1024..=8192) => &scheme::RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY,
                (Sha384, 2048..=8192) => &scheme::RSA_PKCS1_2048_8192_SHA384,
                (Sha512, 1024..=8192) => &scheme::RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY,
                _ => return Signature::NotChecked,
            },
            (Self::RsaPss(hash), Rsa { bits }) => match (hash, bits) {
                (Sha256, 2048..=8192) => &scheme::RSA_PSS_2048_8192_SHA256,
                (Sha384, 2048..=8192) => &scheme::RSA_PSS_2048_8192_SHA384,
                (Sha512, 2048..=8192) => &scheme::RSA_PSS_2048_8192_SHA512,
                _ => return Signature::NotChecked,
            },
            (Self::Ecdsa(Sha256), P256) => &scheme::ECDSA_P256_SHA256_ASN1,
            (Self::Ecdsa(Sha384), P256) => &scheme::ECDSA_P256_SHA384_ASN1,
            (Self::Ecdsa(Sha256), P384) => &scheme::ECDSA_P384_SHA256_ASN1,
            (Self::Ecdsa(Sha384), P384) => &scheme::ECDSA_P384_SHA384_ASN1,
            (Self::Ed25519, Ed25519) => &scheme::ED25519,
            (Self::Ecdsa(_), P224 | P256 | P384 | P521) | (Self::Other, _) | (_, Other) => {
                return Signature::NotChecked;
            }
            // A key of another family cannot have made this signature.
            _ => return Signature::Invalid,
        };
        match UnparsedPublicKey::new(algorithm, key.key_bytes()).verify(message, signature) {
            Ok(()) => Signature::Valid,
            Err(_) => Signature::Invalid,
        }
    }
}

/// A certificate, CSR or CRL is the signed part, the algorithm and the signature. This gives the first and the last.
pub(super) fn signed_parts(document: &[u8]) -> Option<(&[u8], &[u8])> {
    let [signed, _, signature] = der::fields(document)?.try_into().ok()?;
    Some((signed.raw, signature.bits().unwrap_or_default()))
}

/// Go and ring know PSS only with a salt as long as the hash.
fn pss_hash(identifier: &AlgorithmIdentifier<'_>) -> Option<Hash> {
    let parameters = RsaSsaPssParams::try_from(identifier.parameters.as_ref()?).ok()?;
    let hash = parameters.hash_algorithm_oid().as_bytes();
    match (hash, parameters.salt_length()) {
        (b"\x60\x86\x48\x01\x65\x03\x04\x02\x01", 32) => Some(Hash::Sha256),
        (b"\x60\x86\x48\x01\x65\x03\x04\x02\x02", 48) => Some(Hash::Sha384),
        (b"\x60\x86\x48\x01\x65\x03\x04\x02\x03", 64) => Some(Hash::Sha512),
        _ => None,
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Md5 => "MD5",
            Self::Sha1 => "SHA-1",
            Self::Sha256 => "SHA-256",
            Self::Sha384 => "SHA-384",
            Self::Sha512 => "SHA-512",
        })
    }
}

impl fmt::Display for SignatureAlgorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rsa(hash) => write!(f, "RSA with {hash}"),
            Self::RsaPss(hash) => write!(f, "RSA-PSS with {hash}"),
            Self::Ecdsa(hash) => write!(f, "ECDSA with {hash}"),
            Self::Ed25519 => f.write_str("Ed25519"),
            Self::Other => f.write_str("an unknown algorithm"),
        }
    }
}
