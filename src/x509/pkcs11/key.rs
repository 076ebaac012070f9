//! A key pair in a token: its public key, and its signatures.

use cryptoki::mechanism::Mechanism;
use cryptoki::object::{Attribute, AttributeType, KeyType, ObjectHandle};
use ring::digest::{SHA256, SHA384, digest};

use super::Token;
use super::errors::{describe, failure, token_error};
use crate::error::{Error, Result};
use crate::x509::der;
use crate::x509::found_key::UnusableKey;
use crate::x509::public_key::{Algorithm, KeyKind, PublicKey};
use crate::x509::signature::Signer;

/// RFC 8017, section 9.2: the DigestInfo of a SHA-256 hash, up to the hash.
const SHA256_DIGEST_INFO: &[u8] =
    b"\x30\x31\x30\x0d\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x01\x05\x00\x04\x20";

pub struct TokenKey {
    token: Token,
    handle: ObjectHandle,
    public_key: PublicKey,
}

impl TokenKey {
    /// `name` is how a message names the key.
    pub(super) fn new(
        token: &Token,
        private: ObjectHandle,
        public: ObjectHandle,
        name: &str,
    ) -> Result<Self> {
        let read = |wanted: &[AttributeType]| {
            let attributes = token.session().get_attributes(public, wanted);
            attributes.map_err(failure("read a public key"))
        };
        let is_rsa = read(&[AttributeType::KeyType])? == [Attribute::KeyType(KeyType::RSA)];
        let attributes = read(&match is_rsa {
            true => [AttributeType::Modulus, AttributeType::PublicExponent],
            false => [AttributeType::EcParams, AttributeType::EcPoint],
        })?;
        let public_key = public_key(&attributes).ok_or_else(|| {
            token_error(format!("has no public key for the private key {name}"))
                .help("write the public key into the token, with the same id and label")
        })?;
        if public_key.key_type().is_none() {
            return Err(Error::new(UnusableKey::Kind(public_key.kind())));
        }
        Ok(Self {
            token: token.clone(),
            handle: private,
            public_key,
        })
    }

    fn sign_with(&self, mechanism: Mechanism<'_>, data: &[u8]) -> Result<Vec<u8>> {
        let signed = self.token.session().sign(&mechanism, self.handle, data);
        signed.map_err(|cause| sign_failure(&describe(&cause)))
    }

    /// A token gives the two numbers side by side.
    fn ecdsa(&self, hash: &'static ring::digest::Algorithm, message: &[u8]) -> Result<Vec<u8>> {
        let raw = self.sign_with(Mechanism::Ecdsa, digest(hash, message).as_ref())?;
        let (r, s) = raw.split_at(raw.len() / 2);
        Ok(integers(r, s))
    }

    fn rsa(&self, message: &[u8]) -> Result<Vec<u8>> {
        if self.token.hashes_for_rsa {
            return self.sign_with(Mechanism::Sha256RsaPkcs, message);
        }
        let info = [SHA256_DIGEST_INFO, digest(&SHA256, message).as_ref()].concat();
        self.sign_with(Mechanism::RsaPkcs, &info)
    }
}

impl Signer for TokenKey {
    fn public_key(&self) -> &PublicKey {
        &self.public_key
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        let signature = match self.public_key.kind() {
            KeyKind::P256 => self.ecdsa(&SHA256, message)?,
            KeyKind::P384 => self.ecdsa(&SHA384, message)?,
            _ => self.rsa(message)?,
        };
        // Only an id or a label ties the two halves together.
        let mismatch = "its signature does not match the public key of the same id or label";
        match self.public_key.has_signed(message, &signature) {
            true => Ok(signature),
            false => Err(sign_failure(mismatch)),
        }
    }
}

fn sign_failure(cause: &str) -> Error {
    token_error(format!("failed to sign: {cause}"))
}

fn public_key(attributes: &[Attribute]) -> Option<PublicKey> {
    match attributes {
        [Attribute::Modulus(n), Attribute::PublicExponent(e)] => {
            PublicKey::from_parts(Algorithm::Rsa, &integers(n, e))
        }
        // The standard wraps the point in an OCTET STRING, and some tokens do not.
        [Attribute::EcParams(curve), Attribute::EcPoint(point)] => {
            let wrapped = der::Element::parse(point).filter(|_| ![65, 97].contains(&point.len()));
            let bare = wrapped.and_then(|element| element.content(der::OCTET_STRING));
            PublicKey::from_parts(Algorithm::Ec { curve }, bare.unwrap_or(point))
        }
        _ => None,
    }
}

fn integers(first: &[u8], second: &[u8]) -> Vec<u8> {
    der::sequence(&[&der::unsigned(first), &der::unsigned(second)])
}
