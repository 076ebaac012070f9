//! What revocations mean for a key or a certificate that someone presents.

use super::entry::LedgerEntry;
use super::read::read_ledger;
use crate::authority::Revocations;
use crate::error::{Error, Result};
use crate::store::Store;
use crate::x509::PublicKey;

pub struct RevokedCredentials<'a> {
    revocations: &'a Revocations,
    /// The ledger's lines for the revoked serials.
    entries: Vec<LedgerEntry>,
}

impl<'a> RevokedCredentials<'a> {
    pub fn read(store: &Store, revocations: &'a Revocations) -> Result<Self> {
        let mut entries = match revocations.serials.is_empty() {
            true => Vec::new(),
            false => read_ledger(store)?,
        };
        entries.retain(|entry| entry.is_revoked(revocations));
        Ok(Self {
            revocations,
            entries,
        })
    }

    pub fn check_key(&self, key: &PublicKey) -> Result<()> {
        let id = LedgerEntry::key_id(key);
        let issued = (self.entries.iter()).filter(|entry| entry.key.as_ref() == Some(&id));
        match (self.revocations).is_key_revoked(&id, issued.map(|entry| &entry.serial)) {
            true => {
                Err(Error::new("its key is that of a revoked certificate").help("make a new key"))
            }
            false => Ok(()),
        }
    }

    /// By its SHA-256, in hexadecimal.
    pub fn has_certificate(&self, sha256: &str) -> bool {
        let mut contents = self.entries.iter().flat_map(|entry| &entry.content);
        contents.any(|content| content.sha256.as_deref() == Some(sha256))
    }
}
