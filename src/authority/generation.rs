//! One key of a CA with its certificate, and the way to sign with it wherever it is kept.

use std::path::PathBuf;
use std::sync::OnceLock;

use time::OffsetDateTime;
use zeroize::Zeroizing;

use super::Secrets;
use crate::error::{Error, Result};
use crate::x509::{
    Certificate, Material, Passphrase, PrivateKey, PublicKey, ReadError, Signer, TokenKey, TokenUri,
};

pub struct Generation {
    /// `None` for the service-account key.
    pub certificate: Option<Certificate>,
    pub public_key: PublicKey,
    /// The CAs above an intermediate. No node trusts them, but their limits hold.
    pub parents: Vec<Certificate>,
    pub(super) key: StoredKey,
    /// Where the key is, for messages.
    pub(super) key_path: PathBuf,
    pub(super) unlocked: OnceLock<Unlocked>,
}

pub(super) enum StoredKey {
    /// Plain or encrypted.
    Pem(Zeroizing<Vec<u8>>),
    Token(TokenUri),
    /// Only signing needs it, so that a copy of the store without keys can be verified.
    Missing,
    Unreadable(Error),
}

pub(super) enum Unlocked {
    Memory(PrivateKey),
    Token(TokenKey),
}

impl Unlocked {
    pub fn signer(&self) -> &dyn Signer {
        match self {
            Self::Memory(key) => key,
            Self::Token(key) => key,
        }
    }
}

impl Generation {
    /// A key from elsewhere, to be kept in a file.
    pub fn adopted(
        key: PrivateKey,
        certificate: Option<Certificate>,
        parents: Vec<Certificate>,
        passphrase: Option<&Passphrase>,
    ) -> Result<Self> {
        let stored = stored_form(&key, passphrase)?;
        Ok(Self {
            certificate,
            parents,
            ..Self::bare(stored, Unlocked::Memory(key))
        })
    }

    pub(super) fn bare(key: StoredKey, unlocked: Unlocked) -> Self {
        Self {
            certificate: None,
            public_key: unlocked.signer().public_key().clone(),
            parents: Vec::new(),
            key,
            key_path: PathBuf::new(),
            unlocked: unlocked.into(),
        }
    }

    /// When it or a CA above it ends.
    pub fn not_after(&self) -> Option<OffsetDateTime> {
        self.certificate
            .iter()
            .chain(&self.parents)
            .map(Certificate::not_after)
            .min()
    }

    pub fn is_intermediate(&self) -> bool {
        self.certificate
            .as_ref()
            .is_some_and(|certificate| !certificate.is_self_signed())
    }

    pub fn token(&self) -> Option<&TokenUri> {
        match &self.key {
            StoredKey::Token(uri) => Some(uri),
            _ => None,
        }
    }

    pub fn is_encrypted(&self) -> bool {
        matches!(&self.key, StoredKey::Pem(pem) if Material::read(pem).encrypted_key().is_some())
    }

    pub fn opens_with(&self, passphrase: &Passphrase) -> bool {
        matches!(&self.key, StoredKey::Pem(pem) if Material::read(pem).encrypted_key().is_some_and(|key| key.decrypt(passphrase).is_ok()))
    }

    /// All that can be told of the key without a passphrase or a token.
    pub fn check_key(&self) -> Result<()> {
        match &self.key {
            StoredKey::Token(_) => Ok(()),
            _ if self.is_encrypted() => Ok(()),
            _ => self.unlock(&Secrets::new(None)).map(drop),
        }
    }

    pub fn unlock(&self, secrets: &Secrets) -> Result<&dyn Signer> {
        self.unlocked(secrets).map(Unlocked::signer)
    }

    /// The key itself, for a node that must hold it.
    pub fn private_key(&self, secrets: &Secrets) -> Result<&PrivateKey> {
        match self.unlocked(secrets)? {
            Unlocked::Memory(key) => Ok(key),
            Unlocked::Token(_) => {
                Err(Error::new("the key cannot leave its PKCS#11 token").in_file(&self.key_path))
            }
        }
    }

    /// Keeps the key under another passphrase, or under none.
    pub fn protect(&mut self, secrets: &Secrets, passphrase: Option<&Passphrase>) -> Result<()> {
        self.key = stored_form(self.private_key(secrets)?, passphrase)?;
        Ok(())
    }

    fn unlocked(&self, secrets: &Secrets) -> Result<&Unlocked> {
        if let Some(unlocked) = self.unlocked.get() {
            return Ok(unlocked);
        }
        let unlocked = match &self.key {
            StoredKey::Pem(pem) => Unlocked::Memory(self.open_file(pem, secrets)?),
            StoredKey::Token(uri) => {
                let key = secrets.token(uri)?.find(uri.object().unwrap_or_default())?;
                Unlocked::Token(key.ok_or_else(|| {
                    Error::new(format!("the token no longer holds {uri}")).in_file(&self.key_path)
                })?)
            }
            StoredKey::Missing => return Err(self.damaged("the key is missing")),
            StoredKey::Unreadable(error) => return Err(error.clone()),
        };
        if *unlocked.signer().public_key() != self.public_key {
            return Err(
                self.damaged("this is not the key of the certificate or public key beside it")
            );
        }
        Ok(self.unlocked.get_or_init(|| unlocked))
    }

    fn open_file(&self, pem: &[u8], secrets: &Secrets) -> Result<PrivateKey> {
        let material = Material::read(pem);
        match (material.private_key(), material.encrypted_key()) {
            (Err(ReadError::Encrypted), Some(encrypted)) => encrypted
                .decrypt(&secrets.passphrase()?)
                .map_err(|cause| Error::new(cause).in_file(&self.key_path)),
            (key, _) => key.map_err(|cause| self.damaged(cause)),
        }
    }

    fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(cause)
            .in_file(&self.key_path)
            .help(super::disk::RESTORE)
    }
}

pub(super) fn stored_form(key: &PrivateKey, passphrase: Option<&Passphrase>) -> Result<StoredKey> {
    let pem = match passphrase {
        Some(passphrase) => Zeroizing::new(key.to_encrypted_pem(passphrase).map_err(Error::new)?),
        None => key.to_pem(),
    };
    Ok(StoredKey::Pem(pem.as_bytes().to_vec().into()))
}
