//! Everything that a certificate or key file holds, however it was saved.

use std::fmt;

use super::certificate::Certificate;
use super::crl::Crl;
use super::csr::Csr;
use super::encrypted::EncryptedKey;
use super::extensions::damage_of;
use super::found_key::{FoundKey, UnusableKey};
use super::pem::{self, DamageKind, Hidden, Section};
use super::private_key::PrivateKey;
use super::public_key::{Algorithm, PublicKey};

#[derive(Clone, Debug, Default)]
pub struct Material {
    pub container: Container,
    /// What could be read, in the file's order.
    pub blocks: Vec<Block>,
    pub damage: Vec<Damage>,
    /// The label of the first PEM block that Go sees, and that is not a certificate.
    pub other_block: Option<String>,
}

/// Go programs take certificates and keys only as PEM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Container {
    Pem,
    #[default]
    Der,
    /// Nothing but white space.
    Empty,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub hidden: Option<Hidden>,
    pub item: Item,
    /// Whether it is an RSA public key without the wrapping that names its algorithm.
    pub is_pkcs1: bool,
}

#[derive(Clone, Debug)]
pub enum Item {
    Certificate(Certificate),
    PrivateKey(FoundKey),
    EncryptedKey(EncryptedKey),
    PublicKey(PublicKey),
    Csr(Box<Csr>),
    Crl(Box<Crl>),
    /// A block with a label that no consumer reads, such as `OPENSSH PRIVATE KEY`.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    pub line: usize,
    /// The block's PEM label. `None` in a DER file.
    pub label: Option<String>,
    pub kind: DamageKind,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { line, label, kind } = self;
        match label {
            Some(label) => write!(f, "the {label} block at line {line} {kind}"),
            None => write!(f, "the DER data {kind}"),
        }
    }
}

/// Why a file did not give the one thing that was wanted from it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("{0}")]
    Damaged(Damage),
    #[error("expected {0}, found {1}")]
    Missing(&'static str, &'static str),
    #[error("the private key is encrypted")]
    Encrypted,
    #[error(transparent)]
    Unusable(#[from] UnusableKey),
}

impl Item {
    /// "a certificate", "a private key" and so on.
    pub fn description(&self) -> &'static str {
        match self {
            Self::Certificate(_) => "a certificate",
            Self::PrivateKey(_) => "a private key",
            Self::EncryptedKey(_) => "an encrypted private key",
            Self::PublicKey(_) => "a public key",
            Self::Csr(_) => "a certificate signing request",
            Self::Crl(_) => "a certificate revocation list",
            Self::Other => "a PEM block of another kind",
        }
    }

    fn from_section(section: &Section<'_>) -> Result<Self, DamageKind> {
        if section.has_legacy_encryption() {
            return Ok(Self::EncryptedKey(EncryptedKey(None)));
        }
        let der = section.decode()?;
        let item = match section.label {
            "CERTIFICATE" => Some(Self::Certificate(
                Certificate::from_der(&der).ok_or_else(|| damage_of(&der))?,
            )),
            "PRIVATE KEY" | "RSA PRIVATE KEY" | "EC PRIVATE KEY" | "ECDSA PRIVATE KEY" => {
                Some(Self::PrivateKey(FoundKey::from_der(&der)?))
            }
            "ENCRYPTED PRIVATE KEY" => EncryptedKey::from_der(&der).map(Self::EncryptedKey),
            "PUBLIC KEY" | "RSA PUBLIC KEY" => Self::public_key(&der),
            "CERTIFICATE REQUEST" | "NEW CERTIFICATE REQUEST" => Self::csr(&der),
            "X509 CRL" => Self::crl(&der),
            // client-go takes a public key under any label.
            _ => Some(PublicKey::from_spki(&der).map_or(Self::Other, Self::PublicKey)),
        };
        item.ok_or(DamageKind::BadDer)
    }

    fn from_der(der: &[u8]) -> Result<Self, DamageKind> {
        (Certificate::from_der(der).map(Self::Certificate))
            .or_else(|| Self::crl(der))
            .or_else(|| Self::csr(der))
            .or_else(|| Self::public_key(der))
            .or_else(|| EncryptedKey::from_der(der).map(Self::EncryptedKey))
            .map_or_else(|| FoundKey::from_der(der).map(Self::PrivateKey), Ok)
    }

    fn public_key(der: &[u8]) -> Option<Self> {
        PublicKey::from_spki(der)
            .or_else(|| PublicKey::from_parts(Algorithm::Rsa, der))
            .map(Self::PublicKey)
    }

    fn csr(der: &[u8]) -> Option<Self> {
        Csr::from_der(der).map(|csr| Self::Csr(csr.into()))
    }

    fn crl(der: &[u8]) -> Option<Self> {
        Crl::from_der(der).map(|crl| Self::Crl(crl.into()))
    }
}

impl Material {
    /// Never fails: what cannot be read is recorded as damage, and the rest is still read.
    pub fn read(bytes: &[u8]) -> Self {
        let mut material = Self::default();
        // A SEQUENCE. Text can start with that byte too, as "0", but not go on with a long length.
        if let [0x30, length, ..] = bytes {
            let item = Item::from_der(bytes);
            if item.is_ok() || (0x81..=0x84).contains(length) {
                material.add(None, item);
                return material;
            }
        }
        pem::with_text(bytes, |text, is_utf16| {
            material.read_text(text, is_utf16.then_some(Hidden::Utf16))
        });
        material
    }

