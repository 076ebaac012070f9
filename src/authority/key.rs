//! A signing key, and where it is kept: in a file, in an encrypted file, or in a PKCS#11 token.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use zeroize::Zeroizing;

use super::secrets::Secrets;
use crate::error::{Error, Result};
use crate::identity::KeyType;
use crate::x509::{
    Material, Passphrase, PrivateKey, PublicKey, ReadError, Signer, TokenKey, TokenUri,
};

pub(super) const RESTORE: &str = "restore it from a backup; kpki never replaces a CA by itself";

/// Where new CA keys go.
#[derive(Clone)]
pub enum KeyBackend {
    Plain,
    Encrypted(Passphrase),
    /// The URI's `object` is the prefix of each key's label.
    Token(TokenUri),
}

pub struct SigningKey {
    pub public_key: PublicKey,
    pub(super) stored: StoredKey,
    /// The key's file, for messages.
    path: PathBuf,
    unlocked: OnceLock<Unlocked>,
}

pub(super) enum StoredKey {
    /// Plain or encrypted.
    Pem(Zeroizing<Vec<u8>>),
    Token(TokenUri),
    /// Only signing needs the key, so a copy of the store without keys can still be verified.
    Missing,
    Unreadable(Error),
}

pub(super) enum Unlocked {
    Memory(PrivateKey),
    Token(TokenKey),
}

impl Unlocked {
    fn signer(&self) -> &dyn Signer {
        match self {
            Self::Memory(key) => key,
            Self::Token(key) => key,
        }
    }
}

/// The private key in the file at `path`. `passphrase` is called only if the key is encrypted.
pub fn read_key(
    material: &Material,
    path: &Path,
    passphrase: impl FnOnce() -> Result<Passphrase>,
) -> Result<PrivateKey> {
    let key = match (material.private_key(), material.encrypted_key()) {
        (Err(ReadError::Encrypted), Some(key)) => key.decrypt(&passphrase()?),
        (key, _) => key.map_err(Error::new),
    };
    key.map_err(|error| error.in_file(path))
}

impl SigningKey {
    pub fn generate(key_type: KeyType, passphrase: Option<&Passphrase>) -> Result<Self> {
        Self::in_file(PrivateKey::generate(key_type)?, passphrase)
    }

    pub fn in_file(key: PrivateKey, passphrase: Option<&Passphrase>) -> Result<Self> {
        let pem = match passphrase {
            Some(passphrase) => key.to_encrypted_pem(passphrase)?.into(),
            None => key.to_pem(),
        };
        let stored = StoredKey::Pem(pem.as_bytes().to_vec().into());
        Ok(Self::new(stored, Unlocked::Memory(key)))
    }

    pub(super) fn new(stored: StoredKey, unlocked: Unlocked) -> Self {
        Self {
            public_key: unlocked.signer().public_key().clone(),
            stored,
            path: PathBuf::new(),
            unlocked: unlocked.into(),
        }
    }

    pub(super) fn locked(public_key: PublicKey, stored: StoredKey, path: PathBuf) -> Self {
        Self {
            public_key,
            stored,
            path,
            unlocked: OnceLock::new(),
        }
    }

    pub fn token(&self) -> Option<&TokenUri> {
        match &self.stored {
            StoredKey::Token(uri) => Some(uri),
            _ => None,
        }
    }

    pub fn is_encrypted(&self) -> bool {
        matches!(&self.stored, StoredKey::Pem(pem) if Material::read(pem).encrypted_key().is_some())
    }

    pub fn opens_with(&self, passphrase: &Passphrase) -> bool {
        matches!(&self.stored, StoredKey::Pem(pem) if Material::read(pem).encrypted_key().is_some_and(|key| key.decrypt(passphrase).is_ok()))
    }

    /// Checks all that can be checked without a passphrase or a PKCS#11 token.
    pub fn check(&self) -> Result<()> {
        if self.token().is_some() || self.is_encrypted() {
            return Ok(());
        }
        self.unlock(&Secrets::new(None)).map(drop)
    }

    pub fn unlock(&self, secrets: &Secrets) -> Result<&dyn Signer> {
        self.unlocked(secrets).map(Unlocked::signer)
    }

    /// The key itself, for a node that needs a copy.
    pub fn private_key(&self, secrets: &Secrets) -> Result<&PrivateKey> {
        match self.unlocked(secrets)? {
            Unlocked::Memory(key) => Ok(key),
            Unlocked::Token(_) => {
                Err(Error::new("the key cannot leave its PKCS#11 token").in_file(&self.path))
            }
        }
    }

    /// Stores the key under another passphrase, or under none.
    pub fn protect(&mut self, secrets: &Secrets, passphrase: Option<&Passphrase>) -> Result<()> {
        self.stored = Self::in_file(self.private_key(secrets)?.clone(), passphrase)?.stored;
        Ok(())
    }

    fn unlocked(&self, secrets: &Secrets) -> Result<&Unlocked> {
        if let Some(unlocked) = self.unlocked.get() {
            return Ok(unlocked);
        }
        let error = |cause: &str| Error::new(cause).in_file(&self.path);
        let unlocked = match &self.stored {
            StoredKey::Pem(pem) => {
                match read_key(&Material::read(pem), &self.path, || secrets.passphrase()) {
                    Err(damaged) if !self.is_encrypted() => return Err(damaged.help(RESTORE)),
                    key => Unlocked::Memory(key?),
                }
            }
            StoredKey::Token(uri) => {
                let key = secrets.token(uri)?.find_key(uri)?;
                let gone = || error(&format!("the PKCS#11 token no longer holds {uri}"));
                Unlocked::Token(key.ok_or_else(gone)?)
            }
            StoredKey::Missing => return Err(error("the key is missing").help(RESTORE)),
            StoredKey::Unreadable(error) => return Err(error.clone()),
        };
        if *unlocked.signer().public_key() != self.public_key {
            let cause = "this key does not match the certificate or public key beside it";
            return Err(error(cause).help(RESTORE));
        }
        Ok(self.unlocked.get_or_init(|| unlocked))
    }
}
