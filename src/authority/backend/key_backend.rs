//! What every place for a CA's key can do.

use std::path::PathBuf;
use std::sync::Arc;

use zeroize::Zeroizing;

use crate::authority::secrets::Secrets;
use crate::error::{Error, Result};
use crate::identity::{CaName, KeyType};
use crate::x509::{Fingerprint, PrivateKey, Signer};

pub const RESTORE: &str = "restore it from a backup; kpki never replaces a CA by itself";
pub(super) const DEFAULT_PREFIX: &str = "kpki";

pub type Backend = Arc<dyn KeyBackend>;

/// One place for keys, such as one prefix in one PKCS#11 token. Making the value reaches nothing outside.
pub trait KeyBackend: Send + Sync {
    fn custody(&self) -> &'static Custody;

    fn generate(&self, request: &KeyRequest<'_>, secrets: &Secrets) -> Result<NewKey>;

    /// The key that this file of the store contains or names, ready to sign.
    fn open(&self, file: &KeyFile, secrets: &Secrets) -> Result<Box<dyn Signer>>;

    /// Whether the key of this file is in this very place.
    fn has(&self, file: &KeyFile) -> bool;

    /// What the key is called there, if it is not in the store.
    fn key_name(&self, _file: &KeyFile) -> Option<String> {
        None
    }

    /// Takes in a key that was made elsewhere.
    fn import(&self, _key: PrivateKey, _secrets: &Secrets) -> Result<NewKey> {
        let place = self.custody().place;
        Err(Error::new(format!("an existing key cannot be put {place}")))
    }
}

/// The facts about one kind of backend.
#[derive(Debug, PartialEq, Eq)]
pub struct Custody {
    /// For JSON.
    pub id: &'static str,
    /// Completes "the key is …".
    pub place: &'static str,
    /// Of the key's file in the store.
    pub ending: &'static str,
    /// Whether a node can be given a copy of the key.
    pub can_leave: bool,
    /// Whether opening the key takes a passphrase, a device or a server.
    pub is_guarded: bool,
}

/// The store's file for a key, which contains the key or names it.
pub struct KeyFile {
    pub bytes: Zeroizing<Vec<u8>>,
    /// For messages. It is empty until the file has been read from a store.
    pub path: PathBuf,
}

pub struct KeyRequest<'a> {
    pub ca: &'a CaName,
    pub key_type: KeyType,
    /// Of all the CA's earlier certificates, if the key is for a successor.
    pub history: Option<Fingerprint>,
}

pub struct NewKey {
    pub file: KeyFile,
    pub signer: Box<dyn Signer>,
}

impl NewKey {
    pub(super) fn new(text: &str, signer: impl Signer + 'static) -> Self {
        let file = KeyFile {
            bytes: text.as_bytes().to_vec().into(),
            path: PathBuf::new(),
        };
        let signer = Box::new(signer);
        Self { file, signer }
    }
}
