//! The certificate and key that a folder holds for one identity.

use zeroize::Zeroizing;

use crate::formats::kubeconfig::Embedded;
use crate::formats::text::Text;
use crate::plan::Content;
use crate::store::Entry;
use crate::x509::{Certificate, Container, Material, PrivateKey};

pub struct StoredIdentity {
    pub certificate: Option<Certificate>,
    pub key: Option<PrivateKey>,
    /// Whether Go would read both as they are saved.
    pub is_plain_pem: bool,
}

impl StoredIdentity {
    /// `entries` are the artifact's files, in order.
    pub fn read(content: &Content, entries: &[Entry]) -> Self {
        let bytes = |index: usize| entries.get(index).and_then(Entry::bytes);
        let (certificate, key) = match content {
            Content::Kubeconfig { .. } => {
                let text = bytes(0)
                    .and_then(|bytes| Text::decode(bytes).ok())
                    .map(|text| Zeroizing::new(text.content));
                let embedded =
                    |field| Some(Material::read(&Embedded::data(text.as_ref()?, field)?));
                (
                    embedded("client-certificate-data"),
                    embedded("client-key-data"),
                )
            }
            _ => (bytes(0).map(Material::read), bytes(1).map(Material::read)),
        };
        let is_plain = |material: &Material| {
            material.container == Container::Pem
                && material.blocks.iter().all(|block| block.hidden.is_none())
        };
        Self {
            is_plain_pem: certificate.iter().chain(&key).all(is_plain),
            certificate: certificate.and_then(|material| material.certificate().ok()),
            key: key.and_then(|material| material.private_key().ok()),
        }
    }
}
