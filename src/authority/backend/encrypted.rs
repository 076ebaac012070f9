//! Keys in PKCS#8 files that are encrypted with the store's passphrase.

use std::sync::Arc;

use super::file::read_key;
use super::key_backend::{Backend, Custody, KeyBackend, KeyFile, KeyRequest, NewKey};
use crate::authority::secrets::Secrets;
use crate::error::Result;
use crate::identity::CaName;
use crate::x509::{Material, Passphrase, PrivateKey, Signer};

pub(super) const CUSTODY: Custody = Custody {
    id: "encrypted-file",
    place: "encrypted",
    ending: ".key",
    can_leave: true,
    is_guarded: true,
};

pub struct EncryptedFiles;

impl EncryptedFiles {
    pub(super) fn read(bytes: &[u8], _: &CaName) -> Result<Option<Backend>> {
        let is_encrypted = Material::read(bytes).encrypted_key().is_some();
        Ok(is_encrypted.then(|| Arc::new(Self) as Backend))
    }

    pub fn store(key: PrivateKey, passphrase: &Passphrase) -> Result<NewKey> {
        Ok(NewKey::new(&key.to_encrypted_pem(passphrase)?, key))
    }

    pub fn opens_with(file: &KeyFile, passphrase: &Passphrase) -> bool {
        let material = Material::read(&file.bytes);
        (material.encrypted_key()).is_some_and(|key| key.decrypt(passphrase).is_ok())
    }
}

impl KeyBackend for EncryptedFiles {
    fn custody(&self) -> &'static Custody {
        &CUSTODY
    }

    fn generate(&self, request: &KeyRequest<'_>, secrets: &Secrets) -> Result<NewKey> {
        self.import(PrivateKey::generate(request.key_type)?, secrets)
    }

    fn open(&self, file: &KeyFile, secrets: &Secrets) -> Result<Box<dyn Signer>> {
        let material = Material::read(&file.bytes);
        Ok(Box::new(read_key(&material, &file.path, || {
            secrets.passphrase()
        })?))
    }

    fn has(&self, _: &KeyFile) -> bool {
        true
    }

    fn import(&self, key: PrivateKey, secrets: &Secrets) -> Result<NewKey> {
        Self::store(key, &secrets.passphrase()?)
    }
}
