//! Private keys that kpki can sign with.

use std::fmt;
use std::sync::{Arc, OnceLock};

use pkcs8::EncodePrivateKey;
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_ASN1_SIGNING, ECDSA_P384_SHA384_ASN1_SIGNING, EcdsaKeyPair,
    EcdsaSigningAlgorithm, RSA_PKCS1_SHA256, RsaKeyPair,
};
use zeroize::Zeroizing;

use super::key_parts::KeyParts;
use super::pem;
use super::public_key::{KeyKind, PublicKey};
use super::signature::Signer;
use crate::error::{Error, Result};
use crate::identity::KeyType;

/// A key of one of the five [`KeyType`]s. Clones share one copy, which is wiped with the last.
#[derive(Clone)]
pub struct PrivateKey(Arc<Inner>);

struct Inner {
    pkcs8: Zeroizing<Vec<u8>>,
    public_key: PublicKey,
    /// Made at the first signature: it costs as much as generating, and most keys never sign.
    pair: OnceLock<Option<Box<Pair>>>,
}

enum Pair {
    Ecdsa(EcdsaKeyPair),
    Rsa(RsaKeyPair),
}

impl PrivateKey {
    pub fn generate(key_type: KeyType) -> Result<Self> {
        let kind = KeyKind::from(key_type);
        let from_pkcs8 = |pkcs8: &[u8]| {
            let public_key = KeyParts::parse(pkcs8)?.public_key?;
            Some(Self::new(pkcs8.to_vec().into(), public_key))
        };
        let key = match kind {
            // ring cannot generate RSA keys.
            KeyKind::Rsa { bits } => rsa::PrivateKey::new(&mut getrandom::SysRng, bits)
                .ok()
                .and_then(|key| key.to_pkcs8_der().ok())
                .and_then(|document| from_pkcs8(document.as_bytes())),
            _ => ecdsa_algorithm(kind)
                .and_then(|curve| EcdsaKeyPair::generate_pkcs8(curve, &SystemRandom::new()).ok())
                .and_then(|document| from_pkcs8(document.as_ref())),
        };
        let why = "the system's random number generator failed";
        key.ok_or_else(|| Error::new(format!("could not generate an {kind} key: {why}")))
    }

    /// Loads a key that was read, checking that its two halves belong together.
    pub(super) fn checked(pkcs8: Zeroizing<Vec<u8>>, public_key: PublicKey) -> Option<Self> {
        Pair::load(&pkcs8, public_key.kind()).map(|_| Self::new(pkcs8, public_key))
    }

    /// `None` if the key cannot leave the place where it is kept.
    pub fn copy_of(signer: &dyn Signer) -> Option<Self> {
        Some(Self::new(
            signer.pkcs8()?.to_vec().into(),
            signer.public_key().clone(),
        ))
    }

    fn new(pkcs8: Zeroizing<Vec<u8>>, public_key: PublicKey) -> Self {
        Self(Arc::new(Inner {
            pkcs8,
            public_key,
            pair: OnceLock::new(),
        }))
    }

    pub fn public_key(&self) -> &PublicKey {
        &self.0.public_key
    }

    pub fn pkcs8_der(&self) -> &[u8] {
        &self.0.pkcs8
    }

    pub fn to_pem(&self) -> Zeroizing<String> {
        pem::encode("PRIVATE KEY", &self.0.pkcs8).into()
    }
}

fn ecdsa_algorithm(kind: KeyKind) -> Option<&'static EcdsaSigningAlgorithm> {
    match kind {
        KeyKind::P256 => Some(&ECDSA_P256_SHA256_ASN1_SIGNING),
        KeyKind::P384 => Some(&ECDSA_P384_SHA384_ASN1_SIGNING),
        _ => None,
    }
}

impl Pair {
    fn load(pkcs8: &[u8], kind: KeyKind) -> Option<Self> {
        let random = SystemRandom::new();
        Some(match ecdsa_algorithm(kind) {
            Some(curve) => Self::Ecdsa(EcdsaKeyPair::from_pkcs8(curve, pkcs8, &random).ok()?),
            None => Self::Rsa(RsaKeyPair::from_pkcs8(pkcs8).ok()?),
        })
    }

    fn sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        let random = SystemRandom::new();
        match self {
            Self::Ecdsa(pair) => Some(pair.sign(&random, message).ok()?.as_ref().to_vec()),
            Self::Rsa(pair) => {
                let mut signature = vec![0; pair.public().modulus_len()];
                let signed = pair.sign(&RSA_PKCS1_SHA256, &random, message, &mut signature);
                signed.ok().map(|()| signature)
            }
        }
    }
}

impl Signer for PrivateKey {
    fn public_key(&self) -> &PublicKey {
        &self.0.public_key
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        let load = || Pair::load(&self.0.pkcs8, self.0.public_key.kind()).map(Box::new);
        let pair = self.0.pair.get_or_init(load).as_ref();
        let signature = pair.and_then(|pair| pair.sign(message));
        signature.ok_or_else(|| Error::new("the key failed to sign"))
    }

    fn pkcs8(&self) -> Option<&[u8]> {
        Some(self.pkcs8_der())
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrivateKey({})", self.0.public_key.kind())
    }
}
