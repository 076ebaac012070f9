//! Why a Go program would not get what it expects from a file of certificates or keys.

use super::faults::{ExpectedContent, ReadFault};
use crate::x509::{
    Block, Container, DamageKind, Item, KeyEncoding, KeyKind, Material, PublicKey, Refusal,
};

/// As `ParsePublicKeysPEM` in client-go's util/keyutil/key.go, which goes by a block's content and ignores its label.
pub fn verifying_key(block: &Block) -> Option<PublicKey> {
    let key = match &block.item {
        Item::PublicKey(key) if !block.is_pkcs1 => key,
        Item::Certificate(certificate) => certificate.public_key(),
        Item::PrivateKey(key)
            if key.encoding != KeyEncoding::Pkcs8 || matches!(key.kind(), KeyKind::Rsa { .. }) =>
        {
            key.public_key()?
        }
        _ => return None,
    };
    (signs_tokens(key.kind()) && Refusal::of_key(key).is_none()).then(|| key.clone())
}

/// As `JWTTokenGenerator` in Kubernetes' pkg/serviceaccount/jwt.go.
fn signs_tokens(kind: KeyKind) -> bool {
    !matches!(kind, KeyKind::P224 | KeyKind::Ed25519 | KeyKind::Other)
}

fn satisfies(block: &Block, expected: ExpectedContent) -> bool {
    match (expected, &block.item) {
        (ExpectedContent::Certificates, Item::Certificate(_))
        | (ExpectedContent::PrivateKey, Item::PrivateKey(_))
        | (ExpectedContent::PublicKeys, Item::PublicKey(_) | Item::Certificate(_))
        | (ExpectedContent::Crl, Item::Crl(_))
        | (ExpectedContent::Anything, _) => true,
        (ExpectedContent::TokenSigningKey, Item::PrivateKey(key)) => signs_tokens(key.kind()),
        (ExpectedContent::TokenVerifyingKeys, _) => verifying_key(block).is_some(),
        _ => false,
    }
}

/// The fault, and whether the program is left without what it expects.
pub fn validate(material: &Material, expected: ExpectedContent) -> Option<(ReadFault, bool)> {
    use DamageKind::{BadDer, ForeignName, RepeatedExtension};
    use ExpectedContent::{Anything, Certificates, Crl, TokenSigningKey, TokenVerifyingKeys};
    let is_suitable = |block: &&Block| satisfies(block, expected);
    let suitable = || material.blocks.iter().filter(is_suitable);
    // Go's `pem.Decode` skips a block that it cannot read, and goes on to the next.
    let is_usable = suitable().any(|block| block.hidden.is_none());
    if let Some(first) = material.damage.first() {
        // `ParseCertsPEM` in client-go's util/cert/pem.go fails on any certificate that does not parse.
        let mut kinds = material.damage.iter().map(|damage| damage.kind);
        let is_parsed = |kind| matches!(kind, BadDer | RepeatedExtension | ForeignName);
        let stops_parsing = expected == Certificates && kinds.any(is_parsed);
        let fault = ReadFault::Damaged(first.clone());
        return Some((fault, !is_usable || stops_parsing));
    }
    let hidden = suitable().find_map(|block| block.hidden);
    if let Some(hidden) = hidden.filter(|_| expected != Anything || !is_usable) {
        return Some((ReadFault::HiddenPem(hidden), !is_usable));
    }
    let found = match material.blocks.first() {
        Some(block) if block.is_pkcs1 => "a public key in PKCS#1 form",
        _ => material.description(),
    };
    let fault = match (material.container, expected) {
        (Container::Empty, _) => ReadFault::Empty,
        (Container::Unknown, _) => ReadFault::NeitherPemNorDer,
        (Container::Pem, Crl) if is_usable => return Some((ReadFault::PemCrl, false)),
        (_, Anything | Crl) | (Container::Pem, _) if is_usable => return None,
        (Container::Der, _) if is_usable => ReadFault::Der,
        (_, TokenSigningKey) if material.private_keys().next().is_some() => {
            ReadFault::NoTokenKey { found, expected }
        }
        (_, TokenVerifyingKeys) => ReadFault::NoTokenKey { found, expected },
        _ => ReadFault::WrongKind { found, expected },
    };
    Some((fault, true))
}
