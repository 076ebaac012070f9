//! The signature of a JSON Web Token (RFC 7518, section 3).

use ring::signature::{self as scheme, UnparsedPublicKey};

use super::public_key::{KeyKind, PublicKey};
use super::signature::{Hash, Signature, SignatureAlgorithm};

/// Checks `signature`, already decoded from base64, over `signed`. `algorithm` is the header's `alg`.
pub fn check_jws(algorithm: &str, signed: &[u8], signature: &[u8], key: &PublicKey) -> Signature {
    // Unlike a certificate's, an ECDSA signature is two numbers of fixed size, and `alg` fixes the curve.
    let ecdsa = match (algorithm, key.kind()) {
        ("RS256", _) => return SignatureAlgorithm::Rsa(Hash::Sha256).check(signed, signature, key),
        ("ES256", KeyKind::P256) => &scheme::ECDSA_P256_SHA256_FIXED,
        ("ES384", KeyKind::P384) => &scheme::ECDSA_P384_SHA384_FIXED,
        ("ES512", KeyKind::P521) => return Signature::NotChecked,
        ("ES256" | "ES384" | "ES512", _) => return Signature::Invalid,
        _ => return Signature::NotChecked,
    };
    match UnparsedPublicKey::new(ecdsa, key.key_bytes()).verify(signed, signature) {
        Ok(()) => Signature::Valid,
        Err(_) => Signature::Invalid,
    }
}

#[cfg(test)]
mod tests {
    use ring::rand::SystemRandom;
    use ring::signature::{EcdsaKeyPair, KeyPair};

    use super::super::public_key::{Algorithm, P256};
    use super::*;

    #[test]
    fn a_token_is_valid_only_with_its_own_text_and_algorithm() {
        let (scheme, random) = (
            &scheme::ECDSA_P256_SHA256_FIXED_SIGNING,
            SystemRandom::new(),
        );
        let pkcs8 = EcdsaKeyPair::generate_pkcs8(scheme, &random).unwrap();
        let pair = EcdsaKeyPair::from_pkcs8(scheme, pkcs8.as_ref(), &random).unwrap();
        let key = PublicKey::from_parts(Algorithm::Ec { curve: P256 }, pair.public_key().as_ref());
        let (key, signature) = (key.unwrap(), pair.sign(&random, b"a.b").unwrap());
        let check = |algorithm, text: &[u8]| check_jws(algorithm, text, signature.as_ref(), &key);
        assert_eq!(check("ES256", b"a.b"), Signature::Valid);
        assert_eq!(check("ES256", b"a.c"), Signature::Invalid);
        assert_eq!(check("ES512", b"a.b"), Signature::Invalid);
        assert_eq!(check("RS256", b"a.b"), Signature::Invalid);
        assert_eq!(check("HS256", b"a.b"), Signature::NotChecked);
    }
}
