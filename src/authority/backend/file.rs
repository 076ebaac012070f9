//! Keys in plain PEM files.

use std::path::Path;
use std::sync::Arc;

use super::key_backend::{Backend, Custody, KeyBackend, KeyFile, KeyRequest, NewKey, RESTORE};
use crate::authority::secrets::Secrets;
use crate::error::{Error, Result};
use crate::identity::CaName;
use crate::x509::{Material, Passphrase, PrivateKey, ReadError, Signer};

pub(super) const CUSTODY: Custody = Custody {
    id: "file",
    place: "in a plain file",
    ending: ".key",
    can_leave: true,
    is_guarded: false,
};

pub struct PlainFiles;

impl PlainFiles {
    /// A damaged key is reported only when it is opened.
    pub(super) fn read(_: &[u8], _: &CaName) -> Result<Option<Backend>> {
        Ok(Some(Arc::new(Self)))
    }

    pub fn store(key: PrivateKey) -> NewKey {
        NewKey::new(&key.to_pem(), key)
    }
}

impl KeyBackend for PlainFiles {
    fn custody(&self) -> &'static Custody {
        &CUSTODY
    }

    fn generate(&self, request: &KeyRequest<'_>, _: &Secrets) -> Result<NewKey> {
        PrivateKey::generate(request.key_type).map(Self::store)
    }

    fn open(&self, file: &KeyFile, _: &Secrets) -> Result<Box<dyn Signer>> {
        let damaged = |cause| Error::new(cause).in_file(&file.path).help(RESTORE);
        Ok(Box::new(
            PrivateKey::from_pem(&file.bytes).map_err(damaged)?,
        ))
    }

    fn has(&self, _: &KeyFile) -> bool {
        true
    }

    fn import(&self, key: PrivateKey, _: &Secrets) -> Result<NewKey> {
        Ok(Self::store(key))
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
