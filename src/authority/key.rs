//! A signing key of the store, which is opened only when it must sign.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::backend::{
    Backend, Custody, EncryptedFiles, KeyBackend, KeyFile, NewKey, PlainFiles, RESTORE,
};
use super::secrets::Secrets;
use crate::error::{Error, Result};
use crate::identity::KeyType;
use crate::x509::{Passphrase, PrivateKey, PublicKey, Signer};

pub struct SigningKey {
    pub public_key: PublicKey,
    pub(super) stored: StoredKey,
    opened: OnceLock<Box<dyn Signer>>,
}

pub(super) enum StoredKey {
    Present(Backend, KeyFile),
    /// Only signing needs the key, so a copy of the store without keys can still be verified.
    Missing(PathBuf),
    Unreadable(Error),
}

/// Where a key is kept.
#[derive(Clone, PartialEq, Eq)]
pub struct KeyPlace {
    pub custody: &'static Custody,
    /// What it is called there, if it is not in the store.
    pub name: Option<String>,
}

impl std::fmt::Display for KeyPlace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.custody.place)?;
        (self.name.iter()).try_for_each(|name| write!(f, " as {name}"))
    }
}

impl SigningKey {
    pub fn generate_plain(key_type: KeyType) -> Result<Self> {
        PrivateKey::generate(key_type).map(Self::plain)
    }

    pub fn plain(key: PrivateKey) -> Self {
        Self::new(Arc::new(PlainFiles), PlainFiles::store(key))
    }

    pub fn new(backend: Backend, NewKey { file, signer }: NewKey) -> Self {
        Self {
            public_key: signer.public_key().clone(),
            stored: StoredKey::Present(backend, file),
            opened: signer.into(),
        }
    }

    pub(super) fn locked(public_key: PublicKey, stored: StoredKey) -> Self {
        Self {
            public_key,
            stored,
            opened: OnceLock::new(),
        }
    }

    fn present(&self) -> Result<(&Backend, &KeyFile)> {
        match &self.stored {
            StoredKey::Present(backend, file) => Ok((backend, file)),
            StoredKey::Missing(path) => {
                Err(Error::new("the key is missing").in_file(path).help(RESTORE))
            }
            StoredKey::Unreadable(error) => Err(error.clone()),
        }
    }

    /// `None` if the key's file is lost.
    pub fn backend(&self) -> Option<&Backend> {
        Some(self.present().ok()?.0)
    }

    pub fn place(&self) -> Option<KeyPlace> {
        let (backend, file) = self.present().ok()?;
        Some(KeyPlace {
            custody: backend.custody(),
            name: backend.key_name(file),
        })
    }

    /// The place of a key that cannot leave it.
    pub fn external_place(&self) -> Option<KeyPlace> {
        self.place().filter(|place| !place.custody.can_leave)
    }

    pub fn is_in(&self, wanted: &dyn KeyBackend) -> bool {
        (self.present())
            .is_ok_and(|(own, file)| own.custody() == wanted.custody() && wanted.has(file))
    }

    pub fn is_encrypted(&self) -> bool {
        self.is_in(&EncryptedFiles)
    }

    pub fn opens_with(&self, passphrase: &Passphrase) -> bool {
        (self.present()).is_ok_and(|(_, file)| EncryptedFiles::opens_with(file, passphrase))
    }

    /// Checks all that can be checked without a passphrase, a device or a server.
    pub fn check(&self) -> Result<()> {
        if self.present()?.0.custody().is_guarded {
            return Ok(());
        }
        self.unlock(&Secrets::default()).map(drop)
    }

    pub fn unlock(&self, secrets: &Secrets) -> Result<&dyn Signer> {
        if let Some(signer) = self.opened.get() {
            return Ok(signer.as_ref());
        }
        let (backend, file) = self.present()?;
        let signer = backend.open(file, secrets)?;
        if *signer.public_key() != self.public_key {
            let error = match self.external_place() {
                Some(place) => Error::new(format!(
                    "the key {place} does not match the CA's certificate"
                ))
                .help("restore that key; if it is lost, replace the CA with `kpki ca rotate run`"),
                None => {
                    Error::new("this key does not match the certificate or public key beside it")
                        .help(RESTORE)
                }
            };
            return Err(error.in_file(&file.path));
        }
        Ok(self.opened.get_or_init(|| signer).as_ref())
    }

    /// The key itself, for a node that needs a copy.
    pub fn private_key(&self, secrets: &Secrets) -> Result<PrivateKey> {
        let (backend, file) = self.present()?;
        let cause = || {
            format!(
                "the key is {}, and cannot leave it",
                backend.custody().place
            )
        };
        let key = PrivateKey::copy_of(self.unlock(secrets)?);
        key.ok_or_else(|| Error::new(cause()).in_file(&file.path))
    }

    /// Stores the key under another passphrase, or under none.
    pub fn protect(&mut self, secrets: &Secrets, passphrase: Option<&Passphrase>) -> Result<()> {
        let key = self.private_key(secrets)?;
        *self = match passphrase {
            Some(new) => Self::new(Arc::new(EncryptedFiles), EncryptedFiles::store(key, new)?),
            None => Self::plain(key),
        };
        Ok(())
    }
}