    fn read_text(&mut self, text: &str, all_hidden: Option<Hidden>) {
        self.container = match text.trim_start_matches('\u{feff}').trim() {
            "" => Container::Empty,
            _ => Container::Unknown,
        };
        let sections = pem::sections(text);
        self.blocks.reserve_exact(sections.len());
        for mut section in sections {
            let item = Item::from_section(&section);
            // A commented-out block, or prose that mentions a marker, is only text.
            if item.is_err() && section.hidden == Some(Hidden::NotAtLineStart) {
                continue;
            }
            self.container = Container::Pem;
            let is_seen = section.hidden.is_none() && item.is_ok();
            if is_seen && !section.label.ends_with("CERTIFICATE") {
                self.other_block
                    .get_or_insert_with(|| section.label.to_owned());
            }
            if section.label != "EC PARAMETERS" {
                section.hidden = all_hidden.or(section.hidden);
                self.add(Some(&section), item);
            }
        }
    }

    /// `section` is `None` in a DER file.
    fn add(&mut self, section: Option<&Section<'_>>, item: Result<Item, DamageKind>) {
        let (line, hidden) = section.map_or((1, None), |section| (section.line, section.hidden));
        let label = section.map(|section| section.label.to_owned());
        let content = || section.and_then(|section| section.decode().ok());
        let is_rewrapped = |key: &PublicKey| content().is_some_and(|der| der[..] != *key.der());
        match item {
            Ok(item) => self.blocks.push(Block {
                hidden,
                is_pkcs1: matches!(&item, Item::PublicKey(key) if is_rewrapped(key)),
                item,
            }),
            Err(kind) => self.damage.push(Damage { line, label, kind }),
        }
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.blocks.iter().map(|block| &block.item)
    }

    pub fn certificates(&self) -> Vec<Certificate> {
        let certificates = self.items().filter_map(|item| match item {
            Item::Certificate(certificate) => Some(certificate.clone()),
            _ => None,
        });
        certificates.collect()
    }

    pub fn private_keys(&self) -> impl Iterator<Item = &FoundKey> {
        self.items().filter_map(|item| match item {
            Item::PrivateKey(key) => Some(key),
            _ => None,
        })
    }

    pub fn public_keys(&self) -> impl Iterator<Item = &PublicKey> {
        self.items().filter_map(|item| match item {
            Item::PublicKey(key) => Some(key),
            _ => None,
        })
    }

    pub fn encrypted_key(&self) -> Option<&EncryptedKey> {
        self.items().find_map(|item| match item {
            Item::EncryptedKey(key) => Some(key),
            _ => None,
        })
    }

    /// What the file starts with, to follow "found" in a message.
    pub fn description(&self) -> &'static str {
        match (self.items().next(), self.container) {
            (Some(item), _) => item.description(),
            (None, Container::Empty) => "an empty file",
            (None, Container::Unknown) => "neither PEM nor DER",
            (None, Container::Pem | Container::Der) => "nothing that can be read",
        }
    }

    /// The first certificate, if nothing in the file is damaged.
    pub fn certificate(&self) -> Result<Certificate, ReadError> {
        self.require("a certificate", self.certificates().into_iter().next())
    }

    /// The first private key, if nothing in the file is damaged.
    pub fn private_key(&self) -> Result<PrivateKey, ReadError> {
        let first = self.items().find_map(|item| match item {
            Item::PrivateKey(key) => Some(key.usable.clone().map_err(ReadError::from)),
            Item::EncryptedKey(_) => Some(Err(ReadError::Encrypted)),
            _ => None,
        });
        self.require("a private key", first)?
    }

    fn require<T>(&self, wanted: &'static str, found: Option<T>) -> Result<T, ReadError> {
        match self.damage.first() {
            Some(damage) => Err(ReadError::Damaged(damage.clone())),
            None => found.ok_or(ReadError::Missing(wanted, self.description())),
        }
    }
}

impl Certificate {
    /// The first certificate in an undamaged PEM or DER file.
    pub fn from_pem(bytes: &[u8]) -> Result<Self, ReadError> {
        Material::read(bytes).certificate()
    }

    /// Every certificate, at least one, in an undamaged PEM or DER file.
    pub fn all_from_pem(bytes: &[u8]) -> Result<Vec<Self>, ReadError> {
        let material = Material::read(bytes);
        material.certificate()?;
        Ok(material.certificates())
    }
}

impl PrivateKey {
    /// The first private key in a PEM or DER file: PKCS#1, SEC1 or PKCS#8.
    pub fn from_pem(bytes: &[u8]) -> Result<Self, ReadError> {
        Material::read(bytes).private_key()
    }
}

impl Crl {
    /// The first CRL in an undamaged DER or PEM file.
    pub fn read(bytes: &[u8]) -> Result<Self, ReadError> {
        let material = Material::read(bytes);
        let first = material.items().find_map(|item| match item {
            Item::Crl(crl) => Some(Self::clone(crl)),
            _ => None,
        });
        material.require("a certificate revocation list", first)
    }
}

impl Csr {
    /// The first request in an undamaged PEM or DER file. See [`Csr::signature`] before signing.
    pub fn from_pem(bytes: &[u8]) -> Result<Self, ReadError> {
        let material = Material::read(bytes);
        let first = material.items().find_map(|item| match item {
            Item::Csr(csr) => Some(Self::clone(csr)),
            _ => None,
        });
        material.require("a certificate signing request", first)
    }
}
