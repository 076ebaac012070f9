//! What a setting needs from a file, and why a Go program would not get it.

use crate::finding::catalogue::files::{FILE_DAMAGED, FILE_WRONG_KIND};
use crate::finding::catalogue::trust::SA_KEY_REFUSED;
use crate::finding::{Rule, Severity};
use crate::x509::{Block, Container, Item, KeyEncoding, KeyKind, Material};

/// What a setting needs from a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Want {
    Certificates,
    Key,
    TokenSigningKey,
    TokenVerifyingKeys,
    Crl,
    /// Nothing uses the file.
    Anything,
}

/// As `keyutil.ParsePublicKeysPEM` in client-go.
pub fn verifying_key(block: &Block) -> Option<crate::x509::PublicKey> {
    let key = match &block.item {
        Item::PublicKey(key) if block.label.as_deref() != Some("RSA PUBLIC KEY") => key,
        Item::Certificate(certificate) => certificate.public_key(),
        Item::PrivateKey(key)
            if key.encoding() != KeyEncoding::Pkcs8
                || matches!(key.kind(), KeyKind::Rsa { .. }) =>
        {
            key.public_key()?
        }
        _ => return None,
    };
    (!matches!(key.kind(), KeyKind::Ed25519 | KeyKind::Other)).then(|| key.clone())
}

/// Why a Go program would not get what it wants from the file.
pub fn complaint(material: &Material, want: Want) -> Option<(&'static Rule, Severity, String)> {
    let error = |rule, problem: String| Some((rule, Severity::Error, problem));
    let is_wanted = |block: &&Block| match (want, &block.item) {
        (Want::Certificates, Item::Certificate(_))
        | (Want::Key, Item::PrivateKey(_))
        | (Want::Crl, Item::Crl(_))
        | (Want::Anything, _) => true,
        (Want::TokenSigningKey, Item::PrivateKey(key)) => {
            !matches!(key.kind(), KeyKind::Ed25519 | KeyKind::Other)
        }
        (Want::TokenVerifyingKeys, _) => verifying_key(block).is_some(),
        _ => false,
    };
    let wanted = || material.blocks.iter().filter(is_wanted);
    let is_usable = wanted().any(|block| block.hidden.is_none());
    let hidden = wanted()
        .find_map(|block| block.hidden)
        .filter(|_| want != Want::Anything);
    let damage = material
        .damage
        .first()
        .map(|damage| format!("is damaged: {damage}"));
    if let Some(problem) =
        damage.or_else(|| hidden.map(|why| format!("has PEM that Go passes over: {why}")))
    {
        let is_fatal = !is_usable
            || material.damage.iter().any(|damage| {
                damage.kind == crate::x509::DamageKind::BadDer && want == Want::Certificates
            });
        return Some((
            &FILE_DAMAGED,
            if is_fatal {
                Severity::Error
            } else {
                Severity::Warning
            },
            problem,
        ));
    }
    match (material.container, want) {
        (Container::Empty, _) => error(&FILE_DAMAGED, "is empty".to_owned()),
        (Container::Unknown, _) => error(&FILE_DAMAGED, "is neither PEM nor DER".to_owned()),
        (Container::Pem, Want::Crl) if is_usable => Some((
            &FILE_DAMAGED,
            Severity::Warning,
            "is PEM, and etcd 3.6 reads a revocation list only as DER".to_owned(),
        )),
        (_, Want::Anything | Want::Crl) if is_usable => None,
        (Container::Der, _) if is_usable => error(
            &FILE_DAMAGED,
            "is DER, and Go programs read only PEM".to_owned(),
        ),
        _ if is_usable => None,
        (_, Want::TokenSigningKey) if material.private_keys().next().is_some() => {
            error(&SA_KEY_REFUSED, "is neither RSA nor ECDSA".to_owned())
        }
        (_, Want::TokenVerifyingKeys) => error(
            &SA_KEY_REFUSED,
            format!(
                "holds {}, but no RSA or ECDSA key in a form that the API server verifies with",
                material.description()
            ),
        ),
        (_, Want::Certificates) => error(
            &FILE_WRONG_KIND,
            format!(
                "holds {}, where a certificate belongs",
                material.description()
            ),
        ),
        (_, Want::Crl) => error(
            &FILE_WRONG_KIND,
            format!(
                "holds {}, where a revocation list belongs",
                material.description()
            ),
        ),
        _ => error(
            &FILE_WRONG_KIND,
            format!(
                "holds {}, where a plain private key belongs",
                material.description()
            ),
        ),
    }
}
